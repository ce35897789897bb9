package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

var everything = []string{"Job", "ServiceAccount", "Secret", "Role", "RoleBinding", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}

func TestRunLeavesNothingAfterASuccess(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	done := f.run()
	pod := f.newPod()
	assert.ElementsMatch(t, everything, f.left())
	assert.Equal(t, "corp.example/acme/sweep:v1", pod.Spec.Containers[0].Image)

	f.report(pod, corev1.PodSucceeded, exited(0, "Completed", ""))
	require.NoError(t, <-done)
	assert.Empty(t, f.left())
	f.AwaitGone(t, pod)
}

// awaitLooks waits until the launcher has seen the Pods as they are now, and gone on polling.
func awaitLooks(t *testing.T, proxy *kubetest.Proxy) {
	before := proxy.Counts()["list pods"]
	kubetest.Eventually(t, "the launcher to look again", func() bool { return proxy.Counts()["list pods"] >= before+2 })
}

func TestAFailedJobStaysToBeReadWithoutItsRights(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.launcher.Patience = kubetest.Patience
	proxy := kubetest.NewProxy(t, f.Config, nil)
	f.launcher.Config = proxy.Config
	done := f.run()
	pod, death := f.newPod(), exited(2, "Error", "a table\nsweep: refused: too many\n")
	f.report(pod, corev1.PodRunning, death) // a kubelet reports the container's end before the Pod's
	awaitLooks(t, proxy)
	assert.ElementsMatch(t, everything, f.left())
	f.report(pod, corev1.PodFailed, death)
	requireCause(t, <-done, job.Failed, "exit code 2 (Error): sweep: refused: too many")

	assert.Equal(t, []string{"Job"}, f.left())
	f.AssertKept(t, pod)
	require.NoError(t, f.launcher.Remove(t.Context(), f.spec))
	assert.Empty(t, f.left())
}

func TestAPodThatCannotStartIsATypedError(t *testing.T) {
	t.Parallel()
	waiting := func(reason, message string) func(*fixture) {
		return func(f *fixture) {
			f.report(f.newPod(), corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
		}
	}
	for detail, test := range map[string]struct {
		cause job.Cause
		play  func(*fixture)
	}{
		"401 Unauthorized": {job.PullFailed, waiting("ErrImagePull", "401 Unauthorized")},
		"secret not found": {job.StartFailed, waiting("CreateContainerConfigError", "secret not found")},
		"no such file":     {job.StartFailed, func(f *fixture) { f.report(f.newPod(), corev1.PodFailed, exited(128, "StartError", "no such file")) }},
		"Insufficient cpu": {job.Unschedulable, func(f *fixture) {
			f.setStatus(f.newPod(), corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "1 Insufficient cpu"},
			}})
		}},
		"Failed to pull image: not found": {job.PullFailed, func(f *fixture) {
			pod := f.newPod()
			f.Create(f.t, &corev1.Event{
				ObjectMeta: kubetest.Meta(pod.Namespace, "pull"), Reason: "Failed", Message: "Failed to pull image: not found",
				InvolvedObject: corev1.ObjectReference{Namespace: pod.Namespace, UID: pod.UID},
			})
			waiting("ImagePullBackOff", "Back-off pulling image")(f)
		}},
	} {
		t.Run(detail, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			done := f.start()
			test.play(f)
			requireCause(t, <-done, test.cause, detail)
			f.assertStopped(detail)
		})
	}
}

