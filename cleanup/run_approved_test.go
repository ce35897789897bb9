package cleanup_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func approve(task cleanup.Task, plan *cleanup.Report) cleanup.Task {
	return task.Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
		p.Approved = plan
		return p
	})
}

func TestOnlyWhatWasApprovedIsActedOn(t *testing.T) {
	w := newWorld(t)
	stale, selected := labelled("stale", "yes"), labelled("app", "web")
	w.configMap("same", stale, selected)
	gone, remade, changed, left, marked := w.configMap("gone", stale, selected), w.configMap("remade", stale, selected),
		w.configMap("changed", stale, selected), w.configMap("left", stale, selected), w.configMap("marked", stale, selected)
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Predicate, pipeline.Limit = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "app=web"}, cleanup.Labels("stale"), cleanup.AtMost(6)
	group := cleanup.Group{Rules: []cleanup.Rule{{Name: "stale", Pipeline: pipeline}}}
	plan := w.plan(group)
	require.NoError(t, w.Client.Delete(t.Context(), gone))
	require.NoError(t, w.Client.Delete(t.Context(), remade))
	successor, later := w.configMap("remade", stale, selected), w.configMap("later", stale, selected)
	w.Patch(t, changed, `{"metadata":{"labels":{"stale":null}}}`)
	w.Patch(t, left, `{"metadata":{"labels":{"app":null}}}`)
	w.Patch(t, marked, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)

	var told []string
	for _, entry := range w.run(approve(group, plan)).Entries {
		told = append(told, string(entry.Outcome)+" "+entry.Name+": "+entry.Reason)
	}

	assert.ElementsMatch(t, []string{
		"deleted same: labels match stale", "already-gone gone: was in the plan", "already-gone remade: was in the plan",
		"kept remade: labels match stale; but is not in the plan", "kept later: labels match stale; but is not in the plan",
		"kept changed: labels do not match stale; has changed since the plan", "kept left: was in the plan, but is no longer selected",
		"protected marked: labels match stale; has the keep mark kubesweep.io/keep; has changed since the plan",
	}, told)
	w.AssertKept(t, successor, later, changed, left, marked)
}

func TestAPlanApprovesNoMoreThanItShowed(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("stale", "yes"))
	labelling := w.deleteAll()
	labelling.Deleter = cleanup.Set{Labels: map[string]string{"seen": "yes"}}
	w.run(approve(w.deleteAll(), w.plan(labelling)))
	w.run(approve(cleanup.Group{Rules: []cleanup.Rule{{Name: "another", Pipeline: w.deleteAll()}}}, w.plan(w.deleteAll())))

	w.run(w.warning(0, nil))
	w.Patch(t, victim, `{"metadata":{"labels":null}}`)
	withdrawal := w.plan(w.warning(1, nil))
	require.Equal(t, 1, withdrawal.Counts[cleanup.Planned])
	w.Patch(t, victim, `{"metadata":{"labels":{"stale":"yes"}}}`)
	w.run(approve(w.warning(25, nil), withdrawal))

	w.AssertKept(t, victim)
}

func TestAMatchThatWasNotApprovedStopsASequence(t *testing.T) {
	w := newWorld(t)
	first, last, secrets := w.configMap("first"), w.secret("last"), w.deleteAll()
	secrets.Selector = cleanup.Query{Resource: cleanup.Secrets}
	sequence := cleanup.Sequence{Steps: []cleanup.Step{
		{Name: "settings", Pipeline: w.deleteAll(), Timeout: kubetest.Patience}, {Name: "secrets", Pipeline: secrets, Timeout: kubetest.Patience},
	}}
	plan, later := w.plan(sequence), w.configMap("later")

	_, err := approve(sequence, plan).Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "not started")
	w.AssertGone(t, first)
	w.AssertKept(t, later, last)
	require.NoError(t, w.Client.Delete(t.Context(), later))
	assert.Equal(t, outcomes{"first": "already-gone", "last": "deleted"}, kubetest.Outcomes(w.run(approve(sequence, plan)).Entries))
}
