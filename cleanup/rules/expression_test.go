package rules

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func judgeWhen(t *testing.T, resource, when string, object cleanup.Object) cleanup.Verdict {
	file := parse(t, "  - name: a\n    resources: ["+resource+"]\n    when: >-\n      "+when)
	verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), file.rules[0].predicate, object)
	require.NoError(t, err)
	return verdict
}

var sized = &corev1.ConfigMap{
	ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a", Labels: map[string]string{"size": "9Gi", "team": "x"}},
	Data:       map[string]string{"text": strings.Repeat("a", 100_000)},
}

func TestWhatExpressionsCanSay(t *testing.T) {
	for _, when := range []string{
		`quantity(object.metadata.labels.size) < quantity("50Gi")`,
		`quantity("100Gi").isGreaterThan(quantity(object.metadata.labels.size)) && quantity("1").isLessThan(2)`,
		`quantity("100m") == quantity("0.1") && quantity("1Gi").compareTo(quantity("1024Mi")) == 0 && quantity(2) > 1`,
		`quantity("1k").add(24).sub(quantity("1Ki")).asInteger() == 0 && !isQuantity("1e999999999")`,
		`object.metadata.labels.exists(k, v, k == "team" && v == "x")`,
		`object.metadata.labels.map(k, k).sort() == ["size", "team"]`,
		`object.data.text.replace("a", "bb").split("").size() == 200000`,
		`lists.range(5000).map(i, string(i)).filter(s, s.endsWith("0")).size() == 500`,
		`["a", object.metadata.name].distinct().join("-") == "%s".format([[[object.metadata.name]].flatten()[0]])`,
		`sets.contains([object.metadata.name, "b"], ["a"])`,
	} {
		verdict := judgeWhen(t, "cm", when, sized)
		assert.True(t, verdict.IsMatch(), verdict)
	}
}

func TestNoFunctionBuildsWithoutBound(t *testing.T) {
	const text = "object.data.text"
	for _, when := range []string{
		`"a"` + strings.Repeat(`.replace("a", "aaaaaaaaaa")`, 10) + ` != ""`,
		text + `.replace("", ` + text + `) != ""`,
		text + `.split("").join(` + text + `) != ""`,
		`lists.range(9000).map(i, "%.999999f").join().format(lists.range(9000).map(i, 1.0)) != ""`,
		`lists.range(9000).map(i, ` + text + `.upperAscii()).size() > 0`,
		`lists.range(9000).transformMap(i, v, ` + text + ` + ` + text + `).size() > 0`,
		`lists.range(9000).map(i, ` + text + `.split("")).size() > 0`,
		`lists.range(9000000000).size() > 0`,
		`lists.range(90000).distinct().size() > 0`,
		`sets.contains(lists.range(90000), lists.range(90000))`,
		`[` + text + `]` + strings.Repeat(`.map(a, a + a + a + a)`, 10) + `.size() > 0`,
		`[[1]]` + strings.Repeat(`.map(a, a + a + a + a + a + a + a + a)`, 12) + `[0].reverse().size() > 0`,
		`[` + text + `]` + strings.Repeat(`.map(a, [a, a, a, a, a, a, a, a])`, 12) + `.flatten(12).size() > 0`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		verdict := judgeWhen(t, "cm", when, sized)
		runtime.ReadMemStats(&after)
		assert.Regexp(t, "^unknown: .*(cost limit exceeded|more than 10 MB)", verdict.String())
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(300<<20), when)
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	const applied = `object.metadata.annotations["` + corev1.LastAppliedConfigAnnotation + `"]`
	secret := kubetest.Record{Name: "shop"}.Secret("shop")
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: kubetest.SecretValue}
	for _, resource := range []string{"[secrets], includeControlled: true", `["*"], includeControlled: true`, "[releases.helm.sh]"} {
		for when, want := range map[string]string{
			`object.metadata.labels[` + applied + `] == ""`: "not shown for a Secret",
			`timestamp(` + applied + `) < now`:              "not shown for a Secret",
			`"a".matches("(" + ` + applied + `)`:            "not shown for a Secret",
			`object.metadata.labels.team == "a"`:            "no such key: team",
		} {
			file := parse(t, "  - {name: a, resources: "+resource+", when: '"+when+"'}")
			report, err := cleanuptest.Cluster{Objects: []cleanup.Object{secret}}.Plan(t.Context(), file.Group(cleanup.In("shop")))
			require.ErrorContains(t, err, "every candidate is unknown")
			require.Len(t, report.Entries, 1)
			assert.Contains(t, report.Entries[0].Reason, want)
			assert.NotContains(t, report.Entries[0].Reason+err.Error(), kubetest.SecretValue)
		}
	}
}
