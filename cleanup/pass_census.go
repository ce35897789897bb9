package cleanup

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// namespacesWithoutCensus is how many Namespaces are looked into kind by kind.
const namespacesWithoutCensus = 4

// census says where each kind has objects, so that many Namespaces need not each be asked for all the
// kinds that they lack. It lasts no longer than a reading of dependants, and what it finds is still read for each.
type census struct {
	kinds []kindCensus
	gaps  []error
}

type kindCensus struct {
	resource *kubeapi.Resource
	// namespaces is nil if one page did not tell.
	namespaces sets.Set[string]
}

// kindsBeneath starts the reading of a Namespace or a CRD, and says what to list where.
func (d *dependantSource) kindsBeneath(ctx context.Context, n *owners.Node) (_ *reading, resources []*kubeapi.Resource, namespaces []string) {
	p, state := d.pass, d.pass.dependants
	if n.IsCRD() {
		found := d.discover(ctx)
		return found, slices.DeleteFunc(storedOnly(p.kindsIn([]string{""})), func(r *kubeapi.Resource) bool { return r.String() != n.Name }), []string{""}
	}
	if state.emptied.Add(1) > namespacesWithoutCensus {
		if taken, err := evidenceIn(ctx, p, &state.readings, censusKey{}, dependantsLifetime, d.root.modified, d.takeCensus); err == nil {
			found := newReading()
			found.gaps = slices.Clone(taken.gaps)
			for _, kind := range taken.kinds {
				if kind.namespaces == nil || kind.namespaces.Has(n.Name) {
					resources = append(resources, kind.resource)
				}
			}
			return found, resources, []string{n.Name}
		}
	}
	found := d.discover(ctx)
	return found, storedOnly(p.kindsIn([]string{n.Name})), []string{n.Name}
}

type censusKey struct{}

func (d *dependantSource) takeCensus(ctx context.Context) (census, error) {
	taken := census{gaps: d.discover(ctx).gaps}
	count := func(ctx context.Context, resource *kubeapi.Resource) iter.Seq2[kindCensus, error] {
		return func(yield func(kindCensus, error) bool) {
			kind := kindCensus{resource: resource}
			if page, err := d.pass.api.PageAfter(ctx, kubeapi.Listing{Resource: resource}, kubeapi.Page{}, kubeapi.PageSize); err == nil && page.IsLast() {
				kind.namespaces = sets.New[string]()
				for _, object := range page.Objects {
					kind.namespaces.Insert(object.GetNamespace())
				}
			}
			yield(kind, nil)
		}
	}
	for kind := range workers.Merge(ctx, storedOnly(d.pass.kindsIn(nil)), count) {
		taken.kinds = append(taken.kinds, kind)
	}
	return taken, ctx.Err()
}
