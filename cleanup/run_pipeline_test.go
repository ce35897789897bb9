package cleanup_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestNothingMeansEverythingByAccident(t *testing.T) {
	type pipeline = cleanup.Pipeline
	query := func(q cleanup.Query) func(*pipeline) { return func(p *pipeline) { p.Selector = q } }
	selector := func(s cleanup.Selector) func(*pipeline) {
		return func(p *pipeline) { p.Selector = cleanup.Union(p.Selector, s) }
	}
	except := func(r cleanup.Resource) func(*pipeline) {
		return selector(cleanup.Kinds{Resources: []cleanup.Resource{cleanup.Secrets}, Except: []cleanup.Resource{r}})
	}
	predicate := func(pred cleanup.Predicate) func(*pipeline) { return func(p *pipeline) { p.Predicate = pred } }
	deleter := func(d cleanup.Deleter) func(*pipeline) { return func(p *pipeline) { p.Deleter = d } }
	var noJob *batchv1.Job
	mistakes := map[string]func(*pipeline){
		"no scope":                      func(p *pipeline) { p.Scope = cleanup.Scope{} },
		"names no namespace":            func(p *pipeline) { p.Scope = cleanup.In() },
		`"" is not a namespace`:         func(p *pipeline) { p.Scope = cleanup.In("") },
		"is not a glob":                 func(p *pipeline) { p.Scope = p.Scope.Except("[") },
		"can match no namespace":        func(p *pipeline) { p.Scope = p.Scope.Except("Prod") },
		"no Selector":                   func(p *pipeline) { p.Selector = nil },
		"limit -1":                      func(p *pipeline) { p.Limit = cleanup.AtMost(-1) },
		"wait -1s":                      func(p *pipeline) { p.Wait = -time.Second },
		"5000 workers":                  func(p *pipeline) { p.Workers = 5000 },
		"observer is nil":               func(p *pipeline) { p.Observers = []cleanup.Observer{nil} },
		`"" is not a resource`:          query(cleanup.Query{}),
		"only Kinds":                    query(cleanup.Query{Resource: cleanup.AnyResource}),
		"names is empty":                query(cleanup.Query{Resource: "cm", Names: cleanup.Only()}),
		"not an object's name":          query(cleanup.Query{Resource: "cm", Names: cleanup.Only("")}),
		"label selector is empty":       query(cleanup.Query{Resource: "cm", Labels: " "}),
		"not a field selector":          query(cleanup.Query{Resource: "cm", Fields: "phase"}),
		"twins.one.example.com or twin": selector(cleanup.Query{Resource: "twins"}),
		"services or services.one":      selector(cleanup.Query{Resource: "Service"}),
		"nodes are cluster-scoped":      selector(cleanup.Query{Resource: cleanup.Nodes}),
		"no resources are named":        selector(cleanup.Kinds{}),
		`exclude: resource "secretts"`:  selector(cleanup.Kinds{Resources: []cleanup.Resource{"*"}, Except: []cleanup.Resource{"secretts"}}),
		"one of the given":              selector(cleanup.Objects(cleanup.Jobs, noJob)),
		"has a namespace exactly if":    selector(cleanup.Objects(cleanup.Secrets, &corev1.Secret{ObjectMeta: kubetest.Meta("", "x")})),
		`"secretts" is not served`:      predicate(cleanup.Not(cleanup.Is("secretts"))),
		`"twin" is ambiguous`:           predicate(cleanup.ByResource{"twin": cleanup.Everything()}),
		"not an object":                 except("secrets/db"),
		`"secrets.core" is not served`:  except("secrets.core"),
		`"roles.rbac.authorization" is`: except("roles.rbac.authorization"),
		`API group "app" is not`:        except("*.app"),
		`"secrts" is not served`:        func(p *pipeline) { except("secrts")(p); p.IgnoreMissing = true },
		"Annotation is given nothing":   predicate(cleanup.Annotation("key")),
		`"jbos" is not served`: predicate(cleanup.Typed("jbos", func(context.Context, *cleanup.Pass, *batchv1.Job) cleanup.Verdict {
			return cleanup.Match("yes")
		})),
		"no Predicate":           predicate(nil),
		"an All has no":          predicate(cleanup.All()),
		"an Any has no":          predicate(cleanup.Not(cleanup.Any())),
		"a stage is nil":         predicate(cleanup.Not(nil)),
		"would match everything": predicate(cleanup.Labels("")),
		"Name is given nothing":  predicate(cleanup.Name()),
		"age -1h0m0s":            predicate(cleanup.OlderThan(-time.Hour)),
		"has no UID":             predicate(cleanup.OwnedBy(noJob)),
		"function is nil":        predicate(cleanup.PredicateFunc(nil)),
		"cannot be judged as": predicate(cleanup.Typed(cleanup.Pods, func(context.Context, *cleanup.Pass, *batchv1.Job) cleanup.Verdict {
			return cleanup.Match("yes")
		})),
		"no Deleter":         deleter(nil),
		"choose Background":  deleter(cleanup.Delete{}),
		"has no deleters":    deleter(cleanup.Then()),
		"nothing to remove":  deleter(cleanup.Strip{}),
		`"*" is not a key`:   deleter(cleanup.Strip{Finalizers: []string{"*"}}),
		"neither deletes, p": deleter(deleterFunc{}),
	}
	w := newWorld(t)
	w.configMap("bystander")
	proxy := w.through(nil)
	for want, mistake := range mistakes {
		pipeline := w.deleteAll()
		mistake(&pipeline)
		report, err := pipeline.Run(t.Context(), w.cluster)
		assert.ErrorIs(t, err, cleanup.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.False(t, report.Done(), want)
	}
	requests := proxy.Counts()
	delete(requests, "list customresourcedefinitions") // a part of discovery
	assert.Empty(t, requests)
}

func TestDoubtKeeps(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	panics := cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict { panic("oops") })
	for reason, predicate := range map[string]cleanup.Predicate{
		"gave no reason":         always(cleanup.Verdict{}),
		"cannot tell":            cleanup.Not(always(cleanup.Unknown("cannot tell"))),
		"panicked: oops":         cleanup.Not(panics),
		"no period is set":       cleanup.Not(cleanup.Any(cleanup.OlderThan(0), cleanup.Name("other"))),
		"has no condition Ready": cleanup.Condition("Ready", "False"),
		"judges jobs.batch": cleanup.Typed(cleanup.Jobs, func(context.Context, *cleanup.Pass, *batchv1.Job) cleanup.Verdict {
			return cleanup.Match("yes")
		}),
		"0 predicates for configmaps": cleanup.ByResource{cleanup.Secrets: cleanup.Everything()},
	} {
		pipeline := w.deleteAll()
		pipeline.Predicate = predicate
		report, err := pipeline.Run(t.Context(), w.cluster)
		assert.Equal(t, reason == "panicked: oops", err != nil, reason)
		assert.Equal(t, outcomes{"victim": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
		assert.Contains(t, report.Entries[0].Reason, reason)
		assert.False(t, report.Done())
	}
	w.AssertKept(t, victim)
}

func TestADryRunWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.configMap("match")
	w.configMap("marked", labelled(cleanup.KeepMark, ""))
	proxy := w.through(nil)
	pipeline := w.deleteAll()
	pipeline.Wait, pipeline.Preview = time.Hour, true
	pipeline.Deleter = deleterFunc{cleanup.Needs{Deletes: cleanup.Background}, func(context.Context, *cleanup.Target) error {
		return errors.New("called in a dry run")
	}}

	for _, task := range []cleanup.Task{pipeline, cleanup.Sequence{Steps: []cleanup.Step{{Name: "only", Pipeline: w.deleteAll()}}}} {
		report := w.plan(task)
		assert.Equal(t, outcomes{"match": cleanup.Planned, "marked": cleanup.Protected}, kubetest.Outcomes(report.Entries))
		assert.True(t, report.DryRun)
	}
	assert.Empty(t, proxy.Writes())
}

func TestApplyActsOnWhatIsPlannedAndStillMatches(t *testing.T) {
	w := newWorld(t)
	w.configMaps(20) // too many to re-read by name
	vetoed, changed, recreated := w.configMap("vetoed"), w.configMap("changed"), w.configMap("recreated")
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.Not(cleanup.Labels("busy"))
	plan := w.plan(pipeline)

	require.Equal(t, "vetoed", plan.Entries[22].Name)
	plan.Entries = plan.Entries[:22]
	w.Patch(t, changed, `{"metadata":{"labels":{"busy":"yes"}}}`)
	require.NoError(t, w.Client.Delete(t.Context(), recreated))
	successor, late := w.configMap("recreated"), w.configMap("late")
	report, err := pipeline.Apply(t.Context(), w.cluster, plan)

	require.NoError(t, err)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 20, cleanup.AlreadyGone: 1, cleanup.Kept: 1}, report.Counts)
	w.AssertKept(t, vetoed, changed, successor, late)
}

