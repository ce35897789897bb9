//go:build e2e && linux

package e2e

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/onenode"
)

func TestNoShell(t *testing.T) {
	t.Parallel()
	c := connect(t)
	image := c.publish(onenode.OpenRegistry, "longhorn-nodes")

	old := fmt.Sprintf(`
apiVersion: batch/v1
kind: CronJob
metadata: {name: shell, namespace: %s}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: %q, command: [/bin/sh, -c, "true"]}]
`, c.namespace("scripts", "baseline"), image)
	predicted := c.try(old, "image-check", "check", "-f", "-", "--cluster")
	assert.Equal(t, 1, predicted.Code)
	assert.Contains(t, predicted.Stdout, "/bin/sh is not in "+image+" (linux/"+runtime.GOARCH+"); its entrypoint is /longhorn-nodes")
	c.apply(old)
	c.run("kubectl", "create", "job", "shell", "--from=cronjob/shell", "-n", "scripts")
	assert.Equal(t, "StartError", state(c.awaitPod("scripts", "job-name", "shell", ended)).Terminated.Reason)

	namespace := c.namespace("longhorn-system", "restricted")
	c.define("longhorn.io/v1beta2", "Node", "Replica", "Engine")
	longhornNode := func(name string) *unstructured.Unstructured {
		node := kubetest.Custom("longhorn.io/v1beta2", "Node", namespace, name)
		node.Object["spec"] = map[string]any{"allowScheduling": true}
		return node
	}
	stale, live := longhornNode("scaled-down"), longhornNode(onenode.Name)
	c.Create(t, stale, live)

	ours := c.run("longhorn-nodes", "--min-age", "0", "--print-manifest", "cronjob", "--schedule", "* * * * *", "--image", image)
	assert.Zero(t, c.try(ours, "image-check", "check", "-f", "-", "--cluster", "--strict").Code)
	c.apply(ours)
	pod := c.awaitPod(namespace, "app.kubernetes.io/name", "longhorn-nodes", ended)
	assert.Zero(t, state(pod).Terminated.ExitCode, state(pod).Terminated.Message)
	c.AssertGone(t, stale)
	c.AssertKept(t, live)
}

