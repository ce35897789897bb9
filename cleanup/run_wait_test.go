package cleanup_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// explained repeats a short wait until its error has all the parts, since the controllers that it
// reports on take their own time.
func (w world) explained(pipeline cleanup.Pipeline, parts ...string) {
	w.t.Helper()
	pipeline.Wait = 4 * time.Second
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		report, err := pipeline.Run(w.t.Context(), w.cluster)
		assert.ErrorIs(t, err, cleanup.ErrStillTerminating)
		assert.Equal(t, 1, report.Counts[cleanup.Terminating])
		for _, part := range parts {
			assert.ErrorContains(t, err, part)
		}
	}, kubetest.Patience, time.Millisecond)
}

func TestAWaitNamesFinalizersAndBlockingDependants(t *testing.T) {
	w := newWorld(t)
	w.widget("child", w.ownedBy(w.configMap("parent", held(hold))), held("example.com/child"))
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Foreground}
	w.explained(pipeline, "ConfigMap "+w.ns+"/parent (held by finalizer "+hold, "blocked by Widget "+w.ns+"/child [finalizer example.com/child]")
}

func TestAWaitNamesANamespacesConditionsAndContent(t *testing.T) {
	w := newWorld(t)
	w.widget("stuck", held(hold))
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)}
	w.explained(pipeline, "NamespaceFinalizersRemaining", "still contains Widget "+w.ns+"/stuck [finalizer "+hold+"]")
}

func TestANewUIDUnderTheOldNameCountsAsGone(t *testing.T) {
	w := newWorld(t)
	old := w.configMap("name", held(hold))
	var successor client.Object
	pipeline := w.deleteAll()
	pipeline.Wait = kubetest.Patience
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Outcome == cleanup.Terminating {
			w.Patch(t, old, release)
			successor = w.configMap("name")
		}
	})}
	assert.Equal(t, outcomes{"name": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
	w.AssertKept(t, successor)
}

func TestAFailedPollIsNotGone(t *testing.T) {
	w := newWorld(t)
	w.configMap("stuck", held(hold))
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Query.Has("fieldSelector") {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(rw, r)
	})
	w.explained(w.deleteAll(), "could not be checked")
}

func TestWaitingCostsPagesNotObjects(t *testing.T) {
	w := newWorld(t)
	const objects, pages = 5000, 10
	w.configMaps(objects, hold)
	assert.Equal(t, objects, w.run(w.deleteAll()).Counts[cleanup.Terminating])

	// pollTwice returns the requests of the selection and of the first two polls.
	pollTwice := func(selector cleanup.Selector) (requests []kubetest.Request) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var mu sync.Mutex
		listings := 0
		w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
			mu.Lock()
			defer mu.Unlock()
			if request.Resource != "" && !request.Query.Has("continue") {
				listings++
			}
			if listings > 3 {
				cancel()
			} else if request.Resource != "" {
				requests = append(requests, request)
			}
			forward.ServeHTTP(rw, r)
		})
		pipeline := w.deleteAll()
		pipeline.Selector, pipeline.Wait = selector, time.Hour
		_, err := pipeline.Run(ctx, w.cluster)
		assert.ErrorContains(t, err, "the wait was cut short")
		mu.Lock()
		defer mu.Unlock()
		return requests
	}

	assert.Len(t, pollTwice(cleanup.Query{Resource: cleanup.ConfigMaps}), 3*pages)
	one := pollTwice(cleanup.Objects(cleanup.ConfigMaps, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "cm-4999")}))
	assert.Len(t, one, 3)
	for _, request := range one {
		assert.Equal(t, "get cm-4999", request.Verb+" "+request.Name)
	}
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
	pipeline := unguarded(w.deleteAll())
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

func TestAWaitThatEndsEarlySaysWhyAsContextsDo(t *testing.T) {
	w := newWorld(t)
	w.Patch(t, w.configMap("held"), `{"metadata":{"finalizers":["example.com/hold"]}}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var deleted atomic.Bool
	w.through(func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if deleted.Load() {
			cancel()
		}
		deleted.CompareAndSwap(false, request.Verb == "delete")
		forward.ServeHTTP(out, r)
	})
	pipeline := w.deleteAll()
	pipeline.Wait = kubetest.Patience
	_, err := pipeline.Run(ctx, w.cluster)
	assert.ErrorIs(t, err, context.Canceled)

	pipeline.Wait = time.Millisecond
	_, err = pipeline.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAClosedClusterLeavesNoConnection(t *testing.T) {
	w, config := newWorld(t), rest.CopyConfig(shared.Env(t).Config)
	var open atomic.Int64
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		open.Add(1)
		return countedConn{conn, sync.OnceFunc(func() { open.Add(-1) })}, err
	}
	cluster := kubetest.Connect(t, config)
	_, err := w.deleteAll().Run(t.Context(), cluster)
	require.NoError(t, err)
	require.Positive(t, open.Load())

	cluster.Close()

	kubetest.Eventually(t, "its connections are closed", func() bool { return open.Load() == 0 })
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
