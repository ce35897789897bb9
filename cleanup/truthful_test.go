package cleanup_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubetest"
)

func TestADoubtfulObjectIsKeptAndHoldsNothingUp(t *testing.T) {
	w := newWorld(t)
	w.configMap("doubtful")
	doubt, keep, match := always(cleanup.Doubt("Pod a/b", "may be read")), always(cleanup.Keep("no")), cleanup.Everything()
	pipeline := w.deleteAll()
	for _, pipeline.Predicate = range []cleanup.Predicate{
		doubt, cleanup.Not(doubt), cleanup.All(match, doubt), cleanup.Not(cleanup.Any(keep, doubt)), cleanup.Not(cleanup.All(doubt, match)),
		cleanup.Not(always(cleanup.Match("may be read").WithGrade(cleanup.Doubtful))),
	} {
		report := w.run(pipeline)
		require.Len(t, report.Entries, 1)
		entry := report.Entries[0]
		assert.Equal(t, "kept doubtful may be read", fmt.Sprint(entry.Outcome, " ", entry.Grade, " ", entry.Reason))
		assert.True(t, report.Done())
	}
	pipeline.Predicate = cleanup.All(doubt, keep)
	assert.Empty(t, w.run(pipeline).Entries, "it would have stayed anyway")

	w.secret("later")
	sequence := w.inOrder("cm", "secrets")
	sequence.Steps[0].Pipeline.Predicate = doubt
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Kept: 1, cleanup.Deleted: 1}, w.run(sequence).Counts)
}

func TestNoWriteRestsOnEvidenceOlderThanAMinute(t *testing.T) {
	for name, slow := range map[string]string{"slow to gather": "list secrets", "slow to write": "delete configmaps"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configMap("victim")
			clock := testingclock.NewFakeClock(time.Now())
			var delayed atomic.Bool
			w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
				first := request.Verb+" "+request.Resource == slow && delayed.CompareAndSwap(false, true)
				if first {
					clock.Step(55 * time.Second)
				}
				if first && request.IsWrite() {
					rw.Header().Set("Retry-After", "0")
					rw.WriteHeader(http.StatusTooManyRequests)
					return
				}
				forward.ServeHTTP(rw, r)
			})
			pipeline := w.deleteAll()
			pipeline.Clock, pipeline.Predicate = clock, cleanup.All(counting(cleanup.Read{Resource: cleanup.Secrets}),
				cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict {
					if err := w.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "new")}); err == nil {
						clock.Step(10 * time.Second)
					}
					return cleanup.Match("yes")
				}))

			assert.Equal(t, "found 1; yes", w.run(pipeline).Entries[0].Reason)
		})
	}
}

func TestAFastClockAgesNothing(t *testing.T) {
	w := newWorld(t)
	deadline := time.Now().Add(-time.Hour)
	w.configMap("victim")
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.PredicateFunc(func(_ context.Context, pass *cleanup.Pass, _ cleanup.Item) cleanup.Verdict {
		return cleanup.Elapsed(pass, "began", deadline, time.Minute)
	})

	w.cluster = kubetest.Connect(t, kubetest.WithServerClock(w.Config, -2*time.Hour))
	report := w.run(pipeline)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Kept: 1}, report.Counts)
	assert.InDelta(t, 61, report.RequeueAfter().Minutes(), 1)
	assert.Contains(t, report.Warnings[0], "clock is ahead")

	deadline = time.Now().Add(time.Hour)
	w.cluster = kubetest.Connect(t, kubetest.WithServerClock(w.Config, 2*time.Hour))
	assert.Empty(t, w.run(pipeline).Entries, "the earlier of the two clocks counts")
}

func TestWhatGoesWithAnotherObjectIsNotCalledProtected(t *testing.T) {
	w := newWorld(t)
	keep, other := labelled(cleanup.KeepMark, "true"), w.Namespace(t)
	w.configMap("inside", keep)
	owner := w.configMap("owner", in(other))
	w.configMap("grandchild", in(other), keep, w.ownedBy(w.configMap("child", in(other), keep, w.ownedBy(owner))))
	w.configMap("safe", in(other), keep)
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Wait = cleanup.WholeCluster(), kubetest.Patience
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: cleanup.ConfigMaps, Fields: "metadata.namespace=" + w.ns},
		cleanup.Query{Resource: cleanup.ConfigMaps, Fields: "metadata.namespace=" + other}, cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)})
	all := func(outcome cleanup.Outcome) outcomes {
		return outcomes{w.ns: outcome, "inside": outcome, "owner": outcome, "child": outcome, "grandchild": outcome, "safe": cleanup.Protected}
	}

	assert.Equal(t, all(cleanup.Planned), kubetest.Outcomes(w.plan(pipeline).Entries))
	pipeline.Workers = 1 // so that the children are judged before their owner goes
	report := w.run(pipeline)
	assert.Equal(t, all(cleanup.Deleted), kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["inside"], "but goes with Namespace "+w.ns)
	assert.NotEmpty(t, report.Warnings)
}

