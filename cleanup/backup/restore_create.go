package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// patience is how long a restore waits for Kubernetes: to end a deletion, serve a kind or bind a claim.
const patience = time.Minute

// bringBack is an object's turn. What it owns, and what its spec names, has had its own.
func (r *restorer) bringBack(ctx context.Context, s *saved, object *unstructured.Unstructured) error {
	if s.leftOut != "" {
		s.note("not restored: %s", s.leftOut)
		return nil
	}
	exists, err := r.checkGround(ctx, s)
	if err != nil {
		return err
	}
	if again, err := r.wouldRunAgain(ctx, s, exists); again || err != nil {
		s.note("not restored: it had finished, and would run again; %s", r.howToRead(s))
		return err
	}
	live, err := r.findOrCreate(ctx, s, object, exists)
	if live == nil {
		return err
	}
	s.live = placeholder{uid: live.GetUID()}
	r.successors.Store(s.UID, live.GetUID())
	r.successors.Store(live.GetUID(), live.GetUID())
	s.reached.Store(true)

	if mark := undo.RestoredOf(s.Kind, live); mark.UID == s.UID && mark.Unfinished {
		if s.outcome != Restored {
			s.outcome = Restored
			s.note("an earlier restore had begun it")
		}
		// At once, since a controller takes an object without a status for a new one.
		if live, err = r.restoreStatus(ctx, s, object, live); err != nil {
			return err
		}
	}
	if err := r.settleIn(ctx, s, live); err != nil {
		return err
	}
	if s.waiting = r.waits(s); s.waiting {
		return nil
	}
	return r.finish(ctx, s, object, live)
}

// checkGround says why an object's kind or namespace cannot take it. It reports false in a dry run if they are yet to come.
func (r *restorer) checkGround(ctx context.Context, s *saved) (exists bool, _ error) {
	definition, namespace := r.restoring(cleanup.CustomResourceDefinitions, string(s.Resource)), r.restoring(cleanup.Namespaces, s.Namespace)
	exists = true
	for _, ground := range []*saved{definition, namespace} {
		if ground != nil && ground.live.uid == "" && ground.err != nil {
			return false, fmt.Errorf("its %s could not be restored", ground.Ref)
		}
		exists = exists && (ground == nil || !r.dryRun || ground.outcome != Restored)
	}
	if definition == nil || !r.dryRun || definition.outcome != Restored {
		if err := r.checkKind(ctx, s, definition != nil && definition.outcome == Restored); err != nil {
			return false, err
		}
	}
	if s.Namespace == "" || (namespace != nil && !namespace.wasOnlyPatched()) || s.wasOnlyPatched() {
		return exists, nil
	}
	return exists, r.checkNamespace(ctx, s.Namespace)
}

func (r *restorer) checkKind(ctx context.Context, s *saved, isNew bool) (err error) {
	if _, err = r.resolve(ctx, s.kind(), time.Minute); err != nil && isNew {
		_, _ = await(ctx, time.Now().Add(patience), func() (bool, error) {
			_, err = r.resolve(ctx, s.kind(), 200*time.Millisecond)
			return err == nil, nil
		})
	}
	if !errors.Is(err, kubeapi.ErrNotServed) {
		return err
	}
	if other, err := r.resolve(ctx, s.kind().GroupKind().WithVersion(""), time.Minute); err == nil {
		return fmt.Errorf("it was saved as %s, and the cluster serves %s: convert it by hand; %s", s.APIVersion, other.GroupVersionKind().GroupVersion(), r.howToRead(s))
	}
	return fmt.Errorf("the cluster does not serve %s: restore or install its CustomResourceDefinition first", s.Resource)
}

func (r *restorer) checkNamespace(ctx context.Context, name string) error {
	if _, checked := r.namespaces.Load(name); checked {
		return nil
	}
	switch namespace, err := r.look(ctx, schema.GroupKind{Kind: "Namespace"}, "", name); {
	case apierrors.IsForbidden(err): // the creation will tell
	case err != nil:
		return err
	case namespace == nil:
		return fmt.Errorf("namespace %s does not exist: restore or create it first", name)
	case namespace.terminating:
		return fmt.Errorf("namespace %s is being deleted: restore it too", name)
	}
	r.namespaces.Store(name, true)
	return nil
}

