package ttl

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// Finished matches the Jobs and Pods that ended long enough ago. A period of zero means never.
// Any other resource is Unknown.
//
// A Job has ended when its Complete or Failed condition is true, whatever its Pods say, and is
// kept while it is suspended or one of its Pods lives. A Pod has ended when its phase is Succeeded
// or Failed, and is kept while its Job is unfinished. Mirror Pods are kept.
//
// A Job's own ttlSecondsAfterFinished wins if it is the longer period. Who owns a Job is not looked
// at, so that an operator can remove its own: for others' Jobs, add [cleanup.Unmanaged].
//
// It lists both Jobs and Pods, whichever of them it judges.
type Finished struct {
	Succeeded, Failed time.Duration
	// Evicted is the only period that applies to a Pod that its kubelet evicted.
	Evicted time.Duration
	// IncludeGitOps also matches the Jobs and Pods that a GitOps tool tracks, and would run again.
	IncludeGitOps bool
}

// Needs implements [cleanup.Stage].
func (f Finished) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{
		Whole: []cleanup.Resource{cleanup.Jobs, cleanup.Pods},
		Lists: []cleanup.Read{evidence.Jobs(), evidence.LivePods()},
	}, validatePeriod(min(f.Succeeded, f.Failed, f.Evicted))
}

// Judge implements [cleanup.Predicate].
func (f Finished) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	switch object := item.Object().(type) {
	case *batchv1.Job:
		return f.judgeJob(ctx, pass, object)
	case *corev1.Pod:
		return f.judgePod(ctx, pass, object)
	}
	return cleanup.Unknown("is a %s, and only Jobs and Pods finish", item.Ref().Kind)
}

func (f Finished) judgeJob(ctx context.Context, pass *cleanup.Pass, job *batchv1.Job) cleanup.Verdict {
	var due cleanup.Verdict
	switch end, at := evidence.JobEnd(job); {
	case job.Spec.Suspend != nil && *job.Spec.Suspend:
		return cleanup.Keep("is suspended")
	case end == batchv1.JobComplete:
		due = cleanup.Elapsed(pass, "succeeded", at, longer(f.Succeeded, job))
	case end == batchv1.JobFailed:
		due = cleanup.Elapsed(pass, "failed", at, longer(f.Failed, job))
	default:
		return cleanup.Keep("has not finished")
	}
	if due = f.unlessTracked(job, due); !due.IsMatch() {
		return due
	}
	switch pod, err := evidence.LivePodOf(ctx, pass, job); {
	case err != nil:
		return cleanup.Unknown("cannot tell whether it has a live Pod: %v", err)
	case pod != "":
		return cleanup.KeepUntil(pass.Now().Add(recheckLivePod), "%s, but its Pod %s has not ended", due.Reason(), pod)
	}
	return due
}

func (f Finished) unlessTracked(run cleanup.Object, due cleanup.Verdict) cleanup.Verdict {
	if f.IncludeGitOps {
		return due
	}
	return evidence.UnlessTracked(run, due)
}

// longer lets a Job's own ttlSecondsAfterFinished lengthen a period.
func longer(period time.Duration, job *batchv1.Job) time.Duration {
	if own := job.Spec.TTLSecondsAfterFinished; own != nil && period > 0 {
		return max(period, time.Duration(*own)*time.Second)
	}
	return period
}

// recheckLivePod brings a reconciler back: the end of such a Pod does not change its Job.
const recheckLivePod = time.Minute

func (f Finished) judgePod(ctx context.Context, pass *cleanup.Pass, pod *corev1.Pod) cleanup.Verdict {
	event, period := "failed", f.Failed
	switch {
	case !evidence.PodEnded(pod):
		return cleanup.Keep("has not finished")
	case pod.Status.Phase == corev1.PodSucceeded:
		event, period = "succeeded", f.Succeeded
	case pod.Status.Reason == "Evicted":
		event, period = "evicted", f.Evicted
	}
	return unlessNeeded(ctx, pass, pod, f.unlessTracked(pod, cleanup.Elapsed(pass, event, podEnd(pod), period)))
}

// Pending matches the Pods that the scheduler has found no Node for, for that long. Zero means
// never. A Pod that waits at a scheduling gate, or belongs to an unfinished Job, is kept. So is
// one that has a Node: it may be pulling an image or running a long init container.
func Pending(period time.Duration) cleanup.Predicate { return pending(period) }

type pending time.Duration

func (p pending) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Whole: []cleanup.Resource{cleanup.Pods}, Lists: []cleanup.Read{evidence.Jobs()}}, validatePeriod(time.Duration(p))
}

func (p pending) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	pod, isPod := item.Object().(*corev1.Pod)
	if !isPod {
		return cleanup.Unknown("is a %s, and only Pods are scheduled", item.Ref().Kind)
	}
	refusal := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
	switch {
	case pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName != "":
		return cleanup.Keep("is not waiting for a Node")
	case refusal < 0 || pod.Status.Conditions[refusal].Reason == corev1.PodReasonSchedulingGated:
		return cleanup.Keep("has not been tried by a scheduler")
	}
	since := pod.Status.Conditions[refusal].LastTransitionTime.Time
	return unlessNeeded(ctx, pass, pod, cleanup.Elapsed(pass, "became unschedulable", since, time.Duration(p)))
}

// unlessNeeded keeps a Pod that is due if a kubelet would recreate it or a Job still counts on it.
func unlessNeeded(ctx context.Context, pass *cleanup.Pass, pod *corev1.Pod, due cleanup.Verdict) cleanup.Verdict {
	if evidence.IsMirror(pod) {
		return cleanup.Keep("is a mirror Pod")
	}
	job, hasJob := evidence.JobOf(pod)
	if !hasJob || due.IsKeep() {
		return due
	}
	switch state, err := evidence.StateOf(ctx, pass, job); {
	case err != nil:
		return cleanup.Unknown("cannot tell whether its Job %s has finished: %v", job.Name, err)
	case state == evidence.JobUnfinished:
		return cleanup.Keep("its Job %s has not finished", job.Name)
	}
	return due
}

func validatePeriod(period time.Duration) error {
	if period < 0 {
		return fmt.Errorf("the period %s is negative", period)
	}
	return nil
}
