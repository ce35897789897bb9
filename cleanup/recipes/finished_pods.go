package recipes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

// podRule picks the one rule that governs a Pod, so that the report gives one reason.
type podRule struct {
	pending, finished, replaced, ofJob, job cleanup.Predicate
	ignoreCronJobs                          bool
}

func (f FinishedJobs) podRule(job cleanup.Predicate) podRule {
	finished := ttl.Finished{Succeeded: f.OrphanedPods, Failed: f.OrphanedPods, Evicted: f.EvictedPods, IncludeGitOps: f.IncludeGitOps}
	return podRule{
		pending: ttl.Pending(f.PendingPods), finished: finished, ofJob: cleanup.All(orphans.JobGone(), finished),
		replaced: ttl.Finished{Failed: f.FailedPods}, job: job, ignoreCronJobs: f.IgnoreCronJobs,
	}
}

func (r podRule) Needs() (cleanup.Needs, error) {
	return cleanup.NeedsOf(r.pending, r.finished, r.replaced, r.ofJob, r.job)
}

func (r podRule) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	switch pod, err := cleanup.As[*corev1.Pod](item); {
	case err != nil:
		return cleanup.Unknown("%v", err)
	case pod.Status.Phase == corev1.PodPending:
		return r.pending.Judge(ctx, pass, item)
	case batchOwner(pod, "Job") != "" && pod.Status.Reason == "Evicted":
		return r.evictedOfJob(ctx, pass, item)
	case batchOwner(pod, "Job") != "": // while the Job exists, its cascade takes the Pod
		return r.ofJob.Judge(ctx, pass, item)
	case len(pod.OwnerReferences) == 0 || pod.Status.Reason == "Evicted":
		return r.finished.Judge(ctx, pass, item)
	case isReplicated(pod):
		return r.replaced.Judge(ctx, pass, item)
	default:
		return cleanup.Keep("is left to %s %s", pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name)
	}
}

// isReplicated reports whether a Pod's controller replaces it when it fails, and has no more use for it.
func isReplicated(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && (controller.APIVersion == "apps/v1" || (controller.APIVersion == "v1" && controller.Kind == "ReplicationController"))
}

// evictedOfJob lets an evicted Pod go ahead of its finished Job, unless the Job goes in this run too.
func (r podRule) evictedOfJob(ctx context.Context, pass *cleanup.Pass, pod cleanup.Item) cleanup.Verdict {
	due := r.finished.Judge(ctx, pass, pod)
	if !due.IsMatch() {
		return due
	}
	name := batchOwner(pod.Object(), "Job")
	for job, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Jobs, Namespace: pod.Ref().Namespace, Names: cleanup.Only(name), Whole: true}) {
		switch {
		case err != nil:
			return cleanup.Unknown("cannot read its Job %s: %v", name, err)
		case r.ignoreCronJobs && batchOwner(job.Object(), "CronJob") != "":
			return notOfCronJob(ctx, pass, job)
		case r.job.Judge(ctx, pass, job).IsKeep():
			return due
		}
	}
	return r.ofJob.Judge(ctx, pass, pod)
}
