package testcluster

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create creates an object. No kubelet or Job controller runs, so for a Job or a Pod it then
// writes the status that the object was given.
func Create(ctx context.Context, c client.Client, object client.Object) error {
	var restoreStatus func()
	switch object := object.(type) {
	case *batchv1.Job:
		if status := *object.Status.DeepCopy(); status.StartTime != nil {
			restoreStatus = func() { object.Status = status }
		}
	case *corev1.Pod:
		if status := *object.Status.DeepCopy(); status.Phase != "" {
			restoreStatus = func() { status.QOSClass = object.Status.QOSClass; object.Status = status }
		}
	}
	err := c.Create(ctx, object)
	if err == nil && restoreStatus != nil {
		restoreStatus()
		err = c.Status().Update(ctx, object)
	}
	if err != nil {
		return fmt.Errorf("create %T %s: %w", object, object.GetName(), err)
	}
	return nil
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "work", Image: "example.com/work:1"}}}
}

// Job is a Job that ended that long ago with condition Complete or Failed, or that still runs if
// the condition is empty.
func Job(namespace, name string, ended batchv1.JobConditionType, ago time.Duration) *batchv1.Job {
	at := metav1.NewTime(time.Now().Add(-ago))
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: podSpec()}},
		Status:     batchv1.JobStatus{StartTime: new(metav1.NewTime(at.Add(-time.Minute)))},
	}
	var conditions []batchv1.JobConditionType
	switch ended {
	case batchv1.JobComplete:
		job.Status.Succeeded, job.Status.CompletionTime = 1, &at
		conditions = append(conditions, batchv1.JobSuccessCriteriaMet, ended)
	case batchv1.JobFailed:
		job.Status.Failed = 1
		conditions = append(conditions, batchv1.JobFailureTarget, ended)
	default:
		job.Status.Active = 1
	}
	for _, condition := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: at})
	}
	return job
}

// Pod is a Pod that entered a phase that long ago. A pending one is unschedulable.
func Pod(namespace, name string, phase corev1.PodPhase, ago time.Duration) *corev1.Pod {
	at := metav1.NewTime(time.Now().Add(-ago))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: podSpec(), Status: corev1.PodStatus{Phase: phase}}
	container := corev1.ContainerStatus{Name: "work", Image: pod.Spec.Containers[0].Image}
	switch phase {
	case corev1.PodPending:
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: at}}
		return pod
	case corev1.PodRunning:
		container.State.Running = &corev1.ContainerStateRunning{StartedAt: at}
	case corev1.PodSucceeded:
		container.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: at}
	default:
		container.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: at, ExitCode: 1}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	return pod
}

// PodOf is a [Pod] with the labels and the owner reference that the Job controller gives it.
func PodOf(job *batchv1.Job, name string, phase corev1.PodPhase, ago time.Duration) *corev1.Pod {
	pod := Pod(job.Namespace, name, phase, ago)
	pod.Labels = job.Spec.Template.DeepCopy().Labels
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	return pod
}
