//go:build e2e && linux

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/internal/tools/images"
)

// cluster is one test's use of the node.
type cluster struct {
	*kubetest.Env
	t *testing.T
}

func connect(t *testing.T) cluster {
	config, err := clientcmd.BuildConfigFromFlags("", onenode.Kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	admin, err := client.New(config, client.Options{})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := exec.Command("kubectl", "--kubeconfig="+onenode.Kubeconfig, "get", "pods,jobs", "-A").CombinedOutput() //nolint:noctx // the test's context has ended
			t.Logf("%s\nkubelet:\n%s", state, onenode.Log("kubelet"))
		}
	})
	return cluster{&kubetest.Env{Cluster: &testcluster.Cluster{Config: config}, Client: admin}, t}
}

// namespace creates a namespace that enforces a Pod Security level, and waits until it can have Pods.
func (c cluster) namespace(name, level string) string {
	namespace := &corev1.Namespace{ObjectMeta: kubetest.Meta("", name)}
	namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": level}
	c.Create(c.t, namespace)
	kubetest.Eventually(c.t, "the default ServiceAccount", func() bool {
		return c.Client.Get(c.t.Context(), client.ObjectKey{Namespace: name, Name: "default"}, &corev1.ServiceAccount{}) == nil
	})
	return name
}

// try runs a program as an administrator would, from outside the cluster.
func (c cluster) try(stdin, program string, args ...string) kubetest.Result {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(c.t.Context(), program, args...)
	command.Env = append(command.Environ(), "KUBECONFIG="+onenode.Kubeconfig)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		stderr.WriteString(err.Error())
	}
	return kubetest.Result{Code: command.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

func (c cluster) run(program string, args ...string) string {
	c.t.Helper()
	result := c.try("", program, args...)
	require.Zero(c.t, result.Code, "%s %q\n%s%s", program, args, result.Stdout, result.Stderr)
	return result.Stdout
}

func (c cluster) apply(manifest string) {
	c.t.Helper()
	result := c.try(manifest, "kubectl", "apply", "-f", "-")
	require.Zero(c.t, result.Code, result.Stderr)
}

// publish pushes an example program as "make images" does, and returns its name.
func (c cluster) publish(registry, program string) string {
	path, err := exec.LookPath(program)
	require.NoError(c.t, err)
	image, err := images.OfProgram(runtime.GOARCH, path)
	require.NoError(c.t, err)
	index, err := images.Index(image)
	require.NoError(c.t, err)
	name := registry + "/kubesweep/" + program + ":v1"
	require.NoError(c.t, onenode.Push(c.t.Context(), name, index))
	return name
}

// runJob runs a program's command line in a Pod, from its own --print-manifest, and returns the
// log once it has succeeded.
func (c cluster) runJob(namespace, name, program string, args ...string) string {
	c.t.Helper()
	image := c.publish(onenode.OpenRegistry, program)
	c.apply(c.run(program, append(args, "--print-manifest", "job", "--image", image, "--job-namespace", namespace, "--job-name", name)...))
	pod := c.awaitPod(namespace, "job-name", name, ended)
	log := c.run("kubectl", "logs", "-n", namespace, pod.Name)
	require.Zero(c.t, state(pod).Terminated.ExitCode, log)
	return log
}

func (c cluster) pods(namespace, label, value string) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(c.t, c.Client.List(c.t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{label: value}))
	return pods.Items
}

// awaitPod waits for a Pod with a label to meet a condition.
func (c cluster) awaitPod(namespace, label, value string, condition func(*corev1.Pod) bool) (found *corev1.Pod) {
	c.t.Helper()
	kubetest.Eventually(c.t, "a Pod of "+value, func() bool {
		for _, pod := range c.pods(namespace, label, value) {
			if condition(&pod) {
				found = &pod
			}
		}
		return found != nil
	})
	return found
}

func state(pod *corev1.Pod) corev1.ContainerState {
	if len(pod.Status.ContainerStatuses) == 0 {
		return corev1.ContainerState{}
	}
	return pod.Status.ContainerStatuses[0].State
}

func ended(pod *corev1.Pod) bool   { return state(pod).Terminated != nil }
func running(pod *corev1.Pod) bool { return state(pod).Running != nil }

func waitingFor(reasons ...string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		waiting := state(pod).Waiting
		return waiting != nil && slices.Contains(reasons, waiting.Reason)
	}
}

// plainPod is a Pod as people write them, labelled pod=NAME.
func plainPod(namespace, name, image string, command ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: kubetest.Meta(namespace, name), Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
		Containers: []corev1.Container{{Name: "main", Image: image, Command: command}},
	}}
	pod.Labels = map[string]string{"pod": name}
	return pod
}

func jobOf(pod *corev1.Pod) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: pod.ObjectMeta, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod.Spec}}}
}

// define installs custom resources of one API version.
func (c cluster) define(apiVersion string, kinds ...string) {
	var options envtest.CRDInstallOptions
	options.MaxTime = kubetest.Patience
	for _, kind := range kinds {
		options.CRDs = append(options.CRDs, testcluster.CRD(apiVersion, kind))
	}
	_, err := envtest.InstallCRDs(c.Config, options)
	require.NoError(c.t, err)
}

// leftOf lists what exists of a cleanup Job, in any namespace.
func (c cluster) leftOf(name string) string {
	const kinds = "jobs,pods,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
	var left []string
	for object := range strings.FieldsSeq(c.run("kubectl", "get", kinds, "--all-namespaces", "--output=name")) {
		if kind, own, _ := strings.Cut(object, "/"); strings.HasPrefix(own, name) {
			left = append(left, kind)
		}
	}
	return strings.Join(left, " ")
}

func (c cluster) awaitNothingLeftOf(name string) {
	c.t.Helper()
	kubetest.Eventually(c.t, "nothing to be left of "+name, func() bool { return c.leftOf(name) == "" })
}

func writeFile(t *testing.T, path, content string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}
