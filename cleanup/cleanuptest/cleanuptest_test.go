package cleanuptest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/ttl"
)

func ExampleCluster_Judge() {
	created := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "token", CreationTimestamp: metav1.NewTime(created)}}

	for _, later := range []time.Duration{5 * time.Hour, 25 * time.Hour} {
		cluster := cleanuptest.Cluster{Now: created.Add(later)}
		fmt.Println(cluster.Judge(context.Background(), cleanup.OlderThan(24*time.Hour), secret))
	}
	// Output:
	// keep: created 5h ago, due in 19h <nil>
	// match: created 25h ago (limit 24h) <nil>
}

func TestPlanAppliesSelectorsScopeAndMarks(t *testing.T) {
	marked := testcluster.Pod("ci", "marked", corev1.PodFailed, time.Hour)
	marked.Labels = map[string]string{cleanup.KeepMark: "true"}
	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{
		marked, testcluster.Pod("ci", "failed", corev1.PodFailed, time.Hour),
		testcluster.Pod("ci", "running", corev1.PodRunning, time.Hour), testcluster.Pod("kube-system", "system", corev1.PodFailed, time.Hour),
	}}
	pipeline := cleanup.Pipeline{
		Scope: cleanup.AllNamespaces(), Selector: cleanup.Query{Resource: "po", Fields: "status.phase=Failed"},
		Predicate: cleanup.CascadeGuard(), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}

	for _, task := range []cleanup.Task{pipeline, cleanup.Sequence{Steps: []cleanup.Step{{Name: "pods", Pipeline: pipeline}}}} {
		report, err := cluster.Plan(t.Context(), task)
		require.NoError(t, err)
		assert.Equal(t, map[string]cleanup.Outcome{"failed": cleanup.Planned, "marked": cleanup.Protected}, kubetest.Outcomes(report.Entries))
	}
	assert.Empty(t, marked.UID, "the caller's objects are not changed")
}

type sheep struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Shorn             bool `json:"shorn"`
}

func (s *sheep) DeepCopyObject() runtime.Object { return &sheep{s.TypeMeta, *s.DeepCopy(), s.Shorn} }

func TestCustomTypes(t *testing.T) {
	dolly := &sheep{ObjectMeta: kubetest.Meta("farm", "dolly"), Shorn: true}
	shorn := cleanup.Typed("sheep.example.com", func(_ context.Context, _ *cleanup.Pass, s *sheep) cleanup.Verdict {
		return cleanup.Match("shorn: %t", s.Shorn)
	})
	_, err := cleanuptest.Cluster{}.Judge(t.Context(), shorn, dolly)
	assert.ErrorContains(t, err, "set its TypeMeta, or the cluster's Scheme")

	kind := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Sheep"}
	cluster := cleanuptest.Cluster{Scheme: runtime.NewScheme(), Resources: []cleanup.APIResource{{Resource: "sheep.example.com", Kind: kind, Namespaced: true}}}
	cluster.Scheme.AddKnownTypeWithName(kind, &sheep{})
	verdict, err := cluster.Judge(t.Context(), shorn, dolly)
	require.NoError(t, err)
	assert.Equal(t, "match: shorn: true", verdict.String())
}

func TestAPredicateSeesOnlyWhatItDeclared(t *testing.T) {
	greedy := cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		_, err := cleanup.As[*corev1.Pod](item)
		return cleanup.Unknown("%v", err)
	})
	verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), greedy, testcluster.Pod("ci", "pod", corev1.PodFailed, time.Hour))
	require.NoError(t, err)
	assert.Equal(t, "only the metadata of Pod ci/pod was read", verdict.Reason())
}

func TestConnectLetsASequenceAdvance(t *testing.T) {
	held := &corev1.ConfigMap{ObjectMeta: kubetest.Meta("ci", "held")}
	held.Finalizers = []string{"example.com/hold"}
	cluster, err := cleanuptest.Cluster{Objects: []cleanup.Object{held, &corev1.Secret{ObjectMeta: kubetest.Meta("ci", "later")}}}.Connect()
	require.NoError(t, err)
	pipeline := func(resource cleanup.Resource, deleter cleanup.Deleter) cleanup.Pipeline {
		return cleanup.Pipeline{Scope: cleanup.In("ci"), Selector: cleanup.Query{Resource: resource}, Predicate: cleanup.Everything(), Deleter: deleter}
	}
	remove := cleanup.Delete{Cascade: cleanup.Foreground}
	sequence := cleanup.Sequence{Steps: []cleanup.Step{{Name: "first", Pipeline: pipeline("cm", remove)}, {Name: "second", Pipeline: pipeline("secrets", remove)}}}
	outcomes := func(report *cleanup.Report, err error) map[string]cleanup.Outcome {
		require.NoError(t, err)
		return kubetest.Outcomes(report.Entries)
	}

	assert.Equal(t, map[string]cleanup.Outcome{"later": cleanup.Planned}, outcomes(pipeline("secrets", cleanup.ServerDryRun(remove)).Run(t.Context(), cluster)))
	assert.Equal(t, map[string]cleanup.Outcome{"held": cleanup.Terminating}, outcomes(sequence.Advance(t.Context(), cluster)))
	assert.Equal(t, map[string]cleanup.Outcome{"held": cleanup.Deleted}, outcomes(pipeline("cm", cleanup.Strip{AllFinalizers: true}).Run(t.Context(), cluster)))
	assert.Equal(t, map[string]cleanup.Outcome{"later": cleanup.Deleted}, outcomes(sequence.Advance(t.Context(), cluster)))
	assert.Empty(t, outcomes(sequence.Advance(t.Context(), cluster)))
}

func TestJudgeRanksAnObjectAmongTheOthers(t *testing.T) {
	old, recent := testcluster.Pod("ci", "old", corev1.PodFailed, time.Hour), testcluster.Pod("ci", "recent", corev1.PodFailed, time.Hour)
	old.CreationTimestamp, recent.CreationTimestamp = metav1.NewTime(time.Now().Add(-3*time.Hour)), metav1.NewTime(time.Now().Add(-2*time.Hour))
	surplus := ttl.KeepNewest(1, ttl.Siblings{Resource: cleanup.Pods, Among: cleanup.Everything(), PoolRest: true})

	verdict, err := cleanuptest.Cluster{Objects: []cleanup.Object{recent}}.Judge(t.Context(), surplus, old)

	require.NoError(t, err)
	assert.True(t, verdict.IsMatch(), verdict)
}
