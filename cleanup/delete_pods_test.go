package cleanup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestEvictHonoursADisruptionBudget(t *testing.T) {
	w := newWorld(t)
	pod := func(name, app string) client.Object {
		pod := testcluster.Pod(w.ns, name, corev1.PodRunning, time.Hour)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		return w.add(pod, labelled("app", app))
	}
	guarded, free, changing := pod("guarded", "db"), pod("free", "web"), pod("changing", "web")
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: kubetest.Meta(w.ns, "db"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
	}}
	w.Create(t, budget)
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Deleter = cleanup.Query{Resource: cleanup.Pods}, cleanup.Evict{GracePeriod: cleanup.Immediately}
	proxy := kubetest.NewProxy(t, w.asLeastPrivileged(pipeline), beforeFirstWrite(func() {
		w.Patch(t, changing, `{"metadata":{"labels":{"kubesweep.io/keep":"yes"}}}`)
	}))
	w.cluster = kubetest.Connect(t, proxy.Config)

	report := w.run(pipeline)

	assert.Equal(t, outcomes{"guarded": cleanup.Planned, "free": cleanup.Deleted, "changing": cleanup.Protected}, kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["guarded"], "not yet: ")
	assert.Len(t, proxy.Writes(), 4, "each is rehearsed, and a refusal is not repeated")
	w.AssertGone(t, free)
	w.AssertKept(t, guarded, changing)

	require.NoError(t, w.Client.Delete(t.Context(), budget))
	rehearsal := pipeline
	rehearsal.Deleter = cleanup.ServerDryRun(pipeline.Deleter)
	w.run(rehearsal)
	w.AssertKept(t, guarded)
	w.run(pipeline)
	w.AssertGone(t, guarded)
}

func TestAnEvictionThatFailsCostsNoBudget(t *testing.T) {
	w := newWorld(t)
	pod := func(name string) client.Object {
		pod := testcluster.Pod(w.ns, name, corev1.PodRunning, time.Hour)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		return w.add(pod, labelled("app", name))
	}
	allowOne := func(name, app string) {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: kubetest.Meta(w.ns, name), Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		}}
		w.Create(t, budget)
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, DisruptionsAllowed: 1, CurrentHealthy: 1, ExpectedPods: 1}
		require.NoError(t, w.Client.Status().Update(t.Context(), budget))
	}
	changing, twice := pod("changing"), pod("twice")
	allowOne("only", "changing")
	allowOne("first", "twice")
	allowOne("second", "twice")
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Deleter = cleanup.Query{Resource: cleanup.Pods}, cleanup.Evict{GracePeriod: cleanup.Immediately}
	w.through(beforeFirstWrite(func() { w.Patch(t, changing, `{"metadata":{"labels":{"changed":"yes"}}}`) }))

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "more than one PodDisruptionBudget")
	assert.NotContains(t, err.Error(), "may have been applied")
	assert.Equal(t, outcomes{"changing": cleanup.Deleted, "twice": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	w.AssertKept(t, twice)
}

func TestScale(t *testing.T) {
	w := newWorld(t)
	deployment := func(name string, replicas int32) *appsv1.Deployment {
		app := map[string]string{"app": name}
		d := &appsv1.Deployment{ObjectMeta: kubetest.Meta(w.ns, name), Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: app},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}},
		}}
		w.Create(t, d)
		return d
	}
	busy, changing := deployment("busy", 3), deployment("changing", 2)
	deployment("idle", 0)
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Predicate = cleanup.Query{Resource: cleanup.Deployments}, cleanup.Labels("!wanted")
	pipeline.Deleter = cleanup.Then(cleanup.Scale{}, cleanup.Set{Labels: map[string]string{"asleep": "yes"}})
	proxy := kubetest.NewProxy(t, w.asLeastPrivileged(pipeline), beforeFirstWrite(func() { w.Patch(t, changing, `{"metadata":{"labels":{"wanted":"yes"}}}`) }))
	w.cluster = kubetest.Connect(t, proxy.Config)

	assert.Equal(t, outcomes{"busy": cleanup.Patched, "idle": cleanup.Patched, "changing": cleanup.Kept}, kubetest.Outcomes(w.run(pipeline).Entries))

	for d, want := range map[*appsv1.Deployment]int32{busy: 0, changing: 2} {
		require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(d), d))
		assert.Equal(t, want, *d.Spec.Replicas)
	}
	assert.Equal(t, "yes", busy.Labels["asleep"])
	assert.Empty(t, w.run(pipeline).Entries, "nothing is left to do")
}

func TestWhatCannotBeScaledOrEvictedFails(t *testing.T) {
	w := newWorld(t)
	widget := w.widget("w")
	for deleter, message := range map[cleanup.Deleter]string{cleanup.Scale{}: "no such subresource", cleanup.Evict{}: "cannot be evicted"} {
		pipeline := w.deleteAll()
		pipeline.Selector, pipeline.Deleter = cleanup.Query{Resource: widgets}, deleter
		_, err := pipeline.Run(t.Context(), w.cluster)
		assert.ErrorContains(t, err, message)
	}
	w.AssertKept(t, widget)
}
