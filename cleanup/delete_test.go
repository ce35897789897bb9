package cleanup_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestCascadeIsExplicit(t *testing.T) {
	for _, cascade := range []cleanup.Cascade{cleanup.Background, cleanup.Foreground, cleanup.Orphan} {
		t.Run(string(cascade), func(t *testing.T) {
			w := newWorld(t)
			job := testcluster.Job(w.ns, "job", batchv1.JobComplete, time.Hour)
			w.Create(t, job)
			pod := w.add(testcluster.PodOf(job, "pod", corev1.PodSucceeded, time.Hour))

			pipeline := w.deleteAll()
			pipeline.Selector, pipeline.Deleter, pipeline.Wait = cleanup.Query{Resource: cleanup.Jobs}, cleanup.Delete{Cascade: cascade}, kubetest.Patience
			assert.Equal(t, outcomes{"job": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
			w.AssertGone(t, job)

			if cascade == cleanup.Orphan {
				assert.Empty(t, w.Live(t, pod).OwnerReferences)
			} else {
				w.AwaitGone(t, pod)
			}
		})
	}
}

func TestGoneMeansGone(t *testing.T) {
	w := newWorld(t)
	running := testcluster.Pod(w.ns, "running", corev1.PodRunning, time.Hour)
	running.Spec.NodeName = "node"
	gone := []client.Object{
		w.configMap("status-reply"), w.widget("custom"),
		w.add(&corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "whole-reply")}),
		w.add(testcluster.Pod(w.ns, "finished", corev1.PodSucceeded, time.Hour)),
	}
	w.add(running)
	w.configMap("finalizer", held(hold))
	proxy := w.through(nil)

	pipeline := unguarded(w.deleteAll())
	pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{"cm", "wd", "sa", "Pod"}}
	report := w.run(pipeline)

	assert.Equal(t, outcomes{
		"status-reply": cleanup.Deleted, "custom": cleanup.Deleted, "whole-reply": cleanup.Deleted, "finished": cleanup.Deleted,
		"running": cleanup.Terminating, "finalizer": cleanup.Terminating,
	}, kubetest.Outcomes(report.Entries))
	w.AssertGone(t, gone...)
	assert.Contains(t, kubetest.Reasons(report.Entries)["finalizer"], "held by finalizer "+hold)
	assert.Contains(t, kubetest.Reasons(report.Entries)["running"], "grace period of 30s")
	assert.False(t, report.Done())
	assert.Len(t, proxy.Requests(), 4+6, "one list per kind, one request per object")

	t.Run("a terminating object gets no second DELETE", func(t *testing.T) {
		proxy := w.through(nil)
		assert.Equal(t, map[cleanup.Outcome]int{cleanup.Terminating: 2}, w.run(pipeline).Counts)
		assert.Empty(t, proxy.Writes())
	})
}

func TestGracePeriod(t *testing.T) {
	w := newWorld(t)
	for name, grace := range map[string]time.Duration{"rounded-up": 1500 * time.Millisecond, "at-once": cleanup.Immediately} {
		pod := testcluster.Pod(w.ns, name, corev1.PodRunning, time.Hour)
		pod.Spec.NodeName = "node"
		w.add(pod)
		pipeline := w.deleteAll()
		pipeline.Selector, pipeline.Deleter = cleanup.Objects(cleanup.Pods, pod), cleanup.Delete{Cascade: cleanup.Background, GracePeriod: grace}
		w.run(pipeline)
		if grace == cleanup.Immediately {
			w.AssertGone(t, pod)
		} else {
			assert.Equal(t, new(int64(2)), w.Live(t, pod).DeletionGracePeriodSeconds)
		}
	}
}

func TestBackgroundDeletesPastTheCollectorsOwnFinalizers(t *testing.T) {
	w := newWorld(t)
	var dependants []client.Object
	for _, finalizer := range []string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents} {
		name := strings.ToLower(finalizer)
		dependants = append(dependants, w.secret(name, w.ownedBy(w.configMap(name, held(finalizer)))))
	}
	pipeline := w.deleteAll()
	pipeline.Wait = kubetest.Patience
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2}, w.run(pipeline).Counts)
	w.AwaitGone(t, dependants...)
}

