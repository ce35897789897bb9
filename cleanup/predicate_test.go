package cleanup_test

import (
	"context"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestTruthTables(t *testing.T) {
	values := []cleanup.Predicate{always(cleanup.Match("m")), always(cleanup.Keep("k")), always(cleanup.Unknown("u"))}
	letter := func(predicate cleanup.Predicate) string {
		return predicate.Judge(t.Context(), nil, cleanup.Item{}).String()[:1]
	}
	var all, anyOf, not strings.Builder
	for _, a := range values {
		not.WriteString(letter(cleanup.Not(a)))
		for _, b := range values {
			all.WriteString(letter(cleanup.All(a, b)))
			anyOf.WriteString(letter(cleanup.Any(a, b)))
		}
	}
	assert.Equal(t, "mku"+"kkk"+"uku", all.String())
	assert.Equal(t, "mmm"+"mku"+"muu", anyOf.String())
	assert.Equal(t, "kmu", not.String())
	assert.Equal(t, "u", letter(cleanup.All()), "even if nobody validated it")
}

func TestPredicates(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	owner := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly", UID: "owner"}}
	namesake := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly", UID: "successor"}}
	job := testcluster.Job("ci", "build-1", batchv1.JobComplete, time.Hour)
	job.CreationTimestamp, job.Labels, job.Annotations = metav1.NewTime(now.Add(-3*time.Hour)), map[string]string{"app": "web"}, map[string]string{"note": "hunter2"}
	job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, batchv1.SchemeGroupVersion.WithKind("CronJob"))}

	for want, predicate := range map[string]cleanup.Predicate{
		"match: labels match app=web,tier!=db":         cleanup.Labels("app=web,tier!=db"),
		"keep: labels do not match app in (db)":        cleanup.Labels("app in (db)"),
		"match: has annotation note":                   cleanup.HasAnnotation("note"),
		`keep: annotation note is none of ["x"]`:       cleanup.Annotation("note", "x"),
		"keep: has no annotation other":                cleanup.HasAnnotation("other"),
		"match: name matches build-*":                  cleanup.Name("test-*", "build-*"),
		`keep: name matches none of ["build"]`:         cleanup.Name("build"),
		"match: created 3h ago (limit 3h)":             cleanup.OlderThan(3 * time.Hour),
		"match: created 3h ago":                        cleanup.OlderThan(cleanup.Immediately),
		"keep: created 3h ago, due in 5h":              cleanup.OlderThan(8 * time.Hour),
		"keep: created, and no period is set for that": cleanup.OlderThan(0),
		"match: condition Complete is True":            cleanup.Condition("Complete", metav1.ConditionTrue),
		"keep: condition Complete is True":             cleanup.Condition("Complete", metav1.ConditionFalse),
		"match: owned by nightly":                      cleanup.OwnedBy(owner),
		"keep: not owned by nightly":                   cleanup.OwnedBy(namesake),
		"keep: controlled by CronJob nightly":          cleanup.NoController(),
		"match: is a Job":                              cleanup.Is("pods", "job"),
		"keep: is a Job":                               cleanup.Is(cleanup.Pods),
		"match: selected":                              cleanup.ByResource{cleanup.Pods: cleanup.NoController(), cleanup.AnyResource: cleanup.Everything()},
	} {
		verdict, err := cleanuptest.Cluster{Now: now}.Judge(t.Context(), predicate, job)
		require.NoError(t, err)
		assert.Equal(t, want, verdict.String())
	}

	for _, unset := range []time.Time{{}, time.Unix(0, 0), time.Unix(1, 0)} {
		job.CreationTimestamp = metav1.NewTime(unset)
		verdict, err := cleanuptest.Cluster{Now: now}.Judge(t.Context(), cleanup.OlderThan(time.Hour), job)
		require.NoError(t, err)
		assert.True(t, verdict.IsUnknown(), verdict)
	}
}

