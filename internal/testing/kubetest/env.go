// Package kubetest is what the project's tests share: one real cluster per package, fixtures,
// users with given rights, and a proxy that records and disturbs requests.
package kubetest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// Env is a running cluster and an administrator's client for it.
type Env struct {
	*testcluster.Cluster
	Client client.Client
}

// Shared is a cluster for all the tests of a package. It starts when a test first asks for it.
//
//	var shared = kubetest.Shared{Options: testcluster.Options{Controllers: []string{"garbagecollector"}}}
//
//	func TestMain(m *testing.M) { shared.Main(m) }
type Shared struct {
	Options testcluster.Options

	once sync.Once
	env  *Env
	err  error
}

// Env returns the shared cluster.
func (s *Shared) Env(t testing.TB) *Env {
	t.Helper()
	s.once.Do(func() { s.env, s.err = start(s.Options) })
	require.NoError(t, s.err)
	return s.env
}

// Main runs the tests, stops the cluster and exits.
func (s *Shared) Main(m *testing.M) {
	code := m.Run()
	if s.env != nil {
		if err := s.env.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the test cluster:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Start starts a cluster for one test, which may then break it.
func Start(t testing.TB, options testcluster.Options) *Env {
	t.Helper()
	env, err := start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, env.Stop()) })
	return env
}

var silenceLogs = sync.OnceFunc(func() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
})

func start(options testcluster.Options) (*Env, error) {
	silenceLogs()
	types := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme)
	if err := builder.AddToScheme(types); err != nil {
		return nil, err
	}
	cluster, err := testcluster.Start(context.Background(), options)
	if err != nil {
		return nil, err
	}
	cluster.Config.QPS, cluster.Config.WarningHandler = -1, rest.NoWarnings{}
	admin, err := client.New(cluster.Config, client.Options{Scheme: types})
	return &Env{Cluster: cluster, Client: admin}, err
}

// Connect is cleanup.Connect for tests.
func Connect(t testing.TB, config *rest.Config) *cleanup.Cluster {
	t.Helper()
	cluster, err := cleanup.Connect(config)
	require.NoError(t, err)
	return cluster
}

// Outcomes maps the names in a report to their outcomes.
func Outcomes(entries []cleanup.Entry) map[string]cleanup.Outcome {
	outcomes := map[string]cleanup.Outcome{}
	for _, entry := range entries {
		outcomes[entry.Name] = entry.Outcome
	}
	return outcomes
}

// Reasons maps the names in a report to their reasons.
func Reasons(entries []cleanup.Entry) map[string]string {
	reasons := map[string]string{}
	for _, entry := range entries {
		reasons[entry.Name] = entry.Reason
	}
	return reasons
}

// NoneIn is the precondition that a namespace has no object of a resource.
func NoneIn(namespace string, resource cleanup.Resource) cleanup.Precondition {
	read := cleanup.Read{Resource: resource}
	return cleanup.Precondition{Scope: cleanup.In(namespace), Needs: cleanup.Needs{Lists: []cleanup.Read{read}}, Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
		for item, err := range pass.List(ctx, read) {
			if err != nil {
				return cleanup.Unknown("%v", err)
			}
			return cleanup.Keep("%s exists: it is in use", item.Ref())
		}
		return cleanup.Match("there is none")
	}}
}