func TestOnlyWhatWasJudgedIsChanged(t *testing.T) {
	deleters := map[string]cleanup.Deleter{"delete": cleanup.Delete{Cascade: cleanup.Background}, "patch": cleanup.Strip{Labels: []string{"doomed"}}}
	changes := map[string]struct {
		change func(w world, victim client.Object)
		want   cleanup.Outcome
	}{
		"recreated": {func(w world, victim client.Object) {
			assert.NoError(w.t, w.Client.Delete(w.t.Context(), victim))
			w.configMap("victim", labelled("doomed", "yes"))
		}, cleanup.AlreadyGone},
		"marked": {func(w world, victim client.Object) {
			w.Patch(w.t, victim, `{"metadata":{"annotations":{"kubesweep.io/keep":"true"}}}`)
		}, cleanup.Protected},
		"relabelled out of the selector": {func(w world, victim client.Object) {
			w.Patch(w.t, victim, `{"metadata":{"labels":{"doomed":"no"}}}`)
		}, cleanup.Kept},
		"changed out of the predicate": {func(w world, victim client.Object) {
			w.Patch(w.t, victim, `{"metadata":{"annotations":{"busy":""}}}`)
		}, cleanup.Kept},
	}
	for verb, deleter := range deleters {
		for name, test := range changes {
			t.Run(verb+"/"+name, func(t *testing.T) {
				w := newWorld(t)
				victim := w.configMap("victim", labelled("doomed", "yes"))
				w.through(beforeFirstWrite(func() { test.change(w, victim) }))

				report := w.run(cleanup.Pipeline{
					Scope: cleanup.In(w.ns), Selector: cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "doomed=yes"},
					Predicate: cleanup.Not(cleanup.HasAnnotation("busy")), Deleter: deleter,
				})

				assert.Equal(t, outcomes{"victim": test.want}, kubetest.Outcomes(report.Entries))
				var survivor corev1.ConfigMap
				require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(victim), &survivor))
				assert.Contains(t, survivor.Labels, "doomed")
			})
		}
	}
}

func TestAHarmlessChangeIsJudgedAfresh(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	proxy := w.through(beforeFirstWrite(func() { w.Patch(t, victim, `{"data":{"a":"b"}}`) }))

	assert.Equal(t, outcomes{"victim": cleanup.Deleted}, kubetest.Outcomes(w.run(unguarded(w.deleteAll())).Entries))
	assert.Equal(t, map[string]int{"list configmaps": 2, "delete configmaps": 2}, proxy.Counts())
	assert.Equal(t, "metadata.name=victim", proxy.Requests()[2].Query.Get("fieldSelector"))
}

func TestConflictsAreRetriedABoundedNumberOfTimes(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	proxy := w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() {
			w.Patch(t, victim, `{"data":{"seen":"`+victim.GetResourceVersion()+`"}}`)
		}
		forward.ServeHTTP(rw, r)
	})

	report, err := w.deleteAll().Run(t.Context(), w.cluster)

	assert.True(t, apierrors.IsConflict(err), err)
	assert.Equal(t, outcomes{"victim": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	assert.Len(t, proxy.Writes(), 6)
	w.AssertKept(t, victim)
}

func TestAWriteWithoutAClearAnswer(t *testing.T) {
	tests := map[string]struct {
		applied  bool
		failures int32
		reply    func(http.ResponseWriter)
		want     cleanup.Outcome
	}{
		"reply lost":             {true, 1, func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, cleanup.Deleted},
		"passing server error":   {false, 2, func(w http.ResponseWriter) { http.Error(w, "oops", http.StatusInternalServerError) }, cleanup.Deleted},
		"a proxy's 404":          {false, 100, func(w http.ResponseWriter) { http.Error(w, "no route", http.StatusNotFound) }, cleanup.Failed},
		"a proxy's empty answer": {false, 100, func(http.ResponseWriter) {}, cleanup.Failed},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			victim := w.configMap("victim")
			var writes atomic.Int32
			w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
				if !request.IsWrite() || writes.Add(1) > test.failures {
					forward.ServeHTTP(rw, r)
					return
				}
				if test.applied {
					forward.ServeHTTP(httptest.NewRecorder(), r)
				}
				test.reply(rw)
			})

			report, err := w.deleteAll().Run(t.Context(), w.cluster)

			assert.Equal(t, outcomes{"victim": test.want}, kubetest.Outcomes(report.Entries))
			assert.Equal(t, test.want == cleanup.Failed, err != nil)
			assert.Equal(t, test.want == cleanup.Failed, w.Live(t, victim) != nil)
		})
	}
}