func (f *fixture) assertStopped(reason string) {
	assert.Equal(f.t, []string{"Job"}, f.left())
	assert.Contains(f.t, f.job().Annotations["kubesweep.io/failure"], reason)
	kubetest.Eventually(f.t, "the Job to fail, so that it expires and never runs", func() bool {
		return slices.ContainsFunc(f.job().Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
	})
}

func TestAPodThatAdmissionRefusesIsATypedError(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.spec.Customize = func(pod *corev1.PodSpec) { pod.HostNetwork = true }
	requireCause(t, <-f.start(), job.PodRefused, "violates PodSecurity")
	f.assertStopped("violates PodSecurity")
}

func TestAFailedPullMayPass(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var looks atomic.Int32
	f.launcher.Patience = kubetest.Patience
	proxy := kubetest.NewProxy(t, f.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "pods" && looks.Add(1) == 1 {
			kubetest.WriteStatus(w, apierrors.NewServiceUnavailable("restarting"))
			return
		}
		forward.ServeHTTP(w, r)
	})
	f.launcher.Config = proxy.Config
	done := f.start()
	pod := f.newPod()
	f.report(pod, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}})
	awaitLooks(t, proxy)
	f.report(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	require.NoError(t, <-done)
}

func TestGivingUpBeforeTheStartStopsTheJob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	done := f.background(func() error { return f.launcher.Start(ctx, f.spec) })
	f.newPod()
	cancel(errors.New("interrupted"))
	require.ErrorContains(t, <-done, "interrupted")
	f.assertStopped("interrupted")
}

func TestAStartedJobOutlivesItsLauncher(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	proxy := kubetest.NewProxy(t, f.Config, nil)
	f.launcher.Config = proxy.Config
	ctx, cancel := context.WithCancel(t.Context())
	done := f.background(func() error { return f.launcher.Run(ctx, f.spec) })
	f.report(f.newPod(), corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	awaitLooks(t, proxy)
	cancel()
	require.ErrorContains(t, <-done, "has started and goes on")
	assert.ElementsMatch(t, everything, f.left())
}

func TestARetryReplacesTheEarlierAttempt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	firstPod, first := f.started(), f.job()
	f.spec.Permissions.Namespaces = nil
	secondPod := f.started()

	assert.NotEqual(t, first.UID, f.job().UID)
	f.AwaitGone(t, firstPod)
	f.AssertKept(t, secondPod)
	assert.ElementsMatch(t, []string{"Job", "ServiceAccount", "Secret", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}, f.left(),
		"the Role that only the first attempt had is gone")
}

func TestAnotherOwnersObjectIsNeverReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	theirs := &rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", f.account())}
	f.Create(t, theirs)
	proxy := kubetest.NewProxy(t, f.Config, nil)
	f.launcher.Config = proxy.Config
	require.ErrorIs(t, <-f.start(), cleanup.ErrRefused)
	require.ErrorIs(t, f.launcher.Remove(t.Context(), f.spec), cleanup.ErrRefused)
	assert.Empty(t, proxy.Writes())
}

func TestAFailedCreationIsRolledBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.launcher.Config = kubetest.NewProxy(t, f.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "create" && request.Resource == "secrets" {
			kubetest.WriteStatus(w, apierrors.NewBadRequest("over quota"))
			return
		}
		forward.ServeHTTP(w, r)
	}).Config
	require.ErrorContains(t, <-f.start(), "over quota")
	assert.Empty(t, f.left())
}

func TestAProxys404IsNotGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.started()
	for _, verb := range []string{"get", "delete"} {
		f.launcher.Config = kubetest.NewProxy(t, f.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if request.Verb == verb {
				http.NotFound(w, r)
				return
			}
			forward.ServeHTTP(w, r)
		}).Config
		require.ErrorContains(t, f.launcher.Remove(t.Context(), f.spec), "could not find the requested resource", verb)
		assert.ElementsMatch(t, everything, f.left())
	}
}

// enterPod gives the test the Pod's environment and returns its credentials.
func (f *fixture) enterPod(pod *corev1.Pod) *rest.Config {
	for _, variable := range pod.Spec.Containers[0].Env {
		if from := variable.ValueFrom; from != nil {
			variable.Value = pod.Labels[strings.Split(from.FieldRef.FieldPath, "'")[1]]
		}
		f.t.Setenv(variable.Name, variable.Value)
	}
	user := "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName
	// Granting later rights of the same kinds waits until the authorizer has seen the launcher's.
	f.UserWith(f.t, f.spec.Permissions)
	config, err := f.User(user)
	require.NoError(f.t, err)
	return config
}

