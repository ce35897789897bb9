package cleanup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/cleanup/internal/stuck"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

func newInquiry(pass *Pass) *stuck.Inquiry {
	return &stuck.Inquiry{API: pass.api, Catalog: pass.catalog(), Now: pass.liveNow(), Graph: owners.NewGraph(), Unread: map[*kubeapi.Resource]error{}}
}

// readInto adds the metadata of every kind in some namespaces to an inquiry.
func readInto(ctx context.Context, pass *Pass, inquiry *stuck.Inquiry, namespaces []string) {
	for item, err := range pass.survey(ctx, listingsOf(pass.kindsIn(namespaces)), namespaces) {
		if failed, isFailure := errors.AsType[listError](err); isFailure {
			inquiry.Unread[failed.listing.Resource] = err
		} else {
			inquiry.Graph.Add(item.resource, item.object)
		}
	}
}

// findObstacles says what holds the remaining objects: what each waits for, and the root causes
// that [Stuck] would give.
//
// These reads are a courtesy and so are not declared: listing every kind is too much to put into
// a Role for the sake of an error message. What is forbidden is said to be unread.
func findObstacles(ctx context.Context, pass *Pass, remaining []Item) map[types.UID]string {
	inquiry := newInquiry(pass)
	if namespaces := surroundings(pass, remaining); len(namespaces) > 0 {
		readInto(ctx, pass, inquiry, namespaces)
	}
	unread, obstacles := len(inquiry.Unread), map[types.UID]string{}
	for _, item := range remaining {
		var found, causes []string
		node := inquiry.Graph.Add(item.resource, item.object)
		if item.Resource() == Namespaces {
			found = inquiry.Complaints(ctx, item.ref.Name)
		}
		if contents := inquiry.Graph.Contents(node.Ref); len(contents) > 0 {
			found = append(found, "still contains "+describeNodes(contents))
		}
		if blocking := inquiry.Graph.Blocking(node.UID); len(blocking) > 0 {
			found = append(found, "blocked by "+describeNodes(blocking))
		}
		for _, hold := range inquiry.Holds(ctx, node) {
			if hold.Cause.Kind != stuck.Unknown && (hold.Cause.Kind != stuck.Finalizer || hold.At != node) { // those were said already
				causes = append(causes, hold.Cause.Problem)
			}
		}
		if len(causes) > 0 {
			found = append(found, "the cause: "+phrase.Some(sortedSet(causes)))
		}
		if unread > 0 && waitsForOthers(item) {
			found = append(found, phrase.Count(unread, "kind")+" could not be read for what else is in the way")
		}
		obstacles[item.ref.UID] = strings.Join(found, "; ")
	}
	return obstacles
}

func waitsForOthers(item Item) bool {
	return item.Resource() == Namespaces || item.Resource() == CustomResourceDefinitions || slices.Contains(item.object.GetFinalizers(), metav1.FinalizerDeleteDependents)
}

// surroundings lists the namespaces with what the objects wait for: those that they are, or are in.
// For any other cluster-scoped object it is the empty name, which stands for all.
func surroundings(pass *Pass, remaining []Item) []string {
	places := groupBy(slices.DeleteFunc(slices.Clone(remaining), func(item Item) bool { return !waitsForOthers(item) }), func(item Item) string {
		if item.Resource() == Namespaces {
			return item.ref.Name
		}
		return item.ref.Namespace
	})
	if places[""] != nil || (len(places) > lookUpsByName && pass.scope.reach != namedNamespaces) {
		return []string{""}
	}
	return slices.Collect(maps.Keys(places))
}

func describeNodes(nodes []*owners.Node) string {
	var names []string
	for _, n := range nodes {
		name := n.String()
		if len(n.Finalizers) > 0 {
			name += " [finalizer " + strings.Join(n.Finalizers, ", ") + "]"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return phrase.Some(names)
}
