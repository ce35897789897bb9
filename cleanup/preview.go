package cleanup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Dependant is an object that would go with another: one that it owns, holds as a Namespace, or
// defines as a CRD. An object with several owners is listed once, under the last to go.
type Dependant struct {
	Ref
	Dependants []Dependant `json:"dependants,omitempty"`
}

// preview fills in what the garbage collector and the namespace and CRD controllers would delete
// once all the planned objects are.
func preview(ctx context.Context, pass *Pass, report *Report) {
	if pass.needs.Deletes == "" || report.Counts[Planned] == 0 {
		return
	}
	c := collector{pass: pass, graph: readGraph(ctx, pass, nil, nil), going: map[types.UID]Cascade{}, takes: map[types.UID][]*node{}}
	for _, err := range c.graph.gaps() {
		report.Errors = append(report.Errors, fmt.Errorf("the cascade preview is incomplete: %w", err))
	}

	var queue []Ref
	for _, entry := range report.Entries {
		if cascade := report.cascades[entry.UID]; entry.Outcome == Planned && cascade != "" {
			c.going[entry.UID], queue = cascade, append(queue, entry.Ref)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, taken := range c.release(queue[0]) {
			queue = append(queue, taken.ref)
		}
	}
	for i, entry := range report.Entries {
		if entry.Outcome == Planned {
			report.Entries[i].Dependants = c.tree(entry.UID)
		}
	}
}

// collector plays the controllers' part on a graph.
type collector struct {
	pass  *Pass
	graph *graph
	going map[types.UID]Cascade // with the cascade that each is deleted by
	takes map[types.UID][]*node
}

// release marks and returns what goes because one object does.
func (c *collector) release(ref Ref) []*node {
	take := func(n *node, cascade Cascade) {
		if c.going[n.ref.UID] == "" {
			c.going[n.ref.UID], c.takes[ref.UID] = cascade, append(c.takes[ref.UID], n)
		}
	}
	for _, n := range c.graph.contents(ref) {
		take(n, Background)
	}
	for n := range c.graph.owned(ref) {
		if c.abandoned(n) {
			take(n, c.inherited(n, c.going[ref.UID]))
		}
	}
	return c.takes[ref.UID]
}

// inherited is the cascade that the collector deletes a dependant with. It honours an orphan
// finalizer, except beneath a Foreground deletion.
func (c *collector) inherited(n *node, owners Cascade) Cascade {
	switch {
	case owners == Foreground:
		return Foreground
	case slices.Contains(n.finalizers, metav1.FinalizerOrphanDependents):
		return Orphan
	case slices.Contains(n.finalizers, metav1.FinalizerDeleteDependents):
		return Foreground
	}
	return Background
}

// abandoned reports whether none of an object's owners will be left, and one at least takes it along.
func (c *collector) abandoned(n *node) bool {
	taken := false
	for _, reference := range n.owners {
		kind, err := c.pass.catalog().ForKind(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
		if err != nil || (kind.Namespaced && n.ref.Namespace == "") {
			return false // the collector cannot look this owner up, and so never collects
		}
		owner := c.graph.nodes[reference.UID]
		switch {
		case owner == nil && !kind.Namespaced && c.pass.scope.reach == namedNamespaces:
			return false // not read; the collector would have dropped the reference if it dangled
		case owner == nil || !n.resolves(reference, owner.ref):
		case c.going[reference.UID] == "" && !owner.terminating:
			return false
		case c.going[reference.UID] != Orphan:
			taken = true
		}
	}
	return taken
}

func (c *collector) tree(uid types.UID) (dependants []Dependant) {
	for _, n := range c.takes[uid] {
		dependants = append(dependants, Dependant{Ref: n.ref, Dependants: c.tree(n.ref.UID)})
	}
	slices.SortFunc(dependants, func(a, b Dependant) int { return a.compare(b.Ref) })
	return dependants
}
