package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/kubesweep/kubesweep/cleanup"
)

// unfinishedKey is an annotation with the old UID. It is on an object from its creation until its
// status and owners are back, so that a second restore knows the object for its own.
const unfinishedKey = "kubesweep.io/restoring"

type restorer struct {
	client dynamic.Interface
	mapper meta.RESTMapper
	dryRun bool
	byUID  map[types.UID]*saved
	names  map[cleanup.Ref]bool // of the chosen objects; see nameKey
}

func (r restorer) restores(resource cleanup.Resource, name string) bool {
	return r.names[nameKey(record{Resource: resource, Ref: cleanup.Ref{Name: name}})]
}

func (r restorer) api(s *saved) dynamic.ResourceInterface {
	version := schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).Version
	return r.client.Resource(schema.ParseGroupResource(string(s.Resource)).WithVersion(version)).Namespace(s.Namespace)
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, api dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	object, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// create is the first step for each object. Its owners have had theirs.
func (r restorer) create(ctx context.Context, s *saved) (err error) {
	s.outcome = cleanup.Kept
	if reason := leftOut(s); reason != "" && s.Action != patched {
		s.note("not restored: %s", reason)
		return nil
	}
	if s.live, err = get(ctx, r.api(s), s.Name); err != nil || s.live != nil {
		if err == nil && s.live.GetDeletionTimestamp() != nil && s.Action != patched {
			return errors.New("it is still terminating: restore it once it is gone")
		}
		return err
	}
	if s.Action == patched && s.Object.GetDeletionTimestamp() == nil {
		s.note("not restored: it was only patched, and something else has deleted it since")
		return nil
	}

	object := withoutServerFields(s)
	owners, complete, err := r.linkOwners(ctx, s)
	if err == nil {
		err = r.adaptToKind(ctx, s, object)
	}
	if err != nil {
		return err
	}
	if object.SetOwnerReferences(owners); !complete || needsStatus(s) {
		annotate(object, unfinishedKey, string(s.UID))
	}
	s.notes = slices.Insert(s.notes, 0, "as of "+s.Time.Format(time.RFC3339))
	if s.matched {
		keepFromNowOn(s, object)
	}
	s.outcome, s.live = Restored, object
	if r.dryRun {
		return nil
	}
	if s.live, err = r.send(ctx, s, object); apierrors.IsAlreadyExists(err) { // its controller was quicker
		s.outcome, s.notes = cleanup.Kept, nil
		s.live, err = get(ctx, r.api(s), s.Name)
	}
	return err
}

func (r restorer) send(ctx context.Context, s *saved, object *unstructured.Unstructured) (created *unstructured.Unstructured, err error) {
	crdIsNew := func(err error) bool { // it takes a moment to be served
		return apierrors.IsNotFound(err) && r.restores(cleanup.CustomResourceDefinitions, string(s.Resource))
	}
	err = retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.5, Steps: 12}, crdIsNew, func() error {
		created, err = r.api(s).Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
		return err
	})
	if apierrors.IsInvalid(err) && s.Resource == cleanup.Services && dropNodePorts(object) {
		s.note("its node ports were taken, so it has new ones")
		return r.send(ctx, s, object)
	}
	if err != nil && s.Resource == cleanup.Secrets && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) { // the message can quote a value
		return nil, fmt.Errorf("the server refuses the Secret: %s", apierrors.ReasonForError(err))
	}
	return created, err
}

const fieldManager = "kubesweep-restore"

// linkOwners returns the saved owner references with today's UIDs. It is not complete if an owner
// comes later, which happens in a cycle.
func (r restorer) linkOwners(ctx context.Context, s *saved) (owners []metav1.OwnerReference, complete bool, _ error) {
	complete = true
	for _, reference := range s.owners() {
		owner := r.byUID[reference.UID]
		var live *unstructured.Unstructured
		switch restoredToo := owner != nil && owner.chosen; {
		case restoredToo && owner.level >= s.level:
			complete = false
			continue
		case restoredToo && owner.err != nil:
			return nil, false, fmt.Errorf("its owner %s could not be restored", owner.Ref)
		case restoredToo:
			live = owner.live
		default:
			var err error
			if live, err = r.getOwner(ctx, s.Namespace, reference); err != nil {
				return nil, false, fmt.Errorf("look up its owner: %w", err)
			} else if live != nil && owner == nil && live.GetUID() != reference.UID {
				live = nil // a namesake that the backup knows nothing of
			}
		}
		if live == nil || live.GetDeletionTimestamp() != nil {
			s.note("without its owner %s %s, which is gone", reference.Kind, reference.Name)
			continue
		}
		reference.UID = live.GetUID()
		owners = append(owners, reference)
	}
	return owners, complete, nil
}

