package orphans

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// stallsAfter is how long a Plan may list a Node with no Job at work. By default the controller
// looks at every Plan that often, and keeps a finished Job that long.
const stallsAfter = 15 * time.Minute

// upgradeController is a Pod of system-upgrade-controller, which serves the Plans of its own namespace.
type upgradeController struct {
	pod string
	// trouble is empty if it is ready.
	trouble string
}

// upgradeControllers finds each namespace's controller, a ready one if there is any.
func upgradeControllers(ctx context.Context, pass *cleanup.Pass) (map[string]upgradeController, error) {
	controllers, pods := map[string]upgradeController{}, everywhere(cleanup.Pods)
	pods.Labels = "upgrade.cattle.io/controller,!" + upgradeNodeLabel // its Jobs' Pods have both
	return controllers, evidence.Each(ctx, pass, pods, func(pod *corev1.Pod) {
		if known, found := controllers[pod.Namespace]; evidence.PodEnded(pod) || (found && known.trouble == "") {
			return
		}
		controller := upgradeController{pod: pod.Namespace + "/" + pod.Name}
		if pod.Status.Phase == corev1.PodPending {
			controller.trouble = "is Pending"
		} else if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			controller.trouble = "is not ready"
		}
		controllers[pod.Namespace] = controller
	})
}

// stall describes an upgrade that nothing carries on, or returns "". Only the controller takes a
// Node off a Plan's list, so one that cannot run leaves it there long after the Job has expired.
func (h upgradeHistory) stall(now, cordoned time.Time) string {
	progress, jobs := cordoned, "no Job is at work on it"
	for _, run := range h.runs {
		if run.result == "" && !run.paused {
			return ""
		}
		if run.result == batchv1.JobFailed && !run.end.Before(progress) {
			jobs = fmt.Sprintf("Job %s failed", run.job)
		}
		progress = evidence.Latest(progress, run.end)
	}
	for _, plan := range h.applying {
		if h.fulfils(plan) || (plan.controller.trouble == "" && now.Sub(progress) < stallsAfter) {
			continue
		}
		since := "an unrecorded time"
		if !progress.IsZero() {
			since = describeTime(now, progress)
		}
		return fmt.Sprintf("its upgrade has been stalled since %s: Plan %s still lists it, %s, and %s; the Node may be half upgraded", since, plan.name, jobs, plan.controller)
	}
	return ""
}

func (c upgradeController) String() string {
	switch {
	case c.pod == "":
		return "no Pod of the controller was found"
	case c.trouble == "":
		return "the log of the controller, Pod " + c.pod + ", may say why"
	}
	return "the controller, Pod " + c.pod + ", " + c.trouble
}

func describeTime(now, then time.Time) string {
	return fmt.Sprintf("%s (%s ago)", then.UTC().Format(time.RFC3339), phrase.Duration(now.Sub(then)))
}
