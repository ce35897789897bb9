package cleanup

import (
	"context"
	"fmt"
	"iter"
	"reflect"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Objects selects the given objects as they are in the cluster now. One that has a UID is not
// confused with a successor of the same name; one without stands for whatever has its name.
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
		return only(err)
	}
	return func(yield func(Item, error) bool) {
		var covered []Ref
		for _, ref := range o.refs {
			if !resource.Namespaced || pass.scope.coversNamespace(ref.Namespace) {
				covered = append(covered, ref)
			} else {
				pass.problems.warn(fmt.Sprintf("%s %s/%s is outside the scope", resource.Kind, ref.Namespace, ref.Name))
			}
		}
		pass.reread(ctx, resource, covered)(yield)
	}
}

func (o objects) reselect(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	resource, err := pass.resolve(o.resource)
	if err != nil {
		return only(err)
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
		for found := range p.lookUp(ctx, kubeapi.Listing{Resource: resource, Whole: p.wantsWhole(resource)}, refs) {
			if !found.gone() && !yield(found.item, found.err) {
				return
			}
		}
	}
}
