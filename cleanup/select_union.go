package cleanup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Union selects what any of the selectors does, in their order, and each object once.
func Union(selectors ...Selector) Selector { return union(slices.Clone(selectors)) }

type union []Selector

func (u union) Needs() (Needs, error) {
	if len(u) == 0 {
		return Needs{}, errors.New("a Union has no selectors")
	}
	return NeedsOf(u...)
}

func (u union) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	return u.chain(pass, func(selector Selector) iter.Seq2[Item, error] { return selector.Select(ctx, pass) })
}

func (u union) reselect(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	return u.chain(pass, func(selector Selector) iter.Seq2[Item, error] { return reselect(ctx, pass, selector, refs) })
}

func (u union) chain(pass *Pass, selection func(Selector) iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		seen := map[types.UID]bool{}
		for i, selector := range u {
			// Only what a later selector could repeat is remembered, so that memory stays flat.
			later, _ := NeedsOf(u[i+1:]...)
			for item, err := range selection(selector) {
				if err == nil && item.resource != nil {
					if seen[item.ref.UID] {
						continue
					}
					if mayYield(pass, later, item.resource) {
						seen[item.ref.UID] = true
					}
				}
				if !yield(item, err) {
					return
				}
			}
		}
	}
}

func mayYield(pass *Pass, needs Needs, resource *kubeapi.Resource) bool {
	return slices.ContainsFunc(needs.Selects, func(read Read) bool { return pass.is(read.Resource, resource) })
}

// The two functions here dispatch on concrete types, not on methods: a caller's Selector that
// embeds one of ours would inherit the methods, although its own Select may narrow the selection.

// reselect selects some objects afresh. It may yield others too, and does for a caller's Selector.
func reselect(ctx context.Context, pass *Pass, selector Selector, refs []Ref) iter.Seq2[Item, error] {
	switch selector := selector.(type) {
	case Query:
		return selector.reselect(ctx, pass, refs)
	case Kinds:
		return selector.reselect(ctx, pass, refs)
	case union:
		return selector.reselect(ctx, pass, refs)
	case objects:
		return selector.reselect(ctx, pass, refs)
	}
	return selector.Select(ctx, pass)
}

// checkSelector finds, before the first write, the mistakes that need discovery to show.
func checkSelector(pass *Pass, selector Selector) (err error) {
	switch selector := selector.(type) {
	case union:
		for _, member := range selector {
			err = cmp.Or(err, checkSelector(pass, member))
		}
	case Kinds:
		_, err = selector.exclusions(pass)
	case objects:
		if resource, missing := pass.resolve(selector.resource); missing == nil {
			err = selector.validateAgainst(resource)
		}
	}
	return err
}
