package cleanup_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var graphs = flag.Int("graphs", 3, "random ownership graphs per cascade")

func flatten(dependants []cleanup.Dependant) (names []string) {
	for _, dependant := range dependants {
		names = append(append(names, dependant.Name), flatten(dependant.Dependants)...)
	}
	return names
}

// randomGraph creates objects in two namespaces and at cluster scope, each with up to three
// earlier ones as owners. The first owner is always valid, so the graph is stable until a run.
func (w world) randomGraph(random *rand.Rand) (objects []client.Object) {
	namespaces := []string{w.ns, w.ns, w.Namespace(w.t), ""}
	for i := range 30 {
		name, namespace := fmt.Sprintf("%s-%02d", w.ns, i), namespaces[random.IntN(len(namespaces))]
		object := []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}, kubetest.Custom("example.com/v1", "Widget", "", "")}[random.IntN(3)]
		if namespace == "" {
			object = &rbacv1.ClusterRole{}
		}
		object.SetName(name)
		object.SetNamespace(namespace)

		for _, j := range random.Perm(i)[:min(i, random.IntN(4))] {
			owner := objects[j]
			valid := owner.GetNamespace() == "" || owner.GetNamespace() == namespace
			// A reference across namespaces makes the collector take the real owner for gone, at a
			// moment of its own choosing; one from cluster scope it merely never follows.
			if !valid && namespace != "" {
				continue
			}
			w.Own(w.t, owner, object)
			references := object.GetOwnerReferences()
			last := &references[len(references)-1]
			last.BlockOwnerDeletion = new(valid && namespace != "" && random.IntN(2) == 0)
			switch flaw := random.IntN(8); {
			case len(references) > 1 && valid && flaw == 0:
				last.UID = uuid.NewUUID()
			case len(references) > 1 && valid && flaw == 1:
				last.APIVersion, last.UID = "unserved.example.com/v1", uuid.NewUUID()
			}
			if slices.ContainsFunc(references, func(r metav1.OwnerReference) bool { return r.APIVersion == "unserved.example.com/v1" }) {
				for k := range references {
					references[k].BlockOwnerDeletion = nil // it is never collected, so it must not block
				}
			}
			object.SetOwnerReferences(references)
		}
		objects = append(objects, w.add(object))
	}
	return objects
}

func TestThePreviewEqualsWhatTheCollectorDeletes(t *testing.T) {
	for _, cascade := range []cleanup.Cascade{cleanup.Background, cleanup.Foreground, cleanup.Orphan} {
		for seed := range uint64(*graphs) {
			t.Run(fmt.Sprint(cascade, "/", seed), func(t *testing.T) {
				w := newWorld(t)
				random := rand.New(rand.NewPCG(seed, 1))
				objects := w.randomGraph(random)
				var roots []string
				for _, i := range random.Perm(15)[:5] {
					roots = append(roots, objects[i].GetName())
				}
				w.awaitCollector()
				pipeline := cleanup.Pipeline{
					Scope: cleanup.WholeCluster(), Selector: cleanup.Kinds{Resources: []cleanup.Resource{"cm", "secrets", widgets, cleanup.ClusterRoles}},
					Predicate: cleanup.Name(roots...), Deleter: cleanup.Delete{Cascade: cascade}, Preview: true, Wait: kubetest.Patience,
				}
				plan := w.plan(pipeline)
				predicted := slices.Clone(roots)
				for _, entry := range plan.Entries {
					predicted = append(predicted, flatten(entry.Dependants)...)
				}

				_, err := pipeline.Apply(t.Context(), w.cluster, plan)
				require.NoError(t, err)

				w.AwaitGone(t, slices.DeleteFunc(slices.Clone(objects), func(o client.Object) bool { return !slices.Contains(predicted, o.GetName()) })...)
				w.awaitCollector()
				w.AssertKept(t, slices.DeleteFunc(objects, func(o client.Object) bool { return slices.Contains(predicted, o.GetName()) })...)
			})
		}
	}
}

// awaitCollector sends a chain of deletions through each kind, behind all that the collector has queued.
func (w world) awaitCollector() {
	name := string(uuid.NewUUID())
	root := w.add(&rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", name)})
	last := w.widget(name, w.ownedBy(w.secret(name, w.ownedBy(w.configMap(name, w.ownedBy(root))))))
	require.NoError(w.t, w.Client.Delete(w.t.Context(), root))
	w.AwaitGone(w.t, last)
}

func TestThePreviewHonoursAnOrphanFinalizer(t *testing.T) {
	w := newWorld(t)
	root := w.configMap("root")
	child := w.secret("child", w.ownedBy(root), held(metav1.FinalizerOrphanDependents))
	grandchild := w.widget("grandchild", w.ownedBy(child))
	w.awaitCollector()
	pipeline := w.deleteAll()
	pipeline.Preview = true

	assert.Equal(t, []string{"child"}, flatten(w.plan(pipeline).Entries[0].Dependants))
	w.run(pipeline)
	w.AwaitGone(t, child)
	w.awaitCollector()
	w.AssertKept(t, grandchild)
}

func TestThePreviewShowsContentsUnderAnyCascade(t *testing.T) {
	w := newWorld(t)
	w.secret("content", w.ownedBy(w.add(kubetest.Custom("two.example.com/v1", "Twin", w.ns, "instance"))))
	for _, selector := range []cleanup.Query{
		{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)}, {Resource: cleanup.CustomResourceDefinitions, Names: cleanup.Only("twins.two.example.com")},
	} {
		plan := w.plan(cleanup.Pipeline{
			Scope: cleanup.WholeCluster(), Selector: selector, Predicate: cleanup.Everything(), Deleter: cleanup.Delete{Cascade: cleanup.Orphan}, Preview: true,
		})
		assert.ElementsMatch(t, []string{"content", "instance"}, flatten(plan.Entries[0].Dependants))
	}
}

