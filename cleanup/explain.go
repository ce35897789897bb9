package cleanup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// explain looks further for what holds the stragglers: a Namespace's conditions and contents, a
// CRD's instances, and dependants that block a Foreground deletion.
//
// These reads are a courtesy and so are not declared: listing every kind is too much to put into
// a Role for the sake of an error message. What is forbidden is said to be unread.
func explain(ctx context.Context, pass *Pass, stragglers []Item) map[types.UID]string {
	stragglers = slices.DeleteFunc(stragglers, func(item Item) bool {
		return item.Resource() != Namespaces && item.Resource() != CustomResourceDefinitions &&
			!slices.Contains(item.object.GetFinalizers(), metav1.FinalizerDeleteDependents)
	})
	if len(stragglers) == 0 {
		return nil
	}
	conditions := namespaceConditions(ctx, pass, stragglers)
	graph := surroundings(ctx, pass, stragglers)

	obstacles := map[types.UID]string{}
	for _, item := range stragglers {
		found := conditions[item.ref.UID]
		if contents := graph.contents(item.ref); len(contents) > 0 {
			found = append(found, "still contains "+describeNodes(contents))
		}
		blocking := slices.DeleteFunc(slices.Clone(graph.dependants[item.ref.UID]), func(n *node) bool { return !n.blocks(item.ref.UID) })
		if len(blocking) > 0 {
			found = append(found, "blocked by "+describeNodes(blocking))
		}
		if len(graph.unread) > 0 {
			found = append(found, phrase.Count(len(graph.unread), "kind")+" could not be read for what else is in the way")
		}
		if len(found) > 0 {
			obstacles[item.ref.UID] = strings.Join(found, "; ")
		}
	}
	return obstacles
}

func namespaceConditions(ctx context.Context, pass *Pass, stragglers []Item) map[types.UID][]string {
	conditions := map[types.UID][]string{}
	namespaces := groupBy(stragglers, Item.Resource)[Namespaces]
	if len(namespaces) == 0 {
		return conditions
	}
	var refs []Ref
	for _, item := range namespaces {
		refs = append(refs, item.ref)
	}
	for found := range pass.lookUp(ctx, kubeapi.Listing{Resource: namespaces[0].resource, Whole: true}, refs) {
		if namespace, ok := found.item.object.(*corev1.Namespace); ok {
			for _, condition := range namespace.Status.Conditions {
				if condition.Status == corev1.ConditionTrue {
					conditions[found.ref.UID] = append(conditions[found.ref.UID], fmt.Sprintf("%s: %s", condition.Type, condition.Message))
				}
			}
		}
	}
	return conditions
}

// surroundings reads the namespaces that the stragglers are, or are in; for any other
// cluster-scoped straggler, the whole cluster.
func surroundings(ctx context.Context, pass *Pass, stragglers []Item) *graph {
	places := groupBy(stragglers, func(item Item) string {
		if item.Resource() == Namespaces {
			return item.ref.Name
		}
		return item.ref.Namespace
	})
	namespaces := slices.Collect(maps.Keys(places))
	if places[""] != nil || (len(places) > lookUpsByName && pass.scope.reach != namedNamespaces) {
		namespaces = []string{""}
	}

	g := newGraph()
	var mu sync.Mutex
	forEach(parallelKinds, slices.Values(collectable(pass, namespaces)), func(resource *kubeapi.Resource) {
		for _, namespace := range namespaces {
			for item, err := range listItems(ctx, pass.api, kubeapi.Listing{Resource: resource, Namespace: namespace}) {
				mu.Lock()
				g.add(resource, item, err)
				mu.Unlock()
			}
		}
	})
	return g
}

func describeNodes(nodes []*node) string {
	var names []string
	for _, n := range nodes {
		name := n.ref.String()
		if len(n.finalizers) > 0 {
			name += " [finalizer " + strings.Join(n.finalizers, ", ") + "]"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return phrase.Some(names)
}
