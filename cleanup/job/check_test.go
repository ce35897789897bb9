package job_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/registry/probe"
)

func TestPlaceGivesAReasonPerNode(t *testing.T) {
	var nodes []corev1.Node
	add := func(name string, change func(*corev1.Node)) {
		node := corev1.Node{ObjectMeta: kubetest.Meta("", name)}
		node.Labels = map[string]string{"pool": "a"}
		change(&node)
		nodes = append(nodes, node)
	}
	taint := func(effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: effect}} }
	}
	for i := range 7 {
		add(fmt.Sprint("c", i), func(n *corev1.Node) { n.Spec.Unschedulable = true })
	}
	add("other", func(n *corev1.Node) { n.Labels = nil })
	add("small", func(n *corev1.Node) { n.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("1")} })
	add("tainted", taint(corev1.TaintEffectNoSchedule))
	pod := &corev1.PodSpec{NodeSelector: map[string]string{"pool": "a"}, Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}},
	}}}

	placement := job.Place(pod, nodes)
	assert.True(t, placement.Impossible())
	assert.Equal(t, "c0, c1, c2, c3, c4 and 2 more: is cordoned; other: does not match the Pod's node selector or affinity; "+
		"small: has less cpu than the Pod requests; tainted: has the taint gpu:NoSchedule", placement.String())
	assert.False(t, job.Place(pod, nil).Impossible())

	add("reluctant", taint(corev1.TaintEffectPreferNoSchedule))
	assert.Equal(t, nodes[10:], job.Place(pod, nodes).Eligible)
	pod.NodeName = "c0"
	assert.Equal(t, nodes[:1], job.Place(pod, nodes).Eligible, "a bound Pod passes the scheduler by")
}

func TestOnlyAKnownObstacleBlocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	server := registrytest.Start(t, registrytest.Options{Wrap: registrytest.Basic})
	server.Push(t, "acme/sweep:v1", registrytest.Distroless(t, "amd64"))
	secret := registrytest.PullSecret(t, "existing", server.Host, registrytest.Password)
	secret.Namespace = f.spec.Namespace
	f.Create(t, &secret)

	var warnings []string
	proxy := kubetest.NewProxy(t, f.Config, nil)
	f.launcher = job.Launcher{Config: proxy.Config, Prober: new(probe.Prober), Warn: func(message string) { warnings = append(warnings, message) }}
	f.spec.Customize = func(pod *corev1.PodSpec) { pod.SecurityContext.RunAsUser = new(int64(1000)) }
	f.spec.Registry.Address, f.spec.Command = server.Host, []string{"/bin/sh"}
	require.NoError(t, f.launcher.Check(t.Context(), f.spec))
	assert.Regexp(t, "none of the credentials is for .* wants a login", fmt.Sprint(warnings))

	f.spec.PullSecrets = []string{"existing"}
	requireCause(t, <-f.start(), job.BadImage, "/bin/sh is not in")

	f.spec.Customize = func(pod *corev1.PodSpec) { pod.Tolerations = nil }
	requireCause(t, <-f.start(), job.Unschedulable, "only: is cordoned")
	assert.Empty(t, proxy.Writes())

	warnings, f.launcher.Config = nil, f.UserWith(t, cleanup.Permissions{})
	require.NoError(t, f.launcher.Check(t.Context(), f.spec))
	assert.Regexp(t, "the nodes were not checked: .* pull secret existing: .*forbidden", fmt.Sprint(warnings))
}
