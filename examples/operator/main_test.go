package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func startCluster(t *testing.T) *kubetest.Env {
	manifest, err := os.ReadFile("crd.yaml")
	require.NoError(t, err)
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal(manifest, &crd))
	return kubetest.Start(t, testcluster.Options{Controllers: []string{"garbagecollector"}, CRDs: []*apiextensionsv1.CustomResourceDefinition{&crd}})
}

func startOperator(t *testing.T, env *kubetest.Env, data string, elects bool) (stop func()) {
	t.Setenv("KUBECONFIG", env.Kubeconfig)
	options := ctrl.Options{LeaderElection: elects, LeaderElectionNamespace: "default", LeaderElectionID: "test"}
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- run(ctx, options, data) }()
	stop = sync.OnceFunc(func() { cancel(); assert.NoError(t, <-ended) })
	t.Cleanup(stop)
	return stop
}

// family is a workspace with one ConfigMap, which has a folder.
type family struct {
	policy              metav1.DeletionPropagation
	workspace, settings client.Object
	folder              string
}

func TestEachCascadePolicyWithTheOperatorRunningStoppedAndRestarted(t *testing.T) {
	env, data := startCluster(t), t.TempDir()
	ns, stop := env.Namespace(t), startOperator(t, env, data, false)
	families := map[string][]family{}
	for _, when := range []string{"running", "stopped", "restarted"} {
		for i := range 9 {
			f := family{policy: []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan}[i%3]}
			f.workspace, f.settings = kubetest.Custom("example.kubesweep.io/v1", "Workspace", ns, fmt.Sprint(when, i)), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, fmt.Sprint(when, i))}
			env.Create(t, f.workspace)
			env.Own(t, f.workspace, f.settings)
			env.Create(t, f.settings)
			f.folder = filepath.Join(data, string(f.settings.GetUID()))
			require.NoError(t, os.Mkdir(f.folder, 0o700))
			families[when] = append(families[when], f)
		}
	}
	all := slices.Concat(slices.Collect(maps.Values(families))...)
	for _, f := range all {
		kubetest.Eventually(t, "the child is held", func() bool { return len(env.Live(t, f.settings).Finalizers) > 0 })
	}
	remove := func(when string) {
		for _, f := range families[when] {
			require.NoError(t, env.Client.Delete(t.Context(), f.workspace, client.PropagationPolicy(f.policy)))
		}
	}

	remove("running")
	env.AwaitGone(t, families["running"][0].workspace) // the others may be cut short
	stop()
	remove("stopped")
	for _, f := range families["stopped"] {
		kubetest.Eventually(t, "the collector has acted", func() bool {
			child := env.Live(t, f.settings)
			return f.policy == metav1.DeletePropagationBackground || child.DeletionTimestamp != nil || len(env.Live(t, f.workspace).Finalizers) == 1
		})
	}
	startOperator(t, env, data, false)
	remove("restarted")

	for _, f := range all {
		if env.AwaitGone(t, f.workspace); f.policy == metav1.DeletePropagationOrphan {
			assert.Empty(t, env.Live(t, f.settings).Finalizers)
			assert.DirExists(t, f.folder)
			env.AssertKept(t, f.settings)
		} else {
			assert.NoDirExists(t, f.folder, f.policy)
			env.AssertGone(t, f.settings)
		}
	}
}

