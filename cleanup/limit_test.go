package cleanup_test

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// asCluster stands for another cluster, in which the world's namespace is that one.
func (w world) asCluster(namespace string, intercept kubetest.Intercept) *cleanup.Cluster {
	return kubetest.Connect(w.t, kubetest.NewProxy(w.t, w.Config, func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "list" {
			r.URL.Path = strings.Replace(r.URL.Path, w.ns, namespace, 1)
		}
		if intercept == nil {
			forward.ServeHTTP(rw, r)
		} else {
			intercept(request, rw, r, forward)
		}
	}).Config)
}

func TestALimitHoldsForAllClustersTogether(t *testing.T) {
	w := newWorld(t)
	other := w.Namespace(t)
	for _, name := range []string{"a", "b"} {
		w.configMap(name)
		w.configMap(name, in(other))
	}
	fleet := cleanup.Fleet{Together: true, Parallel: 1, Clusters: map[string]*cleanup.Cluster{
		"east": w.asCluster(w.ns, beforeFirstWrite(func() { w.configMap("late", in(other)) })), "west": w.asCluster(other, nil),
	}}
	pipeline := w.deleteAll()
	pipeline.Scope = cleanup.AllNamespaces()
	pipeline.Selector = selectorIn{cleanup.Query{Resource: cleanup.ConfigMaps}, w.ns}
	group := cleanup.Group{Limit: cleanup.AtMost(3), Rules: []cleanup.Rule{{Name: "a", Pipeline: pipeline}}}
	sequence := cleanup.Sequence{Limit: cleanup.AtMost(3), Steps: []cleanup.Step{{Name: "a", Pipeline: pipeline, Timeout: time.Minute}}}
	pipeline.Limit = cleanup.AtMost(3)
	for _, task := range []cleanup.Task{pipeline, group, sequence} {
		for _, run := range []func(context.Context, cleanup.Task) (*cleanup.Report, error){fleet.Plan, fleet.Run} {
			report, err := run(t.Context(), task)
			assert.ErrorIs(t, err, cleanup.ErrRefused)
			assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 4}, report.Counts)
		}
	}

	pipeline.Limit = cleanup.AtMost(4)
	report, err := fleet.Run(t.Context(), pipeline)
	assert.EqualError(t, err, `cluster "west": more objects match than were planned, and the limit is 4`)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 4, cleanup.Planned: 1}, report.Counts)
}

func TestOneClustersRefusalStopsTheOthers(t *testing.T) {
	w := newWorld(t)
	victim, other := w.configMap("victim"), w.Namespace(t)
	w.secret("in-use", in(other))
	sequence := cleanup.Sequence{
		Preconditions: []cleanup.Precondition{kubetest.NoneIn(w.ns, cleanup.Secrets)}, Steps: []cleanup.Step{{Name: "a", Pipeline: w.deleteAll(), Timeout: time.Minute}},
	}
	_, err := cleanup.Fleet{Together: true, Clusters: map[string]*cleanup.Cluster{"east": w.cluster, "west": w.asCluster(other, nil)}}.Run(t.Context(), sequence)
	assert.ErrorIs(t, err, cleanup.ErrRefused)
	w.AssertKept(t, victim)
}

func TestARefusedRuleHidesNothingFromTheNext(t *testing.T) {
	w := newWorld(t)
	wanted, other := w.configMap("wanted"), w.configMap("other")
	refused, next := w.deleteAll(), w.deleteAll()
	refused.Limit, next.Predicate = cleanup.AtMost(1), cleanup.Name("wanted")
	group := cleanup.Group{Rules: []cleanup.Rule{{Name: "refused", Pipeline: refused}, {Name: "next", Pipeline: next}}}
	plan, _ := group.Plan(t.Context(), w.cluster)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 3}, plan.Counts)

	report, err := group.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "the limit is 1")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 2, cleanup.Deleted: 1}, report.Counts)
	w.AssertGone(t, wanted)
	w.AssertKept(t, other)
}

func TestAFailureDoesNotRenewAWatchsLimit(t *testing.T) {
	w := newWorld(t)
	first := w.configMap("first")
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "secrets" && request.Verb == "list" && request.Query.Get("limit") != "1" {
			kubetest.WriteStatus(rw, apierrors.NewBadRequest("injected"))
		} else {
			forward.ServeHTTP(rw, r)
		}
	})
	var mu sync.Mutex
	var reports []*cleanup.Report
	count := func(such func(*cleanup.Report) bool) (n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, report := range reports {
			if such(report) {
				n++
			}
		}
		return n
	}
	watch := cleanup.Watch{Pipeline: unguarded(w.deleteAll()), Cluster: w.cluster, Every: time.Hour}
	watch.Pipeline.Selector, watch.Pipeline.Limit = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets}}, cleanup.AtMost(1)
	watch.Pipeline.Observers = []cleanup.Observer{onFinish(func(report *cleanup.Report) { mu.Lock(); defer mu.Unlock(); reports = append(reports, report) })}
	w.startWatch(watch)
	w.AwaitGone(t, first)
	kubetest.Eventually(t, "the failed run was repeated", func() bool { return count(func(r *cleanup.Report) bool { return r.Err() != nil }) > 1 })

	second := w.configMap("second")
	kubetest.Eventually(t, "the second is judged", func() bool { return count(func(r *cleanup.Report) bool { return len(r.Entries) > 0 }) > 1 })
	require.Equal(t, 1, count(func(r *cleanup.Report) bool { return r.Counts[cleanup.Deleted] > 0 }))
	w.AssertKept(t, second)
}

type onFinish func(*cleanup.Report)

func (onFinish) Observe(context.Context, cleanup.Observation) {}

func (f onFinish) Finish(_ context.Context, report *cleanup.Report) { f(report) }

// selectorIn lists one namespace, whatever namespace the objects then prove to be in.
type selectorIn struct {
	cleanup.Query
	namespace string
}

func (s selectorIn) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return pass.List(ctx, cleanup.Read{Resource: s.Resource, Namespace: s.namespace})
}