func TestAConditionOfAnOlderGenerationIsUnknown(t *testing.T) {
	widget := kubetest.Custom("example.com/v1", "Widget", "ci", "w")
	widget.SetGeneration(2)
	widget.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Done", "status": "True", "observedGeneration": int64(1)}}}
	verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), cleanup.Condition("Done", metav1.ConditionTrue), widget)
	require.NoError(t, err)
	assert.Equal(t, "unknown: condition Done describes an older generation", verdict.String())
}

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size"`
}

func (w *widget) DeepCopyObject() runtime.Object { return &widget{w.TypeMeta, *w.DeepCopy(), w.Size} }

func TestTypedTakesACustomResourcesOwnType(t *testing.T) {
	w := newWorld(t)
	for name, size := range map[string]any{"small": int64(1), "large": int64(9), "malformed": "nine"} {
		object := kubetest.Custom("example.com/v1", "Widget", w.ns, name)
		require.NoError(t, unstructured.SetNestedField(object.Object, size, "size"))
		w.add(object)
	}
	w.secret("secret")
	proxy := w.through(nil)
	pipeline := unguarded(w.deleteAll())
	pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{widgets, cleanup.Secrets}}
	pipeline.Predicate = cleanup.Typed(widgets, func(_ context.Context, _ *cleanup.Pass, w *widget) cleanup.Verdict {
		if w.Size > 5 {
			return cleanup.Match("large")
		}
		return cleanup.Keep("small")
	})

	assert.Equal(t, outcomes{"large": cleanup.Deleted, "malformed": cleanup.Undecided, "secret": cleanup.Undecided}, kubetest.Outcomes(w.run(pipeline).Entries))
	for _, request := range proxy.Requests() {
		wantsFull := request.Verb == "list" && request.Resource == "widgets"
		assert.Equal(t, !wantsFull, strings.Contains(request.Accept, "PartialObjectMetadata"), request)
	}
}

func TestADoubtfulObjectIsKeptAndHoldsNothingUp(t *testing.T) {
	w := newWorld(t)
	w.configMap("doubtful")
	doubt, keep, match := always(cleanup.Doubt("Pod a/b", "may be read")), always(cleanup.Keep("no")), cleanup.Everything()
	pipeline := w.deleteAll()
	for _, pipeline.Predicate = range []cleanup.Predicate{
		doubt, cleanup.Not(doubt), cleanup.All(match, doubt), cleanup.Not(cleanup.Any(keep, doubt)), cleanup.Not(cleanup.All(doubt, match)),
		cleanup.Not(always(cleanup.Match("may be read").WithGrade(cleanup.Doubtful))),
	} {
		report := w.run(pipeline)
		require.Len(t, report.Entries, 1)
		entry := report.Entries[0]
		assert.Equal(t, "kept doubtful may be read", fmt.Sprint(entry.Outcome, " ", entry.Grade, " ", entry.Reason))
		assert.True(t, report.Done())
	}
	pipeline.Predicate = cleanup.All(doubt, keep)
	assert.Empty(t, w.run(pipeline).Entries, "it would have stayed anyway")

	w.secret("later")
	sequence := w.inOrder("cm", "secrets")
	sequence.Steps[0].Pipeline.Predicate = doubt
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Kept: 1, cleanup.Deleted: 1}, w.run(sequence).Counts)
}

func TestNameAgreesWithPathMatch(t *testing.T) {
	for _, glob := range []string{"web", "web-*", "*-tmp", "w?b", "[uvw]eb", "we[a-c]", `web\-1`, `we\b`, "w*b*p", "*"} {
		for _, name := range []string{"web", "web-1", "web-tmp", "webs"} {
			want, _ := path.Match(glob, name)
			verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), cleanup.Name(glob), &corev1.ConfigMap{ObjectMeta: kubetest.Meta("a", name)})
			require.NoError(t, err)
			assert.Equal(t, want, verdict.IsMatch(), "%s on %s", glob, name)
		}
	}
}
