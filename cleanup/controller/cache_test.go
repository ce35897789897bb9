package controller_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/ttl"
)

func TestAnIdleRunTakesItsEvidenceFromTheCache(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	job := func(app string, hours int) *batchv1.Job {
		job := testcluster.Job(ns, fmt.Sprint(app, hours), batchv1.JobComplete, time.Duration(hours)*time.Hour)
		job.Labels = map[string]string{"app": app}
		env.Create(t, job)
		return job
	}
	kept := []client.Object{job("theirs", 1), job("theirs", 2), job("mine", 3), job("mine", 4)}
	jobs := controller.FromCache(env.Client, cleanup.Jobs, &batchv1.JobList{}, client.InNamespace(ns), client.MatchingLabels{"app": "mine"})
	noPodYet := controller.FromCache(env.Client, cleanup.Pods, &corev1.PodList{}, client.InNamespace(ns), client.HasLabels{"cached"})
	pipeline := cleanup.Pipeline{
		Scope: cleanup.In(ns), Selector: jobs, Cache: cleanup.Union(jobs, noPodYet), Deleter: cleanup.Delete{Cascade: cleanup.Background},
		Predicate: ttl.KeepNewest(2, ttl.Siblings{Resource: cleanup.Jobs, PoolRest: true, Among: ttl.Finished{Succeeded: cleanup.Immediately}}),
	}
	proxy := kubetest.NewProxy(t, env.Config, nil)
	run := func() map[string]cleanup.Outcome {
		report, err := pipeline.Run(t.Context(), kubetest.Connect(t, proxy.Config))
		require.NoError(t, err)
		return kubetest.Outcomes(report.Entries)
	}

	assert.Empty(t, run())
	assert.Empty(t, proxy.Requests())

	busy, _ := job("mine", 5), job("mine", 6)
	env.Create(t, testcluster.PodOf(busy, "running", corev1.PodRunning, time.Hour))
	assert.Equal(t, map[string]cleanup.Outcome{"mine6": cleanup.Deleted}, run(), "the server knows of the Pod, and another app's Jobs fill no place")
	env.AssertKept(t, append(kept, busy)...)
}
