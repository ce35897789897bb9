package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Source finds an object's dependants.
type Source interface {
	// Owning returns a graph that has all that the object owns.
	Owning(*Node) *Graph
	// Bound lists what goes with the object under any policy, and without an owner reference.
	Bound(*Node) []*Node
}

// Walk plays the controllers' part after some deletions.
type Walk struct {
	Source Source
	// Exact, if set, is the cluster's catalog, and has the walk take only what these very deletions
	// do. Otherwise it takes all that they can: another run may be deleting an object's other owners.
	Exact *kubeapi.Catalog

	// Taken is in the order in which it was found, so each object comes after its cause.
	Taken []Taken

	going map[types.UID]metav1.DeletionPropagation
	queue []*Node
}

// Taken is an object that goes because of another.
type Taken struct {
	*Node
	By types.UID
}

// Delete notes a DELETE request.
func (w *Walk) Delete(n *Node, policy metav1.DeletionPropagation) {
	if w.going == nil {
		w.going = map[types.UID]metav1.DeletionPropagation{}
	}
	w.going[n.UID], w.queue = policy, append(w.queue, n)
}

// Take notes that a controller deletes an object because of a write to another.
func (w *Walk) Take(n *Node, by types.UID) { w.take(n, by, metav1.DeletePropagationBackground) }

func (w *Walk) take(n *Node, by types.UID, policy metav1.DeletionPropagation) {
	if w.going[n.UID] == "" {
		w.Delete(n, policy)
		w.Taken = append(w.Taken, Taken{n, by})
	}
}

// Finish follows the deletions to their end.
func (w *Walk) Finish() {
	for ; len(w.queue) > 0; w.queue = w.queue[1:] {
		going := w.queue[0]
		policy := w.going[going.UID]
		var graph *Graph
		if policy != metav1.DeletePropagationOrphan || w.Exact != nil {
			graph = w.Source.Owning(going) // first, so that a Namespace's contents are read last
		}
		for _, n := range w.Source.Bound(going) {
			w.Take(n, going.UID)
		}
		if graph == nil {
			continue
		}
		for n := range graph.Owned(going.Ref) {
			if w.Exact == nil {
				w.Take(n, going.UID)
			} else if w.isAbandoned(graph, n) {
				w.take(n, going.UID, inherited(n, policy))
			}
		}
	}
}

// inherited is the policy that the collector deletes a dependant with. It honours an orphan
// finalizer, except beneath a Foreground deletion.
func inherited(n *Node, owners metav1.DeletionPropagation) metav1.DeletionPropagation {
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

// isAbandoned reports whether none of an object's owners will be left, and one at least takes it along.
func (w *Walk) isAbandoned(graph *Graph, n *Node) bool {
	taken := false
	for _, reference := range n.owners {
		kind, err := w.Exact.ForKind(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
		if err != nil || (kind.Namespaced && n.Namespace == "") {
			return false // the collector cannot look this owner up, and so never collects
		}
		switch owner, policy := graph.nodes[reference.UID], w.going[reference.UID]; {
		case owner != nil && !n.resolves(reference, owner.Ref):
		case policy != "":
			taken = taken || policy != metav1.DeletePropagationOrphan
		case owner == nil && graph.Lacks != nil && graph.Lacks(kind):
			return false // the collector would have dropped the reference if it dangled
		case owner == nil:
		case owner.Deleted == nil:
			return false
		default:
			taken = true
		}
	}
	return taken
}
