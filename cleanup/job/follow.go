package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/apistatus"
)

const (
	pollInterval = 500 * time.Millisecond
	// contactLostAfter is how long reads may keep failing before the launcher stops following.
	contactLostAfter = 30 * time.Second
)

type progress int

const (
	pending progress = iota
	started
	succeeded
)

// sighting is what one look at the Job and its Pods shows.
type sighting struct {
	progress progress
	trouble  *Error
	// final is false for trouble that may pass, such as one failed pull.
	final bool
}

// await polls until the Job has come as far as the goal, or cannot.
func (a *attempt) await(ctx context.Context, goal progress) error {
	ctx, cancel := context.WithTimeoutCause(ctx, a.deadline+time.Minute, errors.New("the Job has outlived its deadline: is the Job controller running?"))
	defer cancel()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()

	var trouble *Error
	var troubleSince time.Time
	for lastContact := time.Now(); ; {
		seen, err := a.look(ctx)
		switch {
		case errors.Is(err, errJobGone):
			return fmt.Errorf("follow %s: %w", refOf(a.job), err)
		case apierrors.IsForbidden(err) || (err != nil && time.Since(lastContact) > contactLostAfter):
			if goal > started {
				err = fmt.Errorf("%w: %w", ErrContactLost, err)
			}
			return fmt.Errorf("follow %s: %w", refOf(a.job), err)
		case err != nil:
		case seen.final:
			return seen.trouble
		case seen.progress >= goal:
			return nil
		case seen.trouble == nil:
			lastContact, trouble = time.Now(), nil
		default:
			// The first words are kept: a back-off that follows a failed pull may not repeat its cause.
			if lastContact = time.Now(); trouble == nil || trouble.Cause != seen.trouble.Cause {
				trouble, troubleSince = seen.trouble, lastContact
			}
			if time.Since(troubleSince) >= a.patience() {
				return a.explain(ctx, trouble)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("follow %s: %w", refOf(a.job), context.Cause(ctx))
		case <-ticker.C:
		}
	}
}

func (a *attempt) look(ctx context.Context) (sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, contactLostAfter)
	defer cancel()
	job, err := a.api.batch.Jobs(a.job.Namespace).Get(ctx, a.job.Name, metav1.GetOptions{})
	if apistatus.IsAbsent(err, a.job.Name) || (err == nil && job.UID != a.job.UID) {
		return sighting{}, errJobGone
	} else if err != nil {
		return sighting{}, err
	}
	list, err := a.api.core.Pods(job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(job.Spec.Selector)})
	if err != nil {
		return sighting{}, err
	}
	pods := list.Items
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	var seen sighting
	var death string
	for _, pod := range slices.DeleteFunc(slices.Clone(pods), wasEvicted) {
		if state := a.programState(pod); state.Running != nil || state.Terminated != nil {
			a.lastPod, death = pod.Name, cmp.Or(describeDeath(state.Terminated), death)
		}
		if seen = a.lookAtPod(pod); seen.final {
			return seen, nil
		}
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return sighting{progress: succeeded}, nil
		case condition.Type == batchv1.JobFailed && (death == "" || condition.Reason == batchv1.JobReasonDeadlineExceeded):
			return sighting{trouble: a.failure(Failed, condition.Message), final: true}, nil
		case condition.Type == batchv1.JobFailed:
			return sighting{trouble: a.failure(Failed, death), final: true}, nil
		}
	}
	if len(pods) == 0 {
		if messages := a.eventMessages(ctx, job.UID, "FailedCreate"); len(messages) > 0 {
			seen.trouble = a.failure(PodRefused, messages[len(messages)-1])
		}
	}
	return seen, nil
}

// wasEvicted is true of a Pod that the Job replaces, however it ended.
func wasEvicted(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}

func (a *attempt) lookAtPod(pod corev1.Pod) sighting {
	// The phase lags the container. Stopping the Job before it would delete the Pod, log and all.
	over := pod.Status.Phase == corev1.PodFailed
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return sighting{trouble: a.failure(Unschedulable, condition.Message)}
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun") {
			return sighting{trouble: a.failure(StartFailed, ended.Reason+": "+ended.Message), final: over}
		}
		if waiting := status.State.Waiting; waiting != nil {
			a.waitingPod = pod.UID
			switch detail := waiting.Reason + ": " + waiting.Message; waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
				return sighting{trouble: a.failure(PullFailed, detail)}
			case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
				return sighting{trouble: a.failure(StartFailed, detail)}
			}
		}
	}
	switch state := a.programState(pod); {
	case state.Running != nil || (state.Terminated != nil && state.Terminated.ExitCode == 0):
		return sighting{progress: started}
	case state.Terminated != nil && slices.Contains(orderlyFailures(), state.Terminated.ExitCode):
		return sighting{trouble: a.failure(Failed, describeDeath(state.Terminated)), final: over}
	}
	return sighting{}
}

// explain adds the cause to a pull's back-off, which older kubelets give only in an Event.
func (a *attempt) explain(ctx context.Context, trouble *Error) *Error {
	if strings.HasPrefix(trouble.Detail, "ImagePullBackOff") && !strings.Contains(trouble.Detail, "ErrImagePull") {
		for _, message := range a.eventMessages(ctx, a.waitingPod, "Failed") {
			if strings.HasPrefix(message, "Failed to pull") {
				return a.failure(PullFailed, message)
			}
		}
	}
	return trouble
}

// eventMessages is a help to diagnosis only, so a failed read gives none.
func (a *attempt) eventMessages(ctx context.Context, object types.UID, reason string) (messages []string) {
	selector := fields.Set{"involvedObject.uid": string(object), "reason": reason}.String()
	events, err := a.api.core.Events(a.job.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil
	}
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

func (a *attempt) programName() string { return a.job.Spec.Template.Spec.Containers[0].Name }

// programState goes by name, since admission may have put a sidecar first.
func (a *attempt) programState(pod corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == a.programName() {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func describeDeath(ended *corev1.ContainerStateTerminated) string {
	if ended == nil || ended.ExitCode == 0 {
		return ""
	}
	death := fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason)
	if log := strings.TrimSpace(ended.Message); log != "" {
		death += ": " + log[strings.LastIndex(log, "\n")+1:]
	}
	return death
}
