package command

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestLaunchFromAPrivateRegistry(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"job"}})
	server := registrytest.Start(t, registrytest.Options{Wrap: registrytest.Basic})
	image := server.Push(t, "acme/teardown:v1", registrytest.Distroless(t, "amd64"))
	namespace := env.Namespace(t)
	arguments := func(password string, more ...string) []string {
		config := filepath.Join(t.TempDir(), "config.json")
		require.NoError(t, os.WriteFile(config, registrytest.PullSecret(t, "", server.Host, password).Data[corev1.DockerConfigJsonKey], 0o600))
		return append([]string{"launch", "--image", "acme/teardown:v1", "--registry", server.Host, "--docker-config", config, "--job-namespace", namespace,
			"--run-as-user", "1000", "--start-delay", "1s"}, more...)
	}

	proxy := kubetest.NewProxy(t, env.Config, nil)
	refused := kubetest.Run(t, New(), proxy.Config, arguments("hunter2")...)
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "refused the credentials")
	assert.NotContains(t, refused.Stderr, "hunter2")
	assert.Zero(t, kubetest.Run(t, New(), proxy.Config, arguments(registrytest.Password, "--dry-run")...).Code)
	assert.Empty(t, proxy.Writes())

	done, args := make(chan kubetest.Result), arguments(registrytest.Password, "--detach")
	go func() { done <- kubetest.Run(t, New(), env.Config, args...) }()
	var pods corev1.PodList
	kubetest.Eventually(t, "the Job's Pod", func() bool {
		return env.Client.List(t.Context(), &pods, client.InNamespace(namespace)) == nil && len(pods.Items) > 0
	})
	pod := &pods.Items[0]
	assert.Equal(t, image, pod.Spec.Containers[0].Image)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	require.NoError(t, env.Client.Status().Update(t.Context(), pod))
	assert.Equal(t, "Job "+namespace+"/agent-teardown has started, and will remove itself\n", (<-done).Stdout)
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "agent-teardown"}, &batchv1.Job{}))

	assert.Equal(t, []string{"run", "--start-delay=1s"}, pod.Spec.Containers[0].Args)

	// The agent's namespace does not exist here, as on a second attempt.
	account, err := env.User("system:serviceaccount:" + namespace + ":" + pod.Spec.ServiceAccountName)
	require.NoError(t, err)
	kubetest.Eventually(t, "the Job's rights to suffice", func() bool {
		return kubetest.Run(t, New(), account, pod.Spec.Containers[0].Args...).Code == 0
	})
}

func TestLaunchChecksItsFlagsBeforeConnecting(t *testing.T) {
	for args, want := range map[string]string{
		"launch":                                  "--image is required",
		"launch --image x --start-delay 1h":       "at most 5m",
		"launch --image x --registry internal":    "Docker Hub namespace",
		"launch --image x --docker-config absent": "--docker-config: open absent",
	} {
		result := kubetest.Run(t, New(), nil, strings.Fields(args)...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, want)
	}
}

func TestLosingContactIsExpectedOnlyThroughRancher(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"job"}})
	for prefix, code := range map[string]int{"/k8s/clusters/c-m-1": 0, "": 1} {
		namespace := env.Namespace(t)
		var sawItRun atomic.Bool
		config := kubetest.NewProxy(t, env.Config, func(_ kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if sawItRun.Load() {
				kubetest.WriteStatus(w, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("the cluster is disconnected")))
				return
			}
			var pods corev1.PodList
			if strings.HasSuffix(r.URL.Path, "/pods") && env.Client.List(r.Context(), &pods, client.InNamespace(namespace)) == nil && len(pods.Items) > 0 {
				pod := &pods.Items[0]
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
				sawItRun.Store(env.Client.Status().Update(r.Context(), pod) == nil)
			}
			r.URL.Path = strings.TrimPrefix(r.URL.Path, prefix)
			forward.ServeHTTP(w, r)
		}).Config
		config.Host += prefix

		result := kubetest.Run(t, New(), config, "launch", "--image", "acme/teardown:v1", "--skip-image-check", "--job-namespace", namespace)

		assert.Equal(t, code, result.Code, result.Stderr)
		assert.Regexp(t, "has started and goes on.* its result is not known", result.Stdout+result.Stderr)
	}

	proxy := kubetest.NewProxy(t, env.Config, nil)
	delayed := kubetest.Run(t, New(), proxy.Config, "run", "--start-delay=1h", "--timeout=3s")
	assert.Equal(t, 1, delayed.Code)
	assert.Zero(t, proxy.Counts()["list deployments"], "nothing happens during the delay")
}
