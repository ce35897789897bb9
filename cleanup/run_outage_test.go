package cleanup_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// outage begins at the first write, and lasts while the function says so, which is told of each readiness check.
func outage(fail http.HandlerFunc, lasts func(checks int32) bool) kubetest.Intercept {
	var began, ended atomic.Bool
	var checks atomic.Int32
	return func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() {
			began.Store(true)
		}
		if began.Load() && !ended.Load() && r.URL.Path == "/readyz" && !lasts(checks.Add(1)) {
			ended.Store(true)
		}
		if began.Load() && !ended.Load() {
			fail(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}
}

func badGateway(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }

func TestARunRidesOutAnOutageAndJudgesAfresh(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"behind a load balancer": badGateway,
		"connections break":      func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configMaps(200)
			secrets := cleanup.Read{Resource: cleanup.Secrets}
			pipeline := w.deleteAll()
			pipeline.Predicate = declaring{needs: cleanup.Needs{Lists: []cleanup.Read{secrets}}, PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
				claimed, err := cleanup.Evidence(ctx, pass, secrets.Resource, func(ctx context.Context) (string, error) {
					for secret, err := range pass.List(ctx, secrets) {
						return secret.Ref().Name, err
					}
					return "", nil
				})
				if err != nil || claimed == item.Ref().Name {
					return cleanup.Keep("claimed")
				}
				return cleanup.Match("unclaimed")
			}}
			claim := sync.OnceFunc(func() {
				assert.NoError(t, w.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "cm-0199")}))
			})
			w.through(outage(fail, func(checks int32) bool { claim(); return checks < 6 }))

			assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 199, cleanup.Kept: 1}, w.run(pipeline).Counts)
		})
	}
}

func TestAnOutageThatLastsIsAClearFailure(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	ctx, cancel := context.WithCancel(t.Context())
	w.through(outage(badGateway, func(checks int32) bool {
		if checks == 3 {
			cancel()
		}
		return true
	}))

	report, err := w.deleteAll().Run(ctx, w.cluster)

	require.ErrorContains(t, err, "the API server has been unavailable for")
	assert.False(t, report.Done())
	w.AssertKept(t, victim)
}

func TestA429WithoutRetryAfterIsRetried(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	var refused sync.Map
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if _, again := refused.LoadOrStore(request.Verb, true); again || request.Resource == "" {
			forward.ServeHTTP(rw, r)
		} else {
			rw.WriteHeader(http.StatusTooManyRequests)
		}
	})
	w.run(w.deleteAll())
	w.AssertGone(t, victim)
}
