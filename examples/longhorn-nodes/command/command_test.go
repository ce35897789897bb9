package command

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

const longhorn = "longhorn.io/v1beta2"

var shared = kubetest.Shared{Options: testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{
	testcluster.CRD(longhorn, "Node"), testcluster.CRD(longhorn, "Replica"), testcluster.CRD(longhorn, "Engine"),
}}}

func TestMain(m *testing.M) { shared.Main(m) }

type (
	content  = map[string]any
	outcomes = map[string]cleanup.Outcome
)

// setUp gives a namespace that Longhorn's webhook guards, and a Kubernetes Node of the same name.
func setUp(t *testing.T) (*kubetest.Env, string) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Create(t, &corev1.Node{ObjectMeta: kubetest.Meta("", ns)})
	serveWebhook(t, env, ns)
	return env, ns
}

// node is a schedulable Longhorn Node that has not been Ready, for a reason, for some time.
func node(namespace, name, reason string, ago time.Duration) *unstructured.Unstructured {
	node := kubetest.Custom(longhorn, "Node", namespace, name)
	node.SetLabels(map[string]string{"pool": "spot"})
	node.Object["spec"] = content{"allowScheduling": true, "disks": content{"disk": content{}}, "tags": []any{"ssd"}}
	node.Object["status"] = content{"diskStatus": content{"disk": content{}}, "conditions": []any{
		content{"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": time.Now().Add(-ago).Format(time.RFC3339)},
	}}
	return node
}

func instance(kind, namespace, name, node string) client.Object {
	instance := kubetest.Custom(longhorn, kind, namespace, name)
	instance.SetLabels(map[string]string{"longhornnode": node, cleanup.KeepMark: "true"})
	return instance
}

func TestOnlyNodesThatAreGoneAndEmptyAreRemoved(t *testing.T) {
	env, ns := setUp(t)
	gone, held := node(ns, "gone", "KubernetesNodeGone", time.Hour), node(ns, "held", "ManagerPodMissing", time.Hour)
	held.SetFinalizers([]string{"longhorn.io"})
	kept := []client.Object{node(ns, ns, "KubernetesNodeGone", time.Hour), node(ns, "recent", "KubernetesNodeGone", time.Minute), node(ns, "loaded", "KubernetesNodeGone", time.Hour)}
	env.Create(t, append(kept, gone, held, instance("Replica", ns, "pvc-r-1", "loaded"), instance("Engine", ns, "pvc-e-0", "loaded"))...)

	result := env.RunWithPrintedRBAC(t, New(), "-n", ns, "-l", "pool=spot", "-o", "json")
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"gone": cleanup.Deleted, "held": cleanup.Terminating, ns: cleanup.Kept, "recent": cleanup.Kept, "loaded": cleanup.Kept}, kubetest.Outcomes(result.Entries(t)))
	reasons := kubetest.Reasons(result.Entries(t))
	assert.Equal(t, "Node loaded is gone, but it still has Replica pvc-r-1, Engine pvc-e-0", reasons["loaded"])
	assert.Contains(t, reasons["recent"], "condition Ready changed")
	env.AssertGone(t, gone)
	for _, object := range kept {
		assert.Equal(t, object.GetResourceVersion(), env.Live(t, object).ResourceVersion, "%s was changed", object.GetName())
	}
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(held), held))
	assert.Equal(t, content{"allowScheduling": false, "disks": content{"disk": content{}}, "tags": []any{"ssd"}}, held.Object["spec"])

	proxy := kubetest.NewProxy(t, env.Config, nil)
	result = kubetest.Run(t, New(), proxy.Config, "-n", ns, "--min-age", "0")
	assert.Contains(t, result.Stdout, "1 deleted, 1 terminating, 2 kept")
	assert.Len(t, proxy.Writes(), 2, "only the recent one is patched and deleted")
}

