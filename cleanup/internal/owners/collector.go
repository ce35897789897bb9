package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Collector plays the controllers' part on a graph.
type Collector struct {
	graph   *Graph
	catalog *kubeapi.Catalog
	// namespacedOnly is true if the graph lacks the cluster-scoped objects.
	namespacedOnly bool

	deleted []Ref
	going   map[types.UID]metav1.DeletionPropagation
	takes   map[types.UID][]*Node
}

// NewCollector returns a collector that has seen no deletion yet.
func NewCollector(graph *Graph, catalog *kubeapi.Catalog, namespacedOnly bool) *Collector {
	return &Collector{
		graph: graph, catalog: catalog, namespacedOnly: namespacedOnly,
		going: map[types.UID]metav1.DeletionPropagation{}, takes: map[types.UID][]*Node{},
	}
}

// Delete notes a DELETE request.
func (c *Collector) Delete(ref Ref, policy metav1.DeletionPropagation) {
	c.going[ref.UID], c.deleted = policy, append(c.deleted, ref)
}

// Collect returns what each object takes along once all the deletions have happened.
func (c *Collector) Collect() map[types.UID][]*Node {
	for ; len(c.deleted) > 0; c.deleted = c.deleted[1:] {
		for _, taken := range c.release(c.deleted[0]) {
			c.deleted = append(c.deleted, taken.Ref)
		}
	}
	return c.takes
}

// release records and returns what goes because one object does.
func (c *Collector) release(ref Ref) []*Node {
	take := func(n *Node, cascade metav1.DeletionPropagation) {
		if c.going[n.UID] == "" {
			c.going[n.UID], c.takes[ref.UID] = cascade, append(c.takes[ref.UID], n)
		}
	}
	for _, n := range c.graph.Contents(ref) {
		take(n, metav1.DeletePropagationBackground)
	}
	for n := range c.graph.Owned(ref) {
		if c.abandoned(n) {
			take(n, c.inherited(n, c.going[ref.UID]))
		}
	}
	return c.takes[ref.UID]
}

// inherited is the cascade that the collector deletes a dependant with. It honours an orphan
// finalizer, except beneath a Foreground deletion.
func (c *Collector) inherited(n *Node, owners metav1.DeletionPropagation) metav1.DeletionPropagation {
	switch {
	case owners == metav1.DeletePropagationForeground:
		return metav1.DeletePropagationForeground
	case slices.Contains(n.Finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(n.Finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// abandoned reports whether none of an object's owners will be left, and one at least takes it along.
func (c *Collector) abandoned(n *Node) bool {
	taken := false
	for _, reference := range n.owners {
		kind, err := c.catalog.ForKind(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
		if err != nil || (kind.Namespaced && n.Namespace == "") {
			return false // the collector cannot look this owner up, and so never collects
		}
		owner := c.graph.nodes[reference.UID]
		switch {
		case owner == nil && !kind.Namespaced && c.namespacedOnly:
			return false // not read; the collector would have dropped the reference if it dangled
		case owner == nil || !n.resolves(reference, owner.Ref):
		case c.going[reference.UID] == "" && owner.Deleted == nil:
			return false
		case c.going[reference.UID] != metav1.DeletePropagationOrphan:
			taken = true
		}
	}
	return taken
}
