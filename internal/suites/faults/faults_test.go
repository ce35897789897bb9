package faults

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var (
	schedules = flag.Uint64("schedules", 42, "how many schedules to play")
	firstSeed = flag.Uint64("seed", 0, "the first schedule's seed")
)

// No garbage collector runs, so whatever is missing afterwards was deleted by a run or the meddler.
var shared = kubetest.Shared{Options: testcluster.Options{CRDs: customResources()}}

func TestMain(m *testing.M) { shared.Main(m) }

func TestThePromisesHoldUnderFaults(t *testing.T) {
	all := scenarios()
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		scenario := all[seed%uint64(len(all))]
		t.Run(fmt.Sprint(seed, "-", scenario.name), func(t *testing.T) {
			t.Parallel()
			assert.Empty(t, play(t, shared.Env(t), scenario, seed, none))
		})
	}
}

// bareDelete takes away what wraps a scenario's deletion.
func bareDelete(setUp func(*schedule) cleanup.Task) func(*schedule) cleanup.Task {
	return func(s *schedule) cleanup.Task {
		return setUp(s).Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
			p.Deleter = remove
			return p
		})
	}
}

func TestTheChecksCatchABrokenLibrary(t *testing.T) {
	const wrongDeletion = "did not match, and was deleted"
	for name, test := range map[string]struct {
		setUp     func(*schedule) cleanup.Task
		sabotage  sabotage
		violation string
	}{
		"no preconditions":             {expiredTTLs, dropPreconditions, wrongDeletion},
		"none in an eviction":          {evicted, dropPreconditions, wrongDeletion},
		"none in a watch":              {watched, dropPreconditions, wrongDeletion},
		"none in a prune":              {pruned, dropPreconditions, wrongDeletion},
		"a failed list is empty":       {finishedJobs, failedListIsEmpty, wrongDeletion},
		"a cut stream looks whole":     {joinedRules, cutStreamLooksWhole, wrongDeletion},
		"a starting server is trusted": {guarded, startingLooksReady, wrongDeletion},
		"the local clock is trusted":   {fastClock, noServerDate, wrongDeletion},
		"no warning comes first":       {bareDelete(warned), none, wrongDeletion},
		"no backup comes first":        {bareDelete(backedUp), none, "is in no backup"},
		"a step is passed over":        {uninstalled, failedListIsEmpty, "went before"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			noticed := func(violation string) bool { return strings.Contains(violation, test.violation) }
			for seed := range uint64(200) {
				if slices.ContainsFunc(play(t, shared.Env(t), scenario{name, test.setUp}, seed, test.sabotage), noticed) {
					return
				}
			}
			t.Error("no schedule noticed")
		})
	}
}

func TestRealRestartsDeleteNothingInUse(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{CRDs: customResources()})
	s := &schedule{Env: env, t: t, ns: env.Namespace(t), matching: map[string]client.Object{}}
	task := guarded(s)
	var restarts errgroup.Group
	var over atomic.Bool
	restarts.Go(func() error {
		defer over.Store(true)
		return errors.Join(env.RestartAPIServer(), env.RestartAPIServer())
	})

	failures := 0
	kubetest.Eventually(t, "a run succeeds after the restarts", func() bool {
		restarted := over.Load()
		_, err := task.Run(t.Context(), kubetest.Connect(t, env.Config))
		if err != nil {
			failures++
		}
		return restarted && err == nil
	})

	require.NoError(t, restarts.Wait())
	assert.Positive(t, failures)
	s.checkSafe()
	assert.Empty(t, s.violations)
}

func TestWritesSlowDownUnder429s(t *testing.T) {
	const objects = 400
	env := kubetest.Start(t, testcluster.Options{APIServerFlags: map[string]string{"enable-priority-and-fairness": "false", "max-mutating-requests-inflight": "2"}})
	ns := env.Namespace(t)
	env.CreateMany(t, objects, func(i int) client.Object {
		return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, fmt.Sprint("cm-", i))}
	})
	pipeline := cleanup.Pipeline{
		Scope: cleanup.In(ns), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: cleanup.Everything(), Deleter: remove,
	}
	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	config := env.UserWith(t, rights) // an administrator is exempt from the limit
	var refusals atomic.Int64
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting429s{next, &refusals} })

	report, err := pipeline.Run(t.Context(), kubetest.Connect(t, config))

	require.NoError(t, err)
	assert.Equal(t, objects, report.Counts[cleanup.Deleted])
	assert.Positive(t, refusals.Load())
	assert.Less(t, refusals.Load(), int64(objects))
	t.Log("429s:", refusals.Load())
}

type counting429s struct {
	next     http.RoundTripper
	refusals *atomic.Int64
}

func (c counting429s) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		c.refusals.Add(1)
	}
	return response, err
}

func TestClientRetriesAreNotMultiplied(t *testing.T) {
	env := shared.Env(t)
	for _, code := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		ns := env.Namespace(t)
		env.Create(t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "victim")})
		proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if request.IsWrite() {
				w.Header().Set("Retry-After", "0")
				http.Error(w, "later", code)
			} else {
				forward.ServeHTTP(w, r)
			}
		})
		_, err := cleanup.Pipeline{
			Scope: cleanup.In(ns), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: cleanup.Everything(), Deleter: remove,
		}.Run(t.Context(), kubetest.Connect(t, proxy.Config))
		assert.Error(t, err)
		assert.Len(t, proxy.Writes(), 11, code)
	}
}