func TestWhatTheWebhookWouldRefuseIsKeptUnchanged(t *testing.T) {
	env, ns := setUp(t)
	notReady, ready := node(ns, "not-ready", "KubernetesNodeNotReady", time.Hour), node(ns, "ready", "", time.Hour)
	ready.Object["status"].(content)["conditions"] = []any{content{"type": "Ready", "status": "True", "reason": "KubernetesNodeGone"}}
	syncing, switchedOff := node(ns, "syncing", "KubernetesNodeGone", time.Hour), node(ns, "switched-off", "KubernetesNodeGone", time.Hour)
	syncing.Object["status"].(content)["diskStatus"] = content{"other": content{}}
	switchedOff.Object["spec"] = content{"allowScheduling": false} // its disks differ too, but it needs no update
	env.Create(t, notReady, ready, syncing, switchedOff)

	proxy := kubetest.NewProxy(t, env.Config, nil)
	result := kubetest.Run(t, New(), proxy.Config, "-n", ns, "--min-age", "0", "-o", "json")
	require.Zero(t, result.Code, result.Stderr)
	reasons := kubetest.Reasons(result.Entries(t))
	assert.Contains(t, reasons["not-ready"], `the Ready condition is False with reason "KubernetesNodeNotReady"`)
	assert.Contains(t, reasons["ready"], "the Ready condition is True")
	assert.Contains(t, reasons["syncing"], "name different disks")
	env.AssertGone(t, switchedOff)
	assert.Len(t, proxy.Writes(), 1, "only that one is written to")
}

func TestAnUnforeseenRefusalIsQuoted(t *testing.T) {
	env, ns := setUp(t)
	pinned := node(ns, "pinned", "KubernetesNodeGone", time.Hour)
	env.Create(t, pinned)

	result := kubetest.Run(t, New(), env.Config, "-n", ns, "-o", "json")
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, outcomes{"pinned": cleanup.Failed}, kubetest.Outcomes(result.Entries(t)))
	assert.Contains(t, kubetest.Reasons(result.Entries(t))["pinned"], "the node is pinned")
	env.AssertKept(t, pinned)
	assert.Empty(t, env.Live(t, pinned).Annotations)
}

func TestANodeThatReturnsBetweenPlanAndApplyKeepsItsObject(t *testing.T) {
	env, ns := setUp(t)
	object := node(ns, "returns-"+ns, "KubernetesNodeGone", time.Hour)
	env.Create(t, object)
	pipeline, cluster := orphans.LonghornNodes(cleanup.In(ns), time.Minute), kubetest.Connect(t, env.Config)
	plan, err := pipeline.Plan(t.Context(), cluster)
	require.NoError(t, err)
	require.Equal(t, 1, plan.Counts[cleanup.Planned])

	env.Create(t, &corev1.Node{ObjectMeta: kubetest.Meta("", object.GetName())})
	report, err := pipeline.Apply(t.Context(), cluster, plan)
	require.NoError(t, err)
	assert.Equal(t, outcomes{object.GetName(): cleanup.Kept}, kubetest.Outcomes(report.Entries))
	assert.Equal(t, object.GetResourceVersion(), env.Live(t, object).ResourceVersion)
}

func TestReplicasThatCannotBeReadKeepEveryNode(t *testing.T) {
	env, ns := setUp(t)
	object := node(ns, "gone", "KubernetesNodeGone", time.Hour)
	env.Create(t, object)
	permissions := kubetest.PrintedRBAC(t, New(), "-n", ns)
	for i := range permissions.Namespaces[ns] {
		permissions.Namespaces[ns][i].Resources = []string{"nodes", "engines"}
	}

	result := kubetest.Run(t, New(), env.UserWith(t, permissions), "-n", ns)
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, `cannot list resource "replicas"`)
	assert.Equal(t, object.GetResourceVersion(), env.Live(t, object).ResourceVersion)
}

func TestItsDefaultNamespaceIsLonghorns(t *testing.T) {
	assert.Contains(t, kubetest.PrintedRBAC(t, New()).Namespaces, "longhorn-system")
}
