package cleanup

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Objects selects the given objects as they are in the cluster now, with the verb get. One that has a
// UID is not confused with a successor of the same name; one without stands for whatever has its name.
// One outside the scope is an error, unless its namespace is excluded.
func Objects[T Object](resource Resource, list ...T) Selector {
	selector := objects{resource: resource}
	for _, object := range list {
		selector.add(object)
	}
	return selector
}

// Inventory is [Objects] for a record of what was applied, which may be empty and may mix kinds.
type Inventory struct {
	// Objects each need a kind and a name. The namespace of a cluster-scoped one is ignored.
	Objects []Object
	// Scheme gives the kinds of Go types beyond client-go's. An object of any other type must state its kind.
	Scheme *runtime.Scheme
	// Resources, if set, are all that the inventory may hold. Permissions can be stated for a custom
	// kind, or for an inventory that is still empty, only by these.
	Resources []Resource
}

// Needs implements [Stage].
func (i Inventory) Needs() (Needs, error) {
	needs, err := i.byKind().Needs()
	if len(i.Resources) > 0 {
		needs.Selects = nil
	}
	for _, resource := range i.Resources {
		needs.Selects = append(needs.Selects, Read{Resource: resource, byName: true})
	}
	return needs, err
}

// Select implements [Selector].
func (i Inventory) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	return i.byKind().Select(ctx, pass)
}

func (i Inventory) byKind() (all union) {
	kinds := map[Resource]*objects{}
	for n, object := range i.Objects {
		var kind schema.GroupVersionKind
		if !isNil(object) {
			kind, _ = kubeapi.KindOf(object, i.Scheme)
		}
		if kind.Kind == "" {
			return union{objects{mistake: fmt.Errorf("inventory object %d has no kind: set its apiVersion and kind, or give a Scheme that has one kind for %T", n, object)}}
		}
		resource := Resource(kind.Kind + "." + kind.Group)
		if kinds[resource] == nil {
			kinds[resource] = &objects{resource: resource, rendered: true}
		}
		kinds[resource].add(object)
	}
	for _, resource := range slices.Sorted(maps.Keys(kinds)) {
		all = append(all, *kinds[resource])
	}
	return all
}

func isNil(object Object) bool {
	value := reflect.ValueOf(object)
	return !value.IsValid() || (value.Kind() == reflect.Pointer && value.IsNil())
}

type objects struct {
	resource Resource
	refs     []Ref
	// samples has one object of each Go type and stated kind.
	samples []Object
	// rendered is true if the objects gave the resource, and may have a namespace where none belongs.
	rendered bool
	mistake  error
}

func (o *objects) add(object Object) {
	if isNil(object) {
		o.refs = append(o.refs, Ref{})
		return
	}
	o.refs = append(o.refs, Ref{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()})
	if !o.rendered && !slices.ContainsFunc(o.samples, func(sample Object) bool {
		return reflect.TypeOf(sample) == reflect.TypeOf(object) && sample.GetObjectKind().GroupVersionKind() == object.GetObjectKind().GroupVersionKind()
	}) {
		o.samples = append(o.samples, object)
	}
}

func (o objects) Needs() (Needs, error) {
	if o.mistake != nil {
		return Needs{}, o.mistake
	}
	for _, ref := range o.refs {
		if err := validateName(ref.Name); err != nil {
			return Needs{}, fmt.Errorf("one of the given %s: %w", o.resource, err)
		}
	}
	return selects(Read{Resource: o.resource, byName: true})
}

// validateAgainst finds the mistakes that only show once the resource is resolved.
func (o objects) validateAgainst(resource *kubeapi.Resource) error {
	for _, sample := range o.samples {
		if err := resource.Check(sample); err != nil {
			return err
		}
	}
	for _, ref := range o.refs {
		if resource.Namespaced != (ref.Namespace != "") && (resource.Namespaced || !o.rendered) {
			return fmt.Errorf("%s %q: an object has a namespace exactly if its resource is namespaced", resource, ref.Name)
		}
	}
	return nil
}

// refsIn has the references as the server would give them.
func (o objects) refsIn(resource *kubeapi.Resource) []Ref {
	refs := slices.Clone(o.refs)
	for i := range refs {
		if !resource.Namespaced {
			refs[i].Namespace = ""
		}
	}
	return refs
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
		for _, ref := range o.refsIn(resource) {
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
	for _, ref := range o.refsIn(resource) {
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
