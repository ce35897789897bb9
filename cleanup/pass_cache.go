package cleanup

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// variantKey says how a second look differs. Those that differ alike share their evidence.
type variantKey struct {
	ahead   time.Duration
	cacheOf *Pass
}

// variant is a second look at the cluster, whose evidence never mixes with this one's.
func (p *Pass) variant(key variantKey) *Pass {
	stored, _ := p.evidence.LoadOrStore(key, newPassState())
	state, _ := stored.(*passState)
	other := &Pass{passSettings: p.passSettings, api: p.api, grants: p.grants, optional: p.optional, now: p.now, readingContents: p.readingContents, passState: state}
	other.discovered.Store(p.catalog())
	return other
}

// ahead looks at the cluster as it is, and judges as at a later time.
func (p *Pass) ahead(by time.Duration) *Pass {
	future := p.variant(variantKey{ahead: by})
	future.now = func() time.Time { return p.now().Add(by) }
	return future
}

type cacheKey struct{}

// listEvidence lists from the pipeline's Cache, if this is the pass that has it and it can answer, and adds any glimpses.
func (p *Pass) listEvidence(ctx context.Context, listing kubeapi.Listing) iter.Seq2[Item, error] {
	items, cached := p.fromCache(ctx, listing)
	glimpsed, _ := narrow(slices.DeleteFunc(slices.Clone(p.glimpses), func(item Item) bool { return item.Resource() != nameOf(listing.Resource) }), listing)
	if items = append(items, glimpsed...); (!cached && len(items) == 0) || p.permit(listGrant(listing)) != nil {
		return p.list(ctx, listing)
	}
	return func(yield func(Item, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if !cached {
			p.list(ctx, listing)(yield)
		}
	}
}

func (p *Pass) fromCache(ctx context.Context, listing kubeapi.Listing) (items []Item, answered bool) {
	if p.cache == nil {
		return nil, false
	}
	cached, err := Evidence(ctx, p, cacheKey{}, p.readCache)
	if err != nil {
		p.problems.warn("evidence is read from the server: " + err.Error())
	}
	if all, isCached := cached[pinned(listing.Resource)]; isCached {
		return narrow(all, listing)
	}
	return nil, false
}

// narrow selects as the server would, if that can be told.
func narrow(all []Item, listing kubeapi.Listing) (items []Item, answered bool) {
	if len(all) == 0 {
		return nil, true
	}
	byFields, _ := fields.ParseSelector(listing.Fields) // the read has been validated
	byLabels, _ := labels.Parse(listing.Labels)
	// Other fields have defaults or paths that only the server knows.
	if plain := []string{"metadata.name", "metadata.namespace", "spec.nodeName", "status.phase", "type"}; slices.ContainsFunc(byFields.Requirements(), func(r fields.Requirement) bool { return !slices.Contains(plain, r.Field) }) {
		return nil, false
	}
	for _, item := range all {
		if _, partial := item.object.(*metav1.PartialObjectMetadata); partial && (listing.Whole || !byFields.Empty()) {
			return nil, false
		}
		if (listing.Namespace == "" || listing.Namespace == item.ref.Namespace) && (listing.Name == "" || listing.Name == item.ref.Name) &&
			byLabels.Matches(labels.Set(item.object.GetLabels())) && hasFields(item, byFields) {
			items = append(items, item)
		}
	}
	return items, true
}

func (p *Pass) readCache(ctx context.Context) (map[Resource][]Item, error) {
	cached := map[Resource][]Item{}
	needs, _ := p.cache.Needs() // the pipeline has checked them
	for _, read := range needs.Selects {
		if resource, err := p.resolve(read.Resource); err == nil {
			cached[pinned(resource)] = nil
		}
	}
	for item, err := range p.cache.Select(ctx, p) {
		if err != nil {
			return nil, err
		}
		cached[pinned(item.resource)] = append(cached[pinned(item.resource)], item)
	}
	return cached, nil
}

func hasFields(item Item, selector fields.Selector) bool {
	if selector.Empty() {
		return true
	}
	values := fields.Set{}
	if object, err := As[*unstructured.Unstructured](item); err == nil {
		for _, requirement := range selector.Requirements() {
			values[requirement.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(requirement.Field, ".")...)
		}
	}
	return selector.Matches(values)
}