func TestALimitRefusesBeforeTheFirstWrite(t *testing.T) {
	w := newWorld(t)
	w.configMaps(3)
	w.configMap("marked", labelled(cleanup.KeepMark, "true"))
	proxy := w.through(nil)
	pipeline := w.deleteAll()

	for _, limit := range []int{0, 2} {
		pipeline.Limit = cleanup.AtMost(limit)
		report, err := pipeline.Run(t.Context(), w.cluster)
		assert.ErrorIs(t, err, cleanup.ErrRefused)
		assert.ErrorContains(t, err, "3 objects would be")
		assert.Equal(t, 3, report.Counts[cleanup.Planned])
	}
	assert.Empty(t, proxy.Writes())

	pipeline.Limit = cleanup.AtMost(3)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 3, cleanup.Protected: 1}, w.run(pipeline).Counts)
}

func TestRequestsFollowPagesAndMatches(t *testing.T) {
	w := newWorld(t)
	w.configMaps(1100)
	proxy := w.through(nil)
	pipeline := unguarded(w.deleteAll())

	pipeline.Predicate = always(cleanup.Unknown("cannot tell"))
	report := w.plan(pipeline)
	assert.Len(t, report.Entries, 1000, "undecided entries are capped")
	assert.Equal(t, 1100, report.Counts[cleanup.Undecided])
	assert.Equal(t, map[string]int{"list configmaps": 3}, proxy.Counts())
	assert.True(t, strings.HasPrefix(proxy.Requests()[0].Accept, "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList"))

	proxy = w.through(nil)
	pipeline.Predicate = cleanup.Name("cm-00*")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 100, cleanup.Kept: 1000}, w.run(pipeline).Counts)
	assert.Equal(t, map[string]int{"list configmaps": 3, "delete configmaps": 100}, proxy.Counts())
}

func TestTwoRunsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.configMaps(100)
	var deleted atomic.Int64
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() {
			report, err := w.deleteAll().Run(t.Context(), w.cluster)
			assert.NoError(t, err)
			assert.True(t, report.Done())
			deleted.Add(int64(report.Counts[cleanup.Deleted]))
		})
	}
	runs.Wait()
	assert.GreaterOrEqual(t, deleted.Load(), int64(100))
	assert.Empty(t, w.plan(w.deleteAll()).Counts)
}

func TestCancellingStopsNewWritesAndReportsThoseInFlight(t *testing.T) {
	w := newWorld(t)
	w.configMaps(10)
	ctx, cancel := context.WithCancel(t.Context())
	proxy := w.through(beforeFirstWrite(cancel))
	pipeline := w.deleteAll()
	pipeline.Workers = 1

	report, err := pipeline.Run(ctx, w.cluster)

	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, outcomes{"cm-0000": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.Len(t, proxy.Writes(), 1)
}

type countingLimiter struct {
	flowcontrol.RateLimiter
	waits atomic.Int64
}

func (l *countingLimiter) Wait(context.Context) error { l.waits.Add(1); return nil }

func TestTheCallersRateLimitIsRespected(t *testing.T) {
	w := newWorld(t)
	w.configMaps(5)
	var requests atomic.Int64
	proxy := w.through(func(_ kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		requests.Add(1)
		forward.ServeHTTP(rw, r)
	})
	limiter := &countingLimiter{}
	proxy.Config.RateLimiter = limiter
	w.cluster = kubetest.Connect(t, proxy.Config)
	w.plan(w.deleteAll())
	assert.Equal(t, requests.Load(), limiter.waits.Load())

	// Enough tokens for discovery, the list and two deletes; the next one is hours away.
	proxy.Config.RateLimiter, proxy.Config.QPS, proxy.Config.Burst = nil, 0.0001, int(requests.Load())+2
	ctx, cancel := context.WithTimeout(t.Context(), kubetest.Patience)
	defer cancel()
	report, err := w.deleteAll().Run(ctx, kubetest.Connect(t, proxy.Config))
	assert.ErrorContains(t, err, "request not sent")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2, cleanup.Planned: 3}, report.Counts)
}

