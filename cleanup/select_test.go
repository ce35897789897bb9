package cleanup_test

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestResourceSpellings(t *testing.T) {
	w := newWorld(t)
	w.widget("widget")
	w.configMap("configmap")
	w.add(kubetest.Custom("one.example.com/v1", "Service", w.ns, "custom-service"))
	for parsed, want := range map[cleanup.Resource]outcomes{
		"widgets": {"widget": cleanup.Planned}, "Widget": {"widget": cleanup.Planned}, "wd.example.com": {"widget": cleanup.Planned},
		"widget.v1.example.com": {"widget": cleanup.Planned}, "CM": {"configmap": cleanup.Planned}, "configmaps.v1.": {"configmap": cleanup.Planned},
		"services": {}, "services.one.example.com": {"custom-service": cleanup.Planned},
	} {
		pipeline := w.deleteAll()
		pipeline.Selector = cleanup.Query{Resource: parsed}
		assert.Equal(t, want, kubetest.Outcomes(w.plan(pipeline).Entries), parsed)
	}
}

func TestAMissingResourceStaysOneFailure(t *testing.T) {
	w := newWorld(t)
	w.configMap("victim")
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: "gadgets.example.com"}, pipeline.Selector)

	report, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrNotServed)
	assert.Equal(t, outcomes{"victim": cleanup.Deleted}, kubetest.Outcomes(report.Entries))

	pipeline.IgnoreMissing = true
	report = w.run(pipeline)
	assert.Equal(t, []string{`resource "gadgets.example.com" is not served by this cluster`}, report.Warnings)
	assert.True(t, report.Done())
}

