package cleanup_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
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

	undone := w.configMap("undone", labelled("stale", "yes"))
	undone.SetAnnotations(map[string]string{warningKey: fmt.Sprintf(`{"version":1,"uid":%q,"warned":"2020-01-01T00:00:00Z","due":"2020-01-02T00:00:00Z"}`, undone.GetUID())})
	require.NoError(t, w.Client.Update(t.Context(), undone, client.FieldOwner("kubectl")))
	assert.Equal(t, cleanup.Warned, w.outcomesAt(0, nil)["undone"], "unless a rollback has brought it back")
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
	pipeline := w.warning(0, func(warn *cleanup.Warn) { warn.Notify = webhook.Notify })
	pipeline.OwnerKey = "team"
	w.plan(pipeline)

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "its period has not started: the webhook answered 502")
	assert.Equal(t, outcomes{"one": cleanup.Warned, "two": cleanup.Warned, "three": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	assert.NotContains(t, w.Live(t, unlucky).Annotations, warningKey)
	require.Len(t, bodies, 2, "one message for each owner")
	assert.Contains(t, <-bodies+<-bodies, "2 objects of a\nConfigMap "+w.ns+"/one: ")

	require.NoError(t, webhook.Summarize(t.Context(), report))
	assert.Regexp(t, "^kubesweep: 1 failed, 2 warned, 1 error\n.*the webhook answered 502", <-bodies)
	server.Close()
	assert.NotRegexp(t, `s3cret|127\.0`, fmt.Sprintf("%v %+v", webhook.Summarize(t.Context(), report), webhook))
}

func TestAWarningPipelineMustSeeWhatStopsMatching(t *testing.T) {
	pipeline := world{ns: "a"}.warning(0, nil)
	assert.ErrorContains(t, cleanup.Sequence{Steps: []cleanup.Step{{Name: "a", Pipeline: pipeline}}}.Validate(), "cannot warn")
	pipeline.Selector = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "stale"}
	assert.ErrorContains(t, pipeline.Validate(), "move its label selector")
}

func (w world) editWarning(object client.Object, edit func(string) string) {
	w.Patch(w.t, object, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, warningKey, edit(w.Live(w.t, object).Annotations[warningKey])))
}

func (w world) outcomesAt(hours int, edit func(*cleanup.Warn)) outcomes {
	return kubetest.Outcomes(w.run(w.warning(hours, edit)).Entries)
}

func TestAPostponedWarningThatIsPutBackHasAWholePeriod(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("stale", "yes"), annotated("a", "b"))
	w.run(w.warning(-1000, nil))
	old := regexp.MustCompile(`"due":"[^"]+"`).ReplaceAllString(w.Live(t, victim).Annotations[warningKey], `"due":"`+time.Now().Add(-900*time.Hour).UTC().Format(time.RFC3339)+`"`)

	w.editWarning(victim, func(string) string { return old })

	assert.Equal(t, outcomes{"victim": "warned"}, w.outcomesAt(23, nil))
	assert.Equal(t, outcomes{"victim": "deleted"}, w.outcomesAt(25, nil))
}

func TestAWarningThatIsNobodysIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("stale", "yes"))
	w.run(w.warning(0, nil))
	w.Patch(t, victim, `{"metadata":{"labels":null}}`)
	narrow := func(warn *cleanup.Warn) { warn.Labels = "stale" }
	assert.Empty(t, w.outcomesAt(1, narrow), "it belongs to the run without a selector")

	w.editWarning(victim, func(text string) string { return regexp.MustCompile(`,"check":"\w+"`).ReplaceAllString(text, "") })

	assert.Equal(t, outcomes{"victim": "patched"}, w.outcomesAt(1, narrow))
}

func TestOnlyItsOwnFailedReadKeepsAWarning(t *testing.T) {
	w := newWorld(t)
	w.configMap("victim", labelled("stale", "yes"))
	w.run(w.warning(0, nil))
	pipeline := w.warning(1, nil)
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: "absent.example.com"}, pipeline.Selector)
	pipeline.Predicate = cleanup.PredicateFunc(func(ctx context.Context, pass *cleanup.Pass, _ cleanup.Item) cleanup.Verdict {
		_, _ = cleanup.Evidence(ctx, pass, "sound", func(context.Context) (bool, error) {
			return true, nil
		})
		return cleanup.Unknown("has no such label")
	})

	report, err := pipeline.Run(t.Context(), w.cluster)

	require.ErrorIs(t, err, cleanup.ErrNotServed)
	assert.Contains(t, report.Entries[0].Reason, "its warning is withdrawn")
}

