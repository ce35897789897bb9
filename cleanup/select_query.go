package cleanup

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Query selects the objects of one resource, page by page. It reads metadata only, unless a stage
// needs more.
type Query struct {
	Resource Resource
	// Labels and Fields are selectors that the server applies.
	Labels, Fields string
	// Names narrows the query, and the generated permissions, to [Only] some objects.
	Names Names
}

func (q Query) read() Read {
	return Read{Resource: q.Resource, Labels: q.Labels, Fields: q.Fields, Names: q.Names}
}

// Needs implements [Stage].
func (q Query) Needs() (Needs, error) { return selects(q.read()) }

func selects(read Read) (Needs, error) {
	if read.Resource == AnyResource {
		return Needs{}, errors.New("only Kinds selects every resource")
	}
	return Needs{Selects: []Read{read}}, read.validate()
}

// Select implements [Selector]. It goes on after a failed namespace and after an expired page
// token, so it can miss objects: read evidence with [Pass.List].
func (q Query) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	resource, err := pass.resolve(q.Resource)
	if err != nil {
		return onlyError(err)
	}
	return pass.candidates(ctx, pass.listings(q.read(), resource))
}

func (q Query) reselect(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	resource, err := pass.resolve(q.Resource)
	if err != nil {
		return onlyError(err)
	}
	refs = slices.DeleteFunc(refsOf(resource, refs), func(ref Ref) bool { return !q.Names.include(ref.Name) })
	if len(refs) > fewRefs {
		return q.Select(ctx, pass)
	}
	var listings []kubeapi.Listing
	for _, ref := range refs {
		listings = append(listings, kubeapi.Listing{Resource: resource, Namespace: ref.Namespace, Name: ref.Name, Labels: q.Labels, Fields: q.Fields})
	}
	return pass.candidates(ctx, slices.Values(listings))
}

func refsOf(resource *kubeapi.Resource, refs []Ref) []Ref {
	kind := resource.GroupVersionKind().GroupKind()
	return slices.DeleteFunc(slices.Clone(refs), func(ref Ref) bool { return ref.groupKind() != kind })
}

// candidates runs list requests for a Selector, in the form that the stages need.
func (p *Pass) candidates(ctx context.Context, listings iter.Seq[kubeapi.Listing]) iter.Seq2[Item, error] {
	var wanted []kubeapi.Listing
	for listing := range listings {
		if !p.scope.excludes(listing.Namespace) {
			listing.Whole, listing.Resume = p.wantsFull(listing.Resource), true
			wanted = append(wanted, listing)
		}
	}
	return p.listEach(ctx, wanted)
}