func TestTheGuardFollowsAnOwnerKindInLowerCase(t *testing.T) {
	w := newWorld(t)
	owner := w.configMap("owner")
	precious := w.secret("precious", w.ownedBy(owner), labelled(cleanup.KeepMark, "true"), func(o client.Object) { o.GetOwnerReferences()[0].Kind = "configmap" })
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.CascadeGuard()
	assert.Equal(t, outcomes{"owner": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))

	w.run(w.deleteAll())
	w.AwaitGone(t, precious)
}

func TestAnObjectThatKeepsChangingGoesUnderTheGuard(t *testing.T) {
	w := newWorld(t)
	busy := w.configMap("busy")
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "secrets" { // once in each reading of the dependants
			w.Patch(t, busy, `{"data":{"seen":"`+busy.GetResourceVersion()+`"}}`)
		}
		forward.ServeHTTP(rw, r)
	})
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.CascadeGuard()
	assert.Equal(t, outcomes{"busy": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
}

func TestAWaitPollsWithTheSelectorsLabels(t *testing.T) {
	w := newWorld(t)
	var objects []client.Object
	for i := range 5 {
		objects = append(objects, w.configMap(fmt.Sprint("cm-", i), labelled("wave", "1"), held(hold)))
	}
	unlabelled := objects[0]
	var lookUps atomic.Int32
	proxy := w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Query.Get("fieldSelector") == "metadata.name=cm-0" && lookUps.Add(1) == 2 {
			for _, object := range objects {
				w.Patch(t, object, release)
			}
		}
		forward.ServeHTTP(rw, r)
	})
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Wait = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "wave=1"}, kubetest.Patience
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Name == "cm-0" && seen.Outcome == cleanup.Terminating {
			w.Patch(t, unlabelled, `{"metadata":{"labels":null}}`)
		}
	})}

	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 5}, w.run(pipeline).Counts)
	assert.EqualValues(t, 2, lookUps.Load(), "losing the label is not being gone")
	for _, request := range proxy.Requests() {
		assert.True(t, request.IsWrite() || request.Query.Has("labelSelector") || request.Query.Has("fieldSelector"), request)
	}
}

// embedding inherits all that it can from the built-in Deleter.
type embedding struct {
	cleanup.Deleter
	calls *int
}

func (e embedding) Delete(ctx context.Context, target *cleanup.Target) error {
	*e.calls++
	return e.Deleter.Delete(ctx, target)
}

func TestAServerDryRunHasNoSideEffects(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	proxy := w.through(nil)
	pipeline, calls := w.deleteAll(), 0
	own := embedding{pipeline.Deleter, &calls}
	for _, deleter := range []cleanup.Deleter{own, cleanup.Then(own), embedding{cleanup.DryRunSafe(own), &calls}} {
		pipeline.Deleter = cleanup.ServerDryRun(deleter)
		assert.Contains(t, w.run(pipeline).Entries[0].Reason, "the server would accept it; a Deleter that may have side effects was not run")
	}
	assert.Zero(t, calls)

	pipeline.Deleter = cleanup.ServerDryRun(cleanup.DryRunSafe(own))
	w.run(pipeline)
	assert.Equal(t, 1, calls)
	assert.Len(t, proxy.Writes(), 4)
	w.AssertKept(t, victim)
}

func TestAStoreThatHasNotSyncedIsNotDone(t *testing.T) {
	w := newWorld(t)
	informer := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(w.Config), 0, informers.WithNamespace(w.ns)).Core().V1().ConfigMaps().Informer()
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(cleanup.ConfigMaps, informer.GetStore())

	report, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "has not synced")
	assert.False(t, report.Done())

	go informer.RunWithContext(t.Context())
	kubetest.Eventually(t, "the informer has synced", informer.HasSynced)
	assert.True(t, w.run(pipeline).Done(), "an empty store that has synced is fine")
}

func TestAnItemOfAnotherVersionIsRefused(t *testing.T) {
	w := newWorld(t)
	widget := w.widget("w")
	widget.GetObjectKind().SetGroupVersionKind(widget.GetObjectKind().GroupVersionKind().GroupKind().WithVersion("v2"))
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(widgets, fixedStore{widget})
	_, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, `is of version "v2", not v1`)
}

type panicking struct{}

func (panicking) Observe(context.Context, cleanup.Observation) { panic("in Observe") }

func (panicking) Finish(context.Context, *cleanup.Report) { panic("in Finish") }

func TestAnObserversPanicFailsTheRunAndStopsNothing(t *testing.T) {
	w := newWorld(t)
	w.configMaps(2)
	recorder := events.NewFakeRecorder(2)
	pipeline := w.deleteAll()
	pipeline.Predicate, pipeline.Observers = always(cleanup.Match("a\x1b[2J\nb")), []cleanup.Observer{panicking{}, cleanup.Events{Recorder: recorder}}

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.EqualError(t, err, "the observer panicked: in Observe\nthe observer panicked: in Finish")
	assert.Equal(t, 2, report.Counts[cleanup.Deleted])
	assert.Contains(t, <-recorder.Events, `a\x1b[2J\nb`, "and an Event has no control characters")
}