func TestAWithdrawnWarningThatIsPutBackDoesNotCount(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("stale", "yes"), annotated("a", "field that keeps managedFields from being empty"))
	w.run(w.warning(0, nil))
	old := w.Live(t, victim).Annotations[warningKey]
	assert.Regexp(t, `^{"version":1,"uid":".+","warned":".+","due":".+","note":"to keep it for another week, run: kubectl label .+","check":"[0-9a-f]{16}"}$`, old)
	w.Patch(t, victim, `{"metadata":{"labels":null}}`)
	w.run(w.warning(1, nil))

	w.Patch(t, victim, `{"metadata":{"labels":{"stale":"yes"}}}`)
	w.editWarning(victim, func(string) string { return old })

	assert.Equal(t, outcomes{"victim": "warned"}, w.outcomesAt(25, nil))
	assert.Equal(t, outcomes{"victim": "deleted"}, w.outcomesAt(50, nil))
}

func TestAnUndecidedObjectLosesItsWarningUnlessAReadFailed(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim", labelled("stale", "yes"))
	w.run(w.warning(0, nil))
	pipeline, secrets := w.warning(1, nil), cleanup.Read{Resource: cleanup.Secrets}
	pipeline.Predicate = cleanup.PredicateFunc(func(ctx context.Context, pass *cleanup.Pass, _ cleanup.Item) cleanup.Verdict {
		_, err := cleanup.Evidence(ctx, pass, secrets.Resource, func(ctx context.Context) (bool, error) {
			_, found, err := pass.Get(ctx, secrets, w.ns, "undeclared")
			return found, err
		})
		return cleanup.Unknown("%v", err)
	})
	_, err := pipeline.Run(t.Context(), w.cluster)
	require.Error(t, err)
	assert.Contains(t, w.Live(t, victim).Annotations, warningKey)

	pipeline.Predicate = always(cleanup.Unknown("no such key"))
	assert.Equal(t, outcomes{"victim": "unknown"}, kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Equal(t, outcomes{"victim": "warned"}, w.outcomesAt(25, nil))
}

func TestAnEditedDueTimeIsHonoured(t *testing.T) {
	w := newWorld(t)
	inTenDays := time.Now().AddDate(0, 0, 10).UTC().Format(time.DateOnly)
	objects := map[string]client.Object{}
	edits := map[string]string{"later": `"` + inTenDays + `"`, "flapping": `"` + inTenDays + `"`, "never": `"never"`, "broken": `never`, "sooner": `"2020-01-01"`}
	for name := range edits {
		objects[name] = w.configMap(name, labelled("stale", "yes"))
	}
	w.run(w.warning(0, nil))
	for name, due := range edits {
		w.editWarning(objects[name], func(text string) string {
			return regexp.MustCompile(`"due":"[^"]*"`).ReplaceAllString(text, `"due":`+due)
		})
	}
	w.Patch(t, objects["flapping"], `{"metadata":{"labels":null}}`)
	assert.Equal(t, outcomes{"later": "warned", "flapping": "patched", "never": "protected", "broken": "protected", "sooner": "warned"}, w.outcomesAt(1, nil))
	assert.NotContains(t, w.outcomesAt(2, nil), "flapping", "it is withdrawn once")
	w.Patch(t, objects["flapping"], `{"metadata":{"labels":{"stale":"yes"}}}`)

	revised := func(warn *cleanup.Warn) { warn.Revision = "2" }
	w.outcomesAt(3, revised)
	assert.Equal(t, outcomes{"later": "warned", "flapping": "warned", "never": "protected", "broken": "protected", "sooner": "deleted"}, w.outcomesAt(9*24, revised))
	assert.Equal(t, outcomes{"later": "deleted", "flapping": "deleted", "never": "protected", "broken": "protected"}, w.outcomesAt(12*24, revised))
}

func TestRunsForDifferentLabelsLeaveEachOthersWarnings(t *testing.T) {
	w := newWorld(t)
	stale := labelled("stale", "yes")
	a, b, moved := w.configMap("a", stale, labelled("team", "a")), w.configMap("b", stale, labelled("team", "b")), w.configMap("moved", stale, labelled("team", "a"))
	round := func(hours int) {
		for _, team := range []string{"team=a", "team=b"} {
			pipeline := w.warning(hours, func(warn *cleanup.Warn) { warn.Labels = team })
			pipeline.Predicate = cleanup.All(cleanup.Labels(team), pipeline.Predicate)
			w.run(pipeline)
		}
	}
	round(0)
	w.Patch(t, moved, `{"metadata":{"labels":{"team":"c"}}}`)
	round(1)
	w.Patch(t, moved, `{"metadata":{"labels":{"team":"a"}}}`)
	round(25)
	w.AssertGone(t, a, b)
	w.AssertKept(t, moved)
}

func TestAWarningAheadLetsAnObjectGoOnTime(t *testing.T) {
	w := newWorld(t)
	onTime, marked := w.configMap("on-time", labelled("stale", "yes")), w.configMap("marked", labelled("stale", "yes"), labelled(cleanup.KeepMark, "yes"))
	late, other := w.configMap("late"), w.configMap("other")
	run := func(hours int) *cleanup.Report {
		pipeline := w.warning(hours, func(warn *cleanup.Warn) { warn.Ahead = true })
		pipeline.Predicate = cleanup.All(cleanup.OlderThan(72*time.Hour+time.Minute), pipeline.Predicate)
		return w.run(pipeline)
	}
	assert.InDelta(t, 48, run(0).RequeueAfter().Hours(), 0.1)
	assert.Equal(t, outcomes{"on-time": "warned"}, kubetest.Outcomes(run(49).Entries))
	w.Patch(t, late, `{"metadata":{"labels":{"stale":"yes"}}}`)
	assert.Equal(t, outcomes{"on-time": "warned", "late": "warned"}, kubetest.Outcomes(run(72).Entries))
	assert.Equal(t, outcomes{"on-time": "deleted", "late": "warned", "marked": "protected"}, kubetest.Outcomes(run(74).Entries))
	w.AssertGone(t, onTime)
	w.AssertKept(t, marked, late, other)
}

func TestATenantHearsOfTheirNamespaceAndCanHoldIt(t *testing.T) {
	w := newWorld(t)
	namespace, account := &corev1.Namespace{ObjectMeta: kubetest.Meta("", w.ns)}, w.add(&corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "default")})
	w.Patch(t, namespace, `{"metadata":{"labels":{"stale":"yes"}}}`)
	at := func(days int) *cleanup.Report {
		pipeline := w.warning(24*days, nil)
		pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)}
		return w.run(pipeline)
	}
	at(0)
	var events corev1.EventList
	require.NoError(t, w.Client.List(t.Context(), &events, client.InNamespace(w.ns)))
	require.Len(t, events.Items, 1)
	command := regexp.MustCompile(`^due at \S+; to keep it for another week, run: kubectl label --overwrite serviceaccount/default (\S+)=(\S+) -n ` + w.ns + `;`).FindStringSubmatch(events.Items[0].Message)
	require.NotNil(t, command, events.Items[0].Message)

	w.Patch(t, account, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, command[1], command[2]))
	assert.Equal(t, outcomes{w.ns: "protected"}, kubetest.Outcomes(at(2).Entries))
	assert.Equal(t, outcomes{w.ns: "protected"}, kubetest.Outcomes(at(8).Entries))
	assert.Equal(t, outcomes{w.ns: "warned"}, kubetest.Outcomes(at(10).Entries))
	assert.Equal(t, outcomes{w.ns: "terminating"}, kubetest.Outcomes(at(12).Entries))
}

