package cleanup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestStripLeavesOthersEntriesThroughAConcurrentChange(t *testing.T) {
	w := newWorld(t)
	marked := w.configMap("marked", held("a.io/first", hold), labelled("ours", "1"), labelled("theirs", "1"), annotated("ours", "1"))
	w.configMap("clean")
	w.through(beforeFirstWrite(func() {
		w.Patch(t, marked, `{"metadata":{"finalizers":["b.io/new","a.io/first","`+hold+`"],"annotations":{"new":"1"}}}`)
	}))
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.Strip{Finalizers: []string{hold}, Labels: []string{"ours"}, Annotations: []string{"ours"}}

	assert.Equal(t, outcomes{"marked": cleanup.Planned}, kubetest.Outcomes(w.plan(pipeline).Entries))
	assert.Equal(t, outcomes{"marked": cleanup.Patched}, kubetest.Outcomes(w.run(pipeline).Entries))

	live := w.Live(t, marked)
	assert.Equal(t, []string{"b.io/new", "a.io/first"}, live.Finalizers)
	assert.Equal(t, map[string]string{"theirs": "1"}, live.Labels)
	assert.Equal(t, map[string]string{"new": "1"}, live.Annotations)
	assert.Empty(t, w.run(pipeline).Entries, "a second run has nothing to do")
}

func TestStripFinalizersOnlyAfterTerminatingForAWhile(t *testing.T) {
	w := newWorld(t)
	live, stuck := w.widget("live", held(hold)), w.widget("stuck", held(hold, "example.com/other"))
	require.NoError(t, w.Client.Delete(t.Context(), stuck))
	deleted := w.Live(t, stuck).DeletionTimestamp.Time
	clock := testingclock.NewFakePassiveClock(deleted.Add(20 * time.Minute))
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Clock = cleanup.Query{Resource: widgets}, clock
	pipeline.Deleter = cleanup.Strip{AllFinalizers: true, TerminatingFor: time.Hour}

	early := w.run(pipeline)
	assert.Empty(t, early.Entries)
	assert.Equal(t, 40*time.Minute, early.RequeueAfter())

	clock.SetTime(deleted.Add(time.Hour))
	assert.Equal(t, outcomes{"stuck": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
	w.AssertGone(t, stuck)
	assert.Equal(t, []string{hold}, w.Live(t, live).Finalizers)
}
