package cleanup_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func (w world) teardownOf(parent client.Object) cleanup.Sequence {
	var sequence cleanup.Sequence
	for _, resource := range []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets} {
		pipeline := w.deleteAll()
		pipeline.Selector, pipeline.Predicate = cleanup.Query{Resource: resource}, cleanup.OwnedBy(parent)
		sequence.Steps = append(sequence.Steps, cleanup.Step{Name: string(resource), Pipeline: pipeline})
	}
	return sequence
}

func TestAnAdvanceWithNothingToDoCostsOneListAStep(t *testing.T) {
	w := newWorld(t)
	sequence := w.teardownOf(w.widget("parent"))
	sequence.Limit = cleanup.AtMost(10)
	var requests atomic.Int32
	w.through(func(_ kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		requests.Add(1)
		forward.ServeHTTP(w, r)
	})
	for range 2 {
		requests.Store(0)
		report, err := sequence.Advance(t.Context(), w.cluster)
		require.NoError(t, err)
		require.True(t, report.Done())
	}
	assert.EqualValues(t, len(sequence.Steps), requests.Load())
}

func TestAnAdvanceChecksEveryStepBeforeItsFirstWrite(t *testing.T) {
	w := newWorld(t)
	parent := w.widget("parent")
	first, second := w.configMap("first", w.ownedBy(parent)), w.secret("second", w.ownedBy(parent))
	sequence := w.teardownOf(parent)
	sequence.Limit = cleanup.AtMost(1)
	_, err := sequence.Advance(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "the limit is 1")

	w.asLeastPrivileged(sequence.Steps[0].Pipeline)
	_, err = sequence.Advance(t.Context(), w.cluster)
	assert.ErrorAs(t, err, new(*cleanup.PermissionError))
	w.AssertKept(t, first, second)
}

func TestAKeepMarkHoldsTheParentOrFreesTheChild(t *testing.T) {
	w := newWorld(t)
	parent := w.widget("parent")
	kept, helms := w.configMap("kept", w.ownedBy(parent), labelled(cleanup.KeepMark, "yes")), w.configMap("helms", w.ownedBy(parent), annotated("helm.sh/resource-policy", "keep"))
	sequence := w.teardownOf(parent)

	report, _ := sequence.Advance(t.Context(), w.cluster)
	assert.Equal(t, outcomes{"kept": cleanup.Protected, "helms": cleanup.Protected}, kubetest.Outcomes(report.Entries))
	assert.Equal(t, 10*time.Minute, report.RequeueAfter())

	freeing := sequence.Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
		p.Override.Parent, p.Override.KeepMarks = parent, []string{"helm.sh/resource-policy"}
		return p
	}).(cleanup.Sequence)
	w.asLeastPrivileged(freeing)
	report, err := freeing.Advance(t.Context(), w.cluster)
	require.NoError(t, err)
	assert.True(t, report.Done())
	assert.Equal(t, outcomes{"kept": cleanup.Patched, "helms": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	w.AssertGone(t, helms)

	witness := w.secret("witness", w.ownedBy(parent))
	require.NoError(t, w.Client.Delete(t.Context(), parent))
	w.AwaitGone(t, witness)
	assert.Empty(t, w.Live(t, kept).OwnerReferences)

	pipeline := w.deleteAll()
	pipeline.Override.KeepMarks = []string{"example.com/keep"}
	assert.ErrorIs(t, pipeline.Validate(), cleanup.ErrInvalid)
}
