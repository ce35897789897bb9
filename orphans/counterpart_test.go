package orphans_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/orphans"
)

// Each Widget stands for a Secret in three ways.
const pairedWidgets = `
{apiVersion: v1, kind: Secret, metadata: {name: here, labels: {id: "1"}}, type: one}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: here, labels: {secret: "1"}}, spec: {type: one}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: lost, labels: {secret: "2"}}, spec: {type: two}}
`

func joins() map[string]orphans.CounterpartGone {
	return map[string]orphans.CounterpartGone{
		"name":  {Resource: cleanup.Secrets},
		"label": {Resource: cleanup.Secrets, Key: orphans.Key{Label: "secret"}, CounterpartKey: orphans.Key{Label: "id"}},
		"field": {Resource: cleanup.Secrets, Key: orphans.Key{Field: "spec.type"}, CounterpartKey: orphans.Key{Field: "type"}},
	}
}

func TestCounterpartGone(t *testing.T) {
	for name, join := range joins() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(pairedWidgets)
			join.Grace = time.Hour
			w.expect(widgets, join, pairs{"here": "kept: .*Secret.* exists", "lost": "kept: .* is gone, but it was created .* due in"})
			join.Grace = 0
			w.expect(widgets, join, pairs{"here": "kept: .*Secret.* exists", "lost": "deleted: .*Secret.* is gone$"})
		})
	}
}

func TestACounterpartThatReturnsAfterTheListKeeps(t *testing.T) {
	for name, join := range joins() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(pairedWidgets)
			// It returns at the second read of Secrets, which is the one that confirms.
			var reads atomic.Int32
			w.through(func(request kubetest.Request, reply http.ResponseWriter, r *http.Request, forward http.Handler) {
				if request.Resource == "secrets" && reads.Add(1) == 2 {
					assert.NoError(t, w.Client.Create(t.Context(), &corev1.Secret{
						ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "lost", Labels: pairs{"id": "2"}}, Type: "two",
					}))
				}
				forward.ServeHTTP(reply, r)
			})
			w.expect(widgets, join, pairs{"here": "kept", "lost": "kept: .* exists"})
		})
	}
}

func TestAnEmptyListOfCounterpartsProvesNothing(t *testing.T) {
	w := newWorld(t)
	w.apply(pairedWidgets)
	const empty = "unknown: .*an empty list proves nothing"
	w.expect(widgets, orphans.CounterpartGone{Resource: cleanup.Services}, pairs{"here": empty, "lost": empty})
	w.expect(widgets, orphans.CounterpartGone{Resource: cleanup.Secrets, CounterpartKey: orphans.Key{Label: "misspelled"}}, pairs{"here": empty, "lost": empty})
	w.expect(widgets, orphans.CounterpartGone{Resource: cleanup.Secrets, Key: orphans.Key{Label: "misspelled"}}, pairs{"here": "unknown: has no misspelled", "lost": "unknown"})
	seen, err := w.sweep(cleanup.Query{Resource: widgets}, orphans.CounterpartGone{Resource: "gadgets.example.org", AllowEmpty: true})
	assert.ErrorIs(t, err, cleanup.ErrNotServed)
	assertSeen(t, pairs{"here": "unknown: .*not served", "lost": "unknown"}, seen)
	w.expect(widgets, orphans.CounterpartGone{Resource: cleanup.Services, AllowEmpty: true}, pairs{"here": "deleted", "lost": "deleted"})
}

func TestACounterpartInAnotherNamespace(t *testing.T) {
	w := newWorld(t)
	other := w.Namespace(t)
	w.Create(t, kubetest.Custom("v1", "ServiceAccount", other, other), kubetest.Custom("example.com/v1", "Widget", w.ns, other))
	for _, join := range []orphans.CounterpartGone{{Resource: cleanup.ServiceAccounts, Namespace: other}, {Resource: cleanup.ServiceAccounts, ClusterWide: true}} {
		w.Create(t, kubetest.Custom("example.com/v1", "Widget", w.ns, "lost"))
		w.expect(widgets, join, pairs{other: "kept", "lost": "deleted"})
	}
}

func TestAnAbsenceThatCannotBeConfirmedIsUnknown(t *testing.T) {
	w := newWorld(t)
	w.apply(pairedWidgets)
	w.through(refusing(func(r kubetest.Request) bool { return r.Verb == "get" && r.Resource == "secrets" }, forbidden()))
	seen, err := w.sweep(cleanup.Query{Resource: widgets}, joins()["name"])
	assert.Error(t, err)
	assertSeen(t, pairs{"here": "kept", "lost": "unknown: cannot confirm that Secret lost is gone"}, seen)
}
