// Package owners models what goes with a deleted object, as the garbage collector and Kubernetes'
// other controllers see it.
package owners

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Ref identifies one object. It converts to and from cleanup.Ref.
type Ref struct {
	APIVersion, Kind, Namespace, Name string
	UID                               types.UID
}

// String reads like "Job ci/build-1".
func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

func (r Ref) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

// IsNamespace includes OpenShift's Project, which is a view of the Namespace of its name.
func (r Ref) IsNamespace() bool {
	kind := r.groupKind()
	return kind == schema.GroupKind{Kind: "Namespace"} || kind == schema.GroupKind{Group: "project.openshift.io", Kind: "Project"}
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func (r Ref) IsCRD() bool {
	return r.groupKind() == schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}

// Graph keeps a little of every object's metadata.
type Graph struct {
	// Lacks, if set, tells which sort of owner may exist although the graph does not have it.
	Lacks func(owner *kubeapi.Resource) bool

	nodes       map[types.UID]*Node
	dependants  map[types.UID][]*Node // by the UID in their owner references, valid or not
	inNamespace map[string][]*Node
	ofResource  map[string][]*Node // by full name, which is also their CRD's name
}

// Node is one object.
type Node struct {
	Ref
	Resource   *kubeapi.Resource
	Version    string
	Finalizers []string
	// Unbound is true of a claim that has no volume yet.
	Unbound bool
	// Deleted is when its deletion was asked for, or nil.
	Deleted *time.Time
	owners  []metav1.OwnerReference
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{nil, map[types.UID]*Node{}, map[types.UID][]*Node{}, map[string][]*Node{}, map[string][]*Node{}}
}

// NewNode keeps what matters of an object.
func NewNode(resource *kubeapi.Resource, object metav1.Object) *Node {
	n := &Node{Resource: resource, Version: object.GetResourceVersion(), owners: object.GetOwnerReferences(), Finalizers: object.GetFinalizers()}
	n.Ref = Ref{resource.GroupVersionKind().GroupVersion().String(), resource.Kind, object.GetNamespace(), object.GetName(), object.GetUID()}
	n.Unbound = resource.Plural == claims && object.GetAnnotations()["pv.kubernetes.io/bind-completed"] == ""
	if due := object.GetDeletionTimestamp(); due != nil {
		n.Deleted = new(due.Add(-time.Duration(ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0)) * time.Second))
	}
	return n
}

// Add records an object, unless the graph has it.
func (g *Graph) Add(resource *kubeapi.Resource, object metav1.Object) *Node {
	if known := g.nodes[object.GetUID()]; known != nil && known.Resource.StoredAs() == resource.StoredAs() {
		return known
	}
	return g.Put(NewNode(resource, object))
}

// Put records a node.
func (g *Graph) Put(n *Node) *Node {
	g.nodes[n.UID] = n
	g.inNamespace[n.Namespace] = append(g.inNamespace[n.Namespace], n)
	g.ofResource[n.Resource.String()] = append(g.ofResource[n.Resource.String()], n)
	if n.Resource.IsEvent() { // the garbage collector ignores them
		return n
	}
	for _, owner := range n.owners {
		g.dependants[owner.UID] = append(g.dependants[owner.UID], n)
	}
	return n
}

// Nodes yields every object.
func (g *Graph) Nodes() iter.Seq[*Node] { return maps.Values(g.nodes) }

// Contents lists what goes with a Namespace or a CRD under any cascade.
func (g *Graph) Contents(ref Ref) []*Node {
	switch {
	case ref.IsNamespace():
		return g.inNamespace[ref.Name]
	case ref.IsCRD():
		return g.ofResource[ref.Name]
	}
	return nil
}

// Owned yields the dependants whose reference the garbage collector resolves to the owner.
func (g *Graph) Owned(owner Ref) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range g.dependants[owner.UID] {
			refers := func(reference metav1.OwnerReference) bool { return n.resolves(reference, owner) }
			if slices.ContainsFunc(n.owners, refers) && !yield(n) {
				return
			}
		}
	}
}

// resolves reports whether the collector, which reads an owner by kind and name in the dependant's
// own namespace and then compares UIDs, would find that object.
func (n *Node) resolves(reference metav1.OwnerReference, owner Ref) bool {
	return reference.UID == owner.UID && reference.Name == owner.Name &&
		schema.FromAPIVersionAndKind(reference.APIVersion, "").Group == owner.groupKind().Group && kubeapi.IsKind(reference.Kind, owner.Kind) &&
		(owner.Namespace == "" || owner.Namespace == n.Namespace)
}

// Blocking lists the dependants that hold up the owner's Foreground deletion.
func (g *Graph) Blocking(owner types.UID) []*Node {
	return slices.DeleteFunc(slices.Clone(g.dependants[owner]), func(n *Node) bool {
		return !slices.ContainsFunc(n.owners, func(reference metav1.OwnerReference) bool {
			return reference.UID == owner && ptr.Deref(reference.BlockOwnerDeletion, false)
		})
	})
}

// Owning implements [Source].
func (g *Graph) Owning(*Node) *Graph { return g }

// Bound implements [Source].
func (g *Graph) Bound(n *Node) []*Node { return g.Contents(n.Ref) }
