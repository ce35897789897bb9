//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

func (c cluster) copyImage(source, destination string) {
	reference, err := name.ParseReference(source)
	require.NoError(c.t, err)
	image, err := remote.Image(reference, remote.WithContext(c.t.Context()))
	require.NoError(c.t, err)
	require.NoError(c.t, onenode.Push(c.t.Context(), destination, image))
}

// The open registry stands for the world outside.
func TestAirGap(t *testing.T) {
	t.Parallel()
	c := connect(t)
	namespace := c.namespace("air-gap", "baseline")
	const operator, worker = "/vendor/operator:1", "/vendor/worker:1"
	c.copyImage(onenode.Busybox, onenode.OpenRegistry+operator)
	c.copyImage(onenode.Busybox, onenode.OpenRegistry+worker)
	login := registrytest.PullSecret(t, "login", onenode.PrivateRegistry, registrytest.Password)
	login.Namespace = namespace
	c.Create(t, &login)
	manifest := fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: operator, namespace: %s, labels: {pod: operator}}
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: %s
      command: [sh, -c, 'echo "$0"']
      args:
        - --worker-image=%s
`, namespace, onenode.OpenRegistry+operator, onenode.OpenRegistry+worker)

	listed := c.try(manifest, "image-check", "list", "-f", "-", "--registry", onenode.PrivateRegistry)
	require.Equal(t, 2, strings.Count(listed.Stdout, "\n"), listed)
	for line := range strings.Lines(listed.Stdout) {
		pair := strings.Fields(line)
		c.copyImage(pair[0], pair[1])
	}
	rewritten := c.try(manifest, "image-check", "rewrite", "--registry", onenode.PrivateRegistry, "--pull-secret", login.Name)
	require.Zero(t, rewritten.Code, rewritten.Stderr)
	assert.NotContains(t, rewritten.Stdout, onenode.OpenRegistry)
	checked := c.try(rewritten.Stdout, "image-check", "check", "-f", "-", "--cluster")
	assert.Zero(t, checked.Code, checked)
	c.apply(rewritten.Stdout)

	// The test does the operator's part: it starts the image that the operator was told of.
	pod := c.awaitPod(namespace, "pod", "operator", ended)
	told := strings.TrimPrefix(strings.TrimSpace(c.run("kubectl", "logs", "-n", namespace, pod.Name)), "--worker-image=")
	second := plainPod(namespace, "worker", told)
	second.Spec.ImagePullSecrets = pod.Spec.ImagePullSecrets
	require.NoError(t, c.Client.Create(t.Context(), second))
	c.awaitPod(namespace, "pod", "worker", running)
	events := c.run("kubectl", "get", "events", "-n", namespace)
	for _, image := range []string{operator, worker} {
		assert.Contains(t, events, `Successfully pulled image "`+onenode.PrivateRegistry+image)
	}
}

// It is not parallel, since a cluster has only one agent.
func TestTeardownFromARancherCluster(t *testing.T) {
	c := connect(t)
	c.publish(onenode.PrivateRegistry+"/mirror/rancher", "agent-teardown")
	leftovers, workspace := c.installAgent(), c.namespace("fleet-default", "restricted")
	login := registrytest.PullSecret(t, "registry-login", onenode.PrivateRegistry, registrytest.Password)
	login.Namespace = workspace
	c.Create(t, &login)
	downstream := kubetest.Custom("management.cattle.io/v3", "Cluster", "", "c-m-1")
	downstream.Object["spec"] = map[string]any{"fleetWorkspaceName": workspace, "clusterSecrets": map[string]any{
		"privateRegistryURL": onenode.PrivateRegistry + "/mirror", "privateRegistrySecret": login.Name,
	}}

	var err error
	spec := job.Spec{Name: "detach", Namespace: c.namespace("detach", "restricted"), Image: "rancher/kubesweep/agent-teardown:v1", Args: []string{"run", "--start-delay=5s", "--output=json"}}
	spec.Registry, err = registry.FromRancher(downstream)
	require.NoError(t, err)
	require.Len(t, spec.Registry.PullSecrets, 1)
	var secret corev1.Secret
	require.NoError(t, c.Client.Get(t.Context(), spec.Registry.PullSecrets[0], &secret))
	spec.Credentials, err = registry.NewKeyring(secret)
	require.NoError(t, err)
	spec.Permissions, err = recipes.RancherTeardown().Permissions()
	require.NoError(t, err)

	var report *cleanup.Report
	done := make(chan error, 1)
	go func() {
		done <- job.Launcher{Config: c.Config, Prober: new(probe.Prober), Report: func(r *cleanup.Report) { report = r }}.Run(t.Context(), spec)
	}()
	first := c.awaitPod(spec.Namespace, "job-name", spec.Name, running)
	assert.Equal(t, onenode.PrivateRegistry+"/mirror/"+spec.Image, first.Spec.Containers[0].Image)
	require.NoError(t, c.Client.SubResource("eviction").Create(t.Context(), first, &policyv1.Eviction{}))
	c.awaitPod(spec.Namespace, "job-name", spec.Name, func(pod *corev1.Pod) bool { return pod.UID != first.UID })

	require.NoError(t, <-done)
	require.NotNil(t, report)
	assert.Equal(t, cleanup.Deleted, kubetest.Outcomes(report.Entries)["cattle-cluster-agent"])
	c.AssertGone(t, leftovers...)
	c.awaitNothingLeftOf(spec.Name)
}