func TestAJobRemovesItselfWithoutItsLauncher(t *testing.T) {
	f := newFixture(t)
	pod := f.started()
	config := f.enterPod(pod)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()

	require.NoError(t, job.Finish(interrupted, config, false))
	f.awaitLeft(5)
	assert.ElementsMatch(t, []string{"Job", "ServiceAccount", "Secret", "Role", "RoleBinding"}, f.left(), "only what the Job owns")
	assert.EqualValues(t, 24*60*60, *f.job().Spec.TTLSecondsAfterFinished)

	require.NoError(t, job.Finish(t.Context(), config, true))
	assert.EqualValues(t, 15, *f.job().Spec.TTLSecondsAfterFinished)
	f.Patch(t, f.job(), `{"spec": {"ttlSecondsAfterFinished": 0}}`)
	f.report(pod, corev1.PodSucceeded, exited(0, "Completed", ""))
	f.awaitLeft(0)
}

func TestAReplacedPodCannotFinishItsSuccessor(t *testing.T) {
	f := newFixture(t)
	replaced := f.started()
	f.started()
	require.NoError(t, job.Finish(t.Context(), f.enterPod(replaced), true))
	assert.ElementsMatch(t, everything, f.left())
	assert.EqualValues(t, 24*60*60, *f.job().Spec.TTLSecondsAfterFinished)
}

func TestAnEvictedPodIsReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	done := f.run()
	evicted := f.newPod()
	f.setStatus(evicted, corev1.PodStatus{
		Phase: corev1.PodFailed, Reason: "Evicted", Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: evicted.Spec.Containers[0].Name, State: exited(1, "Error", "the run was cut short")}},
	})
	f.report(f.newPod(), corev1.PodSucceeded, exited(0, "Completed", ""))
	require.NoError(t, <-done)
}

func TestAnInterruptedProgramKnowsWhetherItsJobGoesOn(t *testing.T) {
	assert.False(t, job.WillRetry(t.Context(), nil), "it was not launched")
	f := newFixture(t)
	config := f.enterPod(f.started())
	assert.True(t, job.WillRetry(t.Context(), config))

	f.Patch(t, f.job(), `{"spec": {"activeDeadlineSeconds": 1}}`)
	kubetest.Eventually(t, "the deadline to end the retries", func() bool { return !job.WillRetry(t.Context(), config) })
}

func TestRunHandsBackTheReport(t *testing.T) {
	t.Parallel()
	printed := cleanup.Report{
		Entries: []cleanup.Entry{{Ref: cleanup.Ref{Kind: "Secret", Name: "a"}, Outcome: cleanup.Failed, Reason: "}"}},
		Counts:  map[cleanup.Outcome]int{cleanup.Failed: 1}, Errors: []error{errors.New("denied")}, Warnings: []string{"late"},
	}
	document, err := json.MarshalIndent(printed, "", "  ")
	require.NoError(t, err)
	mixed := "sweep: warning: late\n" + strings.Replace(string(document), "\n", "\nsweep: denied\nrules:\n  - list\n", 1) + "\n"

	for log, want := range map[string]*cleanup.Report{mixed: &printed, "1 failed\n": nil} {
		f := newFixture(t)
		var report *cleanup.Report
		var warnings string
		f.launcher.Report, f.launcher.Warn = func(r *cleanup.Report) { report = r }, func(message string) { warnings += message }
		f.launcher.Config = kubetest.NewProxy(t, f.Config, func(_ kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/log") {
				_, _ = io.WriteString(w, log)
				return
			}
			forward.ServeHTTP(w, r)
		}).Config
		done := f.run()
		f.report(f.newPod(), corev1.PodFailed, exited(1, "Error", ""))
		requireCause(t, <-done, job.Failed, "exit code 1")
		assert.Equal(t, want, report)
		assert.Equal(t, want == nil, strings.Contains(warnings, "needs --output=json"), warnings)
	}
}
