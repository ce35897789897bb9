package cleanup_test

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAGroupSharesListsAndEvidence(t *testing.T) {
	w := newWorld(t)
	w.configMap("a", labelled("rule", "a"))
	w.configMap("b", labelled("rule", "b"))
	stays := w.configMap("stays")
	var gathered atomic.Int32
	rule := func(name, labels string, predicate cleanup.Predicate) cleanup.Rule {
		pipeline := unguarded(w.deleteAll())
		pipeline.Selector = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: labels}
		pipeline.Predicate = cleanup.PredicateFunc(func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
			_, err := cleanup.Evidence(ctx, pass, "key", func(context.Context) (int32, error) { return gathered.Add(1), nil })
			assert.NoError(t, err)
			return predicate.Judge(ctx, pass, item)
		})
		return cleanup.Rule{Name: name, Pipeline: pipeline}
	}
	broken := rule("broken", "", cleanup.Everything())
	broken.Pipeline.Selector = cleanup.Query{Resource: "gadgets.example.com"}
	group := cleanup.Group{Rules: []cleanup.Rule{
		broken, rule("a", "rule=a", cleanup.Everything()), rule("b", "", cleanup.Name("a", "b")),
		rule("later", "", cleanup.OlderThan(time.Hour)),
	}}
	proxy := kubetest.NewProxy(t, w.asLeastPrivileged(group), nil)
	w.cluster = kubetest.Connect(t, proxy.Config)
	plan, _ := group.Plan(t.Context(), w.cluster)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 2, cleanup.Kept: 1}, plan.Counts)

	report, err := group.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, `rule "broken": `)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2, cleanup.Kept: 1}, report.Counts)
	for _, entry := range report.Entries {
		assert.Equal(t, entry.Name, entry.Rule)
	}
	assert.Equal(t, 2, proxy.Counts()["list configmaps"], "one for the plan and one for the run")
	assert.EqualValues(t, 2, gathered.Load())
	w.AssertKept(t, stays)

	group.Rules = group.Rules[1:]
	assert.Greater(t, w.run(group).RequeueAfter(), 50*time.Minute)
}

func TestAGroupsLimitCoversAllItsRules(t *testing.T) {
	w := newWorld(t)
	configMap, secret := w.configMap("a"), w.secret("b")
	secrets := w.deleteAll()
	secrets.Selector = cleanup.Objects(cleanup.Secrets, secret)
	group := cleanup.Group{Limit: cleanup.AtMost(1), Rules: []cleanup.Rule{{Name: "one", Pipeline: w.deleteAll()}, {Name: "two", Pipeline: secrets}}}

	_, err := group.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrRefused)
	w.AssertKept(t, configMap, secret)

	group.Rules[0].Pipeline.Limit = cleanup.AtMost(0)
	_, err = group.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, `rule "one": refused`)
	assert.NotErrorIs(t, err, cleanup.ErrRefused, "the other rule has written")
	w.AssertKept(t, configMap)
	w.AssertGone(t, secret)
}

func TestAFleetNamesItsClustersAndOutlivesOne(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	closed := httptest.NewServer(nil)
	closed.Close()
	fleet := cleanup.Fleet{Clusters: map[string]*cleanup.Cluster{"down": kubetest.Connect(t, &rest.Config{Host: closed.URL}), "up": w.cluster}}
	group := cleanup.Group{Rules: []cleanup.Rule{{Name: "one", Pipeline: w.deleteAll()}, {Name: "two", Pipeline: w.deleteAll()}}}

	report, err := fleet.Run(t.Context(), group)

	assert.ErrorContains(t, err, `cluster "down": `)
	assert.Len(t, report.Errors, 1)
	require.Len(t, report.Entries, 1)
	assert.Equal(t, "up", report.Entries[0].Cluster)
	w.AssertGone(t, victim)
}

func TestASavedPlanCanBeApplied(t *testing.T) {
	w := newWorld(t)
	planned := w.configMap("planned")
	plan := w.plan(w.deleteAll())
	later := w.configMap("later")
	document, err := json.Marshal(plan)
	require.NoError(t, err)
	var saved cleanup.Report
	require.NoError(t, json.Unmarshal(document, &saved))
	assert.Equal(t, plan.Entries, saved.Entries)

	_, err = w.deleteAll().Apply(t.Context(), w.cluster, &saved)

	require.NoError(t, err)
	w.AssertGone(t, planned)
	w.AssertKept(t, later)
}

func TestExplainNamesWhatStopsAnObject(t *testing.T) {
	w := newWorld(t)
	w.configMap("plain", labelled("app", "x"))
	w.configMap("kept", labelled("app", "x"), labelled(cleanup.KeepMark, "yes"))
	w.configMap("other")
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "app"}
	proxy := w.through(nil)
	explain := func(name string) string {
		explanation, err := pipeline.Explain(t.Context(), w.cluster, "cm", w.ns, name)
		require.NoError(t, err)
		return strings.ReplaceAll(explanation.String(), w.ns, "ns")
	}
	assert.Equal(t, "planned ConfigMap ns/plain: selected\n  match: selected", explain("plain"))
	assert.Contains(t, explain("kept"), "protected ConfigMap ns/kept: selected; has the keep mark kubesweep.io/keep")
	assert.Contains(t, explain("other"), "kept ConfigMap ns/other: the selector does not select it")
	pipeline.Scope = cleanup.In("elsewhere")
	assert.Contains(t, explain("plain"), "outside the scope")
	_, err := pipeline.Explain(t.Context(), w.cluster, "cm", w.ns, "absent")
	assert.ErrorContains(t, err, "does not exist")
	assert.Empty(t, proxy.Writes())
}
