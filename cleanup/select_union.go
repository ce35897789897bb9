package cleanup

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Union selects what any of the selectors does, in their order, and each object once. With none it selects nothing.
func Union(selectors ...Selector) Selector { return union(slices.Clone(selectors)) }

type union []Selector

func (u union) Needs() (Needs, error) { return NeedsOf(u...) }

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

// The functions below dispatch on concrete types, not on methods: a caller's Selector that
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
	case Inventory:
		return reselect(ctx, pass, selector.byKind(), refs)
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
	case Inventory:
		err = checkSelector(pass, selector.byKind())
	case Kinds:
		_, err = selector.exclusions(pass)
	case objects:
		if resource, missing := pass.resolve(selector.resource); missing == nil {
			err = selector.validateAgainst(resource)
		}
	}
	return err
}

// onlyLists reports whether a selector's Needs say exactly what it selects.
func onlyLists(selector Selector) bool {
	switch selector := selector.(type) {
	case Query, Kinds:
		return true
	case union:
		return !slices.ContainsFunc(selector, func(member Selector) bool { return !onlyLists(member) })
	}
	return false
}

// selectedListings returns the list requests that a selector amounts to, and what stands in their
// way. It reports false for a selector that does more than list.
func selectedListings(pass *Pass, selector Selector) (listings []kubeapi.Listing, errs []error, plain bool) {
	switch selector := selector.(type) {
	case Query:
		resource, err := pass.resolve(selector.Resource)
		if err != nil {
			return nil, []error{err}, true
		}
		for listing := range pass.listings(selector.read(), resource) {
			if !pass.scope.excludes(listing.Namespace) {
				listings = append(listings, listing)
			}
		}
		return listings, nil, true
	case Kinds:
		excluded, _ := parseExclusions(selector.Except) // Needs has checked them
		resources, errs := selector.find(pass, excluded)
		var queries union
		for _, resource := range resources {
			queries = append(queries, Query{Resource: pinned(resource), Labels: selector.Labels})
		}
		listings, _, _ = selectedListings(pass, queries)
		return listings, errs, true
	case union:
		for _, member := range selector {
			more, moreErrs, plain := selectedListings(pass, member)
			if !plain {
				return nil, nil, false
			}
			listings, errs = append(listings, more...), append(errs, moreErrs...)
		}
		return listings, errs, true
	}
	return nil, nil, false
}