func TestTheFakeClientServesACustomKind(t *testing.T) {
	types, err := newScheme()
	require.NoError(t, err)
	workspace := &Workspace{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "old", Labels: map[string]string{"stale": ""}}}
	c := fake.NewClientBuilder().WithScheme(types).WithObjects(workspace).Build()
	cluster, err := controller.ConnectFake(c)
	require.NoError(t, err)

	report, err := cleanup.Pipeline{
		Scope: cleanup.In("a"), Selector: cleanup.Query{Resource: "workspaces"}, Predicate: cleanup.Everything(),
		Deleter: cleanup.Then(cleanup.Strip{Labels: []string{"stale"}}, cleanup.Delete{Cascade: cleanup.Background}),
	}.Run(t.Context(), cluster)

	require.NoError(t, err)
	assert.Equal(t, map[string]cleanup.Outcome{"old": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.ErrorContains(t, c.Get(t.Context(), client.ObjectKeyFromObject(workspace), workspace), "not found")
}

func TestOperator(t *testing.T) {
	env := startCluster(t)
	ns := env.Namespace(t)
	newWorkspace := func(name string, keepSeconds int64, ages ...time.Duration) (client.Object, []client.Object) {
		workspace := kubetest.Custom("example.kubesweep.io/v1", "Workspace", ns, name)
		workspace.Object["spec"] = map[string]any{"keepSeconds": keepSeconds}
		env.Create(t, workspace)
		var jobs []client.Object
		for i, age := range ages {
			jobs = append(jobs, testcluster.Job(ns, fmt.Sprint(name, i), batchv1.JobComplete, age))
			env.Own(t, workspace, jobs[i])
		}
		env.Create(t, jobs...)
		return workspace, jobs
	}
	workspace, jobs := newWorkspace("main", 0, time.Hour, 2*time.Hour, 3*time.Hour, 4*time.Hour, 5*time.Hour)
	running, settings := testcluster.Job(ns, "running", "", 9*time.Hour), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "settings")}
	env.Own(t, workspace, running)
	env.Own(t, workspace, settings)
	stranger, evicted := testcluster.Job(ns, "stranger", batchv1.JobComplete, 9*time.Hour), testcluster.Pod(ns, "evicted", corev1.PodFailed, 2*time.Hour)
	evicted.Labels, evicted.Status.Reason = map[string]string{"example.kubesweep.io/workspace": "main"}, "Evicted"
	env.Create(t, running, settings, stranger, evicted)
	slowPod := testcluster.PodOf(running, "slow", corev1.PodRunning, time.Hour)
	slowPod.Finalizers = []string{"example.com/slow"}
	env.Create(t, slowPod)
	data := t.TempDir()
	folderOf := func(object client.Object) string { return filepath.Join(data, string(object.GetUID())) }
	require.NoError(t, os.Mkdir(folderOf(settings), 0o700))
	startOperator(t, env, data, true)

	t.Run("prunes settings with their folders", func(t *testing.T) {
		old := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "old")}
		env.Own(t, workspace, old)
		env.Create(t, old)
		require.NoError(t, os.Mkdir(folderOf(old), 0o700))
		env.Patch(t, workspace, `{"spec":{"settings":["settings"]}}`)
		env.AwaitGone(t, old)
		assert.NoDirExists(t, folderOf(old))
		assert.DirExists(t, folderOf(settings))
	})

	t.Run("keeps the newest three finished Jobs", func(t *testing.T) {
		env.AwaitGone(t, jobs[3:]...)
		env.AssertKept(t, jobs[0], jobs[1], jobs[2], running, stranger)
		kubetest.Eventually(t, "the workspace has an Event", func() bool {
			var events eventsv1.EventList
			require.NoError(t, env.Client.List(t.Context(), &events, client.InNamespace(ns)))
			return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Reason == "Deleted" && e.Regarding.UID == workspace.GetUID() })
		})
	})

	t.Run("watches Pods once it leads", func(t *testing.T) { env.AwaitGone(t, evicted) })

	t.Run("requeues for a Job that comes due with no event", func(t *testing.T) {
		_, jobs := newWorkspace("patient", 65, 0, time.Second, 2*time.Second, time.Minute)
		env.AwaitGone(t, jobs[3])
		env.AssertKept(t, jobs[:3]...)
	})

	t.Run("tears down in order", func(t *testing.T) {
		require.NoError(t, env.Client.Delete(t.Context(), workspace))
		env.AwaitGone(t, jobs...)
		kubetest.Eventually(t, "the Pod is told to stop", func() bool { return env.Live(t, slowPod).DeletionTimestamp != nil })
		env.AssertKept(t, settings)
		kubetest.Eventually(t, "the status says what it waits for", func() bool {
			require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(workspace), workspace))
			return strings.Contains(fmt.Sprint(workspace), "/running (terminating in step jobs)")
		})

		env.Patch(t, slowPod, `{"metadata":{"finalizers":null}}`)
		env.AwaitGone(t, workspace)
		env.AssertGone(t, running, settings)
		assert.NoDirExists(t, folderOf(settings))
		env.AssertKept(t, stranger)
	})
}
