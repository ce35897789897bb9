package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	firstPoll   = 25 * time.Millisecond
	slowestPoll = time.Second
	explainTime = 5 * time.Second
)

// wait polls until the terminating objects are gone. It needs no watch.
func (s *sweep) wait(ctx context.Context) {
	polling, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	s.retryPostponed(polling)
	waiting := s.terminating()
	deadline, _ := polling.Deadline()
	// Looking into what is in the way takes requests, so it starts a little before the deadline.
	early, cancel := context.WithDeadline(polling, deadline.Add(-min(time.Until(deadline)/4, explainTime)))
	defer cancel()

	var obstacles map[types.UID]string
	if s.pollUntilGone(early, waiting, false); len(waiting) > 0 {
		obstacles = findObstacles(polling, s.pass, s.poll(polling, waiting, true))
	}
	if s.pollUntilGone(polling, waiting, true); len(waiting) == 0 {
		return
	}
	for uid, res := range waiting {
		if obstacle := obstacles[uid]; obstacle != "" {
			res.note += "; " + obstacle
		}
		if res.write.err != nil {
			res.note += "; since then it could not be checked: " + res.write.err.Error()
		}
	}
	s.record.fail(stillTerminatingError(waiting, errors.Is(ctx.Err(), context.Canceled)))
}

func (s *sweep) terminating() map[types.UID]*result {
	waiting := map[types.UID]*result{}
	for _, res := range s.record.inState(Terminating) {
		waiting[res.ref.UID], res.write.err = res, nil
	}
	return waiting
}

func (s *sweep) pollUntilGone(ctx context.Context, waiting map[types.UID]*result, exact bool) {
	for pause := firstPoll; len(waiting) > 0 && kubeapi.Sleep(ctx, pause); pause = min(2*pause, slowestPoll) {
		s.poll(ctx, waiting, exact)
	}
}

// poll settles the objects that are gone, and returns those that it saw.
func (s *sweep) poll(ctx context.Context, waiting map[types.UID]*result, exact bool) (seen []Item) {
	byLabels := func(resource *kubeapi.Resource, refs []Ref) iter.Seq[lookup] {
		return s.pass.lookUpSelected(ctx, resource, refs, exact)
	}
	for found := range s.pass.lookUpByKind(ctx, refsIn(waiting), byLabels) {
		switch res := waiting[found.ref.UID]; {
		case found.gone():
			delete(waiting, found.ref.UID)
			s.record.settle(ctx, res, Deleted, "")
		case found.err == nil:
			res.note, res.write.err, seen = heldBy(found.item), nil, append(seen, found.item)
		case ctx.Err() == nil && !errors.Is(found.err, kubeapi.ErrNotSent): // a later poll may do better
			res.write.err = found.err
		}
	}
	return seen
}

func stillTerminatingError(waiting map[types.UID]*result, interrupted bool) error {
	refs := refsIn(waiting)
	slices.SortFunc(refs, Ref.compare)
	var details []string
	for _, ref := range refs {
		details = append(details, fmt.Sprintf("%s (%s)", ref, waiting[ref.UID].note))
	}
	ending := "ran out"
	if interrupted {
		ending = "was cut short"
	}
	return fmt.Errorf("the wait %s with %s %w: %s", ending, phrase.Count(len(refs), "object"), ErrStillTerminating, phrase.Some(details))
}

// findObstacles looks further for what holds the remaining objects: a Namespace's conditions and contents, a
// CRD's instances, and dependants that block a Foreground deletion.
//
// These reads are a courtesy and so are not declared: listing every kind is too much to put into
// a Role for the sake of an error message. What is forbidden is said to be unread.
func findObstacles(ctx context.Context, pass *Pass, remaining []Item) map[types.UID]string {
	remaining = slices.DeleteFunc(remaining, func(item Item) bool {
		return item.Resource() != Namespaces && item.Resource() != CustomResourceDefinitions &&
			!slices.Contains(item.object.GetFinalizers(), metav1.FinalizerDeleteDependents)
	})
	if len(remaining) == 0 {
		return nil
	}
	conditions := namespaceConditions(ctx, pass, remaining)
	graph, unread := readAround(ctx, pass, remaining)

	obstacles := map[types.UID]string{}
	for _, item := range remaining {
		found := conditions[item.ref.UID]
		if contents := graph.Contents(owners.Ref(item.ref)); len(contents) > 0 {
			found = append(found, "still contains "+describeNodes(contents))
		}
		if blocking := graph.Blocking(item.ref.UID); len(blocking) > 0 {
			found = append(found, "blocked by "+describeNodes(blocking))
		}
		if unread > 0 {
			found = append(found, phrase.Count(unread, "kind")+" could not be read for what else is in the way")
		}
		if len(found) > 0 {
			obstacles[item.ref.UID] = strings.Join(found, "; ")
		}
	}
	return obstacles
}

func namespaceConditions(ctx context.Context, pass *Pass, remaining []Item) map[types.UID][]string {
	conditions := map[types.UID][]string{}
	namespaces := groupBy(remaining, Item.Resource)[Namespaces]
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

// readAround reads the namespaces that the remaining objects are, or are in; for any other
// cluster-scoped object, the whole cluster.
func readAround(ctx context.Context, pass *Pass, remaining []Item) (graph *owners.Graph, unreadKinds int) {
	places := groupBy(remaining, func(item Item) string {
		if item.Resource() == Namespaces {
			return item.ref.Name
		}
		return item.ref.Namespace
	})
	namespaces := slices.Collect(maps.Keys(places))
	if places[""] != nil || (len(places) > lookUpsByName && pass.scope.reach != namedNamespaces) {
		namespaces = []string{""}
	}

	graph, unread := owners.NewGraph(), sets.New[*kubeapi.Resource]()
	var mu sync.Mutex
	workers.ForEach(parallelKinds, slices.Values(collectable(pass, namespaces)), func(resource *kubeapi.Resource) {
		for _, namespace := range namespaces {
			for item, err := range listItems(ctx, pass.api, kubeapi.Listing{Resource: resource, Namespace: namespace}) {
				mu.Lock()
				if err == nil {
					graph.Add(resource, owners.Ref(item.ref), item.object)
				} else if !errors.Is(err, ErrNotServed) {
					unread.Insert(resource)
				}
				mu.Unlock()
			}
		}
	})
	return graph, len(unread)
}

func describeNodes(nodes []*owners.Node) string {
	var names []string
	for _, n := range nodes {
		name := Ref(n.Ref).String()
		if len(n.Finalizers) > 0 {
			name += " [finalizer " + strings.Join(n.Finalizers, ", ") + "]"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return phrase.Some(names)
}
