package recipes

import (
	"context"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/ttl"
)

// FinishedJobs deletes finished Jobs with their Pods, and the Pods that no Job will take along.
// Each period runs from the object's end, and zero means never.
type FinishedJobs struct {
	// Succeeded and Failed are for Jobs.
	Succeeded, Failed time.Duration
	// OrphanedPods is for the Pods that have no owner, or whose Job is gone.
	OrphanedPods time.Duration
	// EvictedPods is the only period for an evicted Pod.
	EvictedPods time.Duration
	// FailedPods is for the Pods of ReplicaSets, StatefulSets, DaemonSets and ReplicationControllers.
	FailedPods time.Duration
	// PendingPods runs from when the scheduler found no Node for a Pod.
	PendingPods time.Duration

	// Labels is a selector for both Jobs and Pods.
	Labels string
	// KeepLast spares the newest finished Jobs of each controller, and of each namespace's other Jobs.
	KeepLast int
	// IgnoreCronJobs leaves a CronJob's Jobs to its own history limits.
	IgnoreCronJobs bool
	// IncludeGitOps and IncludeControlled also delete the Jobs that a GitOps tool, or a live owner
	// other than a CronJob, would run again.
	IncludeGitOps, IncludeControlled bool
	// JobRules are further predicates that a Job must match before it goes.
	JobRules []cleanup.Predicate
}

// Pipeline applies the recipe to a scope.
func (f FinishedJobs) Pipeline(scope cleanup.Scope) cleanup.Pipeline {
	jobs := f.jobRule()
	return cleanup.Pipeline{
		Scope: scope,
		// Pods come first, so that they are judged while their Jobs still exist.
		Selector: cleanup.Union(
			cleanup.Query{Resource: cleanup.Pods, Labels: f.Labels, Fields: "status.phase!=Running"},
			cleanup.Query{Resource: cleanup.Jobs, Labels: f.Labels},
		),
		Predicate: cleanup.ByResource{cleanup.Pods: f.podRule(jobs), cleanup.Jobs: jobs},
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
	}
}

func (f FinishedJobs) jobRule() cleanup.Predicate {
	rules := []cleanup.Predicate{ttl.Finished{Succeeded: f.Succeeded, Failed: f.Failed, IncludeGitOps: f.IncludeGitOps}}
	if f.IgnoreCronJobs {
		rules = append(rules, cleanup.PredicateFunc(notOfCronJob))
	}
	if !f.IncludeControlled {
		rules = append(rules, evidence.Unmanaged)
	}
	if f.KeepLast != 0 {
		siblings := ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything(), PoolRest: true}
		if f.Labels != "" { // Jobs that were not asked about must not take the places
			siblings.Among = cleanup.Labels(f.Labels)
		}
		rules = append(rules, ttl.KeepNewest(f.KeepLast, siblings))
	}
	return cleanup.All(append(rules, f.JobRules...)...)
}

func notOfCronJob(_ context.Context, _ *cleanup.Pass, job cleanup.Item) cleanup.Verdict {
	if owner := batchOwner(job.Object(), "CronJob"); owner != "" {
		return cleanup.Keep("is left to CronJob %s", owner)
	}
	return cleanup.Match("belongs to no CronJob")
}

// batchOwner returns the name of the Job or CronJob that owns an object, or "".
func batchOwner(object cleanup.Object, kind string) string {
	for _, owner := range object.GetOwnerReferences() {
		if strings.EqualFold(owner.Kind, kind) && owner.APIVersion == batchv1.SchemeGroupVersion.String() {
			return owner.Name
		}
	}
	return ""
}
