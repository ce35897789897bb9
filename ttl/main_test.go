package ttl_test

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Workflow")},
}}

func TestMain(m *testing.M) {
	// The properties draw the same cases in every run, unless the command line gives another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	shared.Main(m)
}

var noon = time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)

type pairs = map[string]string

// judge gives the verdict at noon.
func judge(t *testing.T, predicate cleanup.Predicate, object cleanup.Object) cleanup.Verdict {
	verdict, err := cleanuptest.Cluster{Now: noon}.Judge(t.Context(), predicate, object)
	require.NoError(t, err)
	return verdict
}

// world is one test's namespace in the shared cluster.
type world struct {
	*kubetest.Env
	t      *testing.T
	ns     string
	config *rest.Config
}

func newWorld(t *testing.T) world {
	t.Parallel()
	env := shared.Env(t)
	return world{Env: env, t: t, ns: env.Namespace(t), config: env.Config}
}

// sweep deletes what matches, and returns every object's outcome and reason by its name.
func (w world) sweep(resource cleanup.Resource, predicate cleanup.Predicate) (pairs, error) {
	seen := pairs{}
	_, err := cleanup.Pipeline{
		Scope: cleanup.In(w.ns), Selector: cleanup.Query{Resource: resource},
		Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background},
		Observers: []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) {
			seen[o.Name] = string(o.Outcome) + ": " + o.Reason
		})},
	}.Run(w.t.Context(), kubetest.Connect(w.t, w.config))
	return seen, err
}

// expect sweeps, and checks each object's outcome and reason against a pattern.
func (w world) expect(resource cleanup.Resource, predicate cleanup.Predicate, patterns pairs) {
	w.t.Helper()
	seen, err := w.sweep(resource, predicate)
	require.NoError(w.t, err)
	assert.Len(w.t, seen, len(patterns))
	for name, pattern := range patterns {
		assert.Regexp(w.t, "^"+pattern, seen[name], name)
	}
}

// failing forbids the lists of a resource: all, or all but the first, which is the Selector's.
func failing(resource string, spareFirst bool) kubetest.Intercept {
	var lists atomic.Int32
	return func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "list" && request.Resource == resource && (lists.Add(1) > 1 || !spareFirst) {
			kubetest.WriteStatus(w, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", errors.New("not today")))
			return
		}
		forward.ServeHTTP(w, r)
	}
}
