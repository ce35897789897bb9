package job_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/registry"
)

var (
	shared     = kubetest.Shared{Options: testcluster.Options{Controllers: []string{"garbagecollector", "job", "ttl-after-finished"}}}
	createNode sync.Once
)

func TestMain(m *testing.M) { shared.Main(m) }

// fixture is a Job with a part of every kind, in a namespace that enforces the restricted level.
// The Job controller is real; the test plays the kubelet.
type fixture struct {
	*kubetest.Env
	t        *testing.T
	spec     job.Spec
	launcher job.Launcher
	cleaned  string // another namespace
}

func newFixture(t *testing.T) *fixture {
	env := shared.Env(t)
	createNode.Do(func() {
		node := &corev1.Node{ObjectMeta: kubetest.Meta("", "only")}
		node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
		env.Create(t, node)
		env.Patch(t, node, `{"spec": {"unschedulable": true, "taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
			{"key": "cattle.io/os", "value": "linux", "effect": "NoSchedule"}]}}`)
	})
	runsIn, cleaned := env.Namespace(t), env.Namespace(t)
	env.Patch(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", runsIn)}, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	credentials, err := registry.NewKeyring(registrytest.PullSecret(t, "a", "corp.example", "ours"), registrytest.PullSecret(t, "b", "other.example", "theirs"))
	require.NoError(t, err)

	rule := func(resource string) []rbacv1.PolicyRule {
		return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"list", "delete"}}}
	}
	return &fixture{Env: env, t: t, cleaned: cleaned, launcher: job.Launcher{Config: env.Config, Patience: time.Nanosecond}, spec: job.Spec{
		Name: "sweep", Namespace: runsIn, Image: "acme/sweep:v1", Registry: registry.Private{Address: "corp.example"}, Credentials: credentials,
		Permissions: cleanup.Permissions{Cluster: rule("persistentvolumes"), Namespaces: map[string][]rbacv1.PolicyRule{cleaned: rule("configmaps")}},
	}}
}

func (f *fixture) account() string { return f.spec.Name + "." + f.spec.Namespace }

func (f *fixture) background(launch func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- launch() }()
	return done
}

func (f *fixture) start() <-chan error {
	return f.background(func() error { return f.launcher.Start(f.t.Context(), f.spec) })
}

func (f *fixture) run() <-chan error {
	return f.background(func() error { return f.launcher.Run(f.t.Context(), f.spec) })
}

// started launches the Job and has its Pod run.
func (f *fixture) started() *corev1.Pod {
	done := f.start()
	pod := f.newPod()
	f.report(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	require.NoError(f.t, <-done)
	return pod
}

func (f *fixture) newPod() (pod *corev1.Pod) {
	kubetest.Eventually(f.t, "the Job's Pod", func() bool {
		var pods corev1.PodList
		require.NoError(f.t, f.Client.List(f.t.Context(), &pods, client.InNamespace(f.spec.Namespace), client.MatchingFields{"status.phase": "Pending"}))
		if len(pods.Items) > 0 {
			pod = &pods.Items[0]
		}
		return pod != nil
	})
	return pod
}

func (f *fixture) report(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	f.setStatus(pod, corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}})
}

func (f *fixture) setStatus(pod *corev1.Pod, status corev1.PodStatus) {
	before := pod.DeepCopy()
	status.QOSClass = pod.Status.QOSClass
	pod.Status = status
	require.NoError(f.t, f.Client.Status().Patch(f.t.Context(), pod, client.MergeFrom(before)))
}

func exited(code int32, reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: message, FinishedAt: metav1.Now()}}
}

func (f *fixture) job() *batchv1.Job {
	var live batchv1.Job
	require.NoError(f.t, f.Client.Get(f.t.Context(), client.ObjectKey{Namespace: f.spec.Namespace, Name: f.spec.Name}, &live))
	return &live
}

// left lists the kinds of what exists of the Job.
func (f *fixture) left() (kinds []string) {
	for kind, list := range map[string]client.ObjectList{
		"Job": &batchv1.JobList{}, "ServiceAccount": &corev1.ServiceAccountList{}, "Secret": &corev1.SecretList{},
		"Role": &rbacv1.RoleList{}, "RoleBinding": &rbacv1.RoleBindingList{},
		"ClusterRole": &rbacv1.ClusterRoleList{}, "ClusterRoleBinding": &rbacv1.ClusterRoleBindingList{},
	} {
		require.NoError(f.t, f.Client.List(f.t.Context(), list))
		require.NoError(f.t, meta.EachListItem(list, func(item runtime.Object) error {
			if object := item.(client.Object); object.GetNamespace() == f.spec.Namespace || object.GetName() == f.account() {
				kinds = append(kinds, kind)
			}
			return nil
		}))
	}
	return kinds
}

func (f *fixture) awaitLeft(n int) {
	kubetest.Eventually(f.t, "the Job's objects to go", func() bool { return len(f.left()) == n })
}

func requireCause(t *testing.T, err error, cause job.Cause, detail string) {
	t.Helper()
	var failure *job.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, cause, failure.Cause, failure)
	require.Contains(t, failure.Detail, detail)
}