func TestAnOwnerIsNamedByTheObjectOrElseItsNamespace(t *testing.T) {
	w := newWorld(t)
	w.Patch(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", w.ns)}, `{"metadata":{"annotations":{"team":"platform"}}}`)
	w.configMap("inherited")
	own := w.configMap("own", labelled("team", "shop"))
	pipeline := w.deleteAll()
	pipeline.OwnerKey = "team"
	w.asLeastPrivileged(pipeline)

	entries := w.plan(pipeline).Entries

	assert.Equal(t, []string{"platform", "shop"}, []string{entries[0].Owner, entries[1].Owner})
	assert.Equal(t, own.GetCreationTimestamp().UTC(), entries[1].Created)
}

func TestOutsideItsWindowAMatchIsKeptWithItsWarning(t *testing.T) {
	w := newWorld(t)
	victim, rescued := w.configMap("victim", labelled("stale", "yes")), w.configMap("rescued", labelled("stale", "yes"))
	w.run(w.warning(0, nil))
	w.Patch(t, rescued, `{"metadata":{"labels":null}}`)
	unwarned, closed := w.configMap("unwarned", labelled("stale", "yes")), w.warning(25, nil)
	closed.Window = func(now time.Time) time.Time { return now.Add(3 * time.Hour) }

	report := w.run(closed)

	assert.Equal(t, outcomes{"victim": "kept", "unwarned": "kept", "rescued": "patched"}, kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["victim"], "outside its time window, which opens at ")
	assert.InDelta(t, 3, report.RequeueAfter().Hours(), 0.1)
	assert.NotContains(t, w.Live(t, unwarned).Annotations, warningKey)
	w.run(w.warning(28, nil))
	w.AssertGone(t, victim)
}

// nearlyOver always has a little time left, so that a test does not depend on the machine's speed.
type nearlyOver struct {
	context.Context
}

func (nearlyOver) Deadline() (time.Time, bool) { return time.Now().Add(4 * time.Second), true }

func TestPostingEndsInTimeToRecordWhatWasPosted(t *testing.T) {
	w := newWorld(t)
	w.configMap("a", labelled("stale", "a"))
	w.configMap("b", labelled("stale", "b"))
	var posted string
	pipeline := w.warning(0, func(warn *cleanup.Warn) {
		warn.Notify = func(ctx context.Context, owner string, _ []cleanup.Entry) error {
			if posted == "" {
				posted = owner
				return nil
			}
			<-ctx.Done()
			return context.Cause(ctx)
		}
	})
	pipeline.OwnerKey = "stale"

	report, err := pipeline.Run(nearlyOver{t.Context()}, w.cluster)

	require.ErrorContains(t, err, "the run has no time left for it")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Warned: 1, cleanup.Failed: 1}, report.Counts)
	assert.Equal(t, cleanup.Warned, kubetest.Outcomes(report.Entries)[posted])
}
