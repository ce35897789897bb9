package backup_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/undo"
	"github.com/kubesweep/kubesweep/ttl"
)

func TestTheLatestRunIsTheLastThatChangedSomething(t *testing.T) {
	w := newWorld(t)
	cluster := kubetest.Connect(t, w.Config)
	for i := range 6 {
		_, err := w.backup.Wrap(w.deleting(cleanup.ConfigMaps, w.configMap(fmt.Sprint("cm-", i)).Name)).Run(t.Context(), cluster)
		require.NoError(t, err)
		_, err = w.backup.Close()
		require.NoError(t, err)
	}
	_, err := w.backup.Wrap(w.deleting(cleanup.ConfigMaps, w.configMap("stays").Name)).Run(t.Context(), kubetest.Connect(t, w.refusing("delete", "configmaps")))
	require.Error(t, err)

	_, err = w.tryRestore(backup.Restore{})
	assert.ErrorIs(t, err, cleanup.ErrInvalid)
	assert.ErrorContains(t, err, "the folder has 7 runs")
	assert.Equal(t, outcomes{"cm-5": backup.Restored}, kubetest.Outcomes(w.restore(backup.Restore{RunName: backup.LatestRun}).Entries))
	assert.Equal(t, outcomes{"cm-2": backup.Restored}, kubetest.Outcomes(w.restore(backup.Restore{Objects: []string{"cm/cm-2"}}).Entries))
}

func TestAHoldStopsOnlyTheRuleThatTookTheObject(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	run := func(task cleanup.Task) cleanup.Outcome {
		report, err := task.Wrap(w.backup.Wrap).Run(patiently(t), kubetest.Connect(t, w.Config))
		require.NoError(t, err)
		_, err = w.backup.Close()
		require.NoError(t, err)
		w.restore(backup.Restore{RunName: backup.LatestRun})
		return report.Entries[0].Outcome
	}
	rule := func(name string) cleanup.Task {
		return cleanup.Group{Rules: []cleanup.Rule{{Name: name, Pipeline: w.deleting(cleanup.ConfigMaps, "*")}}}
	}
	teardown := cleanup.Sequence{Steps: []cleanup.Step{{Name: "all", Pipeline: w.deleting(cleanup.ConfigMaps, "*")}}}

	assert.Equal(t,
		[]cleanup.Outcome{cleanup.Deleted, cleanup.Protected, cleanup.Deleted, cleanup.Deleted, cleanup.Deleted, cleanup.Protected, cleanup.Protected},
		[]cleanup.Outcome{run(rule("a")), run(rule("a")), run(rule("b")), run(teardown), run(teardown), run(rule("a")), run(rule("b"))})
	w.Patch(t, reread(w, victim), `{"metadata":{"labels":{"`+undo.HeldLabel+`":null}}}`)
	assert.Equal(t, cleanup.Deleted, run(rule("a")))
}

func TestRestoredObjectsKeepTheirPlaceAmongTheNewest(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		w.configMap(name)
	}
	pipeline := w.deleting(cleanup.ConfigMaps, "*")
	pipeline.Predicate = ttl.KeepNewest(2, ttl.Siblings{Resource: cleanup.ConfigMaps, Among: cleanup.Everything(), PoolRest: true})
	w.sweep(pipeline)
	last := reread(w, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "d")}).CreationTimestamp
	kubetest.Eventually(t, "a new object would be the newest", func() bool { return metav1.Now().Sub(last.Time) > time.Second })
	w.restore(backup.Restore{})

	assert.Equal(t, outcomes{"a": cleanup.Protected, "b": cleanup.Protected}, kubetest.Outcomes(w.sweep(pipeline).Entries))
}

func TestClustersAreToldApartByTheBestEvidence(t *testing.T) {
	direct := cleanup.Origin{UID: "1", Server: "https://a/", CA: "x"}
	for other, same := range map[cleanup.Origin]bool{
		{UID: "1", Server: "https://proxy/c-1"}:    true,
		{UID: "2", Server: "https://a/", CA: "x"}:  false,
		{Server: "https://10.0.0.1:443/", CA: "x"}: true,
		{Server: "https://a/", CA: "y"}:            false,
		{Server: "https://a/c-2", CA: "x"}:         false,
		{Server: "https://a/"}:                     true,
		{Server: "https://b/"}:                     false,
	} {
		assert.Equal(t, same, direct.SameCluster(other), other)
	}
}

func TestWhatARunStoppedShortOfIsHeldToo(t *testing.T) {
	w := newWorld(t)
	survivor, pipeline := w.configMap("survivor"), w.deleting(cleanup.ConfigMaps, "*")
	stopping := pipeline
	stopping.Deleter = cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { return assert.AnError }), pipeline.Deleter)
	_, err := w.try(stopping)
	require.ErrorIs(t, err, assert.AnError)

	w.restore(backup.Restore{})

	w.sweep(pipeline)
	w.AssertKept(t, survivor)
}
