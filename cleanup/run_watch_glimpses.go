package cleanup

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// podsToGlimpse lists where a Pod could end one of the pipeline's warnings. The empty name stands for all namespaces.
func (p Pipeline) podsToGlimpse() []string {
	predicate, _ := p.Predicate.Needs() // the pipeline is valid
	deleter, _ := p.Deleter.Needs()
	if deleter.Warn == nil || !slices.ContainsFunc(predicate.Lists, func(read Read) bool {
		known, _ := read.Resource.guess()
		return read.Resource == AnyResource || (known != nil && nameOf(known) == Pods)
	}) {
		return nil
	}
	return p.Scope.namespaces()
}

// warnedObjects are those whose warning a Pod could end, and the Pods that have named them.
type warnedObjects struct {
	keys []string // of the annotations
	// byName has those that were seen since the last full run began, and before those that it may yet see.
	byName, before map[types.NamespacedName]sets.Set[Ref]
	glimpses       map[types.UID][]Item
}

func (w *warnedObjects) begin(group Group) {
	w.keys = nil
	for _, rule := range group.Rules {
		if needs, _ := rule.Pipeline.Deleter.Needs(); len(rule.Pipeline.podsToGlimpse()) > 0 {
			w.keys = append(w.keys, needs.Warn.key())
		}
	}
	if w.before == nil {
		w.before, w.glimpses = map[types.NamespacedName]sets.Set[Ref]{}, map[types.UID][]Item{}
	}
	maps.Copy(w.before, w.byName)
	w.byName = map[types.NamespacedName]sets.Set[Ref]{}
}

func (r Ref) namespacedName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

func (w *warnedObjects) add(ref Ref) {
	if len(w.keys) > 0 {
		w.byName[ref.namespacedName()] = w.byName[ref.namespacedName()].Union(sets.New(ref))
	}
}

func (w *warnedObjects) remove(ref Ref) {
	for _, known := range []map[types.NamespacedName]sets.Set[Ref]{w.byName, w.before} {
		if len(known[ref.namespacedName()].Delete(ref)) == 0 {
			delete(known, ref.namespacedName())
		}
	}
}

// glimpsesOf is for the objects of a batch, or with nil for all.
func (w *warnedObjects) glimpsesOf(batch map[types.UID]*followed) map[types.UID][]Item {
	glimpses := maps.Clone(w.glimpses)
	maps.DeleteFunc(glimpses, func(uid types.UID, _ []Item) bool { return batch != nil && batch[uid] == nil })
	return glimpses
}

// conclude drops the glimpses that a complete run has taken into account.
func (w *warnedObjects) conclude(ended *round, unfinished sets.Set[types.UID]) {
	for uid, seen := range ended.glimpsed {
		if now := w.glimpses[uid]; !unfinished.Has(uid) && len(now) > 0 && now[len(now)-1].ref == seen[len(seen)-1].ref {
			delete(w.glimpses, uid)
		}
	}
	if !ended.isPartial() {
		clear(w.before)
	}
}

func (r *round) glimpses() []Item {
	if r == nil {
		return nil
	}
	return slices.Concat(slices.Collect(maps.Values(r.glimpsed))...)
}

func (r *round) wasGlimpsed(uid types.UID) bool { return r != nil && len(r.glimpsed[uid]) > 0 }

func (r *round) noteWarnings(item Item) {
	if r == nil || len(r.schedule.warned.keys) == 0 {
		return
	}
	r.schedule.mu.Lock()
	defer r.schedule.mu.Unlock()
	if warned := &r.schedule.warned; slices.ContainsFunc(warned.keys, func(key string) bool { return item.object.GetAnnotations()[key] != "" }) {
		warned.add(item.ref)
	} else if !item.watched {
		warned.remove(item.ref)
	}
}

// glimpse has the warned objects that a new Pod mentions judged again, with that Pod among the evidence.
func (s *Schedule) glimpse(pods *kubeapi.Resource, change kubeapi.Change) {
	const mostPerObject = 8
	words := sets.New(strings.FieldsFunc(string(change.JSON), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' })...)
	s.mu.Lock()
	defer s.mu.Unlock()
	named := sets.New[Ref]()
	for word := range words {
		for _, name := range []types.NamespacedName{{Name: word}, {Namespace: change.Metadata.Namespace, Name: word}} {
			maps.Copy(named, s.warned.byName[name])
			maps.Copy(named, s.warned.before[name])
		}
	}
	var pod corev1.Pod
	if len(named) == 0 || json.Unmarshal(change.JSON, &pod) != nil {
		return
	}
	for ref := range named {
		seen := s.warned.glimpses[ref.UID]
		s.warned.glimpses[ref.UID] = slices.Concat(seen[max(0, len(seen)-mostPerObject+1):], []Item{newItem(pods, &pod)})
		s.follow(ref).urgent = true
	}
	s.signal()
}

// podWatches outlast the full runs, so that no Pod comes and goes between two watches.
type podWatches struct {
	Watch
	running map[string]func() // by namespace
}

// follow watches where these rules need it, and nowhere else.
func (p podWatches) follow(ctx context.Context, group Group) {
	wanted := sets.New[string]()
	for _, rule := range group.Rules {
		wanted.Insert(rule.Pipeline.podsToGlimpse()...)
	}
	for namespace, stop := range p.running {
		if !wanted.Has(namespace) {
			stop()
			delete(p.running, namespace)
		}
	}
	for namespace := range wanted {
		if p.running[namespace] == nil {
			watching, cancel := context.WithCancel(ctx)
			var done sync.WaitGroup
			done.Go(func() { p.watch(watching, namespace) })
			p.running[namespace] = func() { cancel(); done.Wait() }
		}
	}
}

// watch goes on where it broke off, for as long as the server remembers that.
func (p podWatches) watch(ctx context.Context, namespace string) {
	pods := &kubeapi.Resource{Version: "v1", Plural: string(Pods), Kind: "Pod", Namespaced: true}
	listing, version := kubeapi.Listing{Resource: pods, Namespace: namespace, Whole: true}, ""
	for pause := time.Duration(0); kubeapi.Sleep(ctx, pause); {
		var err error
		began := time.Now()
		if version == "" {
			version, err = p.Cluster.api.Version(ctx, listing)
		}
		if err == nil {
			err = p.Cluster.api.Watch(ctx, listing, &version, func(change kubeapi.Change) {
				if change.Type == watch.Added {
					p.Schedule.glimpse(pods, change)
				}
			})
		}
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			version = ""
		}
		if pause = min(max(2*pause, time.Second), time.Minute); time.Since(began) > time.Minute {
			pause = time.Second
		}
		if ctx.Err() == nil && (version == "" || pause > time.Second) {
			logr.FromContextOrDiscard(ctx).Error(err, "a brief use by a Pod may be missed")
		}
	}
}

func (r *round) noteIncomplete(rule Rule) {
	r.mayHaveMissedGlimpses = r.mayHaveMissedGlimpses || len(rule.Pipeline.podsToGlimpse()) > 0
}