func TestAWriteThatLandsLateIsStillOurs(t *testing.T) {
	w := newWorld(t)
	w.configMap("victim")
	var writes atomic.Int32
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() && writes.Add(1) == 1 {
			http.Error(rw, "timed out", http.StatusGatewayTimeout)
			return
		} else if request.IsWrite() { // the first write lands just ahead of the second
			assert.NoError(t, w.Client.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "victim")}))
		}
		forward.ServeHTTP(rw, r)
	})
	assert.Equal(t, outcomes{"victim": cleanup.Deleted}, kubetest.Outcomes(w.run(w.deleteAll()).Entries))
}

func TestServerDryRunChangesNothing(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("a", "b"))
	proxy := w.through(nil)
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.ServerDryRun(cleanup.Then(cleanup.Strip{Labels: []string{"a"}}, pipeline.Deleter))

	assert.Equal(t, outcomes{"victim": cleanup.Planned}, kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Len(t, proxy.Writes(), 2)
	assert.Equal(t, victim.GetResourceVersion(), w.Live(t, victim).ResourceVersion)
}

func TestThenWritesOnItsOwnVersion(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", held(hold))
	proxy := w.through(nil)
	pipeline := unguarded(w.deleteAll())
	pipeline.Deleter = cleanup.Then(pipeline.Deleter, cleanup.Strip{Finalizers: []string{hold}})

	assert.Equal(t, outcomes{"victim": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Equal(t, map[string]int{"list configmaps": 1, "delete configmaps": 1, "patch configmaps": 1}, proxy.Counts())
	w.AssertGone(t, victim)
}

func TestACallersDeleterCannotHideAFailureOrExceedItsNeeds(t *testing.T) {
	background := cleanup.Delete{Cascade: cleanup.Background}
	tests := map[string]deleterFunc{
		"will delete": {cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
			_ = target.Delete(ctx, background)
			return nil
		}},
		"declares cascade Orphan": {cleanup.Needs{Deletes: cleanup.Orphan}, background.Delete},
		"panicked":                {cleanup.Needs{Patches: true}, func(context.Context, *cleanup.Target) error { panic("oops") }},
		"its own error":           {cleanup.Needs{Patches: true}, func(context.Context, *cleanup.Target) error { return errors.New("its own error") }},
		"not a JSON object": {cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
			return target.Patch(ctx, []byte("null"))
		}},
	}
	for want, deleter := range tests {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.configMap("victim")
			proxy := w.through(nil)
			pipeline := w.deleteAll()
			pipeline.Deleter = deleter

			report, err := pipeline.Run(t.Context(), w.cluster)

			assert.ErrorContains(t, err, want)
			assert.Equal(t, outcomes{"victim": cleanup.Failed}, kubetest.Outcomes(report.Entries))
			assert.Empty(t, proxy.Writes())
		})
	}
}

func TestAPatchCannotDropItsPreconditions(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	w.through(beforeFirstWrite(func() { w.Patch(t, victim, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`) }))
	pipeline := w.deleteAll()
	pipeline.Deleter = deleterFunc{cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
		return target.Patch(ctx, []byte(`{"metadata":{"resourceVersion":"","labels":null}}`))
	}}
	assert.Equal(t, outcomes{"victim": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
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
	for _, deleter := range []cleanup.Deleter{own, cleanup.Then(own), embedding{cleanup.DryRunSafe(pipeline.Deleter), &calls}} {
		pipeline.Deleter = cleanup.ServerDryRun(deleter)
		assert.Contains(t, w.run(pipeline).Entries[0].Reason, "the server would accept it")
	}
	pipeline.Deleter = cleanup.ServerDryRun(deleterFunc{cleanup.Needs{Deletes: cleanup.Background}, own.Delete})
	assert.Contains(t, w.run(pipeline).Entries[0].Reason, "the server would accept it; a Deleter that may have side effects was not run")
	assert.Zero(t, calls)

	pipeline.Deleter = cleanup.ServerDryRun(cleanup.DryRunSafe(own))
	w.run(pipeline)
	assert.Equal(t, 1, calls)
	assert.Len(t, proxy.Writes(), 5)
	w.AssertKept(t, victim)
}
