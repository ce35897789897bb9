package command

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestWhatAnotherControllerStillWantsIsKept(t *testing.T) {
	env, ns := setUp(t)
	job := func(name string, edit func(*batchv1.Job)) {
		job := testcluster.Job(ns, name, batchv1.JobComplete, time.Hour)
		edit(job)
		require.NoError(t, testcluster.Create(t.Context(), client.WithFieldOwner(env.Client, name), job))
	}
	set, anchor := kubetest.Custom("jobset.example.com/v1", "JobSet", ns, "set"), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "anchor")}
	cronJob := &batchv1.CronJob{ObjectMeta: kubetest.Meta(ns, "nightly"), Spec: batchv1.CronJobSpec{Schedule: "@daily"}}
	cronJob.Spec.JobTemplate.Spec = testcluster.Job(ns, "", "", 0).Spec
	env.Create(t, set, anchor, cronJob)
	loosely := func(owner client.Object) func(*batchv1.Job) {
		return func(j *batchv1.Job) { env.Own(t, owner, j); j.OwnerReferences[0].Controller = nil }
	}
	job("controlled", func(j *batchv1.Job) { env.Own(t, set, j) })
	job("owned", loosely(set))
	job("anchored", loosely(anchor))
	job("scheduled", func(j *batchv1.Job) { env.Own(t, cronJob, j) })
	job("fleetagent", func(j *batchv1.Job) {
		j.Labels, j.Annotations = map[string]string{"objectset.rio.cattle.io/hash": "1a"}, map[string]string{"objectset.rio.cattle.io/id": "default-app"}
	})
	job("long-ttl", func(j *batchv1.Job) { j.Spec.TTLSecondsAfterFinished = new(int32(86400)) })
	job("short-ttl", func(j *batchv1.Job) { j.Spec.TTLSecondsAfterFinished = new(int32(60)) })
	for name, hook := range map[string]string{"presync": "PreSync", "skipped": "Skip"} {
		job(name, func(j *batchv1.Job) {
			j.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "app:batch/Job:x/y", "argocd.argoproj.io/hook": hook}
		})
	}

	plain := []string{"anchored", "presync", "scheduled", "short-ttl"}
	assert.Equal(t, plain, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json")))
	assert.Empty(t, deleted(t, kubetest.Run(t, New(), env.Config, "-n", ns, "-o", "json", "--strict")), "nor if the owner can be read")
	assert.Equal(t, []string{"controlled", "owned"}, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json", "--include-controlled")))
	assert.Equal(t, []string{"fleetagent", "skipped"}, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json", "--include-gitops")))
}

func TestAReplicaSetsFailedPodsGoOnRequest(t *testing.T) {
	env, ns := setUp(t)
	labels := map[string]string{"app": "web"}
	failed, recent, step := testcluster.Pod(ns, "failed", corev1.PodFailed, day), testcluster.Pod(ns, "recent", corev1.PodFailed, time.Minute), testcluster.Pod(ns, "step", corev1.PodFailed, day)
	replicas := &appsv1.ReplicaSet{ObjectMeta: kubetest.Meta(ns, "web"), Spec: appsv1.ReplicaSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: failed.Spec.Containers}},
	}}
	set := kubetest.Custom("jobset.example.com/v1", "JobSet", ns, "set")
	env.Create(t, replicas, set)
	env.Own(t, replicas, failed)
	env.Own(t, replicas, recent)
	env.Own(t, set, step)
	env.Create(t, failed, recent, step)

	assert.Empty(t, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json")))
	assert.Equal(t, []string{"failed"}, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json", "--delete-failed-pods-after=1h")))
}
