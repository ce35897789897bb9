package orphans

import (
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// What system-upgrade-controller writes.
const (
	upgradePlans     = cleanup.Resource("plans.upgrade.cattle.io")
	upgradeNodeLabel = "upgrade.cattle.io/node"
	upgradePlanLabel = "upgrade.cattle.io/plan"
	upgradeHashLabel = "plan.upgrade.cattle.io/" // and the plan's name
)

func isCordonStep(container string) bool { return container == "cordon" || container == "drain" }

// upgradeRun is one upgrade Job.
type upgradeRun struct {
	job        types.NamespacedName
	plan, hash string
	result     batchv1.JobConditionType // empty while it is unfinished
	cordons    bool
	// paused is true until the controller lets the Job start.
	paused bool
	// start is that of the cordon step, or else of the Job, which may then have queued for long.
	start, end time.Time
}

// upgradePlan is a Plan that lists a Node as in progress.
type upgradePlan struct {
	name types.NamespacedName
	hash string
	// controller is zero if no Pod of it was found.
	controller upgradeController
}

type upgradeHistory struct {
	runs     []upgradeRun
	applying []upgradePlan
}

type (
	upgradesKey struct{}
	// upgradeIndex is by a Node's name or host name: the controller uses both.
	upgradeIndex map[string]upgradeHistory
)

func (x upgradeIndex) of(node *corev1.Node) upgradeHistory {
	named, hosted := x[node.Name], x[node.Labels[corev1.LabelHostname]]
	return upgradeHistory{slices.Concat(named.runs, hosted.runs), slices.Concat(named.applying, hosted.applying)}
}

func indexUpgrades(ctx context.Context, pass *cleanup.Pass) (upgradeIndex, error) {
	steps, err := cordonSteps(ctx, pass)
	if err != nil {
		return nil, err
	}
	controllers, err := upgradeControllers(ctx, pass)
	if err != nil {
		return nil, err
	}
	// The controller creates a Job before its Plan lists the Node, so in this order none is missed.
	index := upgradeIndex{}
	err = evidence.Each(ctx, pass, everywhere(upgradePlans), func(object *unstructured.Unstructured) {
		plan := upgradePlan{name: types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, hash: evidence.Field(object, "status.latestHash")}
		plan.controller = controllers[object.GetNamespace()]
		hosts, _, _ := unstructured.NestedStringSlice(object.Object, "status", "applying")
		for _, host := range hosts {
			index[host] = upgradeHistory{index[host].runs, append(index[host].applying, plan)}
		}
	})
	if err != nil && !errors.Is(err, cleanup.ErrNotServed) {
		return nil, err
	}
	jobs := everywhere(cleanup.Jobs)
	jobs.Labels = upgradeNodeLabel
	if err := evidence.Each(ctx, pass, jobs, func(job *batchv1.Job) {
		node := job.Labels[upgradeNodeLabel]
		index[node] = upgradeHistory{append(index[node].runs, summarizeRun(job, steps[job.UID])), index[node].applying}
	}); err != nil {
		return nil, err
	}
	delete(index, "")
	return index, nil
}

// cordonSteps finds when each Job's Pods first ran the step that cordons.
func cordonSteps(ctx context.Context, pass *cleanup.Pass) (map[types.UID]time.Time, error) {
	steps, pods := map[types.UID]time.Time{}, everywhere(cleanup.Pods)
	pods.Labels = upgradeNodeLabel
	return steps, evidence.Each(ctx, pass, pods, func(pod *corev1.Pod) {
		job, _ := evidence.JobOf(pod)
		for _, step := range pod.Status.InitContainerStatuses {
			if ran := step.State.Terminated; isCordonStep(step.Name) && ran != nil && kubeapi.IsSet(ran.StartedAt.Time) {
				if first, known := steps[job.UID]; !known || ran.StartedAt.Time.Before(first) {
					steps[job.UID] = ran.StartedAt.Time
				}
			}
		}
	})
}

func summarizeRun(job *batchv1.Job, cordonStep time.Time) upgradeRun {
	plan := job.Labels[upgradePlanLabel]
	run := upgradeRun{
		job: types.NamespacedName{Namespace: job.Namespace, Name: job.Name}, plan: plan, hash: job.Labels[upgradeHashLabel+plan], start: cordonStep,
		cordons: slices.ContainsFunc(job.Spec.Template.Spec.InitContainers, func(c corev1.Container) bool { return isCordonStep(c.Name) }),
		paused:  job.Spec.Parallelism != nil && *job.Spec.Parallelism == 0,
	}
	if job.Status.StartTime != nil {
		run.start = evidence.Latest(run.start, job.Status.StartTime.Time)
	}
	run.result, run.end = evidence.JobEnd(job)
	return run
}

// blame matches if a completed upgrade left the cordon that began at since, and none is under way.
func (h upgradeHistory) blame(node *corev1.Node, since time.Time, trusted []string) cleanup.Verdict {
	for _, run := range h.runs {
		if run.result == "" {
			return cleanup.Keep("an upgrade is under way: Job %s has not finished", run.job)
		}
		if run.result == batchv1.JobFailed && (run.end.IsZero() || !run.end.Before(since)) {
			return cleanup.Keep("upgrade Job %s failed, so the Node may be half upgraded", run.job)
		}
	}
	for _, plan := range h.applying {
		// A controller that has stopped goes on listing the Node after its Job is done.
		if !h.fulfils(plan) {
			return cleanup.Keep("an upgrade is under way: Plan %s is applying to it", plan.name)
		}
	}

	verdict := cleanup.Keep("no upgrade Job is on record for it, so a person may have cordoned it")
	slices.SortFunc(h.runs, func(a, b upgradeRun) int { return a.end.Compare(b.end) })
	for _, run := range h.runs {
		if verdict = run.blame(node, since, trusted); verdict.IsMatch() {
			break
		}
	}
	return verdict
}

// fulfils ignores the Plan's postCompleteDelay, which postpones the hash label but not the uncordon.
func (h upgradeHistory) fulfils(plan upgradePlan) bool {
	return slices.ContainsFunc(h.runs, func(r upgradeRun) bool {
		return r.result == batchv1.JobComplete && plan.name == types.NamespacedName{Namespace: r.job.Namespace, Name: r.plan} && r.hash == plan.hash
	})
}

func (r upgradeRun) blame(node *corev1.Node, since time.Time, trusted []string) cleanup.Verdict {
	switch hash := node.Labels[upgradeHashLabel+r.plan]; {
	case !slices.Contains(trusted, r.job.Namespace):
		return cleanup.Keep("Job %s looks like an upgrade, but is outside the upgrade namespaces %s", r.job, trusted)
	case !r.cordons:
		return cleanup.Keep("upgrade Job %s has no cordon or drain step", r.job)
	case since.IsZero() || r.hash == "" || !kubeapi.IsSet(r.start) || !kubeapi.IsSet(r.end):
		return cleanup.Keep("too little is on record to tie the cordon to upgrade Job %s", r.job)
	case hash == r.hash:
		return cleanup.Keep("it has the hash of upgrade Job %s, so the controller uncordoned it and someone else cordoned it again", r.job)
	case hash == "disabled":
		return cleanup.Keep("someone has taken it out of Plan %s", r.plan)
	case since.Before(r.start):
		return cleanup.Keep("it was cordoned before upgrade Job %s got to that", r.job)
	case since.After(r.end):
		return cleanup.Keep("it was cordoned after upgrade Job %s ended", r.job)
	}
	return cleanup.Match("upgrade Job %s cordoned it and completed, and the controller never uncordoned it", r.job)
}
