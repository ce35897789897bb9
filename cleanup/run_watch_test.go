package cleanup_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// startWatch returns what the watch has logged so far.
func (w world) startWatch(watch cleanup.Watch) (logged func() string) {
	var mu sync.Mutex
	var log strings.Builder
	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		log.WriteString(line)
	}, funcr.Options{})))
	ended := make(chan error)
	go func() { ended <- watch.Start(ctx) }()
	w.t.Cleanup(func() { stop(); assert.NoError(w.t, <-ended) })
	return func() string { mu.Lock(); defer mu.Unlock(); return log.String() }
}

func TestAWatchWakesForTheObjectThatIsDue(t *testing.T) {
	w := newWorld(t)
	first := w.configMap("first", labelled("go", "now"))
	watch := cleanup.Watch{Pipeline: unguarded(w.deleteAll()), Every: time.Hour}
	watch.Pipeline.Predicate = cleanup.Any(cleanup.Labels("go=now"), cleanup.All(cleanup.Labels("go=soon"), cleanup.OlderThan(3*time.Second)))
	proxy := kubetest.NewProxy(t, w.asLeastPrivileged(watch), nil)
	watch.Cluster = kubetest.Connect(t, proxy.Config)
	w.startWatch(watch)
	w.AwaitGone(t, first)

	stays, edited := w.configMap("stays"), w.configMap("edited")
	rescued := w.configMap("rescued", labelled("go", "soon"))
	w.Patch(t, rescued, `{"metadata":{"labels":null}}`)
	w.Patch(t, edited, `{"metadata":{"labels":{"go":"now"}}}`)
	w.AwaitGone(t, edited, w.configMap("new", labelled("go", "soon")))

	w.AssertKept(t, stays, rescued)
	scans := slices.DeleteFunc(proxy.Requests(), func(r kubetest.Request) bool {
		return r.Verb != "list" || r.Query.Has("fieldSelector") || r.Query.Get("limit") == "1"
	})
	assert.Len(t, scans, 1, "only the first run lists the collection")
}

func TestAWatchStartsAfreshWhenItsStreamBreaks(t *testing.T) {
	w := newWorld(t)
	var watches atomic.Int32
	w.through(func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "watch" && watches.Add(1) == 1 {
			fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old"}}`)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	logged := w.startWatch(cleanup.Watch{Pipeline: w.deleteAll(), Cluster: w.cluster, Every: time.Hour})
	kubetest.Eventually(t, "it watches again", func() bool { return watches.Load() > 1 })
	assert.Contains(t, logged(), "too old")
	w.AwaitGone(t, w.configMap("victim"))
}

func TestAWatchWithoutTheVerbFallsBackOnThePeriod(t *testing.T) {
	w := newWorld(t)
	w.asLeastPrivileged(w.deleteAll())
	logged := w.startWatch(cleanup.Watch{Pipeline: w.deleteAll(), Cluster: w.cluster, Every: 100 * time.Millisecond})
	kubetest.Eventually(t, "it says so", func() bool { return strings.Contains(logged(), "cannot watch, so") })
	w.AwaitGone(t, w.configMap("victim"))
}

func TestAWatchKeepsToItsLimit(t *testing.T) {
	w := newWorld(t)
	first := w.configMap("first")
	pipeline := w.deleteAll()
	pipeline.Limit = cleanup.AtMost(1)
	logged := w.startWatch(cleanup.Watch{Pipeline: pipeline, Cluster: w.cluster, Every: time.Hour})
	w.AwaitGone(t, first)
	second := w.configMap("second")
	kubetest.Eventually(t, "it refuses", func() bool { return strings.Contains(logged(), "refused") })
	w.AssertKept(t, second)
}

func TestPeriodicRunsAFleet(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	periodic := cleanup.Periodic{Task: w.deleteAll(), Fleet: &cleanup.Fleet{Clusters: map[string]*cleanup.Cluster{"one": w.cluster}}, Every: time.Hour}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- periodic.Start(ctx) }()
	w.AwaitGone(t, victim)
	stop()
	assert.NoError(t, <-ended)

	periodic.Cluster = w.cluster
	assert.ErrorIs(t, periodic.Start(ctx), cleanup.ErrInvalid)
}

func TestRulesThatUndoEachOtherSlowDown(t *testing.T) {
	w := newWorld(t)
	w.configMap("disputed")
	set, strip := w.deleteAll(), w.deleteAll()
	set.Deleter, strip.Deleter = cleanup.Set{Labels: map[string]string{"a": "b"}}, cleanup.Strip{Labels: []string{"a"}}
	var schedule cleanup.Schedule
	require.NoError(t, schedule.Set(cleanup.Group{Rules: []cleanup.Rule{{Name: "set", Pipeline: set}, {Name: "strip", Pipeline: strip}}}))
	proxy := w.through(nil)
	w.startWatch(cleanup.Watch{Schedule: &schedule, Cluster: w.cluster, Every: time.Hour})

	kubetest.Eventually(t, "the object is put off", func() bool { return len(schedule.Upcoming()) > 0 })

	assert.GreaterOrEqual(t, len(proxy.Writes()), 6)
}
