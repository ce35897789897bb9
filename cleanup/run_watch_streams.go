package cleanup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

var errNewKind = errors.New("a CustomResourceDefinition has changed")

// streams are the watches of one full run.
type streams struct {
	Watch
	ctx     context.Context // they end with it
	running *sync.WaitGroup
	stop    func(error)
}

// startWatches comes before the full run, so that no change falls between the two. It reports false if one could not be started.
func (w Watch) startWatches(ctx context.Context, group Group, running *sync.WaitGroup, stop func(error)) bool {
	group.round = &round{schedule: w.Schedule}
	sweeps, err := group.prepare(ctx, w.Cluster, true)
	if err != nil { // the run reports it
		return false
	}
	var lists sharedLists
	var definitions *kubeapi.Resource
	selected, complete := selectedKinds{}, true
	for _, s := range sweeps {
		if s.nextPass(ctx) != nil {
			complete = false
			continue
		}
		if !onlyLists(s.Selector) {
			s.Selector = declared(s.needs.Selects)
		}
		lists.add(ctx, s)
		if selected[s.rule] = sets.New[schema.GroupKind](); slices.Contains(resourcesOf(s.needs.Selects), AnyResource) || len(s.pass.notServed(s.needs.Selects)) > 0 {
			definitions, _ = s.pass.resolve(CustomResourceDefinitions)
		}
	}
	for _, list := range lists {
		for _, reader := range list.readers {
			selected[reader.rule].Insert(list.listing.Resource.GroupVersionKind().GroupKind())
		}
	}
	w.Schedule.mu.Lock()
	w.Schedule.selected = selected
	w.Schedule.mu.Unlock()

	all := &streams{Watch: w, ctx: ctx, running: running, stop: stop}
	var failed atomic.Bool
	workers.ForEach(workers.ParallelKinds, slices.Values(lists), func(list *sharedList) {
		if err := all.start(list.listing, true, all.follower(list, lists)); err != nil && !errors.Is(err, ErrNotServed) && !list.readers[0].pass.mayDoWithout(list.listing) {
			failed.Store(true)
		}
	})
	if definitions != nil { // without it, a new kind waits for the next period
		_ = all.start(kubeapi.Listing{Resource: definitions}, false, func(kubeapi.Change) {
			const settling = 2 * time.Second // for it to be served, and for the others of its product
			kubeapi.Sleep(ctx, settling)
			stop(errNewKind)
		})
	}
	return complete && !failed.Load()
}

// declared selects all that a Selector says it may yield.
func declared(reads []Read) (all union) {
	for _, read := range reads {
		if read.Resource == AnyResource {
			all = append(all, Kinds{Resources: []Resource{AnyResource}, Labels: read.Labels})
		} else {
			all = append(all, Query{Resource: read.Resource, Labels: read.Labels, Fields: read.Fields, Names: read.Names})
		}
	}
	return all
}

func (s *streams) follower(list *sharedList, all sharedLists) func(kubeapi.Change) {
	listing := list.listing
	var scopes []Scope // and not the readers, which hold their passes
	for _, reader := range list.readers {
		scopes = append(scopes, reader.Scope)
	}
	overlaps := slices.ContainsFunc(all, func(other *sharedList) bool {
		return other != list && nameOf(other.listing.Resource) == nameOf(listing.Resource) && other.listing.Fields != listing.Fields
	})
	return func(change kubeapi.Change) {
		switch item := newItem(listing.Resource, change.Metadata); {
		case !slices.ContainsFunc(scopes, func(scope Scope) bool { return scope.covers(item) }):
		case change.Type != watch.Deleted:
			s.Schedule.changed(item.ref, listing.Fields, change.Metadata, change.Type == watch.Added && listing.Labels+listing.Fields == "")
		case overlaps: // it may only have moved to another watch
			s.Schedule.changed(item.ref, "", nil, false)
		default:
			s.Schedule.left(item.ref)
		}
	}
}

// start passes over what may not be watched. If that matters it is logged.
func (s *streams) start(listing kubeapi.Listing, matters bool, changed func(kubeapi.Change)) error {
	if listing.Whole = false; !listing.Resource.Supports(verbWatch) {
		return nil
	}
	version, err := s.Cluster.api.Version(s.ctx, listing)
	if err != nil {
		if apierrors.IsForbidden(err) { // the run says so, unless it is a tenant's
			return nil
		}
		return err
	}
	s.running.Go(func() {
		switch err := s.Cluster.api.Watch(s.ctx, listing, &version, changed); {
		case !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err):
			s.stop(err)
		case matters:
			logr.FromContextOrDiscard(s.ctx).Info("cannot watch, so changes are only noticed by the periodic run", "every", s.Every.String(), "reason", err.Error())
		}
	})
	return nil
}
