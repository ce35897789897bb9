package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"

	"k8s.io/client-go/features"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Objects selects the given objects as they are in the cluster now. One that has a UID is not
// confused with a successor of the same name; one without stands for whatever has its name. One
// outside the scope is an error, unless its namespace is excluded.
func Objects[T Object](resource Resource, list ...T) Selector {
	selector := objects{resource: resource}
	for _, object := range list {
		var ref Ref
		if value := reflect.ValueOf(object); value.IsValid() && (value.Kind() != reflect.Pointer || !value.IsNil()) {
			ref = Ref{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
			ref.APIVersion, ref.Kind = kindOf(object).ToAPIVersionAndKind()
		}
		selector.refs = append(selector.refs, ref)
	}
	return selector
}

type objects struct {
	resource Resource
	refs     []Ref
}

func (o objects) Needs() (Needs, error) {
	for _, ref := range o.refs {
		if err := validateName(ref.Name); err != nil {
			return Needs{}, fmt.Errorf("one of the given %s: %w", o.resource, err)
		}
	}
	return selects(Read{Resource: o.resource})
}

// validateAgainst finds the mistakes that only show once the resource is resolved.
func (o objects) validateAgainst(resource *kubeapi.Resource) error {
	for _, ref := range o.refs {
		if err := checkKind(resource, ref.Name, ref.groupKind()); err != nil {
			return err
		}
		if resource.Namespaced != (ref.Namespace != "") {
			return fmt.Errorf("%s %q: an object has a namespace exactly if its resource is namespaced", resource, ref.Name)
		}
	}
	return nil
}

func (o objects) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	resource, err := pass.resolve(o.resource)
	if err == nil {
		err = o.validateAgainst(resource)
	}
	if err != nil {
		return onlyError(err)
	}
	return func(yield func(Item, error) bool) {
		var covered []Ref
		for _, ref := range o.refs {
			switch name := fmt.Sprintf("%s %s/%s", resource.Kind, ref.Namespace, ref.Name); {
			case !resource.Namespaced || pass.scope.coversNamespace(ref.Namespace):
				covered = append(covered, ref)
			case pass.scope.excludes(ref.Namespace):
				pass.problems.warn(name + " is in an excluded namespace")
			default: // nobody has said that it should stay
				pass.problems.fail(fmt.Errorf("%s is outside the scope: add its namespace with Including, or leave it out with Except", name))
			}
		}
		pass.reread(ctx, resource, covered)(yield)
	}
}

func (o objects) reselect(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	resource, err := pass.resolve(o.resource)
	if err != nil {
		return onlyError(err)
	}
	given := map[Ref]bool{}
	for _, ref := range o.refs {
		given[Ref{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}] = true
	}
	narrowed := objects{resource: o.resource}
	for _, ref := range refsOf(resource, refs) {
		named := Ref{Namespace: ref.Namespace, Name: ref.Name}
		if exact := (Ref{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}); given[exact] || given[named] {
			narrowed.refs = append(narrowed.refs, exact)
		}
	}
	return narrowed.Select(ctx, pass)
}

// reread selects objects live, in the form that the stages need.
func (p *Pass) reread(ctx context.Context, resource *kubeapi.Resource, refs []Ref) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for found := range p.lookUp(ctx, kubeapi.Listing{Resource: resource, Whole: p.wantsFull(resource)}, refs) {
			if !found.gone() && !yield(found.item, found.err) {
				return
			}
		}
	}
}

// Store is the part of an informer's cache.Store that [FromStore] reads.
type Store interface {
	List() []any
}

// FromStore selects from an informer's store, without a list request. A stale object does no
// harm: its write conflicts, and it is judged again once the store has caught up. It is not read
// live instead, since only the informer knows whether it still selects the object.
//
// A store that has not synced is an error. It shows that by a HasSynced method, or as client-go's
// do, by being empty without a resourceVersion.
//
// The informer must not have a transform that drops what the stages judge. A match's keep marks are
// read from the server.
func FromStore(resource Resource, source Store) Selector { return store{resource, source} }

type store struct {
	resource Resource
	source   Store
}

func (s store) hasSynced() bool {
	switch source := s.source.(type) {
	case interface{ HasSynced() bool }:
		return source.HasSynced()
	case interface{ LastStoreSyncResourceVersion() string }:
		// Without that feature, client-go's stores never tell their resourceVersion.
		return source.LastStoreSyncResourceVersion() != "" || len(s.source.List()) > 0 || !features.FeatureGates().Enabled(features.AtomicFIFO)
	}
	return true
}

func (s store) Needs() (Needs, error) {
	if s.source == nil {
		return Needs{}, errors.New("FromStore has no store")
	}
	return selects(Read{Resource: s.resource})
}

func (s store) Select(_ context.Context, pass *Pass) iter.Seq2[Item, error] {
	if !s.hasSynced() {
		return onlyError(fmt.Errorf("the store of %s has not synced yet", s.resource))
	}
	return func(yield func(Item, error) bool) {
		for _, stored := range s.source.List() {
			item, err := Item{}, fmt.Errorf("the store of %s holds something that is not an object", s.resource)
			if object, ok := stored.(Object); ok {
				item, err = pass.Item(s.resource, object)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}