func TestCascadeGuard(t *testing.T) {
	w := newWorld(t)
	keep := labelled(cleanup.KeepMark, "true")
	precious := []client.Object{
		w.widget("deep", keep, w.ownedBy(w.secret("between", w.ownedBy(w.configMap("marked-below"))))),
		w.widget("shared", keep, w.ownedBy(w.configMap("first-owner")), w.ownedBy(w.configMap("second-owner"))),
		w.add(testcluster.Pod(w.ns, "running", corev1.PodRunning, time.Hour), w.ownedBy(w.configMap("running-below"))),
	}
	finished := w.add(testcluster.Pod(w.ns, "finished", corev1.PodSucceeded, time.Hour), w.ownedBy(w.configMap("free")))
	running := cleanup.Typed(cleanup.Pods, func(_ context.Context, _ *cleanup.Pass, pod *corev1.Pod) cleanup.Verdict {
		if pod.Status.Phase == corev1.PodRunning {
			return cleanup.Match("is running")
		}
		return cleanup.Keep("has ended")
	})
	reasons := map[string]string{}
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.CascadeGuard(cleanup.All(cleanup.Is(cleanup.Pods), running))
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) { reasons[o.Name] = o.Reason })}
	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	admin := w.cluster
	w.cluster = kubetest.Connect(t, w.UserWith(t, rights))

	assert.Equal(t, outcomes{
		"free": cleanup.Deleted, "first-owner": cleanup.Protected, "second-owner": cleanup.Protected, "marked-below": cleanup.Protected, "running-below": cleanup.Protected,
	}, kubetest.Outcomes(w.run(pipeline).Entries))
	w.AwaitGone(t, finished)
	w.AssertKept(t, precious...)
	assert.Equal(t, "its cascade would take Widget "+w.ns+"/deep: has the keep mark kubesweep.io/keep", reasons["marked-below"])
	assert.Equal(t, "its cascade would take Pod "+w.ns+"/running: is a Pod; is running", reasons["running-below"])

	pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Orphan}
	assert.Equal(t, 4, w.plan(pipeline).Counts[cleanup.Planned], "orphaning takes nothing")

	w.cluster = admin
	pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)}
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Protected: 1}, w.run(pipeline).Counts, "but a Namespace takes its contents")
}

func TestWhatGoesWithAnotherObjectIsNotCalledProtected(t *testing.T) {
	w := newWorld(t)
	keep, other := labelled(cleanup.KeepMark, "true"), w.Namespace(t)
	w.configMap("inside", keep)
	owner := w.configMap("owner", in(other))
	w.configMap("grandchild", in(other), keep, w.ownedBy(w.configMap("child", in(other), keep, w.ownedBy(owner))))
	w.configMap("safe", in(other), keep)
	pipeline := unguarded(w.deleteAll())
	pipeline.Scope, pipeline.Wait = cleanup.WholeCluster(), kubetest.Patience
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: cleanup.ConfigMaps, Fields: "metadata.namespace=" + w.ns},
		cleanup.Query{Resource: cleanup.ConfigMaps, Fields: "metadata.namespace=" + other}, cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)})
	all := func(outcome cleanup.Outcome) outcomes {
		return outcomes{w.ns: outcome, "inside": outcome, "owner": outcome, "child": outcome, "grandchild": outcome, "safe": cleanup.Protected}
	}

	assert.Equal(t, all(cleanup.Planned), kubetest.Outcomes(w.plan(pipeline).Entries))
	pipeline.Workers = 1 // so that the children are judged before their owner goes
	report := w.run(pipeline)
	assert.Equal(t, all(cleanup.Deleted), kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["inside"], "but goes with Namespace "+w.ns)
	assert.NotEmpty(t, report.Warnings)
}

func TestTheGuardFollowsAnOwnerKindInLowerCase(t *testing.T) {
	w := newWorld(t)
	owner := w.configMap("owner")
	precious := w.secret("precious", w.ownedBy(owner), labelled(cleanup.KeepMark, "true"), func(o client.Object) { o.GetOwnerReferences()[0].Kind = "configmap" })
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.CascadeGuard()
	assert.Equal(t, outcomes{"owner": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))

	w.run(unguarded(w.deleteAll()))
	w.AwaitGone(t, precious)
}

func TestAnObjectThatKeepsChangingGoesUnderTheGuard(t *testing.T) {
	w := newWorld(t)
	busy := w.configMap("busy")
	w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "secrets" { // once in each reading of the dependants
			w.Patch(t, busy, `{"data":{"seen":"`+busy.GetResourceVersion()+`"}}`)
		}
		forward.ServeHTTP(rw, r)
	})
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.CascadeGuard()
	assert.Equal(t, outcomes{"busy": cleanup.Deleted}, kubetest.Outcomes(w.run(pipeline).Entries))
}