func (r restorer) getOwner(ctx context.Context, namespace string, reference metav1.OwnerReference) (*unstructured.Unstructured, error) {
	mapping, err := r.mapper.RESTMapping(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind())
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return get(ctx, r.client.Resource(mapping.Resource).Namespace(namespace), reference.Name)
}

// finish is the second step, once all objects exist. Each write is conditional on what it has read.
func (r restorer) finish(ctx context.Context, s *saved) error {
	if s.live == nil || (r.dryRun && s.outcome == Restored) {
		return nil
	}
	current, notes := s.live, s.notes
	return retry.RetryOnConflict(wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Steps: 10}, func() (err error) {
		if s.notes = slices.Clone(notes); current == nil {
			if current, err = r.api(s).Get(ctx, s.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		defer func() { current = nil }()
		return r.amend(ctx, s, current)
	})
}

func (r restorer) amend(ctx context.Context, s *saved, live *unstructured.Unstructured) (err error) {
	ours, survived := live.GetAnnotations()[unfinishedKey] == string(s.UID), live.GetUID() == s.UID
	if ours && needsStatus(s) && !r.dryRun {
		if live, err = r.restoreStatus(ctx, s, live); err != nil {
			return err
		}
	}
	wanted := live.DeepCopy()
	switch {
	case ours:
		if s.outcome != Restored {
			s.note("an earlier restore had begun it")
		}
		s.outcome = Restored
		unstructured.RemoveNestedField(wanted.Object, "metadata", "annotations", unfinishedKey)
		resumeJob(s, wanted)
		r.relink(s, wanted)
	case survived:
		if r.relink(s, wanted) {
			s.note("it has its restored owners again")
		}
		if err := r.reversePatches(ctx, s, wanted); err != nil {
			return err
		}
	case s.outcome != Restored:
		fillDefaultAccount(s, wanted)
	}
	if s.outcome == cleanup.Kept && len(s.notes) == 0 {
		s.note("%s", map[bool]string{true: "it still exists", false: "an object of its name exists, and is not overwritten"}[survived])
	}
	if equality.Semantic.DeepEqual(wanted, live) {
		return nil
	}
	if s.outcome == cleanup.Kept {
		s.outcome = cleanup.Patched
	}
	if !r.dryRun {
		_, err = r.api(s).Update(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	return err
}

// relink adds the references to restored owners that an object lacks, unless it has found another controller.
func (r restorer) relink(s *saved, object *unstructured.Unstructured) (changed bool) {
	for _, reference := range s.owners() {
		owner := r.byUID[reference.UID]
		if owner == nil || !owner.chosen || owner.live == nil || owner.live.GetDeletionTimestamp() != nil ||
			(reference.Controller != nil && *reference.Controller && metav1.GetControllerOf(object) != nil) {
			continue
		}
		if owner.live.GetUID() == reference.UID && object.GetUID() == s.UID { // neither was deleted
			continue
		}
		reference.UID = owner.live.GetUID()
		if !slices.ContainsFunc(object.GetOwnerReferences(), func(other metav1.OwnerReference) bool { return other.UID == reference.UID }) {
			object.SetOwnerReferences(append(object.GetOwnerReferences(), reference))
			changed = true
		}
	}
	return changed
}

func annotate(object *unstructured.Unstructured, key, value string) {
	_ = unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key) // the server's metadata is well formed
}

func keepFromNowOn(s *saved, object *unstructured.Unstructured) {
	annotate(object, cleanup.KeepMark, "restored")
	s.note("it gets the annotation %s, so that it is not swept again", cleanup.KeepMark)
}
