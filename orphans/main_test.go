package orphans_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// No garbage collector runs: it would take the orphans before the tests do.
var shared = kubetest.Shared{Options: testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{
	testcluster.CRD("example.com/v1", "Widget"), clusterScoped(testcluster.CRD("example.com/v1", "Issuer")),
}}}

func clusterScoped(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.CustomResourceDefinition {
	crd.Spec.Scope = apiextensionsv1.ClusterScoped
	return crd
}

func TestMain(m *testing.M) { shared.Main(m) }

const widgets cleanup.Resource = "widgets.example.com"

type pairs = map[string]string

// world is one test's namespace in the shared cluster.
type world struct {
	*kubetest.Env
	t      *testing.T
	ns     string
	scope  cleanup.Scope
	config *rest.Config
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	return &world{Env: env, t: t, ns: ns, scope: cleanup.In(ns), config: env.Config}
}

func (w *world) apply(documents string) { w.Apply(w.t, w.ns, documents) }

func (w *world) through(intercept kubetest.Intercept) *kubetest.Proxy {
	proxy := kubetest.NewProxy(w.t, w.Config, intercept)
	w.config = proxy.Config
	return proxy
}

// sweep deletes what matches, and returns every object's outcome and reason by its name.
func (w *world) sweep(selector cleanup.Selector, predicate cleanup.Predicate) (pairs, error) {
	seen := pairs{}
	_, err := cleanup.Pipeline{
		Scope: w.scope, Selector: selector, Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background},
		Observers: []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) {
			seen[o.Name] = string(o.Outcome) + ": " + o.Reason
		})},
	}.Run(w.t.Context(), kubetest.Connect(w.t, w.config))
	return seen, err
}

// expect sweeps, and checks each object's outcome and reason against a pattern.
func (w *world) expect(resource cleanup.Resource, predicate cleanup.Predicate, patterns pairs) {
	w.t.Helper()
	seen, err := w.sweep(cleanup.Query{Resource: resource}, predicate)
	require.NoError(w.t, err)
	assertSeen(w.t, patterns, seen)
}

func assertSeen(t *testing.T, patterns, seen pairs) {
	t.Helper()
	assert.Len(t, seen, len(patterns))
	for name, pattern := range patterns {
		assert.Regexp(t, "^"+pattern, seen[name], name)
	}
}

// refusing answers the requests that fit with an error.
func refusing(fits func(kubetest.Request) bool, err *apierrors.StatusError) kubetest.Intercept {
	return func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if fits(request) {
			kubetest.WriteStatus(w, err)
		} else {
			forward.ServeHTTP(w, r)
		}
	}
}

func forbidden() *apierrors.StatusError {
	return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role allows it"))
}

// hiding makes the unnarrowed lists of a resource miss every object without a label "listed", as
// a list misses what is created after it.
func hiding(resource string) kubetest.Intercept {
	return func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if query := request.Query; request.Verb == "list" && request.Resource == resource && !query.Has("labelSelector") && !query.Has("fieldSelector") {
			query.Set("labelSelector", "listed")
			r.URL.RawQuery = query.Encode()
		}
		forward.ServeHTTP(w, r)
	}
}
