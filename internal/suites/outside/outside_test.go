//go:build outside

package outside

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// No garbage collector runs, so whatever goes was deleted by a program.
var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"job"},
	CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Preview")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

func TestFromOutside(t *testing.T) {
	user, dependencies := newUser(t)
	proxy, repository := publish(t, user)

	t.Run("git", func(t *testing.T) {
		user.run(t, "git", "config", "--global", "url."+repository+".insteadOf", "https://"+module)
		tryPrograms(t, install(t, user.with("GOPRIVATE="+module), "main"))
	})
	t.Run("zip", func(t *testing.T) {
		tryPrograms(t, install(t, user.with("GOPROXY="+proxy+","+dependencies), version))
	})
}

func tryPrograms(t *testing.T, bin string) {
	env := shared.Env(t)
	for name, try := range map[string]func(*testing.T, *kubetest.Env, string){
		"job-reaper": tryReaper, "cleaner": tryCleaner, "operator": tryOperator, "agent": tryAgent, "fleet": tryFleet,
	} {
		t.Run(name, func(t *testing.T) { try(t, env, filepath.Join(bin, name)) })
	}
}

// runWithPrintedRBAC runs a program as a user who holds exactly what its --print-rbac prints.
func runWithPrintedRBAC(t *testing.T, env *kubetest.Env, program string, args ...string) string {
	roles := kubetest.ParseRoles(t, shell{}.run(t, program, append(args, "--print-rbac")...))
	return shell{}.run(t, program, append(args, "--kubeconfig", kubetest.Kubeconfig(t, env.UserWith(t, roles)))...)
}

// start runs a program as an administrator, at most until the test ends.
func start(t *testing.T, env *kubetest.Env, program string, args ...string) *exec.Cmd {
	command := shell{}.command(t, program, append(args, "--kubeconfig", env.Kubeconfig)...)
	command.Stdout, command.Stderr = t.Output(), t.Output()
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	return command
}

func tryReaper(t *testing.T, env *kubetest.Env, program string) {
	namespace := env.Namespace(t)
	old, running := testcluster.Pod(namespace, "old", corev1.PodSucceeded, 9*time.Hour), testcluster.Pod(namespace, "running", corev1.PodRunning, 9*time.Hour)
	env.Create(t, old, running)

	runWithPrintedRBAC(t, env, program, "-n", namespace)
	env.AssertGone(t, old)
	env.AssertKept(t, running)
}

func tryCleaner(t *testing.T, env *kubetest.Env, program string) {
	namespace := env.Namespace(t)
	merged := func(name string, ago time.Duration) client.Object {
		preview := kubetest.Custom("example.com/v1", "Preview", namespace, name)
		preview.Object["status"] = map[string]any{"mergedAt": time.Now().Add(-ago).Format(time.RFC3339)}
		return preview
	}
	old, recent, open := merged("old", 9*time.Hour), merged("recent", time.Hour), kubetest.Custom("example.com/v1", "Preview", namespace, "open")
	env.Create(t, old, recent, open)

	assert.Contains(t, runWithPrintedRBAC(t, env, program, "-n", namespace, "--after", "8h"), "1 deleted, 2 kept")
	env.AssertGone(t, old)
	env.AssertKept(t, recent, open)
	assert.Contains(t, shell{}.run(t, program, "-n", namespace, "--print-manifest", "cronjob", "--schedule", "0 3 * * *", "--image", "acme/cleaner:v1"), "kind: CronJob")
}

func tryOperator(t *testing.T, env *kubetest.Env, program string) {
	namespace := env.Namespace(t)
	parent := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(namespace, "parent")}
	parent.Finalizers = []string{"example.com/teardown"}
	owned, stranger := &corev1.Secret{ObjectMeta: kubetest.Meta(namespace, "owned")}, &corev1.Secret{ObjectMeta: kubetest.Meta(namespace, "stranger")}
	env.Create(t, parent)
	env.Own(t, parent, owned)
	env.Create(t, owned, stranger)
	require.NoError(t, env.Client.Delete(t.Context(), parent))

	start(t, env, program)
	env.AwaitGone(t, parent)
	env.AssertGone(t, owned)
	env.AssertKept(t, stranger)
}

func tryFleet(t *testing.T, env *kubetest.Env, program string) {
	namespace := env.Namespace(t)
	drained, other := testcluster.Pod(namespace, "drained", corev1.PodSucceeded, time.Hour), testcluster.Pod(namespace, "other", corev1.PodSucceeded, time.Hour)
	drained.Labels = map[string]string{"drain": ""}
	env.Create(t, drained, other)

	assert.Contains(t, shell{}.run(t, program, namespace, env.Kubeconfig), "cluster-0 deleted Pod "+namespace+"/drained")
	env.AssertKept(t, other)
}

// The Job controller is real; the test plays the kubelet.
func tryAgent(t *testing.T, env *kubetest.Env, program string) {
	namespace, logins := env.Namespace(t), filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(logins, []byte(`{"auths": {
		"corp.example": {"username": "ann", "password": "ours"},
		"other.example": {"username": "bob", "password": "theirs"}}}`), 0o600))

	agent := start(t, env, program, "--namespace", namespace, "--registry", "corp.example", "--docker-config", logins, "--timeout", kubetest.Patience.String())
	var pods corev1.PodList
	kubetest.Eventually(t, "the Job's Pod", func() bool {
		require.NoError(t, env.Client.List(t.Context(), &pods, client.InNamespace(namespace)))
		return len(pods.Items) > 0
	})
	pod := &pods.Items[0]
	pending := pod.DeepCopy()
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	require.NoError(t, env.Client.Status().Patch(t.Context(), pod, client.MergeFrom(pending)))
	require.NoError(t, agent.Wait())

	var job batchv1.Job
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "cleaner"}, &job))
	spec := job.Spec.Template.Spec
	assert.Equal(t, "corp.example/acme/cleaner:v1", spec.Containers[0].Image)
	require.Len(t, spec.ImagePullSecrets, 1)
	var secret corev1.Secret
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: spec.ImagePullSecrets[0].Name}, &secret))
	copied := string(secret.Data[corev1.DockerConfigJsonKey])
	assert.Contains(t, copied, "corp.example")
	assert.NotContains(t, copied, "other.example")
}
