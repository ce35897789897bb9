package cleanup

import (
	"context"
	"errors"
	"slices"
)

// Takes lists what the pipeline's write to an object could take along, through chains of any length.
// It shares the reads of every pipeline's guard, and so needs no permission: a kind that may not be
// listed is passed over. With an error, the list is incomplete.
func (p *Pass) Takes(ctx context.Context, item Item) (refs []Ref, _ error) {
	how := p.needs.impactOn(item, item.cascade)
	if how == (impact{}) {
		return nil, nil
	}
	found := p.takingsOf(ctx, plainGuard, item, how)
	expireBy(ctx, found.expires)
	for _, n := range found.Taken {
		refs = append(refs, Ref(n.Ref))
	}
	return refs, p.reportFailure(ctx, errors.Join(found.explainGaps(slices.DeleteFunc(found.gaps(), found.doWithout))...))
}
