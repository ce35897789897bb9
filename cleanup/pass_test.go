package cleanup_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

type countKey struct{}

// counting matches with the number of objects that a read finds.
func counting(read cleanup.Read) declaring {
	return declaring{needs: cleanup.Needs{Lists: []cleanup.Read{read}}, PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, _ cleanup.Item) cleanup.Verdict {
		found, err := cleanup.Evidence(ctx, pass, countKey{}, func(ctx context.Context) (found int, err error) {
			for _, err := range pass.List(ctx, read) {
				if err != nil {
					return found, err
				}
				found++
			}
			return found, nil
		})
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		return cleanup.Match("found %d", found)
	}}
}

func TestEvidenceIsSharedAndNotNarrowedByMarks(t *testing.T) {
	w := newWorld(t)
	w.configMaps(50)
	w.secret("marked", labelled(cleanup.KeepMark, "true"))
	proxy := w.through(nil)
	pipeline := unguarded(w.deleteAll())
	pipeline.Predicate = counting(cleanup.Read{Resource: cleanup.Secrets})

	assert.Equal(t, "found 1", w.plan(pipeline).Entries[49].Reason)
	assert.Equal(t, 1, proxy.Counts()["list secrets"])

	excluded := w.Namespace(t)
	w.secret("later", in(excluded))
	pipeline.Scope = cleanup.In(w.ns, excluded).Except(excluded)
	assert.Equal(t, "found 2", w.plan(pipeline).Entries[0].Reason, "evidence neither outlives its pass nor heeds exclusions")
}

func TestEvidenceHasAMaximumAge(t *testing.T) {
	w := newWorld(t)
	w.configMaps(4)
	proxy := w.through(nil)
	clock := testingclock.NewFakeClock(time.Now())
	slowly := cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict {
		clock.Step(40 * time.Second)
		return cleanup.Match("yes")
	})
	pipeline := unguarded(w.deleteAll())
	pipeline.Predicate, pipeline.Clock, pipeline.Workers = cleanup.All(counting(cleanup.Read{Resource: cleanup.Secrets}), slowly), clock, 1

	w.plan(pipeline)
	assert.Equal(t, 2, proxy.Counts()["list secrets"])
}

func TestAPassRefusesUndeclaredReads(t *testing.T) {
	w := newWorld(t)
	w.configMap("victim")
	proxy := w.through(nil)
	for _, declared := range []cleanup.Needs{
		{},
		{Lists: []cleanup.Read{{Resource: cleanup.Secrets}}},
		{Lists: []cleanup.Read{{Resource: cleanup.Secrets, ClusterWide: true, Names: cleanup.Only("one")}}},
		{Gets: []cleanup.Read{{Resource: cleanup.Secrets, ClusterWide: true}}},
	} {
		predicate := counting(cleanup.Read{Resource: cleanup.Secrets, ClusterWide: true})
		predicate.needs = declared
		pipeline := w.deleteAll()
		pipeline.Predicate = predicate

		report, err := pipeline.Run(t.Context(), w.cluster)
		assert.ErrorContains(t, err, "no stage declares in its Needs that it will list secrets")
		assert.Equal(t, outcomes{"victim": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
	}
	assert.Zero(t, proxy.Counts()["list secrets"])
}

func TestGetTellsAMissingObjectFromAMissingResource(t *testing.T) {
	w := newWorld(t)
	w.configMap("has-twin")
	w.configMap("alone")
	w.widget("has-twin")
	twinGone := func(resource cleanup.Resource) cleanup.Predicate {
		read := cleanup.Read{Resource: resource}
		return declaring{needs: cleanup.Needs{Gets: []cleanup.Read{read}}, PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
			if _, found, err := pass.Get(ctx, read, w.ns, item.Ref().Name); err != nil {
				return cleanup.Unknown("%v", err)
			} else if found {
				return cleanup.Keep("it exists")
			}
			return cleanup.Match("it is gone")
		}}
	}
	pipeline := w.deleteAll()
	pipeline.Predicate = twinGone(widgets)
	assert.Equal(t, outcomes{"alone": cleanup.Planned}, kubetest.Outcomes(w.plan(pipeline).Entries))
	pipeline.Predicate = twinGone("gadgets.example.com")
	report, err := pipeline.Plan(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrNotServed)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Undecided: 2}, report.Counts)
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
