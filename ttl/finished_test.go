package ttl_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/ttl"
)

var finished = ttl.Finished{Succeeded: time.Hour, Failed: day, Evicted: 3 * time.Hour}

func ago(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }

func TestAJobIsFinishedOnlyByItsFinalCondition(t *testing.T) {
	w := newWorld(t)
	onRetry := testcluster.Job(w.ns, "succeeded-on-retry", batchv1.JobComplete, 2*time.Hour)
	onRetry.Status.Failed = 3
	retrying := testcluster.Job(w.ns, "retrying", "", 9*day)
	retrying.Status.Active, retrying.Status.Failed = 0, 2
	retrying.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionFalse, LastTransitionTime: ago(9 * day)}}
	failing := testcluster.Job(w.ns, "about-to-fail", "", 9*day)
	failing.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue, LastTransitionTime: ago(9 * day)}}
	suspended := testcluster.Job(w.ns, "suspended", "", 9*day)
	suspended.Spec.Suspend, suspended.Status.Active = new(true), 0
	undated := testcluster.Job(w.ns, "undated", batchv1.JobFailed, 9*day)
	undated.Status.Conditions[1].LastTransitionTime = metav1.Time{}
	slow := testcluster.Job(w.ns, "started-long-ago", batchv1.JobComplete, time.Minute)
	slow.Status.StartTime = new(ago(9 * day))
	failed := testcluster.Job(w.ns, "failed-long-ago", batchv1.JobFailed, 2*day)
	w.Create(t, onRetry, retrying, failing, suspended, undated, slow, failed, testcluster.Job(w.ns, "failed-today", batchv1.JobFailed, 2*time.Hour))
	w.Create(t, testcluster.PodOf(retrying, "oom-killed", corev1.PodFailed, 9*day))
	require.Nil(t, failed.Status.CompletionTime)

	w.expect(cleanup.Jobs, finished, pairs{
		"succeeded-on-retry": "deleted: succeeded", "failed-long-ago": "deleted: failed 2d",
		"retrying": "kept: has not finished", "about-to-fail": "kept: has not finished", "suspended": "kept: is suspended",
		"undated": "unknown: failed, but there is no record of when", "started-long-ago": "kept: .* due in", "failed-today": "kept: .* due in",
	})
	w.AssertGone(t, onRetry, failed)
	w.AssertKept(t, retrying, failing, suspended, undated, slow)
}

func TestAJobWithALivePodIsKept(t *testing.T) {
	w := newWorld(t)
	owner, labelled, idle := testcluster.Job(w.ns, "owner", batchv1.JobFailed, 2*day), testcluster.Job(w.ns, "labelled", batchv1.JobComplete, day), testcluster.Job(w.ns, "idle", batchv1.JobComplete, day)
	w.Create(t, owner, labelled, idle)
	released := testcluster.PodOf(labelled, "released", corev1.PodPending, day)
	released.OwnerReferences = nil
	w.Create(t, testcluster.PodOf(owner, "replacement", corev1.PodRunning, day), released, testcluster.PodOf(idle, "done", corev1.PodSucceeded, day))

	w.expect(cleanup.Jobs, finished, pairs{"owner": "kept: .*Pod replacement has not ended", "labelled": "kept: .*Pod released", "idle": "deleted"})
}

func TestReapingJobsListsThemOnce(t *testing.T) {
	w := newWorld(t)
	w.Create(t, testcluster.Job(w.ns, "done", batchv1.JobComplete, day))
	proxy := kubetest.NewProxy(t, w.Config, nil)
	w.config = proxy.Config

	w.expect(cleanup.Jobs, finished, pairs{"done": "deleted"})
	assert.Subset(t, proxy.Counts(), map[string]int{"list jobs": 2, "list pods": 2, "delete jobs": 1}, "and once more for the guard")
}

func TestAJobIsUndecidedIfItsPodsCannotBeRead(t *testing.T) {
	w := newWorld(t)
	job := testcluster.Job(w.ns, "done", batchv1.JobComplete, day)
	w.Create(t, job)
	w.config = kubetest.NewProxy(t, w.Config, failing("pods", false)).Config

	seen, err := w.sweep(cleanup.Jobs, finished)
	assert.ErrorContains(t, err, "list pods")
	assert.Contains(t, seen["done"], "unknown: cannot tell whether it has a live Pod")
	w.AssertKept(t, job)
}

func TestThePodsOfAnUnfinishedJobAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	running, done := testcluster.Job(w.ns, "running", "", 9*day), testcluster.Job(w.ns, "done", batchv1.JobComplete, day)
	w.Create(t, running, done)
	released := testcluster.PodOf(running, "released", corev1.PodSucceeded, 9*day)
	released.OwnerReferences = nil
	w.Create(t, released, evicted(testcluster.PodOf(running, "evicted", corev1.PodFailed, 9*day)),
		testcluster.PodOf(running, "failed", corev1.PodFailed, 9*day), testcluster.PodOf(running, "pending", corev1.PodPending, 9*day),
		testcluster.PodOf(done, "done", corev1.PodSucceeded, day))

	const left = "kept: .*its Job running has not finished"
	w.expect(cleanup.Pods, cleanup.Any(finished, ttl.Pending(time.Hour)), pairs{"released": left, "evicted": left, "failed": left, "pending": left, "done": "deleted"})
	w.AssertKept(t, running, done)
}

func evicted(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Reason = "Evicted"
	return pod
}

func TestWhenAPodHasFinished(t *testing.T) {
	w := newWorld(t)
	pod := func(name string, phase corev1.PodPhase, age time.Duration, edit func(*corev1.Pod)) client.Object {
		pod := testcluster.Pod(w.ns, name, phase, age)
		pod.Status.StartTime = new(ago(30 * day))
		edit(pod)
		return pod
	}
	condition := func(p *corev1.Pod, conditionType corev1.PodConditionType, status corev1.ConditionStatus, age time.Duration) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: conditionType, Status: status, LastTransitionTime: ago(age)})
	}
	endAt := func(p *corev1.Pod, at metav1.Time) { p.Status.ContainerStatuses[0].State.Terminated.FinishedAt = at }
	withInit := func(p *corev1.Pod, age time.Duration) {
		p.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "example.com/init:1"}}
		p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: ago(age)}}}}
	}
	w.Create(t,
		testcluster.Pod(w.ns, "succeeded", corev1.PodSucceeded, 2*time.Hour),
		testcluster.Pod(w.ns, "failed-today", corev1.PodFailed, 4*time.Hour),
		evicted(testcluster.Pod(w.ns, "evicted", corev1.PodFailed, 4*time.Hour)),
		evicted(testcluster.Pod(w.ns, "just-evicted", corev1.PodFailed, 2*time.Hour)),
		pod("unready", corev1.PodRunning, 9*day, func(p *corev1.Pod) { condition(p, corev1.PodReady, corev1.ConditionFalse, 9*day) }),
		pod("mirror", corev1.PodSucceeded, 9*day, func(p *corev1.Pod) {
			p.Annotations, p.Spec.NodeName = pairs{corev1.MirrorPodAnnotationKey: "hash"}, "node"
		}),
		pod("zero", corev1.PodFailed, 0, func(p *corev1.Pod) { endAt(p, metav1.Time{}); withInit(p, 9*day) }),
		pod("epoch", corev1.PodSucceeded, 0, func(p *corev1.Pod) { endAt(p, metav1.Unix(0, 0)) }),
		pod("late-sidecar", corev1.PodSucceeded, day, func(p *corev1.Pod) { withInit(p, time.Minute) }),
		pod("lost", corev1.PodFailed, 0, func(p *corev1.Pod) {
			endAt(evicted(p), metav1.Time{})
			condition(p, corev1.PodReady, corev1.ConditionFalse, 4*time.Hour)
		}),
		pod("unready-then-evicted", corev1.PodFailed, 0, func(p *corev1.Pod) {
			endAt(evicted(p), metav1.Time{})
			condition(p, corev1.PodReady, corev1.ConditionFalse, 9*day)
			condition(p, corev1.DisruptionTarget, corev1.ConditionTrue, time.Minute)
		}),
		pod("rejected", corev1.PodFailed, 0, func(p *corev1.Pod) { evicted(p).Status.ContainerStatuses = nil }),
	)

	const waits, undated = "kept: .* due in", "unknown: .* no record of when"
	w.expect(cleanup.Pods, finished, pairs{
		"succeeded": "deleted: succeeded", "evicted": "deleted: evicted 4h", "lost": "deleted: evicted 4h",
		"failed-today": waits, "just-evicted": waits, "late-sidecar": waits, "unready-then-evicted": waits, "rejected": waits,
		"unready": "kept: has not finished", "mirror": "kept: is a mirror Pod", "zero": undated, "epoch": undated,
	})
}

func TestAnEvictedPodIsGovernedOnlyByItsOwnPeriod(t *testing.T) {
	w := newWorld(t)
	w.Create(t, evicted(testcluster.Pod(w.ns, "evicted", corev1.PodFailed, 9*day)), testcluster.Pod(w.ns, "succeeded", corev1.PodSucceeded, 9*day))
	w.expect(cleanup.Pods, ttl.Finished{Failed: cleanup.Immediately}, pairs{"evicted": "kept: evicted, and no period", "succeeded": "kept: succeeded, and no period"})
}

