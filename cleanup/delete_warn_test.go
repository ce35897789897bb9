package cleanup_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const warningKey = "warning.kubesweep.io/stale"

// warning warns of the stale ConfigMaps a day ahead, that many hours from now.
func (w world) warning(hours int, edit func(*cleanup.Warn)) cleanup.Pipeline {
	pipeline := w.deleteAll()
	warn := cleanup.Warn{Name: "stale", Period: 24 * time.Hour, Deleter: pipeline.Deleter}
	if edit != nil {
		edit(&warn)
	}
	pipeline.Predicate, pipeline.Deleter, pipeline.Clock = cleanup.Labels("stale"), warn, testingclock.NewFakePassiveClock(time.Now().Add(time.Duration(hours)*time.Hour))
	return pipeline
}

func TestNothingGoesBeforeItsOwnWarningHasRunOut(t *testing.T) {
	w := newWorld(t)
	stale := labelled("stale", "yes")
	victim, relabelled, rescued := w.configMap("victim", stale), w.configMap("relabelled", stale), w.configMap("rescued", stale)
	w.asLeastPrivileged(w.warning(0, nil))
	at := func(hours int) outcomes { return kubetest.Outcomes(w.run(w.warning(hours, nil)).Entries) }
	assert.Contains(t, w.plan(w.warning(0, nil)).Entries[0].Reason, "it gets a warning first")
	rehearsal := w.warning(0, nil)
	rehearsal.Deleter = cleanup.ServerDryRun(rehearsal.Deleter)
	assert.Equal(t, 3, w.run(rehearsal).Counts[cleanup.Planned])

	report := w.run(w.warning(0, nil))
	assert.Equal(t, 3, report.Counts[cleanup.Warned])
	assert.Contains(t, report.Entries[0].Reason, "to keep it, add the label kubesweep.io/keep=true")
	assert.InDelta(t, 24, report.RequeueAfter().Hours(), 0.1)

	copied := w.configMap("copied", stale, annotated(warningKey, w.Live(t, victim).Annotations[warningKey]))
	w.Patch(t, relabelled, `{"metadata":{"labels":null}}`)
	w.Patch(t, rescued, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	assert.Equal(t, outcomes{"victim": "warned", "copied": "warned", "relabelled": "patched", "rescued": "protected"}, at(23))

	w.Patch(t, relabelled, `{"metadata":{"labels":{"stale":"again"}}}`)
	w.Patch(t, rescued, `{"metadata":{"labels":{"kubesweep.io/keep":null}}}`)
	for _, other := range []func(*cleanup.Warn){func(w *cleanup.Warn) { w.Name = "other" }, func(w *cleanup.Warn) { w.Revision = "2" }, func(w *cleanup.Warn) { w.Period *= 2 }} {
		assert.Regexp(t, "warning first|due at", kubetest.Reasons(w.plan(w.warning(25, other)).Entries)["victim"])
	}
	assert.Equal(t, outcomes{"victim": "deleted", "copied": "warned", "relabelled": "warned", "rescued": "warned"}, at(25))
	w.AssertKept(t, copied, relabelled, rescued)

	var events corev1.EventList
	require.NoError(t, w.Client.List(t.Context(), &events, client.InNamespace(w.ns), client.MatchingFields{"involvedObject.name": "victim"}))
	require.Len(t, events.Items, 1)
	assert.Contains(t, events.Items[0].Message, "due at ")
}

// Users' clusters hold annotations like this one, so it must stay readable.
func TestAWarningOfVersion1IsHonoured(t *testing.T) {
	w := newWorld(t)
	for version, outcome := range map[int]cleanup.Outcome{1: cleanup.Deleted, 99: cleanup.Warned} {
		name := fmt.Sprint("v", version)
		victim := w.configMap(name, labelled("stale", "yes"))
		value := fmt.Sprintf(`{"version":%d,"uid":%q,"warned":"2020-01-01T00:00:00Z","due":"2020-01-02T00:00:00Z","note":""}`, version, victim.GetUID())
		w.Patch(t, victim, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, warningKey, value))
		assert.Equal(t, outcome, kubetest.Outcomes(w.run(w.warning(0, nil)).Entries)[name])
	}
}

func TestAWarningThatIsNotDeliveredStartsNoPeriod(t *testing.T) {
	w := newWorld(t)
	stale := labelled("stale", "yes")
	w.configMap("one", stale, labelled("team", "a"))
	w.configMap("two", stale, annotated("team", "a"))
	unlucky := w.configMap("three", stale, annotated("team", "<!channel>"))
	bodies := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&message))
		if bodies <- message.Text; strings.Contains(message.Text, "&lt;!channel&gt;") {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	webhook := cleanup.Webhook{URL: server.URL + "/s3cret", Slack: true}
	pipeline := w.warning(0, func(warn *cleanup.Warn) { warn.Notify, warn.OwnerKey = webhook.Notify, "team" })
	w.plan(pipeline)

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "its period has not started: the webhook answered 502")
	assert.Equal(t, outcomes{"one": cleanup.Warned, "two": cleanup.Warned, "three": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	assert.NotContains(t, w.Live(t, unlucky).Annotations, warningKey)
	require.Len(t, bodies, 2, "one message for each owner")
	assert.Contains(t, <-bodies+<-bodies, "2 objects of a\nConfigMap "+w.ns+"/one: ")

	require.NoError(t, webhook.Summarize(t.Context(), report))
	assert.Equal(t, "kubesweep: 1 failed, 2 warned, 1 error", <-bodies)
	server.Close()
	assert.NotRegexp(t, `s3cret|127\.0`, fmt.Sprintf("%v %+v", webhook.Summarize(t.Context(), report), webhook))
}

func TestAWarningPipelineMustSeeWhatStopsMatching(t *testing.T) {
	pipeline := world{ns: "a"}.warning(0, nil)
	assert.ErrorContains(t, cleanup.Sequence{Steps: []cleanup.Step{{Name: "a", Pipeline: pipeline}}}.Validate(), "cannot warn")
	pipeline.Selector = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "stale"}
	assert.ErrorContains(t, pipeline.Validate(), "move its label selector")
}
