package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// sighting is what a survey keeps of a live object.
type sighting struct {
	// was is the saved UID of an object that a restore has created.
	uid, was    types.UID
	version     string
	owners      []metav1.OwnerReference
	terminating bool
}

func sight(kind string, object metav1.Object) *sighting {
	return &sighting{object.GetUID(), undo.RestoredOf(kind, object).UID, object.GetResourceVersion(), object.GetOwnerReferences(), object.GetDeletionTimestamp() != nil}
}

// look returns nil if there is no such object.
func (r *restorer) look(ctx context.Context, kind schema.GroupKind, namespace, name string) (*sighting, error) {
	resource, err := r.resolve(ctx, kind.WithVersion(""), time.Minute)
	if err != nil {
		return nil, err
	}
	object, found, err := r.api.Get(ctx, resource, namespace, name, false)
	if !found {
		return nil, err
	}
	return sight(kind.Kind, object), nil
}

// survey finds what has each object's name now: by one list where there are many of a kind, and by name where that fails.
func (r *restorer) survey(ctx context.Context, all []*saved) {
	const many = 50
	groups := map[nameKey]map[string]*saved{}
	for _, s := range all {
		if group := (nameKey{resource: s.Resource, namespace: s.Namespace}); s.err == nil && s.leftOut == "" {
			if groups[group] == nil {
				groups[group] = map[string]*saved{}
			}
			groups[group][s.Name], s.seen, s.unseen = s, nil, nil
		}
	}
	var singles []*saved
	for _, group := range groups {
		if objects := slices.Collect(maps.Values(group)); len(group) < many || r.list(ctx, objects[0].header, group) != nil {
			singles = append(singles, objects...)
		}
	}
	workers.ForEach(parallel, slices.Values(singles), func(s *saved) {
		s.seen, s.unseen = r.look(ctx, s.kind().GroupKind(), s.Namespace, s.Name)
	})
}

func (r *restorer) list(ctx context.Context, like header, byName map[string]*saved) error {
	resource, err := r.resolve(ctx, like.kind(), time.Minute)
	if err != nil {
		return err
	}
	for page, err := range r.api.Pages(ctx, kubeapi.Listing{Resource: resource, Namespace: like.Namespace}) {
		if err != nil {
			return err
		}
		for _, object := range page.Objects {
			if s := byName[object.GetName()]; s != nil {
				s.seen = sight(s.Kind, object)
			}
		}
	}
	return nil
}

// rescue takes the references to deleted owners off an object before the garbage collector acts on them.
func (r *restorer) rescue(ctx context.Context, s *saved) error {
	if s.awaitsCollector = false; s.seen == nil || s.seen.terminating || s.wasOnlyPatched() {
		return nil
	}
	dead, err := r.deadOwners(ctx, s.Namespace, s.seen.owners, maxChain)
	if err != nil || len(dead) == 0 {
		return err
	}
	if !s.canBeRescued() {
		s.awaitsCollector = len(dead) == len(s.seen.owners)
		return nil
	}
	live, err := r.get(ctx, s.header)
	if err != nil || live == nil || live.GetUID() != s.seen.uid || live.GetDeletionTimestamp() != nil {
		return err
	}
	r.unsettled.Store(true)
	_, err = r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
		object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return slices.Contains(dead, owner.UID) }))
		return nil
	})
	if err == nil {
		s.mended()
		s.note("saved from the garbage collector")
	}
	return err
}

// canBeRescued is false for a namesake, and where an old UID may stand in a field that cannot be changed.
func (s *saved) canBeRescued() bool {
	return s.chosen && s.seen != nil && (s.seen.uid == s.UID || s.seen.was == s.UID) && len(s.needs) == 0 && !s.wasOnlyPatched()
}

// deadOwners returns those that are gone or going, also through their own owners.
func (r *restorer) deadOwners(ctx context.Context, namespace string, owners []metav1.OwnerReference, depth int) (dead []types.UID, _ error) {
	for _, reference := range owners {
		known := r.byUID[reference.UID]
		surveyed := known != nil && known.chosen && known.unseen == nil && known.leftOut == "" && !known.reached.Load()
		var owner *sighting
		var err error
		if surveyed {
			owner = known.seen
		} else if owner, err = r.lookUpOwner(ctx, namespace, reference); err != nil {
			return nil, err
		}
		isDead := owner == nil || owner.uid != reference.UID || owner.terminating
		if !isDead && len(owner.owners) > 0 && depth > 0 && (!surveyed || !known.canBeRescued()) {
			above, err := r.deadOwners(ctx, namespace, owner.owners, depth-1)
			if err != nil {
				return nil, err
			}
			isDead = len(above) == len(owner.owners)
		}
		if isDead {
			dead = append(dead, reference.UID)
		}
	}
	return dead, nil
}

func (r *restorer) lookUpOwner(ctx context.Context, namespace string, owner metav1.OwnerReference) (*sighting, error) {
	found, err := r.look(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), namespace, owner.Name)
	if err != nil && !errors.Is(err, kubeapi.ErrNotServed) {
		return nil, fmt.Errorf("look up %s %s: %w", owner.Kind, owner.Name, err)
	}
	return found, nil
}

func (s *saved) hasVanished() bool {
	return s.err == nil && s.live.uid != "" && s.unseen == nil && (s.seen == nil || s.seen.uid != s.live.uid || s.seen.terminating) && !s.wasOnlyPatched()
}

// verify comes last, and holds the restore to its word.
func (r *restorer) verify(ctx context.Context, s *saved) error {
	switch {
	case s.live.uid == "" || s.wasOnlyPatched():
		return nil
	case s.unseen != nil:
		return fmt.Errorf("cannot tell whether it has stayed: %w", s.unseen)
	case s.hasVanished():
		return errors.New("something keeps deleting it")
	case s.live.digest == "" || s.seen.version == s.live.version:
		return nil
	}
	live, err := r.get(ctx, s.header)
	if err == nil && (live == nil || digestOf(live) != s.live.digest) {
		err = fmt.Errorf("something has changed its data since it came back; %s", r.howToRead(s))
	}
	return err
}