func TestPending(t *testing.T) {
	w := newWorld(t)
	gated, placed := testcluster.Pod(w.ns, "gated", corev1.PodPending, day), testcluster.Pod(w.ns, "placed", corev1.PodPending, day)
	gated.Status.Conditions[0].Reason, placed.Spec.NodeName = corev1.PodReasonSchedulingGated, "node"
	w.Create(t, gated, placed, testcluster.Pod(w.ns, "stuck", corev1.PodPending, day), testcluster.Pod(w.ns, "new", corev1.PodPending, time.Minute))

	w.expect(cleanup.Pods, ttl.Pending(time.Hour), pairs{
		"stuck": "deleted: became unschedulable 24h ago", "new": "kept: .* due in", "gated": "kept: has not been tried", "placed": "kept: is not waiting",
	})
}

func TestAJobThatGitOpsTracksIsKept(t *testing.T) {
	w := newWorld(t)
	job := func(name string, labels, annotations pairs) *batchv1.Job {
		job := testcluster.Job(w.ns, name, batchv1.JobComplete, day)
		job.Labels, job.Annotations = labels, annotations
		return job
	}
	instance := pairs{"app.kubernetes.io/instance": "shop"}
	scheduled := job("of-cronjob", pairs{"kustomize.toolkit.fluxcd.io/name": "apps"}, nil)
	scheduled.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: "nightly", UID: "1", Controller: new(true)}}
	w.Create(t, scheduled, job("helm", instance, nil), job("argo", nil, pairs{"argocd.argoproj.io/tracking-id": "shop:batch/Job:ci/argo"}),
		job("kustomize", pairs{"kustomize.toolkit.fluxcd.io/name": "apps"}, nil), job("helm-release", pairs{"helm.toolkit.fluxcd.io/name": "shop"}, nil))
	require.NoError(t, testcluster.Create(t.Context(), client.WithFieldOwner(w.Client, "argocd-controller"), job("argo-by-label", instance, nil)))

	const argo, flux = "kept: .*Argo CD tracks it and would run it again", "kept: .*Flux tracks it"
	w.expect(cleanup.Jobs, finished, pairs{"argo": argo, "argo-by-label": argo, "kustomize": flux, "helm-release": flux, "helm": "deleted", "of-cronjob": "deleted"})
	w.expect(cleanup.Jobs, ttl.Finished{Succeeded: time.Hour, IncludeGitOps: true},
		pairs{"argo": "deleted", "argo-by-label": "deleted", "kustomize": "deleted", "helm-release": "deleted"})
}

func TestAJobThatIsBothCompleteAndFailedIsUnknown(t *testing.T) {
	job := testcluster.Job("ci", "both", batchv1.JobComplete, 900*day)
	job.Status.Conditions[0].Type = batchv1.JobFailed
	assert.True(t, judge(t, finished, job).IsUnknown())
}

func TestInvalidPredicates(t *testing.T) {
	all := cleanup.Everything()
	for cause, predicate := range map[string]cleanup.Predicate{
		"-1h0m0s is negative":          ttl.Finished{Evicted: -time.Hour},
		"-1m0s is negative":            ttl.Pending(-time.Minute),
		"-1s is negative":              ttl.After(-time.Second, ttl.Since{}),
		"both a condition and a field": ttl.After(day, ttl.Since{Condition: "Done", Field: "status.end"}),
		"status and no condition":      ttl.Marks{Since: ttl.Since{Status: metav1.ConditionTrue}},
		"use True, False or Unknown":   ttl.After(day, ttl.Since{Condition: "Done", Status: "true"}),
		"is not a field's path":        ttl.After(day, ttl.Since{Field: "{.status.end}"}),
		`unknown dialect "janitor"`:    ttl.Marks{Dialects: []ttl.Dialect{"janitor"}},
		"dialects is empty":            ttl.Marks{Dialects: []ttl.Dialect{}},
		"the number is negative":       ttl.KeepNewest(-1, ttl.Siblings{Resource: cleanup.Jobs, Among: all}),
		"one named resource":           ttl.KeepNewest(1, ttl.Siblings{Among: all}),
		"no Among":                     ttl.KeepNewest(1, ttl.Siblings{Resource: cleanup.Jobs}),
		"not a label's key":            ttl.KeepNewest(1, ttl.Siblings{Resource: cleanup.Jobs, Among: all, Label: "app=web"}),
	} {
		_, err := predicate.Needs()
		assert.ErrorContains(t, err, cause)
	}
}

func TestOtherResourcesAreUnknown(t *testing.T) {
	for _, predicate := range []cleanup.Predicate{finished, ttl.Pending(day), ttl.KeepNewest(1, ttl.Siblings{Resource: cleanup.Jobs, Among: finished})} {
		assert.Contains(t, judge(t, predicate, &corev1.Secret{ObjectMeta: kubetest.Meta("ci", "key")}).String(), "unknown: is a Secret")
	}
}
