package main

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

func (s *settings) jobRule(labels string) cleanup.Predicate {
	rules := []cleanup.Predicate{s.jobs}
	if s.ignoreCronJobs {
		rules = append(rules, cleanup.PredicateFunc(notOfCronJob))
	}
	if !s.includeControlled {
		rules = append(rules, unmanagedJob{cleanup.Unmanaged()})
	}
	if s.keepLast > 0 {
		siblings := ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything(), PoolRest: true}
		if labels != "" { // Jobs that were not asked about must not take the places
			siblings.Among = cleanup.Labels(labels)
		}
		rules = append(rules, ttl.KeepNewest(s.keepLast, siblings))
	}
	return cleanup.All(rules...)
}

// unmanagedJob makes an exception for a CronJob, which does not run a deleted Job again.
type unmanagedJob struct{ cleanup.Predicate }

func (u unmanagedJob) Judge(ctx context.Context, pass *cleanup.Pass, job cleanup.Item) cleanup.Verdict {
	if ownerOfKind(job.Object(), "CronJob") != "" && len(job.Object().GetOwnerReferences()) == 1 {
		return cleanup.Match("")
	}
	return u.Predicate.Judge(ctx, pass, job)
}

func notOfCronJob(_ context.Context, _ *cleanup.Pass, job cleanup.Item) cleanup.Verdict {
	if owner := ownerOfKind(job.Object(), "CronJob"); owner != "" {
		return cleanup.Keep("is left to CronJob %s", owner)
	}
	return cleanup.Match("belongs to no CronJob")
}

func ownerOfKind(object cleanup.Object, kind string) string {
	for _, owner := range object.GetOwnerReferences() {
		if strings.EqualFold(owner.Kind, kind) && owner.APIVersion == "batch/v1" {
			return owner.Name
		}
	}
	return ""
}

// podRule picks the one rule that governs a Pod, so that the report gives one reason.
type podRule struct {
	pending, finished, replaced, ofJob, job cleanup.Predicate
	ignoreCronJobs                          bool
}

func (s *settings) podRule(job cleanup.Predicate) podRule {
	finished := ttl.Finished{Succeeded: s.orphaned, Failed: s.orphaned, Evicted: s.evicted}
	return podRule{
		pending: ttl.Pending(s.pending), finished: finished, ofJob: cleanup.All(orphans.JobGone(), finished),
		replaced: ttl.Finished{Failed: s.replaced}, job: job, ignoreCronJobs: s.ignoreCronJobs,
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
	case ownerOfKind(pod, "Job") != "" && pod.Status.Reason == "Evicted":
		return r.evictedOfJob(ctx, pass, item)
	case ownerOfKind(pod, "Job") != "": // while the Job exists, its cascade takes the Pod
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
	name := ownerOfKind(pod.Object(), "Job")
	for job, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Jobs, Namespace: pod.Ref().Namespace, Names: cleanup.Only(name), Whole: true}) {
		switch {
		case err != nil:
			return cleanup.Unknown("cannot read its Job %s: %v", name, err)
		case r.ignoreCronJobs && ownerOfKind(job.Object(), "CronJob") != "":
			return notOfCronJob(ctx, pass, job)
		case r.job.Judge(ctx, pass, job).IsKeep():
			return due
		}
	}
	return r.ofJob.Judge(ctx, pass, pod)
}
