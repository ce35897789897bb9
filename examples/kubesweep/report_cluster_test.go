package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestAReportOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{})
	ago := func(d time.Duration) *metav1.Time { return new(metav1.NewTime(time.Now().Add(-d))) }
	node := &corev1.Node{ObjectMeta: kubetest.Meta("", "stranded"), Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	job := testcluster.Job("system-upgrade", "apply", batchv1.JobComplete, 10*time.Minute)
	job.Labels = map[string]string{"upgrade.cattle.io/node": node.Name, "upgrade.cattle.io/plan": "k3s", "plan.upgrade.cattle.io/k3s": "abc"}
	job.Status.StartTime, job.Spec.Template.Spec.InitContainers = ago(time.Hour), []corev1.Container{{Name: "cordon", Image: "a"}}
	env.Create(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", job.Namespace)}, node, job, &corev1.ConfigMap{ObjectMeta: kubetest.Meta("kube-system", "spared")})
	node.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: ago(20 * time.Minute)}}}
	require.NoError(t, env.Client.Update(t.Context(), node))
	env.Volume(t, "released", "Retain", "default", "gone")
	volume := &corev1.PersistentVolume{ObjectMeta: kubetest.Meta("", "released")}
	env.Patch(t, volume, `{"metadata":{"finalizers":null}}`)
	require.NoError(t, env.Client.Status().Patch(t.Context(), volume, client.RawPatch("application/merge-patch+json", []byte(`{"status":{"phase":"Released"}}`))))

	found, groups := surveyOf(t, kubesweep(t, env.Config, "report -A --min-age 0 -o json"))
	assert.Equal(t, map[string]string{"stranded": "cordons", "apply": "finished", "released": "storage"}, groups)
	assert.Equal(t, sum{"", 3, 1 << 30}, found.Totals.sum)
	_, groups = surveyOf(t, env.RunWithPrintedRBAC(t, program(), "report", "-A", "-o", "json"))
	assert.Equal(t, map[string]string{"stranded": "cordons"}, groups)
	folder := t.TempDir()
	for _, group := range found.Groups {
		for _, command := range group.Commands {
			result := paste(t, folder, command)
			assert.Zero(t, result.Code, "%s\n%s", command, result.Stderr)
		}
	}
	env.AssertGone(t, job, volume)
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(node), node))
	assert.False(t, node.Spec.Unschedulable)

	env.Create(t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta("default", "settings")})
	env.BreakGroup(t, "vault.example.com")
	result := kubesweep(t, env.Config, "report -n default --min-age 0")
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, "(?s)^Nothing was found.*There may be more.*Not judged.*settings", result.Stdout)
	assert.Equal(t, 1, strings.Count(result.Stderr, "--ignore-api-group"), result.Stderr)
	assert.Regexp(t, "(?s)settings.*orphan-scan .*--ignore-api-group=vault.example.com", kubesweep(t, env.Config, "report -n default --min-age 0 --ignore-api-group vault.example.com").Stdout)
}
