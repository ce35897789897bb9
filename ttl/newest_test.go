package ttl_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/ttl"
)

const surplus, retained = "deleted: is not among the newest", "kept: is among the newest"

func (w world) jobOf(cronJob, name string, ended batchv1.JobConditionType, age time.Duration, finalizers ...string) *batchv1.Job {
	job := testcluster.Job(w.ns, name, ended, age)
	job.Finalizers = finalizers
	if cronJob != "" {
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: cronJob, UID: types.UID(cronJob), Controller: new(true)}}
	}
	w.Create(w.t, job)
	return job
}

func TestRunningAndTerminatingSiblingsFillNoPlace(t *testing.T) {
	w := newWorld(t)
	w.jobOf("a", "running", "", 0)
	require.NoError(t, w.Client.Delete(t.Context(), w.jobOf("a", "terminating", batchv1.JobComplete, time.Minute, "example.com/hold")))
	w.jobOf("a", "first", batchv1.JobFailed, time.Hour)
	w.jobOf("a", "second", batchv1.JobComplete, 2*time.Hour)
	w.jobOf("a", "third", batchv1.JobComplete, 3*time.Hour)
	w.jobOf("b", "only", batchv1.JobComplete, day)
	for name, age := range map[string]time.Duration{"loose-1": day, "loose-2": 2 * day, "loose-3": 3 * day} {
		w.jobOf("", name, batchv1.JobComplete, age)
	}

	siblings := ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything()}
	const loose = "kept: has no controller"
	want := pairs{
		"running": "kept: has not finished", "terminating": "kept", "first": retained, "second": retained, "third": surplus + " 2 of CronJob a",
		"only": retained, "loose-1": loose, "loose-2": loose, "loose-3": loose,
	}
	w.expect(cleanup.Jobs, ttl.KeepNewest(2, siblings), want)

	siblings.PoolRest = true
	delete(want, "third")
	want["loose-1"], want["loose-2"], want["loose-3"] = retained, retained, surplus
	w.expect(cleanup.Jobs, ttl.KeepNewest(2, siblings), want)
}

func TestKeepNewestByLabelAndClock(t *testing.T) {
	w := newWorld(t)
	for name, run := range map[string]struct {
		pipeline, result string
		age              time.Duration
	}{"new": {"web", "good", day}, "old": {"web", "good", 2 * day}, "newer-but-bad": {"web", "bad", time.Hour}, "other": {"db", "good", 9 * day}} {
		workflow := kubetest.Custom("example.com/v1", "Workflow", w.ns, name)
		workflow.SetLabels(pairs{"pipeline": run.pipeline, "result": run.result})
		workflow.Object["status"] = map[string]any{"finishedAt": time.Now().Add(-run.age).Format(time.RFC3339)}
		w.Create(t, workflow)
	}
	w.expect("workflows", ttl.KeepNewest(1, ttl.Siblings{
		Resource: "workflows.example.com", Among: cleanup.Labels("result=good"), Label: "pipeline", Since: ttl.Since{Field: "status.finishedAt"},
	}), pairs{"new": retained, "old": surplus + " 1 with pipeline=web", "newer-but-bad": "kept: labels do not match", "other": retained})
}

func TestAnIncompleteListOfSiblingsIsUnknown(t *testing.T) {
	w := newWorld(t)
	jobs := []*batchv1.Job{w.jobOf("a", "new", batchv1.JobComplete, time.Hour), w.jobOf("a", "old", batchv1.JobComplete, day)}
	w.config = kubetest.NewProxy(t, w.Config, failing("jobs", true)).Config

	seen, err := w.sweep(cleanup.Jobs, ttl.KeepNewest(1, ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything()}))
	assert.ErrorContains(t, err, "not today")
	assert.Contains(t, seen["old"], "unknown: cannot rank it")
	w.AssertKept(t, jobs[0], jobs[1])
}

func TestTiesBreakByNameInEachNamespace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cluster := cleanuptest.Cluster{Now: noon}
		for _, name := range rapid.Permutation([]string{"a", "b", "c", "d"}).Draw(t, "order") {
			for _, namespace := range []string{"one", "two"} {
				cluster.Objects = append(cluster.Objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(noon)}})
			}
		}
		n := rapid.IntRange(1, 5).Draw(t, "n")
		report, err := cluster.Plan(t.Context(), cleanup.Pipeline{
			Scope: cleanup.AllNamespaces(), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Deleter: cleanup.Delete{Cascade: cleanup.Background},
			Predicate: ttl.KeepNewest(n, ttl.Siblings{Resource: cleanup.ConfigMaps, Among: cleanup.Everything(), PoolRest: true}),
		})
		require.NoError(t, err)
		planned := []string{}
		for _, entry := range report.Entries {
			planned = append(planned, entry.Name)
		}
		oldest := []string{"a", "b", "c", "d"}[:max(4-n, 0)]
		require.Equal(t, slices.Repeat(oldest, 2), planned)
	})
}

func TestWhatTheSelectorLeavesOutFillsNoPlace(t *testing.T) {
	w := newWorld(t)
	for i, name := range []string{"1", "2", "3", "4"} {
		w.jobOf("", "other-"+name, batchv1.JobComplete, time.Minute)
		w.Patch(t, w.jobOf("", "mine-"+name, batchv1.JobComplete, time.Duration(i+1)*time.Hour), `{"metadata":{"labels":{"app":"mine"}}}`)
	}
	mine := cleanup.Query{Resource: cleanup.Jobs, Labels: "app=mine"}
	for name, selector := range map[string]cleanup.Selector{
		"labels":  mine,
		"kinds":   cleanup.Kinds{Resources: []cleanup.Resource{"job"}, Labels: "app=mine"},
		"names":   cleanup.Query{Resource: cleanup.Jobs, Names: cleanup.Only("mine-1", "mine-2", "mine-3", "mine-4")},
		"fields":  cleanup.Query{Resource: cleanup.Jobs, Fields: "metadata.name!=other-1,metadata.name!=other-2,metadata.name!=other-3,metadata.name!=other-4"},
		"overlap": cleanup.Union(mine, mine),
	} {
		plan, err := cleanup.Pipeline{
			Scope: cleanup.In(w.ns), Selector: selector, Deleter: cleanup.Delete{Cascade: cleanup.Background},
			Predicate: ttl.KeepNewest(3, ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything(), PoolRest: true}),
		}.Plan(t.Context(), kubetest.Connect(t, w.config))
		require.NoError(t, err)
		assert.Equal(t, map[string]cleanup.Outcome{"mine-4": cleanup.Planned}, kubetest.Outcomes(plan.Entries), name)
	}
}

func TestKeepOldestAndKeepNone(t *testing.T) {
	w := newWorld(t)
	w.jobOf("a", "running", "", 0)
	for name, age := range map[string]time.Duration{"new": time.Hour, "old": day, "older": 2 * day} {
		w.jobOf("a", name, batchv1.JobComplete, age)
	}
	siblings := ttl.Siblings{Resource: cleanup.Jobs, Among: cleanup.Everything()}
	const unfinished, oldest = "kept: has not finished", "kept: is among the oldest 2"
	w.expect(cleanup.Jobs, ttl.KeepOldest(2, siblings), pairs{"running": unfinished, "new": "deleted: is not among the oldest 2", "old": oldest, "older": oldest})
	w.expect(cleanup.Jobs, ttl.KeepNewest(0, siblings), pairs{"running": unfinished, "old": surplus, "older": surplus})
}