func TestReportObserversAndLogs(t *testing.T) {
	w := newWorld(t)
	old, young := w.configMap("old", labelled("old", "")), w.configMap("young")
	var seen []string
	var logs strings.Builder
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.Any(cleanup.Labels("old"), cleanup.OlderThan(time.Hour), cleanup.OlderThan(2*time.Hour))
	pipeline.Clock = testingclock.NewFakePassiveClock(young.GetCreationTimestamp().Add(15 * time.Minute))
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) {
		seen = append(seen, o.Name+" "+string(o.Outcome))
	})}
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logs.WriteString(line) }, funcr.Options{}))

	report, err := pipeline.Run(ctx, w.cluster)

	require.NoError(t, err)
	assert.True(t, report.Done())
	assert.Equal(t, 45*time.Minute, report.RequeueAfter())
	assert.ElementsMatch(t, []string{"old deleted", "young kept"}, seen)
	assert.Equal(t, `"level"=0 "msg"="deleted" "kind"="ConfigMap" "namespace"="`+w.ns+`" "name"="old" "reason"="labels match old"`, logs.String())
	document, err := json.Marshal(report)
	require.NoError(t, err)
	assert.JSONEq(t, `{"entries":[{"apiVersion":"v1","kind":"ConfigMap","namespace":"`+w.ns+`","name":"old","uid":"`+string(old.GetUID())+
		`","created":"`+old.GetCreationTimestamp().UTC().Format(time.RFC3339)+`","outcome":"deleted","reason":"labels match old"}],"counts":{"deleted":1,"kept":1},"errors":[],"warnings":[],"dryRun":false}`, string(document))
}

func TestNoErrorAfterAWriteClaimsThatNothingWasWritten(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	pipeline := w.deleteAll()
	pipeline.Deleter = deleterFunc{cleanup.Needs{Deletes: cleanup.Background}, func(ctx context.Context, target *cleanup.Target) error {
		return errors.Join(target.Delete(ctx, cleanup.Delete{Cascade: cleanup.Background}), cleanup.ErrRefused, cleanup.ErrInvalid)
	}}

	_, err := pipeline.Run(t.Context(), w.cluster)
	w.AssertGone(t, victim)
	require.ErrorContains(t, err, "refused")
	assert.NotErrorIs(t, err, cleanup.ErrRefused)
	assert.NotErrorIs(t, err, cleanup.ErrInvalid)
}
