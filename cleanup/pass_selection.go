package cleanup

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Selection is [Pass.List] for those objects of a resource that the Selector selects, each once and
// with spec and status. If it selects none of that resource, they are all that the scope has.
// So they are for [Objects], which may be the one object of a reconcile, unless exact is set.
func (p *Pass) Selection(ctx context.Context, resource Resource, exact bool) iter.Seq2[Item, error] {
	reads := p.selectingReads(resource)
	if len(reads) == 0 || (!exact && !slices.ContainsFunc(reads, func(read Read) bool { return !read.byName })) {
		return p.List(ctx, Read{Resource: resource, Whole: true})
	}
	return func(yield func(Item, error) bool) {
		selected, err := p.selectedUIDs(ctx)
		if err != nil {
			yield(Item{}, err)
			return
		}
		seen := sets.New[types.UID]()
		for i, read := range reads {
			for item, err := range p.List(ctx, read) {
				if err == nil && (seen.Has(item.ref.UID) || (selected != nil && !selected.Has(item.ref.UID))) {
					continue
				}
				if !yield(item, err) || err != nil {
					return
				}
				if i < len(reads)-1 { // so that memory stays flat for a single read
					seen.Insert(item.ref.UID)
				}
			}
		}
	}
}

func (p *Pass) selectingReads(resource Resource) (reads []Read) {
	_, isView := p.needs.viewOf(resource)
	if served, err := p.resolve(resource); err == nil && !isView {
		for _, read := range p.needs.Selects {
			if p.is(read.Resource, served) {
				read.Resource, read.Whole = resource, true
				reads = append(reads, read)
			}
		}
	}
	return reads
}

// selectedUIDs is nil where the Selector's reads tell as much.
func (p *Pass) selectedUIDs(ctx context.Context) (sets.Set[types.UID], error) {
	if p.undeclaredSelection == nil {
		return nil, nil
	}
	selected := sets.New[types.UID]()
	for item, err := range p.undeclaredSelection.Select(ctx, p) {
		if err != nil {
			return nil, err
		}
		selected.Insert(item.ref.UID)
	}
	return selected, nil
}
