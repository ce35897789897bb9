package cleanup_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestAStartingServerIsNoEvidence(t *testing.T) {
	for witness, hidden := range map[string]func(kubetest.Request, *http.Request) bool{
		"is not ready": func(request kubetest.Request, _ *http.Request) bool {
			return request.Resource == "customresourcedefinitions"
		},
		"as it does while the API serv": func(_ kubetest.Request, r *http.Request) bool { return r.URL.Path == "/readyz" },
	} {
		t.Run(witness, func(t *testing.T) {
			w := newWorld(t)
			owner := w.configMap("owner")
			w.widget("precious", w.ownedBy(owner), labelled(cleanup.KeepMark, "true"))
			w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
				if hidden(request, r) {
					kubetest.WriteStatus(rw, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
				} else {
					kubetest.Starting(request, rw, r, forward)
				}
			})
			pipeline := w.deleteAll()
			pipeline.Predicate = cleanup.CascadeGuard()

			report, err := pipeline.Run(t.Context(), w.cluster)

			assert.ErrorContains(t, err, witness)
			assert.Equal(t, outcomes{"owner": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
		})
	}
}

func TestAKindThatAStartingServerHidesIsNotGone(t *testing.T) {
	w := newWorld(t)
	widget := w.widget("survivor")
	var restarted atomic.Bool
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if restarted.CompareAndSwap(false, request.IsWrite()); restarted.Load() {
			kubetest.Starting(request, rw, r, forward)
		} else {
			forward.ServeHTTP(rw, r)
		}
	})
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.IgnoreMissing = cleanup.Query{Resource: widgets}, true

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "is not ready")
	assert.Equal(t, outcomes{"survivor": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	w.AssertKept(t, widget)
}

func TestKindsThatComeAndGo(t *testing.T) {
	t.Parallel()
	project := testcluster.CRD("project.openshift.io/v1", "Project")
	project.Spec.Scope = apiextensionsv1.ClusterScoped
	env := kubetest.Start(t, testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{project}})

	t.Run("renewed evidence sees a new kind", func(t *testing.T) {
		w := worldIn(t, env)
		w.configMap("a-free")
		owner := w.configMap("b-owner")
		clock := testingclock.NewFakeClock(time.Now())
		pipeline := w.deleteAll()
		pipeline.Predicate, pipeline.Clock, pipeline.Workers = cleanup.CascadeGuard(), clock, 1
		pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
			if seen.Name == "a-free" {
				w.Install(t, testcluster.CRD("new.example.com/v1", "Late"))
				w.add(kubetest.Custom("new.example.com/v1", "Late", w.ns, "late"), w.ownedBy(owner), labelled(cleanup.KeepMark, "true"))
				clock.Step(time.Minute)
			}
		})}
		assert.Equal(t, outcomes{"a-free": cleanup.Deleted, "b-owner": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
	})

	t.Run("a sequence deletes a CRD and its instances", func(t *testing.T) {
		w := worldIn(t, env)
		crd := testcluster.CRD("brief.example.org/v1", "Mayfly")
		crd.Labels = map[string]string{"wave": "2"}
		w.Install(t, crd)
		w.add(kubetest.Custom("brief.example.org/v1", "Mayfly", w.ns, "one"), labelled("wave", "1"))
		var waves cleanup.Sequence
		for _, wave := range []string{"wave=1", "wave=2", "wave=3"} {
			pipeline := w.deleteAll()
			pipeline.Scope = cleanup.WholeCluster()
			pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{"mayflys.brief.example.org", "crd"}, Labels: wave}
			waves.Steps = append(waves.Steps, cleanup.Step{Name: wave, Pipeline: pipeline, Timeout: kubetest.Patience})
		}
		assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2}, w.run(waves).Counts)

		w.cluster = kubetest.Connect(t, w.Config)
		assert.True(t, w.run(waves).Done(), "and can be run again")
	})

	t.Run("a Project is its Namespace", func(t *testing.T) {
		w := worldIn(t, env)
		excluded, free := w.Namespace(t), w.Namespace(t)
		for _, name := range []string{w.ns, excluded, free, "default"} {
			w.add(kubetest.Custom("project.openshift.io/v1", "Project", "", name), labelled("is", "project"))
		}
		w.configMap("precious", labelled(cleanup.KeepMark, "true"))
		plan := func(kinds cleanup.Kinds) outcomes {
			pipeline := w.deleteAll()
			kinds.Labels = "is=project"
			pipeline.Scope, pipeline.Selector, pipeline.Predicate = cleanup.WholeCluster().Except(excluded), kinds, cleanup.CascadeGuard()
			return kubetest.Outcomes(w.plan(pipeline).Entries)
		}
		named := []cleanup.Resource{"projects"}
		assert.Equal(t, outcomes{w.ns: cleanup.Protected, free: cleanup.Planned, "default": cleanup.Protected}, plan(cleanup.Kinds{Resources: named}))
		assert.Empty(t, plan(cleanup.Kinds{Resources: named, Except: []cleanup.Resource{"namespaces"}}))
		assert.Empty(t, plan(cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}}))
	})

	t.Run("a group that is down can be ignored", func(t *testing.T) {
		w := worldIn(t, env)
		w.configMap("victim")
		pipeline := w.deleteAll()
		pipeline.Predicate = cleanup.CascadeGuard()
		w.BreakGroup(t, "custom.metrics.k8s.io")
		assert.Equal(t, outcomes{"victim": cleanup.Planned}, kubetest.Outcomes(w.plan(pipeline).Entries), "metrics store nothing")

		w.BreakGroup(t, "vault.example.com")
		pipeline.IgnoreAPIGroups = []string{"example.com"}
		_, err := pipeline.Run(t.Context(), w.cluster)
		require.ErrorContains(t, err, "vault.example.com")

		pipeline.IgnoreAPIGroups = []string{"vault.example.com"}
		report := w.run(pipeline)
		assert.Equal(t, outcomes{"victim": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
		assert.Contains(t, report.Warnings[1], "ignored: API group vault.example.com")
	})
}

func TestAnExclusionCoversTheGroupsBeneathIt(t *testing.T) {
	w := newWorld(t)
	w.add(kubetest.Custom("one.example.com/v1", "Twin", w.ns, "twin"))
	w.configMap("victim")
	pipeline := w.deleteAll()
	for _, parent := range []cleanup.Resource{"*.example.com", "example.com"} {
		pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}, Except: []cleanup.Resource{parent}}
		assert.Equal(t, outcomes{"victim": cleanup.Planned}, kubetest.Outcomes(w.plan(pipeline).Entries))
	}
}

func TestAMisspelledResourceInAPredicateIsAnError(t *testing.T) {
	w := newWorld(t)
	pipeline := w.deleteAll()
	pipeline.Predicate = counting(cleanup.Read{Resource: "confgimaps"})
	_, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrInvalid, "even without a candidate")

	w.configMap("victim")
	pipeline.Predicate = counting(cleanup.Read{Resource: "widgets.exmaple.com"})
	_, err = pipeline.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrNotServed)
	pipeline.IgnoreMissing = true
	assert.Len(t, w.run(pipeline).Warnings, 1)
}

func TestAGroupThatIsJustVanishingIsNotDown(t *testing.T) {
	w := newWorld(t)
	w.configMap("free")
	var discoveries atomic.Int32
	w.through(func(_ kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/api" || r.URL.Path == "/apis" {
			r.Header.Set("Accept", "application/json") // as if the server had no aggregated discovery
		}
		if r.URL.Path == "/apis/two.example.com/v1" && discoveries.Add(1) <= 2 {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(rw, r)
	})
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}}
	assert.Equal(t, outcomes{"free": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
}