func TestAFailedListIsNeverEmpty(t *testing.T) {
	for name, reply := range map[string]http.HandlerFunc{
		"a proxy's 404": http.NotFound,
		"an empty body": func(http.ResponseWriter, *http.Request) {},
		"another JSON": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte(`{"kind":"Status","apiVersion":"v1"}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
				if request.Verb == "list" {
					forward = reply
				}
				forward.ServeHTTP(rw, r)
			})
			pipeline := w.deleteAll()
			pipeline.IgnoreMissing = true
			_, err := pipeline.Run(t.Context(), w.cluster)
			assert.ErrorContains(t, err, "list configmaps in namespace "+w.ns)
		})
	}
}

func TestUnionYieldsEachObjectOnce(t *testing.T) {
	w := newWorld(t)
	w.configMap("both", labelled("a", ""), labelled("b", ""))
	w.configMap("kept", labelled("a", ""), labelled("b", ""))
	w.configMap("neither")
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: "cm", Labels: "a"}, cleanup.Query{Resource: "configmaps", Labels: "b"})
	pipeline.Predicate = cleanup.Name("both")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 1, cleanup.Kept: 1}, w.plan(pipeline).Counts)
}

func TestObjectsAreReadAsTheyAreNow(t *testing.T) {
	w := newWorld(t)
	replaced, marked, unlisted := w.configMap("replaced"), w.configMap("marked"), w.configMap("unlisted")
	w.configMap("by-name")
	given := []client.Object{replaced, marked.DeepCopyObject().(client.Object), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "by-name")}, w.configMap("plain")}
	require.NoError(t, w.Client.Delete(t.Context(), replaced))
	successor := w.configMap("replaced")
	w.Patch(t, marked, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Limit = cleanup.Objects(cleanup.ConfigMaps, given...), cleanup.AtMost(2)

	assert.Equal(t, outcomes{"marked": cleanup.Protected, "by-name": cleanup.Deleted, "plain": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
	w.AssertKept(t, successor, unlisted)
}

func TestAStaleStoreIsHarmless(t *testing.T) {
	w := newWorld(t)
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	objects := map[string]client.Object{}
	for name, change := range map[string]string{
		"marked": `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`, "touched": `{"data":{"a":"b"}}`, "unchanged": `{}`,
		"deselected": `{"metadata":{"labels":{"watched":"no"}}}`, "never-updated": `{"metadata":{"labels":{"watched":"no"}}}`,
	} {
		objects[name] = w.configMap(name)
		require.NoError(t, store.Add(objects[name].DeepCopyObject()))
		w.Patch(t, objects[name], change)
	}
	w.through(beforeFirstWrite(func() {
		assert.NoError(t, errors.Join(store.Update(objects["marked"]), store.Update(objects["touched"]), store.Delete(objects["deselected"])))
	}))
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(cleanup.ConfigMaps, store)

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.True(t, apierrors.IsConflict(err), err)
	assert.Equal(t, outcomes{
		"marked": cleanup.Protected, "touched": cleanup.Deleted, "unchanged": cleanup.Deleted, "deselected": cleanup.Kept, "never-updated": cleanup.Failed,
	}, kubetest.Outcomes(report.Entries))
	w.AssertKept(t, objects["marked"], objects["deselected"], objects["never-updated"])
}

func TestABuiltInKindFromAnUnstructuredStoreHasItsOwnType(t *testing.T) {
	w := newWorld(t)
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(cleanup.ConfigMaps, fixedStore{w.add(kubetest.Custom("v1", "ConfigMap", w.ns, "generic")), w.widget("stray")})
	pipeline.Predicate = cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		return cleanup.Match("%T", item.Object())
	})
	report, err := pipeline.Plan(t.Context(), w.cluster)
	assert.EqualError(t, err, `Widget.example.com "stray" is not one of the configmaps`)
	assert.Equal(t, map[string]string{"generic": "*v1.ConfigMap"}, kubetest.Reasons(report.Entries))
}

// unlessBusy is a caller's Selector that embeds a Query and narrows it.
type unlessBusy struct{ cleanup.Query }

func (u unlessBusy) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		yield(cleanup.Item{}, errors.New("one shard is down"))
		for item, err := range u.Query.Select(ctx, pass) {
			if (err != nil || item.Object().GetLabels()["busy"] == "") && !yield(item, err) {
				return
			}
		}
	}
}

func TestACallersSelectorIsAskedAgainAfterAConflict(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	w.through(beforeFirstWrite(func() { w.Patch(t, victim, `{"metadata":{"labels":{"busy":"yes"}}}`) }))
	pipeline := w.deleteAll()
	pipeline.Selector = unlessBusy{cleanup.Query{Resource: cleanup.ConfigMaps}}

	report, err := pipeline.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "one shard is down")
	assert.Equal(t, outcomes{"victim": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	w.AssertKept(t, victim)
}

func TestKindsStaysInItsScopeAndLeavesOutWhatIsNotNamed(t *testing.T) {
	w := newWorld(t)
	mine := labelled("test", w.ns)
	w.widget("widget", mine)
	w.secret("secret", mine)
	w.add(&corev1.Event{ObjectMeta: kubetest.Meta(w.ns, "event"), InvolvedObject: corev1.ObjectReference{Namespace: w.ns}}, mine)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: kubetest.Meta(w.ns, "claim")}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	w.add(claim, mine)
	w.add(&rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", w.ns)}, mine)
	w.add(&corev1.Node{ObjectMeta: kubetest.Meta("", "node-"+w.ns)}, mine)

	type names = []cleanup.Resource
	for _, test := range []struct {
		scope           cleanup.Scope
		include, except names
		want            []string
	}{
		{cleanup.In(w.ns), names{"*"}, nil, []string{"Event", "Secret", "Widget"}},
		{cleanup.In(w.ns), names{"*", "pvc", "secrets"}, names{"ev", "*.example.com", "gadgets.elsewhere.io"}, []string{"PersistentVolumeClaim", "Secret"}},
		{cleanup.WholeCluster(), names{"*"}, names{"events.events.k8s.io", "Secret", "example.com"}, []string{"ClusterRole"}},
	} {
		proxy := w.through(nil)
		pipeline := w.deleteAll()
		pipeline.Scope, pipeline.Selector = test.scope, cleanup.Kinds{Resources: test.include, Except: test.except, Labels: "test=" + w.ns}
		var kinds []string
		for _, entry := range w.plan(pipeline).Entries {
			kinds = append(kinds, entry.Kind)
		}
		assert.Equal(t, test.want, kinds)
		assert.LessOrEqual(t, proxy.Counts()["list events"], 1)
	}
}

func TestKindsSurvivesABrokenGroupAndAForbiddenKind(t *testing.T) {
	t.Parallel()
	w := worldIn(t, kubetest.Start(t, testcluster.Options{}))
	w.BreakGroup(t, "vault.example.com")
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "secrets" {
			kubetest.WriteStatus(rw, apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New("no")))
		} else {
			forward.ServeHTTP(rw, r)
		}
	})
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}}
	victim := w.configMap("victim")

	guarded := w.deleteAll()
	guarded.Predicate = cleanup.CascadeGuard()
	report, _ := guarded.Run(t.Context(), w.cluster)
	assert.Equal(t, outcomes{"victim": cleanup.Undecided}, kubetest.Outcomes(report.Entries), "the guard cannot see everything")

	previewed := w.deleteAll()
	previewed.Preview = true
	_, err := previewed.Plan(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "the cascade preview is incomplete: finding dependants takes the right to list every resource, and it is forbidden to list secrets")

	missing := w.deleteAll()
	missing.Selector, missing.IgnoreMissing = cleanup.Query{Resource: "pods.vault.example.com"}, true
	_, err = missing.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "is unavailable", "down is not the same as not served")

	_, err = pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "API group vault.example.com/v1beta1 is unavailable")
	assert.ErrorContains(t, err, "list secrets")
	w.AssertGone(t, victim)

	for _, parsed := range []cleanup.Resource{"*.vault.example.com", "vault.example.com", "vault.example.com/v1beta1", "pods.vault.example.com"} {
		pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}, Except: []cleanup.Resource{"secrets", parsed}}
		assert.True(t, w.run(pipeline).Done(), parsed)
	}
}

func TestAnExpiredPageTokenResumesCandidatesButNotEvidence(t *testing.T) {
	t.Parallel()
	w := worldIn(t, kubetest.Start(t, testcluster.Options{APIServerFlags: map[string]string{"etcd-compaction-interval": "1s", "watch-cache": "false"}}))
	w.configMaps(510)
	tick := w.secret("tick")
	expired := map[string]bool{}
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		// Only a listing's first token is held back: the one after an expiry cannot expire.
		if token := request.Query.Get("continue"); token == "" && request.Verb == "list" {
			clear(expired)
		} else if token != "" && len(expired) == 0 {
			expired[token] = true
			kubetest.Eventually(t, "the token expires", func() bool {
				w.Patch(t, tick, `{"stringData":{"at":"`+time.Now().String()+`"}}`)
				list := &client.ListOptions{Namespace: w.ns, Raw: &metav1.ListOptions{}, Continue: token, Limit: 1}
				return apierrors.IsResourceExpired(w.Client.List(t.Context(), &corev1.ConfigMapList{}, list))
			})
		}
		forward.ServeHTTP(rw, r)
	})
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 510}, w.plan(unguarded(w.deleteAll())).Counts)

	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Predicate = cleanup.Query{Resource: cleanup.Secrets}, counting(cleanup.Read{Resource: cleanup.ConfigMaps})
	report, err := pipeline.Run(t.Context(), w.cluster)
	assert.True(t, apierrors.IsResourceExpired(err), err)
	assert.Equal(t, outcomes{"tick": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
}

func TestAnObjectOfAnotherKindNeverStandsForItsNamesake(t *testing.T) {
	w := newWorld(t)
	namesake := w.configMap("shared")
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	require.NoError(t, store.Add(w.secret("shared")))
	for _, selector := range []cleanup.Selector{
		cleanup.Objects(cleanup.ConfigMaps, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "shared")}),
		cleanup.Objects(cleanup.ConfigMaps, kubetest.Custom("v1", "Secret", w.ns, "shared")),
		cleanup.FromStore(cleanup.ConfigMaps, store),
	} {
		pipeline := w.deleteAll()
		pipeline.Selector = selector
		_, err := pipeline.Run(t.Context(), w.cluster)
		assert.ErrorContains(t, err, `Secret "shared" is not one of the configmaps`)
	}
	w.AssertKept(t, namesake)
}

func TestAStoreThatHasNotSyncedIsNotDone(t *testing.T) {
	w := newWorld(t)
	informer := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(w.Config), 0, informers.WithNamespace(w.ns)).Core().V1().ConfigMaps().Informer()
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(cleanup.ConfigMaps, informer.GetStore())

	report, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "has not synced")
	assert.False(t, report.Done())

	go informer.RunWithContext(t.Context())
	kubetest.Eventually(t, "the informer has synced", informer.HasSynced)
	assert.True(t, w.run(pipeline).Done(), "an empty store that has synced is fine")
}

func TestAnItemOfAnotherVersionIsRefused(t *testing.T) {
	w := newWorld(t)
	widget := w.widget("w")
	widget.GetObjectKind().SetGroupVersionKind(widget.GetObjectKind().GroupVersionKind().GroupKind().WithVersion("v2"))
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(widgets, fixedStore{widget})
	_, err := pipeline.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, `is of version "v2", not v1`)
}
