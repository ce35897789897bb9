package cleanup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// readGraph reads everything that a cascade from within the scope can reach, and lists the failed
// reads in order. If visit is set, it sees each object, concurrently, with spec and status for the full resources.
func readGraph(ctx context.Context, pass *Pass, full []Resource, visit func(Item)) (*owners.Graph, []error) {
	graph, unread := owners.NewGraph(), map[string]error{}
	if err := pass.rediscover(ctx, time.Now()); err != nil {
		unread[err.Error()] = err
	}
	for _, gap := range pass.discoveryGaps(func(string) bool { return false }) {
		unread[gap.Error()] = gap
	}
	var mu sync.Mutex
	workers.ForEach(parallelKinds, slices.Values(collectable(pass, pass.scope.namespaces())), func(resource *kubeapi.Resource) {
		read := Read{Whole: slices.ContainsFunc(full, func(name Resource) bool { return pass.is(name, resource) })}
		for item, err := range pass.listEach(ctx, slices.Collect(pass.listings(read, resource))) {
			mu.Lock()
			switch {
			case err == nil:
				graph.Add(resource, item.object)
			case errors.Is(err, ErrHidden):
				unread[""] = ErrHidden // the run's warning names them
			case !errors.Is(err, ErrNotServed):
				unread[resource.String()] = err
			}
			mu.Unlock()
			if err == nil && visit != nil {
				visit(item)
			}
		}
	})
	var gaps []error
	for _, name := range slices.Sorted(maps.Keys(unread)) {
		gaps = append(gaps, unread[name])
	}
	return graph, gaps
}

// collectable lists the resources that a cascade can take in these namespaces.
func collectable(pass *Pass, namespaces []string) []*kubeapi.Resource {
	return slices.DeleteFunc(pass.catalog().Preferred(), func(r *kubeapi.Resource) bool {
		return !r.Supports(verbList, verbDelete) || (!r.Namespaced && !slices.Contains(namespaces, ""))
	})
}
