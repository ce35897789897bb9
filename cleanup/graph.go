package cleanup

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// graph is who owns and who contains whom. It keeps a little of every object's metadata.
type graph struct {
	nodes       map[types.UID]*node
	dependants  map[types.UID][]*node // by the UID in their owner references, valid or not
	inNamespace map[string][]*node
	ofResource  map[string][]*node // by full name, which is also their CRD's name
	unread      map[string]error   // by resource or API group
}

type node struct {
	ref        Ref
	owners     []metav1.OwnerReference
	finalizers []string
	// isEvent marks what the garbage collector ignores.
	isEvent, terminating bool
	// precious is a cascade guard's verdict: Match if the object must not be taken.
	precious Verdict
}

func newGraph() *graph {
	return &graph{
		nodes: map[types.UID]*node{}, dependants: map[types.UID][]*node{},
		inNamespace: map[string][]*node{}, ofResource: map[string][]*node{}, unread: map[string]error{},
	}
}

// readGraph reads everything that a cascade from within the scope can reach. If visit is set, it
// sees each object, whole where the stages need that.
func readGraph(ctx context.Context, pass *Pass, whole []Resource, visit func(Item, *node)) *graph {
	g := newGraph()
	if err := pass.rediscover(ctx, time.Now()); err != nil {
		g.unread[err.Error()] = err
	}
	for _, gap := range pass.discoveryGaps(func(string) bool { return false }) {
		g.unread[gap.Error()] = gap
	}
	for _, resource := range collectable(pass, pass.scope.namespaces()) {
		read := Read{Whole: slices.ContainsFunc(whole, func(name Resource) bool { return pass.is(name, resource) })}
		for listing := range pass.listings(read, resource) {
			for item, err := range pass.list(ctx, listing) {
				if n := g.add(resource, item, err); n != nil && visit != nil {
					visit(item, n)
				}
			}
		}
	}
	return g
}

// collectable lists the resources that a cascade can take in these namespaces.
func collectable(pass *Pass, namespaces []string) []*kubeapi.Resource {
	return slices.DeleteFunc(pass.catalog().Preferred(), func(r *kubeapi.Resource) bool {
		return !r.Supports(verbList, verbDelete) || (!r.Namespaced && !slices.Contains(namespaces, ""))
	})
}

func (g *graph) add(resource *kubeapi.Resource, item Item, err error) *node {
	if err != nil {
		if !errors.Is(err, ErrNotServed) {
			g.unread[resource.String()] = err
		}
		return nil
	}
	n := &node{
		ref: item.ref, owners: item.object.GetOwnerReferences(), finalizers: item.object.GetFinalizers(),
		isEvent: resource.String() == "events", terminating: item.terminating(),
	}
	g.nodes[n.ref.UID] = n
	g.inNamespace[n.ref.Namespace] = append(g.inNamespace[n.ref.Namespace], n)
	g.ofResource[resource.String()] = append(g.ofResource[resource.String()], n)
	for _, owner := range n.owners {
		if !n.isEvent {
			g.dependants[owner.UID] = append(g.dependants[owner.UID], n)
		}
	}
	return n
}

// find returns an object's node, which for a view such as a Project is that of what it shows.
func (g *graph) find(ref Ref) *node {
	if n := g.nodes[ref.UID]; n != nil || ref.Kind != "Project" || !isNamespaceKind(ref.groupKind()) {
		return n
	}
	namespaces := g.ofResource[string(Namespaces)]
	if i := slices.IndexFunc(namespaces, func(n *node) bool { return n.ref.Name == ref.Name }); i >= 0 {
		return namespaces[i]
	}
	return nil
}

// gaps lists the failed reads in order.
func (g *graph) gaps() (errs []error) {
	for _, name := range slices.Sorted(maps.Keys(g.unread)) {
		errs = append(errs, g.unread[name])
	}
	return errs
}

// contents lists what goes with a Namespace or a CRD under any cascade.
func (g *graph) contents(ref Ref) []*node {
	switch kind := ref.groupKind(); {
	case isNamespaceKind(kind):
		return g.inNamespace[ref.Name]
	case isCRDKind(kind):
		return g.ofResource[ref.Name]
	}
	return nil
}

// owned yields the dependants whose reference the garbage collector resolves to the owner.
func (g *graph) owned(owner Ref) iter.Seq[*node] {
	return func(yield func(*node) bool) {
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
func (n *node) resolves(reference metav1.OwnerReference, owner Ref) bool {
	return reference.UID == owner.UID && reference.Name == owner.Name &&
		schema.FromAPIVersionAndKind(reference.APIVersion, "").Group == owner.groupKind().Group && kubeapi.IsKind(reference.Kind, owner.Kind) &&
		(owner.Namespace == "" || owner.Namespace == n.ref.Namespace)
}

func (n *node) blocks(owner types.UID) bool {
	return slices.ContainsFunc(n.owners, func(reference metav1.OwnerReference) bool {
		return reference.UID == owner && ptr.Deref(reference.BlockOwnerDeletion, false)
	})
}
