package references

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/kubesweep/kubesweep/cleanup"
)

// view is the part of a cluster that an index covers: all of it, or what a tenant may list of one namespace.
type view struct {
	namespace string

	mu     sync.Mutex
	hidden []cleanup.Resource
}

func (v *view) list(ctx context.Context, pass *cleanup.Pass, read cleanup.Read) iter.Seq2[cleanup.Item, error] {
	read.Namespace, read.ClusterWide = v.namespace, v.namespace == ""
	return func(yield func(cleanup.Item, error) bool) {
		for item, err := range pass.List(ctx, read) {
			if v.namespace != "" && errors.Is(err, cleanup.ErrHidden) {
				v.mu.Lock()
				v.hidden = append(v.hidden, read.Resource)
				v.mu.Unlock()
			} else if !yield(item, err) {
				return
			}
		}
	}
}

// isPartial reports whether the index is a tenant's, and so knows nothing of other namespaces.
func (x *Index) isPartial() bool { return x.view.namespace != "" }

// Unseen is the doubt that a tenant's index leaves. Even a tenant who trusts the namespace's own
// evidence must have seen the usual users, and the given resources.
func (x *Index) Unseen(trusted bool, needed ...cleanup.Resource) Doubt {
	usual := []cleanup.Resource{
		cleanup.Pods, cleanup.Deployments, "replicasets.apps", "statefulsets.apps", "daemonsets.apps", cleanup.Jobs, cleanup.CronJobs, Ingresses,
	}
	for _, resource := range slices.Concat(needed, usual, Targets()) {
		if slices.Contains(x.view.hidden, resource) {
			return Doubt{string(resource) + ", which may not be listed", "it looks unused, but " + string(resource) + " may not be listed"}
		}
	}
	if x.isPartial() && !trusted {
		return Doubt{OutOfSight, "nothing that may be listed in its namespace uses it, but something else may"}
	}
	return Doubt{}
}

// OutOfSight is the reader of what a tenant finds unused.
const OutOfSight = "something out of sight"
