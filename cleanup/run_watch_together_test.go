package cleanup_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAWatchSeesAKeepMarkThatCameBeforeTheMatch(t *testing.T) {
	w := newWorld(t)
	first, owner := w.configMap("first", labelled("go", "now")), w.configMap("owner")
	child := w.secret("child", w.ownedBy(owner))
	watch := cleanup.Watch{Pipeline: w.deleteAll(), Cluster: w.cluster, Every: time.Hour}
	judged := make(chan cleanup.Outcome, 100)
	watch.Pipeline.Predicate, watch.Pipeline.Observers = cleanup.Labels("go=now"), []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Name == "owner" && seen.Outcome != cleanup.Kept {
			judged <- seen.Outcome
		}
	})}
	w.startWatch(watch)
	w.AwaitGone(t, first)

	w.Patch(t, child, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	w.Patch(t, owner, `{"metadata":{"labels":{"go":"now"}}}`)

	assert.Equal(t, cleanup.Protected, <-judged)
}

func TestAWatchSeesAKeepMarkOfAKindThatItsCensusLacked(t *testing.T) {
	w := newWorld(t)
	const enoughForACensus = 6
	for i := range enoughForACensus {
		w.add(&corev1.Namespace{ObjectMeta: kubetest.Meta("", fmt.Sprint(w.ns, "-", i))}, labelled("of", w.ns), labelled("go", "now"))
	}
	last := &corev1.Namespace{ObjectMeta: kubetest.Meta("", w.ns+"-last")}
	w.add(last, labelled("of", w.ns))
	watch := cleanup.Watch{Pipeline: w.deleteAll(), Cluster: w.cluster, Every: time.Hour, DryRun: true}
	watch.Pipeline.Scope, watch.Pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Labels: "of=" + w.ns}
	judged := make(chan cleanup.Outcome, 100)
	watch.Pipeline.Predicate, watch.Pipeline.Observers = cleanup.Labels("go=now"), []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Outcome != cleanup.Kept {
			judged <- seen.Outcome
		}
	})}
	w.startWatch(watch)
	for range enoughForACensus {
		require.Equal(t, cleanup.Planned, <-judged)
	}

	w.widget("marked", in(last.Name), labelled(cleanup.KeepMark, "true"))
	w.Patch(t, last, `{"metadata":{"labels":{"go":"now"}}}`)

	assert.Equal(t, cleanup.Protected, <-judged)
}

// unnamed matches unless a Pod has the object's name.
type unnamed struct{}

func (unnamed) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Lists: []cleanup.Read{{Resource: cleanup.Pods}}}, nil
}

func (unnamed) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	for pod, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Pods}) {
		if err != nil {
			return cleanup.Unknown("%v", err)
		} else if pod.Ref().Name == item.Ref().Name {
			return cleanup.Keep("is in use")
		}
	}
	return cleanup.Match("is not in use")
}

func TestABriefUseEndsAWarningThatWasGivenAhead(t *testing.T) {
	w := newWorld(t)
	w.configMap("victim")
	watch := cleanup.Watch{Pipeline: unguarded(w.deleteAll()), Cluster: w.cluster, Every: time.Hour}
	watch.Pipeline.Predicate = cleanup.All(cleanup.OlderThan(time.Hour), unnamed{})
	watch.Pipeline.Deleter = cleanup.Warn{Name: "stale", Period: 2 * time.Hour, Ahead: true, Deleter: watch.Pipeline.Deleter}
	var withdrawn, settled atomic.Bool
	watch.Pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		withdrawn.CompareAndSwap(false, seen.Outcome == cleanup.Patched)
		settled.CompareAndSwap(false, seen.Outcome == cleanup.Warned && !seen.Wrote)
	})}
	w.startWatch(watch)
	kubetest.Eventually(t, "the watch has seen its own warning", settled.Load)

	pod := &corev1.Pod{ObjectMeta: kubetest.Meta(w.ns, "victim"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "job", Image: "job"}}}}
	w.Create(t, pod)
	require.NoError(t, w.Client.Delete(t.Context(), pod))

	kubetest.Eventually(t, "the warning is withdrawn", withdrawn.Load)
}

func TestReplacedRulesWriteNoMore(t *testing.T) {
	w := newWorld(t)
	w.configMaps(20)
	mistaken, mended := unguarded(w.deleteAll()), unguarded(w.deleteAll())
	mistaken.Workers, mended.Predicate = 1, cleanup.Name("last")
	mistaken.Observers = []cleanup.Observer{finisher(func(report *cleanup.Report) {
		assert.Empty(t, report.Errors, "a reload is no failure")
		assert.True(t, report.Partial, "nor a full run")
	})}
	var schedule cleanup.Schedule
	require.NoError(t, schedule.Set(cleanup.Group{Rules: []cleanup.Rule{{Name: "mistaken", Pipeline: mistaken}}}))
	var deletions atomic.Int64
	replace, replaced := sync.Once{}, make(chan struct{})
	mended.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(context.Context, cleanup.Observation) { replace.Do(func() { close(replaced) }) })}
	w.secret("any")
	mended.Selector = cleanup.Query{Resource: cleanup.Secrets}
	proxy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" && deletions.Add(1) == 1 {
			assert.NoError(t, schedule.Set(cleanup.Group{Rules: []cleanup.Rule{{Name: "mended", Pipeline: mended}}}))
		}
		forward.ServeHTTP(rw, r)
	})
	w.startWatch(cleanup.Watch{Schedule: &schedule, Cluster: kubetest.Connect(t, proxy.Config), Every: time.Hour})
	<-replaced

	assert.LessOrEqual(t, deletions.Load(), int64(2))
}

func TestAnObjectCountsOnceTowardsAPeriodsLimit(t *testing.T) {
	w := newWorld(t)
	fickle := w.configMap("fickle", labelled("stale", "yes"))
	watch := cleanup.Watch{Pipeline: w.warning(0, nil), Cluster: w.cluster, Every: time.Hour}
	watch.Pipeline.Limit = cleanup.AtMost(2)
	w.startWatch(watch)
	awaitWarning := func(object client.Object, warned bool) {
		kubetest.Eventually(t, "the warning follows the label", func() bool { return (w.Live(t, object).Annotations[warningKey] != "") == warned })
	}

	awaitWarning(fickle, true)
	for _, labels := range []string{"null", `{"stale":"yes"}`, "null"} {
		w.Patch(t, fickle, `{"metadata":{"labels":`+labels+`}}`)
		awaitWarning(fickle, labels != "null")
	}

	awaitWarning(w.configMap("other", labelled("stale", "yes")), true)
}

type finisher func(*cleanup.Report)

func (finisher) Observe(context.Context, cleanup.Observation) {}

func (f finisher) Finish(_ context.Context, report *cleanup.Report) { f(report) }
