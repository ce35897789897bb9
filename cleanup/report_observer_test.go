package cleanup_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestEventsAreForWritesOnly(t *testing.T) {
	w := newWorld(t)
	w.configMap("gone")
	w.configMap("held", held(hold))
	w.configMap("marked", labelled(cleanup.KeepMark, "true"))
	recorder := events.NewFakeRecorder(10)
	pipeline := w.deleteAll()
	pipeline.Observers, pipeline.Workers = []cleanup.Observer{cleanup.Events{Recorder: recorder}}, 1

	w.plan(pipeline)
	assert.Empty(t, recorder.Events)
	w.run(pipeline)
	w.run(pipeline)

	require.Len(t, recorder.Events, 2)
	assert.Equal(t, "Normal Deleted ConfigMap "+w.ns+"/gone: selected", <-recorder.Events)
	assert.Contains(t, <-recorder.Events, "Normal Deleting ConfigMap "+w.ns+"/held")
}

func TestTheServerAcceptsAnEventWithALongReason(t *testing.T) {
	w := newWorld(t)
	parent := w.secret("parent")
	w.configMap("child")
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kubernetes.NewForConfigOrDie(w.Config).EventsV1()})
	require.NoError(t, broadcaster.StartRecordingToSinkWithContext(t.Context()))
	defer broadcaster.Shutdown()
	pipeline := w.deleteAll()
	pipeline.Predicate = always(cleanup.Match("%s", strings.Repeat("100%é", 400)))
	pipeline.Observers = []cleanup.Observer{cleanup.Events{Recorder: broadcaster.NewRecorder(scheme.Scheme, "test"), Regarding: parent}}

	w.run(pipeline)

	var list eventsv1.EventList
	kubetest.Eventually(t, "the Event is stored", func() bool {
		require.NoError(t, w.Client.List(t.Context(), &list, client.InNamespace(w.ns)))
		return len(list.Items) == 1
	})
	assert.Equal(t, parent.GetUID(), list.Items[0].Regarding.UID)
	assert.Equal(t, "child", list.Items[0].Related.Name)
	assert.Contains(t, list.Items[0].Note, "100%é100%é")
}

type panicking struct{}

func (panicking) Observe(context.Context, cleanup.Observation) { panic("in Observe") }

func (panicking) Finish(context.Context, *cleanup.Report) { panic("in Finish") }

func TestAnObserversPanicFailsTheRunAndStopsNothing(t *testing.T) {
	w := newWorld(t)
	w.configMaps(2)
	recorder := events.NewFakeRecorder(2)
	pipeline := w.deleteAll()
	pipeline.Predicate, pipeline.Observers = always(cleanup.Match("a\x1b[2J\nb")), []cleanup.Observer{panicking{}, cleanup.Events{Recorder: recorder}}

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.EqualError(t, err, "the observer panicked: in Observe\nthe observer panicked: in Finish")
	assert.Equal(t, 2, report.Counts[cleanup.Deleted])
	assert.Contains(t, <-recorder.Events, `a\x1b[2J\nb`, "and an Event has no control characters")
}
