package cleanup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// lookUpsByName is how many objects are always read one by one, never by listing their collection.
const lookUpsByName = 3

// lookup is what a live read says of one known object.
type lookup struct {
	ref  Ref
	item Item // zero if the object is gone or the read failed
	err  error
}

func (s lookup) gone() bool { return s.err == nil && s.item.object == nil }

// lookUpAll is lookUp for objects of any kinds, as metadata.
func (p *Pass) lookUpAll(ctx context.Context, refs []Ref) iter.Seq[lookup] {
	return p.lookUpByKind(ctx, refs, func(resource *kubeapi.Resource, refs []Ref) iter.Seq[lookup] {
		return p.lookUp(ctx, kubeapi.Listing{Resource: resource}, refs)
	})
}

func (p *Pass) lookUpByKind(ctx context.Context, refs []Ref, lookUp func(*kubeapi.Resource, []Ref) iter.Seq[lookup]) iter.Seq[lookup] {
	return func(yield func(lookup) bool) {
		for kind, refs := range groupBy(refs, Ref.groupKind) {
			resource, err := p.catalog().ForKind(kind.WithVersion(""))
			if err != nil { // only a complete discovery shows that the kind is gone
				if err = p.rediscover(ctx, p.runBegan); err == nil {
					resource, err = p.catalog().ForKind(kind.WithVersion(""))
				}
			}
			lookups := unseen(refs, err)
			if err == nil {
				lookups = lookUp(resource, refs)
			}
			for found := range lookups {
				if !yield(found) {
					return
				}
			}
		}
	}
}

// lookUp yields one lookup for each object. It lists, even for a single name: that needs no further
// verb, and an empty list proves an absence where a 404 might come from anywhere. Only objects that a
// Selector has by name are read with get, unless they are many and may be listed.
func (p *Pass) lookUp(ctx context.Context, template kubeapi.Listing, refs []Ref) iter.Seq[lookup] {
	byName := template.Labels == "" && p.selectsByName(template.Resource)
	worthListing := func(listing kubeapi.Listing, objects int) bool {
		return (objects > lookUpsByName && p.grants.allow(listGrant(listing))) || (objects > fewRefs && byName && p.optional.allow(listGrant(listing)))
	}
	return func(yield func(lookup) bool) {
		collections := groupBy(refs, func(ref Ref) string { return ref.Namespace })
		if worthListing(template, len(collections)) {
			collections = map[string][]Ref{"": refs}
		}
		for namespace, refs := range collections {
			listing := template
			if listing.Namespace = namespace; worthListing(listing, len(refs)) {
				var more bool
				if refs, more = p.scan(ctx, listing, refs, yield); !more {
					return
				}
			}
			for _, ref := range refs {
				listing.Namespace, listing.Name = ref.Namespace, ref.Name
				if !yield(p.lookUpOne(ctx, listing, ref, byName)) {
					return
				}
			}
		}
	}
}

func (p *Pass) selectsByName(resource *kubeapi.Resource) bool {
	return slices.ContainsFunc(p.needs.Selects, func(read Read) bool { return read.byName && p.is(read.Resource, resource) })
}

// lookUpOne takes either verb for an object that is selected by name.
func (p *Pass) lookUpOne(ctx context.Context, listing kubeapi.Listing, ref Ref, byName bool) (found lookup) {
	var refusal error
	if byName {
		object, exists, err := p.api.GetOne(ctx, listing)
		switch {
		case exists && (ref.UID == "" || ref.UID == object.GetUID()):
			return lookup{ref: ref, item: newItem(listing.Resource, object)}
		case !apierrors.IsForbidden(err):
			return slices.Collect(unseen([]Ref{ref}, err))[0]
		}
		refusal = err
	}
	p.scan(ctx, listing, []Ref{ref}, func(listed lookup) bool { found = listed; return true })
	if apierrors.IsForbidden(found.err) {
		found.err = cmp.Or(refusal, found.err)
	}
	return found
}

// scan looks for objects in one listing. If the collection proves to have more pages left than
// there are objects to find, it stops and returns those.
func (p *Pass) scan(ctx context.Context, listing kubeapi.Listing, refs []Ref, yield func(lookup) bool) (left []Ref, more bool) {
	wanted := groupBy(refs, func(ref Ref) types.NamespacedName {
		return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	})
	remaining := func() []Ref { return slices.Concat(slices.Collect(maps.Values(wanted))...) }
	var failure error
	for page, err := range p.api.Pages(ctx, listing) {
		if failure = err; listing.Name == "" && apierrors.IsForbidden(err) && p.selectsByName(listing.Resource) {
			return remaining(), true
		}
		for _, object := range page.Objects {
			name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
			for _, ref := range wanted[name] {
				found := lookup{ref: ref}
				if ref.UID == "" || ref.UID == object.GetUID() {
					found.item = newItem(listing.Resource, object)
				}
				if !yield(found) {
					return nil, false
				}
			}
			delete(wanted, name)
		}
		if len(wanted) == 0 || (listing.Name == "" && page.Remaining/kubeapi.PageSize > int64(len(wanted))) {
			return remaining(), true
		}
	}
	for found := range unseen(remaining(), failure) {
		if !yield(found) {
			return nil, false
		}
	}
	return nil, true
}

// unseen reports objects that a read did not show: gone if it was complete, or if their kind is.
func unseen(refs []Ref, err error) iter.Seq[lookup] {
	if errors.Is(err, ErrNotServed) {
		err = nil
	}
	return func(yield func(lookup) bool) {
		for _, ref := range refs {
			if !yield(lookup{ref: ref, err: err}) {
				return
			}
		}
	}
}

func groupBy[T any, K comparable](values []T, key func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, value := range values {
		k := key(value)
		groups[k] = append(groups[k], value)
	}
	return groups
}

// lookUpSelected is lookUp with the Selector's labels, which spares the server the rest of the
// collection. An object that such a list lacks may only have lost a label, so it is looked up
// without. Unless exact is set, a large batch of those is left for when no other object remains.
func (p *Pass) lookUpSelected(ctx context.Context, resource *kubeapi.Resource, refs []Ref, exact bool) iter.Seq[lookup] {
	unlabelled, labels := kubeapi.Listing{Resource: resource}, p.selectedLabels(resource)
	if labels == "" || len(refs) <= lookUpsByName {
		return p.lookUp(ctx, unlabelled, refs)
	}
	return func(yield func(lookup) bool) {
		var missing []Ref
		for found := range p.lookUp(ctx, kubeapi.Listing{Resource: resource, Labels: labels}, refs) {
			if found.gone() {
				missing = append(missing, found.ref)
			} else if !yield(found) {
				return
			}
		}
		batch := 1
		if len(missing) > fewRefs {
			if batch = len(missing); !exact && len(missing) < len(refs) {
				return
			}
		}
		for refs := range slices.Chunk(missing, batch) {
			for found := range p.lookUp(ctx, unlabelled, refs) {
				if !yield(found) {
					return
				}
			}
		}
	}
}

// selectedLabels returns the label selector that all of a resource's candidates had, if there is one.
func (p *Pass) selectedLabels(resource *kubeapi.Resource) string {
	var selectors []string
	for _, read := range p.needs.Selects {
		if p.is(read.Resource, resource) {
			selectors = appendNew(selectors, read.Labels)
		}
	}
	if len(selectors) != 1 {
		return ""
	}
	return selectors[0]
}

// fewRefs is how many objects are cheaper to re-read one by one than to list, as a rule.
const fewRefs = 16
