package command

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// The node lifecycle controller does not run: with no kubelets it would mark every Node unreachable.
var shared = kubetest.Shared{Options: testcluster.Options{
	Scheduler: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("upgrade.cattle.io/v1", "Plan")},
}}

// The tests are not parallel, since the program sees every Node.
func TestMain(m *testing.M) { shared.Main(m) }

const controlPlane = "node-role.kubernetes.io/control-plane"

type outcomes = map[string]cleanup.Outcome

// addNode adds a Ready Node until the test ends.
func addNode(t *testing.T, env *kubetest.Env, name string, labels map[string]string, spec corev1.NodeSpec) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{
		Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	env.Create(t, node)
	node.Spec = spec // in place of the not-ready taint that every new Node gets
	require.NoError(t, env.Client.Update(t.Context(), node))
	t.Cleanup(func() { assert.NoError(t, env.Client.Delete(context.WithoutCancel(t.Context()), node)) })
	return node
}

func cordoned(ago time.Duration) corev1.NodeSpec {
	return corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(time.Now().Add(-ago)))},
	}}
}

func refresh(t *testing.T, env *kubetest.Env, object client.Object) {
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
}

func TestAPodThatWaitsForTheOnlyControlPlaneNode(t *testing.T) {
	env := shared.Env(t)
	server := addNode(t, env, "server", map[string]string{controlPlane: "true"}, corev1.NodeSpec{Unschedulable: true})
	addNode(t, env, "agent-1", nil, corev1.NodeSpec{})
	addNode(t, env, "agent-2", nil, corev1.NodeSpec{})
	pod := testcluster.Pod(env.Namespace(t), "upgrade-controller", "", 0)
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: controlPlane, Operator: corev1.NodeSelectorOpExists}}}},
	}}}
	env.Create(t, pod)
	kubetest.Eventually(t, "the scheduler gives up", func() bool {
		refresh(t, env, pod)
		return len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable
	})

	for _, args := range [][]string{{"-o", "json"}, {"-o", "json", "--uncordon"}} {
		result := env.RunWithPrintedRBAC(t, New(), args...)
		require.Zero(t, result.Code, result.Stderr)
		assert.Equal(t, outcomes{"server": cleanup.Kept}, kubetest.Outcomes(result.Entries(t)))
		assert.Regexp(t, "^cordoned since .* or earlier; Pending with nowhere else to go: "+pod.Namespace+"/upgrade-controller; .*: cordon-check .*--uncordon --node server$",
			kubetest.Reasons(result.Entries(t))["server"])
	}
	assert.Contains(t, kubetest.Run(t, New(), env.Config, "--node", "server").Stdout, "1 planned")
	refresh(t, env, server)
	require.True(t, server.Spec.Unschedulable)

	result := env.RunWithPrintedRBAC(t, New(), "--uncordon", "--node", "server,agent-1", "-o", "json")
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"server": cleanup.Patched, "agent-1": cleanup.Kept}, kubetest.Outcomes(result.Entries(t)))
	kubetest.Eventually(t, "the Pod is scheduled", func() bool {
		refresh(t, env, pod)
		return pod.Spec.NodeName == "server"
	})
}

func TestOnlyACordonThatAnUpgradeLeftIsLifted(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	stranded, manual := addNode(t, env, "stranded", nil, cordoned(10*time.Minute+30*time.Second)), addNode(t, env, "manual", nil, cordoned(time.Minute))
	draining := cordoned(10*time.Minute + 30*time.Second)
	draining.Taints = append(draining.Taints, corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule})
	held := addNode(t, env, "held", nil, draining)
	for _, node := range []string{"stranded", "manual", "held"} {
		job := testcluster.Job(ns, "apply-on-"+node, batchv1.JobComplete, 10*time.Minute)
		job.Status.StartTime = new(metav1.NewTime(time.Now().Add(-time.Hour)))
		job.Labels = map[string]string{"upgrade.cattle.io/node": node, "upgrade.cattle.io/plan": "k3s", "plan.upgrade.cattle.io/k3s": "abc"}
		job.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "cordon", Image: "example.com/kubectl:1"}}
		env.Create(t, job)
	}
	args := []string{"--upgrade-namespace", ns, "--uncordon", "-o", "json"}

	blind := kubetest.PrintedRBAC(t, New(), args...)
	blind.Cluster = slices.DeleteFunc(blind.Cluster, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "jobs") })
	result := kubetest.Run(t, New(), env.UserWith(t, blind), args...)
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, outcomes{"stranded": cleanup.Undecided, "manual": cleanup.Undecided, "held": cleanup.Kept}, kubetest.Outcomes(result.Entries(t)))

	result = env.RunWithPrintedRBAC(t, New(), args...)
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"stranded": cleanup.Patched, "manual": cleanup.Kept, "held": cleanup.Kept}, kubetest.Outcomes(result.Entries(t)))
	live := &corev1.Node{ObjectMeta: kubetest.Meta("", stranded.Name)}
	refresh(t, env, live)
	assert.False(t, live.Spec.Unschedulable)
	assert.Equal(t, manual.ResourceVersion, env.Live(t, manual).ResourceVersion)
	assert.Equal(t, held.ResourceVersion, env.Live(t, held).ResourceVersion)
}

func TestAnUpgradeWhoseJobHasExpiredIsStalled(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	node := addNode(t, env, "stalled", map[string]string{corev1.LabelHostname: "host", "pool": ns}, cordoned(4*time.Hour))
	env.Apply(t, ns, `{apiVersion: upgrade.cattle.io/v1, kind: Plan, metadata: {name: k3s}, status: {latestHash: abc, applying: [host]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: controller, labels: {upgrade.cattle.io/controller: system-upgrade-controller}},
  spec: {nodeSelector: {pool: $NS}, containers: [{name: a, image: a}]}}`)
	args := []string{"--upgrade-namespace", ns, "--uncordon", "-o", "json"}

	assert.Zero(t, kubetest.Run(t, New(), env.Config, args...).Code)
	result := env.RunWithPrintedRBAC(t, New(), append(args, "--strict")...)
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, outcomes{"stalled": cleanup.Undecided}, kubetest.Outcomes(result.Entries(t)))
	assert.Regexp(t, "stalled since "+node.Spec.Taints[0].TimeAdded.UTC().Format(time.RFC3339)+".*Pod "+ns+"/controller, is Pending.*half upgraded.*: cordon-check .*--uncordon --node stalled$",
		kubetest.Reasons(result.Entries(t))["stalled"])
	require.Equal(t, node.ResourceVersion, env.Live(t, node).ResourceVersion)

	result = kubetest.Run(t, New(), env.Config, "--uncordon", "--node", "stalled", "--strict", "-o", "json")
	assert.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"stalled": cleanup.Patched}, kubetest.Outcomes(result.Entries(t)))
}

func TestAMisspelledNodeIsAnError(t *testing.T) {
	result := kubetest.Run(t, New(), shared.Env(t).Config, "--uncordon", "--node", "sever")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, `there is no Node named ["sever"]`)
}
