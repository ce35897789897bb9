package cleanup_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestNotYet(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	pipeline, refusals, delay := w.deleteAll(), 3, time.Hour
	pipeline.Deleter = cleanup.Then(deleterFunc{delete: func(_ context.Context, target *cleanup.Target) error {
		target.Note("saw %q, dry run %t", target.Verdict(), target.DryRun())
		if refusals--; refusals >= 0 {
			return fmt.Errorf("wrapped: %w", cleanup.NotYet(delay, "draining"))
		}
		return nil
	}}, pipeline.Deleter)
	sequence := cleanup.Sequence{Steps: []cleanup.Step{{Name: "first", Pipeline: pipeline}, {Name: "second", Pipeline: w.deleteAll()}}}

	report, err := sequence.Advance(t.Context(), w.cluster)
	require.NoError(t, err)
	assert.Equal(t, "planned ConfigMap "+w.ns+`/victim: selected; saw "match: selected", dry run false; not yet: draining`, fmt.Sprint(report.Entries[0]))
	assert.False(t, report.Done())
	assert.Greater(t, report.RequeueAfter(), 50*time.Minute)

	pipeline.Wait = kubetest.Patience
	_, err = pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "the wait is too short for ConfigMap")
	w.AssertKept(t, victim)

	delay = time.Millisecond
	assert.True(t, w.run(pipeline).Done(), "a run that waits comes back")
	w.AssertGone(t, victim)
}

func TestASideEffectRunsOnceAndOnlyForWhatStillMatches(t *testing.T) {
	const keep, touch = `{"metadata":{"labels":{"kubesweep.io/keep":"yes"}}}`, `{"data":{"a":"b"}}`
	for name, c := range map[string]struct {
		before, during string
		calls          int
		outcome        cleanup.Outcome
	}{
		"changed before": {before: touch, calls: 1, outcome: cleanup.Deleted},
		"changed during": {during: touch, calls: 1, outcome: cleanup.Deleted},
		"kept before":    {before: keep, calls: 0, outcome: cleanup.Protected},
		"kept during":    {during: keep, calls: 1, outcome: cleanup.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			victim := w.configMap("victim")
			w.through(beforeFirstWrite(func() { w.Patch(t, victim, cmp.Or(c.before, "{}")) }))
			pipeline, calls := w.deleteAll(), 0
			pipeline.Deleter = cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error {
				calls++
				w.Patch(t, victim, cmp.Or(c.during, "{}"))
				return nil
			}), pipeline.Deleter)

			report, err := pipeline.Run(t.Context(), w.cluster)

			assert.Equal(t, c.calls, calls)
			assert.Equal(t, outcomes{"victim": c.outcome}, kubetest.Outcomes(report.Entries))
			assert.Equal(t, c.outcome == cleanup.Failed, err != nil, err)
			assert.Equal(t, c.outcome == cleanup.Deleted, w.Live(t, victim) == nil)
		})
	}
}

func TestAFailedSideEffectKeepsTheObject(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { return errors.New("no bucket") }), pipeline.Deleter)
	_, err := pipeline.Run(t.Context(), w.cluster)
	assert.EqualError(t, err, "no bucket")

	pipeline.Deleter = cleanup.ServerDryRun(pipeline.Deleter)
	w.run(pipeline)
	w.AssertKept(t, victim)
}

func TestEscalate(t *testing.T) {
	w := newWorld(t)
	stuck, shared := w.configMap("stuck", held(hold)), w.configMap("shared", held(hold, "example.com/other"))
	w.configMap("plain")
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.Escalate{Cascade: cleanup.Background, After: time.Hour, Finalizers: []string{hold}}
	w.asLeastPrivileged(pipeline)

	report := w.run(pipeline)
	assert.Equal(t, outcomes{"plain": cleanup.Deleted, "stuck": cleanup.Terminating, "shared": cleanup.Terminating}, kubetest.Outcomes(report.Entries))
	assert.Greater(t, report.RequeueAfter(), 50*time.Minute)
	assert.Equal(t, []string{hold}, w.Live(t, stuck).Finalizers)

	pipeline.Deleter = cleanup.Escalate{Cascade: cleanup.Background, After: cleanup.Immediately, Finalizers: []string{hold}}
	assert.Equal(t, "selected; forced: removed finalizer "+hold, kubetest.Reasons(w.run(pipeline).Entries)["stuck"])
	w.AssertGone(t, stuck)
	assert.Equal(t, []string{"example.com/other"}, w.Live(t, shared).Finalizers)

	pipeline.Deleter, pipeline.Wait = cleanup.Escalate{Cascade: cleanup.Background, After: time.Second, Finalizers: []string{hold}}, kubetest.Patience
	pipeline.Predicate = cleanup.Name("late")
	late := w.configMap("late", held(hold))
	assert.True(t, w.run(pipeline).Done())
	w.AssertGone(t, late)
}
