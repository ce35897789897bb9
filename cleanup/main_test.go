package cleanup_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const (
	widgets = cleanup.Resource("widgets.example.com")
	hold    = "example.com/hold"
	release = `{"metadata":{"finalizers":null}}`
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector", "namespace"},
	CRDs: []*apiextensionsv1.CustomResourceDefinition{
		testcluster.CRD("example.com/v1", "Widget", "wd"),
		testcluster.CRD("one.example.com/v1", "Twin"),
		testcluster.CRD("two.example.com/v1", "Twin"),
		testcluster.CRD("one.example.com/v1", "Service"),
	},
}}

func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

// world is one test's namespace in the shared cluster.
type world struct {
	*kubetest.Env
	t       *testing.T
	ns      string
	cluster *cleanup.Cluster
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return worldIn(t, shared.Env(t))
}

func worldIn(t *testing.T, env *kubetest.Env) world {
	return world{Env: env, t: t, ns: env.Namespace(t), cluster: kubetest.Connect(t, env.Config)}
}

// deleteAll deletes every ConfigMap in the namespace.
func (w world) deleteAll() cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope: cleanup.In(w.ns), Selector: cleanup.Query{Resource: cleanup.ConfigMaps},
		Predicate: cleanup.Everything(), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}
}

type edit func(client.Object)

func labelled(key, value string) edit {
	return func(o client.Object) { o.SetLabels(with(o.GetLabels(), key, value)) }
}

func annotated(key, value string) edit {
	return func(o client.Object) { o.SetAnnotations(with(o.GetAnnotations(), key, value)) }
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

func held(finalizers ...string) edit { return func(o client.Object) { o.SetFinalizers(finalizers) } }

func in(namespace string) edit { return func(o client.Object) { o.SetNamespace(namespace) } }

func (w world) ownedBy(owner client.Object) edit {
	return func(o client.Object) { w.Own(w.t, owner, o) }
}

func (w world) add(object client.Object, edits ...edit) client.Object {
	for _, edit := range edits {
		edit(object)
	}
	w.Create(w.t, object)
	return object
}

func (w world) configMap(name string, edits ...edit) client.Object {
	return w.add(&corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, name)}, edits...)
}

func (w world) secret(name string, edits ...edit) client.Object {
	return w.add(&corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, name)}, edits...)
}

func (w world) widget(name string, edits ...edit) client.Object {
	return w.add(kubetest.Custom("example.com/v1", "Widget", w.ns, name), edits...)
}

func (w world) configMaps(n int, finalizers ...string) {
	w.CreateMany(w.t, n, func(i int) client.Object {
		configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprintf("cm-%04d", i))}
		configMap.Finalizers = finalizers
		return configMap
	})
}

// run runs a task that must succeed.
func (w world) run(task cleanup.Task) *cleanup.Report {
	w.t.Helper()
	report, err := task.Run(w.t.Context(), w.cluster)
	require.NoError(w.t, err)
	return report
}

func (w world) plan(task cleanup.Task) *cleanup.Report {
	w.t.Helper()
	report, err := task.Plan(w.t.Context(), w.cluster)
	require.NoError(w.t, err)
	return report
}

// through routes the world's runs through a proxy.
func (w *world) through(intercept kubetest.Intercept) *kubetest.Proxy {
	proxy := kubetest.NewProxy(w.t, w.Config, intercept)
	w.cluster = kubetest.Connect(w.t, proxy.Config)
	return proxy
}

// beforeFirstWrite lets something happen between the judging and the write.
func beforeFirstWrite(interfere func()) kubetest.Intercept {
	var once sync.Once
	return func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" || request.Verb == "patch" || strings.HasSuffix(r.URL.Path, "/eviction") {
			once.Do(interfere)
		}
		forward.ServeHTTP(w, r)
	}
}

func always(verdict cleanup.Verdict) cleanup.Predicate {
	return cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict { return verdict })
}

// declaring is a predicate with needs of its own.
type declaring struct {
	cleanup.PredicateFunc
	needs cleanup.Needs
}

func (d declaring) Needs() (cleanup.Needs, error) { return d.needs, nil }

// deleterFunc is a caller's own Deleter.
type deleterFunc struct {
	needs  cleanup.Needs
	delete func(context.Context, *cleanup.Target) error
}

func (d deleterFunc) Needs() (cleanup.Needs, error) { return d.needs, nil }

func (d deleterFunc) Delete(ctx context.Context, target *cleanup.Target) error {
	return d.delete(ctx, target)
}

// asLeastPrivileged makes the world's runs those of a user with only the task's permissions.
func (w *world) asLeastPrivileged(task interface {
	Permissions() (cleanup.Permissions, error)
}) *rest.Config {
	permissions, err := task.Permissions()
	require.NoError(w.t, err)
	config := w.UserWith(w.t, permissions)
	w.cluster = kubetest.Connect(w.t, config)
	return config
}

// unguarded is for the tests that count the requests of something else than the guard.
func unguarded(pipeline cleanup.Pipeline) cleanup.Pipeline {
	pipeline.SkipCascadeGuard = true
	return pipeline
}
