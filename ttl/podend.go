package ttl

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// podEnd works out when a Pod ended, for which the API has no field. It returns zero if nothing
// says. It never falls back on the creation or start time, which would make a period run out early.
func podEnd(pod *corev1.Pod) time.Time {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	var lastExit, lastStart time.Time
	lost := false // a container's end went unrecorded, as it does in an eviction
	for _, container := range containers {
		switch ended, running := container.State.Terminated, container.State.Running; {
		case ended != nil:
			lastExit, lastStart = evidence.Latest(lastExit, ended.FinishedAt.Time), evidence.Latest(lastStart, ended.StartedAt.Time)
			lost = lost || !kubeapi.IsSet(ended.FinishedAt.Time)
		case running != nil:
			lastStart, lost = evidence.Latest(lastStart, running.StartedAt.Time), true
		}
	}

	disrupted := transition(pod, corev1.DisruptionTarget, corev1.ConditionTrue)
	if !lost && kubeapi.IsSet(lastExit) {
		return evidence.Latest(lastExit, disrupted)
	}
	stopped := evidence.Latest(disrupted,
		transition(pod, corev1.PodReady, corev1.ConditionFalse), transition(pod, corev1.PodReadyToStartContainers, corev1.ConditionFalse))
	switch {
	case kubeapi.IsSet(stopped):
		return evidence.Latest(stopped, lastExit, lastStart)
	case len(containers) == 0 && pod.Status.Reason != "":
		return lastStatusWrite(pod) // the kubelet rejected it, and wrote nothing but a reason
	}
	return time.Time{}
}

func transition(pod *corev1.Pod, conditionType corev1.PodConditionType, status corev1.ConditionStatus) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType && condition.Status == status {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// lastStatusWrite is no earlier than the write that made the phase final.
func lastStatusWrite(pod *corev1.Pod) (at time.Time) {
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil {
			at = evidence.Latest(at, entry.Time.Time)
		}
	}
	return at
}
