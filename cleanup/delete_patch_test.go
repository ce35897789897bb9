package cleanup_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAMergePatchIsAppliedOnce(t *testing.T) {
	w := newWorld(t)
	w.add(&corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "old"), Data: map[string]string{"token": "x"}})
	w.configMap("marked", labelled(cleanup.KeepMark, "true"))
	pipeline := w.deleteAll()
	pipeline.Deleter = cleanup.MergePatch(`{"data":{"token":null,"revoked":"yes"}}`)
	w.asLeastPrivileged(pipeline)

	assert.Equal(t, outcomes{"old": "patched", "marked": "protected"}, kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Equal(t, outcomes{"marked": "protected"}, kubetest.Outcomes(w.run(pipeline).Entries))

	pipeline.Deleter = cleanup.MergePatch(`{"noSuchField":1}`)
	assert.Contains(t, kubetest.Reasons(w.run(pipeline).Entries)["old"], "there was nothing to change")
	pipeline.Deleter = cleanup.Cordon()
	assert.Empty(t, w.run(pipeline).Entries)
	for _, mistaken := range []cleanup.MergePatch{"", "{}", "[]", "null"} {
		pipeline.Deleter = mistaken
		assert.ErrorIs(t, pipeline.Validate(), cleanup.ErrInvalid)
	}
}

func TestAnObjectThatNeverRestsIsDeletedByUID(t *testing.T) {
	w := newWorld(t)
	busy := w.configMap("busy")
	var writes atomic.Int64
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" {
			w.Patch(t, busy, `{"data":{"beat":"`+strconv.FormatInt(writes.Add(1), 10)+`"}}`)
		}
		forward.ServeHTTP(rw, r)
	})
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Predicate = cleanup.Objects(cleanup.ConfigMaps, busy), cleanup.All(cleanup.Name("b*"), cleanup.OlderThan(cleanup.Immediately))
	_, err := pipeline.Run(t.Context(), w.cluster)
	require.ErrorContains(t, err, "the object has changed")

	pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Background, ByUID: true}
	w.run(pipeline)
	w.AssertGone(t, busy)

	pipeline.Predicate = cleanup.All(pipeline.Predicate, cleanup.Not(cleanup.Labels("wanted")))
	assert.ErrorContains(t, pipeline.Validate(), "must rest on what cannot change")
}

func TestActingAndWaitingNeedNoWrite(t *testing.T) {
	w := newWorld(t)
	expired := w.add(&corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "expired"), Data: map[string]string{"location": "s3"}})
	var requests []string
	request, await := w.deleteAll(), w.deleteAll()
	await.Deleter, request.Deleter = cleanup.Await{}, cleanup.SideEffect(func(_ context.Context, item cleanup.Item) error {
		whole, err := cleanup.As[*corev1.ConfigMap](item)
		requests = append(requests, whole.Data["location"])
		return err
	})
	await.Limit, await.Observers = cleanup.AtMost(0), []cleanup.Observer{cleanup.ObserverFunc(func(ctx context.Context, seen cleanup.Observation) {
		if seen.Outcome == cleanup.Planned && !seen.DryRun {
			assert.NoError(t, w.Client.Delete(ctx, expired))
		}
	})}
	collector := cleanup.Sequence{Steps: []cleanup.Step{{Name: "request", Pipeline: request, Timeout: kubetest.Patience}, {Name: "await", Pipeline: await, Timeout: kubetest.Patience}}}
	rights, err := collector.Permissions()
	require.NoError(t, err)
	assert.Equal(t, rights, rights.ReadOnly())
	w.asLeastPrivileged(collector)
	rehearsal, limited := request, request
	rehearsal.Deleter, limited.Limit = cleanup.ServerDryRun(request.Deleter), cleanup.AtMost(0)
	assert.Equal(t, 1, w.run(rehearsal).Counts[cleanup.Planned])
	_, err = limited.Run(t.Context(), w.cluster)
	require.ErrorIs(t, err, cleanup.ErrRefused)

	report := w.run(collector)

	assert.Equal(t, []string{"s3"}, requests)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Handled: 1, cleanup.AlreadyGone: 1}, report.Counts)
	assert.True(t, report.Done())
}
