//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
)

// installAgent runs a stand-in for Rancher's agent, and returns all that a teardown must remove.
func (c cluster) installAgent() []client.Object {
	namespace := &corev1.Namespace{ObjectMeta: kubetest.Meta("", c.namespace("cattle-system", "baseline"))}
	c.Patch(c.t, namespace, `{"metadata": {"finalizers": ["controller.cattle.io/namespace-auth"]}}`)
	require.NoError(c.t, c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(namespace), namespace))

	labels, pod := map[string]string{"app": "cattle-cluster-agent"}, plainPod("", "", onenode.Busybox).Spec
	pod.RestartPolicy = corev1.RestartPolicyAlways
	agent := &appsv1.Deployment{ObjectMeta: kubetest.Meta(namespace.Name, labels["app"]), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
	}}
	agent.Finalizers = []string{"wrangler.cattle.io/legacy-k3sBasedUpgrader-deprecation"}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "project-owner", Labels: map[string]string{"cattle.io/creator": "norman"}}}
	c.Create(c.t, agent, role)
	return []client.Object{namespace, agent, role, c.awaitPod(namespace.Name, "app", agent.Name, running)}
}

// It is not parallel, so that no other test's load counts against the 30 seconds.
func TestPrivateRegistry(t *testing.T) {
	const hubName = "kubesweep/agent-teardown:v1"
	c := connect(t)
	c.publish(onenode.PrivateRegistry, "agent-teardown")
	leftovers, runsIn := c.installAgent(), c.namespace("teardown", "restricted")
	launch := func(password string, more ...string) kubetest.Result {
		secret := registrytest.PullSecret(t, "", onenode.PrivateRegistry, password)
		config := writeFile(t, filepath.Join(t.TempDir(), "config.json"), string(secret.Data[corev1.DockerConfigJsonKey]))
		args := []string{"launch", "--image", hubName, "--registry", onenode.PrivateRegistry, "--docker-config", config, "--job-namespace", runsIn, "--start-delay", "1s"}
		return c.try("", "agent-teardown", append(args, more...)...)
	}

	// This network namespace has no route to Docker Hub, or anywhere.
	require.NoError(t, c.Client.Create(t.Context(), plainPod("default", "from-hub", hubName)))
	stuck := c.awaitPod("default", "pod", "from-hub", waitingFor("ErrImagePull", "ImagePullBackOff"))
	require.NoError(t, c.Client.Delete(t.Context(), stuck))

	for want, flags := range map[string][]string{"refused the credentials": nil, "401 Unauthorized": {"--skip-image-check"}} {
		refused := launch("hunter2", append(flags, "--timeout", "30s")...)
		assert.Equal(t, 1, refused.Code)
		assert.Contains(t, refused.Stderr, want)
		assert.NotContains(t, refused.Stderr, "hunter2")
	}
	c.AssertKept(t, leftovers...)

	followed := launch(registrytest.Password)
	require.Zero(t, followed.Code, followed.Stderr)
	assert.Contains(t, followed.Stdout, "cattle-cluster-agent", "the program's report")
	assert.Contains(t, c.run("kubectl", "get", "events", "-n", runsIn), `Successfully pulled image "`+onenode.PrivateRegistry+"/"+hubName)
	c.AssertGone(t, leftovers...)
	c.awaitNothingLeftOf("agent-teardown")

	// With no launcher left, a failed Job sheds its cluster-wide rights and stays to be read.
	leftovers = c.installAgent()
	server := &corev1.Service{ObjectMeta: kubetest.Meta("cattle-system", "rancher"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	c.Create(t, server)
	launch(registrytest.Password, "--detach")
	failed := c.awaitPod(runsIn, "job-name", "agent-teardown", ended)
	assert.Contains(t, state(failed).Terminated.Message, "a Rancher server lives in this cluster")
	kubetest.Eventually(t, "the cluster-wide rights to go", func() bool { return !strings.Contains(c.leftOf("agent-teardown"), "clusterrole") })

	// Its successor replaces it, and removes itself.
	require.NoError(t, c.Client.Delete(t.Context(), server))
	detached := launch(registrytest.Password, "--detach")
	require.Zero(t, detached.Code, detached.Stderr)
	c.AwaitGone(t, leftovers...)
	c.awaitNothingLeftOf("agent-teardown")
}

func TestLauncherOnARealNode(t *testing.T) {
	t.Parallel()
	c := connect(t)
	var log strings.Builder
	launcher := job.Launcher{Config: c.Config, Patience: time.Second, Log: &log}
	spec := job.Spec{
		Name: "direct", Namespace: c.namespace("launcher", "restricted"), Image: onenode.Busybox,
		Customize:   func(pod *corev1.PodSpec) { pod.SecurityContext.RunAsUser = new(int64(1000)) },
		Permissions: cleanup.Permissions{Cluster: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}}},
	}
	causeOf := func(change func(*job.Spec)) job.Cause {
		changed := spec
		change(&changed)
		var failure *job.Error
		require.ErrorAs(t, launcher.Start(t.Context(), changed), &failure)
		t.Log(failure)
		return failure.Cause
	}
	assert.Equal(t, job.StartFailed, causeOf(func(s *job.Spec) { s.Command = []string{"/bin/bash"} }))
	assert.Equal(t, job.StartFailed, causeOf(func(s *job.Spec) { s.Customize = nil }), "the image runs as root")
	assert.Equal(t, job.PullFailed, causeOf(func(s *job.Spec) { s.Image += "-withdrawn" }))
	assert.Equal(t, job.Unschedulable, causeOf(func(s *job.Spec) {
		s.Customize = func(pod *corev1.PodSpec) {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}
			pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		}
	}))

	const awkward = "$(KUBERNETES_SERVICE_HOST) $$ $ `id`; {{ . }}"
	spec.Command, spec.Args = []string{"sh", "-c", `echo "$0"`}, []string{awkward}
	require.NoError(t, launcher.Run(t.Context(), spec))
	assert.Equal(t, awkward+"\n", log.String())
	c.awaitNothingLeftOf("direct")
}