func TestHelmHook(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.define("example.com/v1", "Release")
	chart := t.TempDir()
	writeFile(t, filepath.Join(chart, "Chart.yaml"), "{apiVersion: v2, name: tenant, version: 1.0.0}")
	writeFile(t, filepath.Join(chart, "templates/tenant.yaml"), `
{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}
{{- range list "app" "module" }}
---
{apiVersion: example.com/v1, kind: Release, metadata: {name: {{ . }}, labels: {wave: {{ . }}}, finalizers: [example.com/uninstall]}}
{{- end }}
`)
	// The ConfigMap stands for the operator that would clear the finalizers.
	install := func(namespace string) (operator, app, module *unstructured.Unstructured) {
		c.run("helm", "install", "tenant", chart, "-n", c.namespace(namespace, "restricted"))
		read := func(apiVersion, kind, name string) *unstructured.Unstructured {
			object := kubetest.Custom(apiVersion, kind, namespace, name)
			require.NoError(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			return object
		}
		return read("v1", "ConfigMap", "operator"), read("example.com/v1", "Release", "app"), read("example.com/v1", "Release", "module")
	}
	terminating := func(object *unstructured.Unstructured) bool { return c.Live(t, object).DeletionTimestamp != nil }

	operator, app, module := install("without-hook")
	c.run("helm", "uninstall", "tenant", "-n", "without-hook")
	c.AssertGone(t, operator)
	assert.True(t, terminating(app) && terminating(module), "both waves are stuck, and their operator is gone")

	writeFile(t, filepath.Join(chart, "templates/hook.yaml"), c.run("predelete-hook", "-n", "with-hook",
		"--resource", "releases.example.com", "--wave", "wave in (app)", "--wave", "wave=module",
		"--print-manifest", "helm-hook", "--image", c.publish(onenode.OpenRegistry, "predelete-hook")))
	operator, app, module = install("with-hook")
	uninstalled := make(chan kubetest.Result, 1)
	go func() { uninstalled <- c.try("", "helm", "uninstall", "tenant", "-n", "with-hook") }()

	const release = `{"metadata": {"finalizers": null}}`
	kubetest.Eventually(t, "the first wave", func() bool { return terminating(app) })
	c.AssertKept(t, module, operator)
	c.Patch(t, app, release)
	kubetest.Eventually(t, "the second wave", func() bool { return terminating(module) })
	c.AssertKept(t, operator)
	c.Patch(t, module, release)

	result := <-uninstalled
	require.Zero(t, result.Code, result.Stderr)
	c.AssertGone(t, app, module, operator)
	c.awaitNothingLeftOf("predelete-hook")
}

func TestRetryingJob(t *testing.T) {
	t.Parallel()
	c := connect(t)
	namespace, runsIn, shared := c.namespace("builds", "privileged"), c.namespace("reaper", "restricted"), t.TempDir()
	pod := plainPod(namespace, "flaky", onenode.Busybox, "sh", "-c",
		"[ -e /shared/tried ] || { : >/shared/tried; exit 1; }; until [ -e /shared/finish ]; do sleep 0.1; done")
	pod.Spec.Volumes = []corev1.Volume{{Name: "shared", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: shared}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "shared", MountPath: "/shared"}}
	job := jobOf(pod)
	require.NoError(t, c.Client.Create(t.Context(), job))
	first := c.awaitPod(namespace, "job-name", job.Name, ended)
	second := c.awaitPod(namespace, "job-name", job.Name, func(pod *corev1.Pod) bool { return running(pod) && pod.UID != first.UID })
	assert.Equal(t, "1", c.run("kubectl", "get", "job", job.Name, "-n", namespace, "-o", "jsonpath={.status.failed}"),
		"a reaper that goes by this count deletes the Job now")

	reap := func(name string) {
		c.runJob(runsIn, name, "job-reaper", "-n", namespace, "--delete-successful-after", "1ms", "--delete-failed-after", "1ms", "--delete-orphaned-pods-after", "1ms")
	}
	reap("while-running")
	c.AssertKept(t, job, first, second)

	writeFile(t, filepath.Join(shared, "finish"), "")
	c.run("kubectl", "wait", "job", job.Name, "-n", namespace, "--for=condition=Complete", "--timeout=2m")
	reap("once-finished")
	c.AssertGone(t, job)
	c.AwaitGone(t, first, second)
}

// It is not parallel, since nothing else can be scheduled meanwhile.
func TestCordon(t *testing.T) {
	c := connect(t)
	namespace, runsIn := c.namespace("system-upgrade", "baseline"), c.namespace("maintenance", "restricted")
	c.run("kubectl", "cordon", onenode.Name)
	defer c.run("kubectl", "uncordon", onenode.Name)
	c.run("kubectl", "wait", "node", onenode.Name, "--for=jsonpath={.spec.taints[0].key}="+corev1.TaintNodeUnschedulable)

	require.NoError(t, c.Client.Create(t.Context(), plainPod(namespace, "controller", onenode.Busybox)))
	c.run("kubectl", "wait", "pod", "controller", "-n", namespace, "--for=jsonpath={.status.conditions[0].reason}=Unschedulable")

	assert.Contains(t, c.runJob(runsIn, "explain", "cordon-check"), "Pending with nowhere else to go: system-upgrade/controller")
	assert.Empty(t, c.pods(namespace, "pod", "controller")[0].Spec.NodeName, "a report lifts nothing")

	assert.Contains(t, c.runJob(runsIn, "lift", "cordon-check", "--uncordon", "--node", onenode.Name), "patched")
	c.awaitPod(namespace, "pod", "controller", running)
}