// findOrCreate returns nil if there is nothing to restore. In a dry run it returns what it would create.
func (r *restorer) findOrCreate(ctx context.Context, s *saved, object *unstructured.Unstructured, groundExists bool) (live *unstructured.Unstructured, err error) {
	if groundExists && (s.seen != nil || s.unseen != nil) {
		if live, err = r.awaitLasting(ctx, s); live != nil || err != nil {
			return live, err
		}
	}
	if s.wasOnlyPatched() {
		s.note("not restored: it was only patched, and something else has deleted it since")
		return nil, nil
	}
	outcome, notes := s.outcome, slices.Clone(s.notes)
	s.outcome, s.notes, s.flaw = Restored, []string{"as of " + s.Time.Format(time.RFC3339)}, nil
	if s.remade {
		s.note("it is the first of its name that the run deleted")
	}
	if live, err = r.create(ctx, s, object); err == nil {
		return live, nil
	}
	// Admission and the allocation of addresses come first, so any error can hide that it exists.
	live, lookErr := r.awaitLasting(ctx, s)
	if live == nil {
		return nil, cmp.Or(err, lookErr)
	}
	if undo.RestoredOf(s.Kind, live).UID != s.UID {
		s.outcome, s.notes, s.flaw = outcome, notes, nil
	}
	return live, nil
}

// awaitLasting returns the object that has the name, unless that is on its way out: then it waits until it is gone.
func (r *restorer) awaitLasting(ctx context.Context, s *saved) (live *unstructured.Unstructured, err error) {
	deadline := time.Now().Add(patience)
	lasts := func() bool {
		return live == nil || s.wasOnlyPatched() || (live.GetDeletionTimestamp() == nil && (!s.awaitsCollector || live.GetUID() != s.seen.uid))
	}
	_, err = await(ctx, deadline.Add(patience), func() (bool, error) {
		if live, err = r.get(ctx, s.header); live != nil && live.GetDeletionTimestamp() != nil {
			deadline = live.GetDeletionTimestamp().Add(patience)
		}
		return lasts() || time.Now().After(deadline), err
	})
	switch {
	case err != nil:
		return nil, err
	case lasts():
		return live, nil
	case live.GetDeletionTimestamp() == nil:
		return nil, errors.New("the garbage collector is about to take it: restore it once it is gone")
	}
	return nil, errors.New("it is still terminating: restore it once it is gone")
}

func (r *restorer) create(ctx context.Context, s *saved, saved *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := withoutServerFields(saved)
	object.SetOwnerReferences(nil)
	if err := cmp.Or(r.adaptToKind(ctx, s, saved, object), r.mapUIDs(ctx, s, object)); err != nil {
		return nil, err
	}
	if _, err := r.link(ctx, s, object); err != nil {
		return nil, err
	}
	// If one manager had all its fields, the creation can be in that one's name, and be the only write.
	managers, manager := saved.GetManagedFields(), fieldManager
	unfinished := r.waits(s) || needsStatus(s, saved) || s.volume != "" || len(managers) > 1 ||
		slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool {
			return m.Operation != metav1.ManagedFieldsOperationUpdate || m.Subresource != ""
		})
	if !unfinished && len(managers) == 1 {
		manager = managers[0].Manager
	}
	mark := undo.RestoredOf(s.Kind, saved)
	mark.UID, mark.Created, mark.Unfinished = s.UID, undo.FirstCreated(s.Kind, saved), unfinished
	if hold(s, mark, object); r.dryRun {
		object.SetUID(s.UID + "-anew")
		return object, nil
	}
	return r.send(ctx, s, object, manager)
}

// hold marks an object, and keeps the tasks that took it from doing so again.
func hold(s *saved, mark undo.Restored, object *unstructured.Unstructured) {
	mark.HeldFrom = slices.Compact(slices.Sorted(slices.Values(append(mark.HeldFrom, s.takenBy()...))))
	if mark.Mark(s.Kind, object); len(mark.HeldFrom) > 0 {
		s.note("held from %s until its label %s is removed", strings.ReplaceAll(strings.Join(mark.HeldFrom, ", "), undo.AnyTask, "every rule"), undo.HeldLabel)
	}
}

func (r *restorer) send(ctx context.Context, s *saved, object *unstructured.Unstructured, manager string) (created *unstructured.Unstructured, err error) {
	const catchingUp = 15 * time.Second // the server's caches, of a namespace or kind that is new
	groundIsNew := r.restoring(cleanup.CustomResourceDefinitions, string(s.Resource)) != nil || r.restoring(cleanup.Namespaces, s.Namespace) != nil
	_, _ = await(ctx, time.Now().Add(catchingUp), func() (bool, error) {
		created, err = r.resourceOf(s.header).Create(ctx, object, metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationIgnore})
		lags := apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		again := (lags && groundIsNew) || apierrors.IsConflict(err) || (err != nil && s.Resource == cleanup.Services && giveUpTaken(s, object, err))
		return !again, nil
	})
	return created, withoutValues(s.header, err)
}
