package evidence

import (
	"cmp"
	"context"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// JobEnd returns the true Complete or Failed condition of a Job, and when it became so. The type
// is empty while the Job is unfinished. Old servers allow both at once, which gives no time.
func JobEnd(job *batchv1.Job) (end batchv1.JobConditionType, at time.Time) {
	for _, condition := range job.Status.Conditions {
		if condition.Status != corev1.ConditionTrue || (condition.Type != batchv1.JobComplete && condition.Type != batchv1.JobFailed) {
			continue
		}
		if end != "" && end != condition.Type {
			return batchv1.JobFailed, time.Time{}
		}
		end, at = condition.Type, Latest(at, condition.LastTransitionTime.Time)
	}
	return end, at
}

// PodEnded reports whether a Pod's phase is final.
func PodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsMirror reports whether a Pod only shows a kubelet's static Pod.
func IsMirror(pod metav1.Object) bool {
	_, mirror := pod.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	return mirror
}

// JobRef is the Job that a Pod says it belongs to. Labels may give a name without a UID.
type JobRef struct {
	Namespace, Name string
	UID             types.UID
}

// JobOf reads a Pod's owner references, or else its labels.
func JobOf(pod metav1.Object) (JobRef, bool) {
	for _, owner := range pod.GetOwnerReferences() {
		if kubeapi.IsKind(owner.Kind, "Job") && strings.HasPrefix(owner.APIVersion, batchv1.GroupName+"/") {
			return JobRef{pod.GetNamespace(), owner.Name, owner.UID}, true
		}
	}
	labels := pod.GetLabels()
	name := cmp.Or(labels[batchv1.JobNameLabel], labels["job-name"])
	uid := cmp.Or(labels[batchv1.ControllerUidLabel], labels["controller-uid"])
	return JobRef{pod.GetNamespace(), name, types.UID(uid)}, name != ""
}

// JobState is what has become of a Pod's Job.
type JobState int

// The zero JobState, which comes with errors, is the one that keeps.
const (
	JobUnfinished JobState = iota
	JobFinished
	JobGone
)

// Jobs is the read behind [StateOf].
func Jobs() cleanup.Read { return cleanup.Read{Resource: cleanup.Jobs, Whole: true} }

type (
	// jobsKey names the index of one Job, or with its zero value that of all in the scope.
	jobsKey  types.NamespacedName
	jobIndex map[jobsKey]jobSummary

	jobSummary struct {
		uid   types.UID
		state JobState
	}
)

// StateOf looks a Job up in an index of all Jobs. It confirms an absence with a live read, since
// the Job may be newer than the index.
func StateOf(ctx context.Context, pass *cleanup.Pass, ref JobRef) (JobState, error) {
	named := jobsKey{Namespace: ref.Namespace, Name: ref.Name}
	for _, key := range []jobsKey{{}, named} {
		index, err := indexJobs(ctx, pass, key)
		if err != nil {
			return JobUnfinished, err
		}
		if job, found := index[named]; found && (ref.UID == "" || ref.UID == job.uid) {
			return job.state, nil
		}
	}
	if pass.Deleting(ref.UID) { // its cascade takes its Pods, which need no DELETE of their own
		return JobFinished, nil
	}
	return JobGone, nil
}

func indexJobs(ctx context.Context, pass *cleanup.Pass, key jobsKey) (jobIndex, error) {
	return cleanup.Evidence(ctx, pass, key, func(ctx context.Context) (jobIndex, error) {
		read, index := Jobs(), jobIndex{}
		if key.Name != "" {
			read.Namespace, read.Names = key.Namespace, cleanup.Only(key.Name)
		}
		return index, Each(ctx, pass, read, func(job *batchv1.Job) {
			summary := jobSummary{uid: job.UID}
			if end, _ := JobEnd(job); end != "" {
				summary.state = JobFinished
			}
			index[jobsKey{Namespace: job.Namespace, Name: job.Name}] = summary
		})
	})
}

// LivePods is the read behind [LivePodOf].
func LivePods() cleanup.Read {
	return cleanup.Read{Resource: cleanup.Pods, Fields: "status.phase!=Succeeded,status.phase!=Failed"}
}

type livePodsKey struct{}

// LivePodOf names one Pod of a Job that has not ended, or returns "".
func LivePodOf(ctx context.Context, pass *cleanup.Pass, job metav1.Object) (string, error) {
	index, err := cleanup.Evidence(ctx, pass, livePodsKey{}, func(ctx context.Context) (map[JobRef]string, error) {
		index := map[JobRef]string{}
		return index, Each(ctx, pass, LivePods(), func(pod cleanup.Object) {
			if ref, found := JobOf(pod); found {
				index[ref] = pod.GetName()
			}
		})
	})
	byName := JobRef{Namespace: job.GetNamespace(), Name: job.GetName()}
	return cmp.Or(index[JobRef{byName.Namespace, byName.Name, job.GetUID()}], index[byName]), err
}
