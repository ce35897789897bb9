package cleanup

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

func (p *Pass) list(ctx context.Context, listing kubeapi.Listing) iter.Seq2[Item, error] {
	if err := p.permit(listGrant(listing)); err != nil {
		return onlyError(err)
	}
	return func(yield func(Item, error) bool) {
		for item, err := range listItems(ctx, p.api, listing) {
			if err != nil {
				if err = p.listFailed(ctx, listing, err); err != nil {
					yield(Item{}, err)
				}
				return
			}
			if !yield(item, nil) {
				break
			}
		}
		p.tenancy.noteListed(listing.Namespace)
	}
}

// listFailed returns a list's error as a stage should see it, or nil if the list is ignored.
func (p *Pass) listFailed(ctx context.Context, listing kubeapi.Listing, err error) error {
	if ctx.Err() == nil && p.mayDoWithout(listing) {
		p.problems.warn("ignored: " + err.Error())
		return nil
	}
	return p.hide(ctx, listGrant(listing), err)
}

// mayDoWithout reports whether a list is of an ignored API group, and only read as one of every kind.
func (p *Pass) mayDoWithout(listing kubeapi.Listing) bool {
	return listing.Name == "" && p.ignores(listing.Resource.Group) && !slices.ContainsFunc(p.needs.reads(), func(read Read) bool {
		return read.Resource != AnyResource && p.is(read.Resource, listing.Resource)
	})
}

// reportFailure reports a failed read. Whether a resource that is not served matters is for the stage to say.
func (p *Pass) reportFailure(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotServed) && !errors.Is(err, ErrHidden) {
		p.problems.fail(err)
		noteFailedRead(ctx)
	}
	return err
}

func listItems(ctx context.Context, api *kubeapi.Client, listing kubeapi.Listing) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for page, err := range api.Pages(ctx, listing) {
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, object := range page.Objects {
				if !yield(newItem(listing.Resource, object), nil) {
					return
				}
			}
		}
	}
}

// onlyError is a selection that consists of one error.
func onlyError(err error) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) { yield(Item{}, err) }
}
