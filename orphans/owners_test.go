package orphans_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

var anyOwnerGone = orphans.OwnersGone(cleanup.AnyResource)

func (w *world) widget(namespace, name string) metav1.OwnerReference {
	widget := kubetest.Custom("example.com/v1", "Widget", namespace, name)
	w.Create(w.t, widget)
	return metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Widget", Name: name, UID: widget.GetUID()}
}

func absent(apiVersion, kind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID("uid-of-" + name)}
}

func (w *world) dependant(name string, owners ...metav1.OwnerReference) client.Object {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: name, OwnerReferences: owners}}
}

func TestOwnersGone(t *testing.T) {
	w := newWorld(t)
	live, gone, unserved := w.widget(w.ns, "live"), absent("example.com/v1", "Widget", "gone"), absent("example.org/v1", "Gadget", "g")
	oldVersion := live
	oldVersion.APIVersion = "example.com/v1alpha1"
	w.Create(t,
		w.dependant("ownerless"), w.dependant("owned", live), w.dependant("one-left", gone, unserved, live),
		w.dependant("orphan", gone, absent("v1", "Node", "node")), w.dependant("replaced", absent("example.com/v1", "Widget", "live")),
		w.dependant("unserved-kind", gone, unserved), w.dependant("unserved-version", oldVersion),
		w.dependant("across", w.widget(w.Namespace(t), "abroad")),
	)
	w.expect(cleanup.ConfigMaps, anyOwnerGone, pairs{
		"ownerless": "kept: has no owner", "owned": "kept: its owner Widget live exists", "one-left": "kept: its owner Widget live exists",
		"orphan": "deleted: its owner Widget gone is gone; its owner Node node is gone", "replaced": "deleted",
		"unserved-kind": "unknown: .*kind that is not served", "unserved-version": "unknown: .*v1alpha1, which is not served; example.com/v1 is",
		"across": "unknown: .*in another namespace",
	})
}

func TestANamespacedOwnerOfAClusterScopedObjectIsUnknown(t *testing.T) {
	w := newWorld(t)
	w.Create(t, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: w.ns, OwnerReferences: []metav1.OwnerReference{absent("batch/v1", "Job", "gone")}}})
	w.scope = cleanup.WholeCluster()
	seen, err := w.sweep(cleanup.Query{Resource: cleanup.ClusterRoles, Names: cleanup.Only(w.ns)}, anyOwnerGone)
	require.NoError(t, err)
	assertSeen(t, pairs{w.ns: "unknown: .*cannot own a cluster-scoped object"}, seen)
}

func TestAnOwnerThatCannotBeReadIsUnknown(t *testing.T) {
	w := newWorld(t)
	w.Create(t, w.dependant("orphan", absent("example.com/v1", "Widget", "gone")))
	w.expect(cleanup.ConfigMaps, orphans.OwnersGone(cleanup.Jobs), pairs{"orphan": "unknown: .*not of a resource that may be read"})
	for _, verb := range []string{"list", "get"} {
		w.through(refusing(func(r kubetest.Request) bool { return r.Verb == verb && r.Resource == "widgets" }, forbidden()))
		seen, err := w.sweep(cleanup.Query{Resource: cleanup.ConfigMaps}, anyOwnerGone)
		assert.ErrorContains(t, err, verb+" widgets")
		assertSeen(t, pairs{"orphan": "unknown: .*cannot be read.*forbidden"}, seen)
	}
}

func TestAnOwnerThatIsNewerThanTheListKeeps(t *testing.T) {
	w := newWorld(t)
	w.Create(t, w.dependant("owned", w.widget(w.ns, "new")))
	w.through(hiding("widgets"))
	w.expect(cleanup.ConfigMaps, anyOwnerGone, pairs{"owned": "kept: its owner Widget new exists"})
}

func TestOnlyEachMissingOwnerCostsARead(t *testing.T) {
	w := newWorld(t)
	owners := []metav1.OwnerReference{w.widget(w.ns, "a"), w.widget(w.ns, "b"), absent("example.com/v1", "Widget", "c"), absent("example.com/v1", "Widget", "d")}
	w.CreateMany(t, 40, func(i int) client.Object { return w.dependant(fmt.Sprint("cm-", i), owners[i%4]) })
	proxy := w.through(nil)
	_, err := w.sweep(cleanup.Query{Resource: cleanup.ConfigMaps}, anyOwnerGone)
	require.NoError(t, err)
	assert.Subset(t, proxy.Counts(), map[string]int{"list configmaps": 2, "list widgets": 2, "get widgets": 2, "delete configmaps": 20}, "the guard lists each kind too")
}

func TestJobGone(t *testing.T) {
	w := newWorld(t)
	live, gone := testcluster.Job(w.ns, "live", batchv1.JobComplete, time.Hour), testcluster.Job(w.ns, "reused", batchv1.JobComplete, time.Hour)
	w.Create(t, live, gone)
	require.NoError(t, w.Client.Delete(t.Context(), gone, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	w.Create(t, testcluster.Job(w.ns, "reused", "", 0))
	pod := func(job *batchv1.Job, name string, phase corev1.PodPhase, owners ...metav1.OwnerReference) client.Object {
		pod := testcluster.PodOf(job, name, phase, time.Hour)
		pod.OwnerReferences = owners
		return pod
	}
	w.Create(t,
		testcluster.PodOf(gone, "dangling", corev1.PodFailed, time.Hour), pod(gone, "released", corev1.PodSucceeded), pod(gone, "running", corev1.PodRunning),
		pod(gone, "of-custom-job", corev1.PodSucceeded, metav1.OwnerReference{APIVersion: "batch.example.com/v1", Kind: "Job", Name: gone.Name, UID: gone.UID}),
		pod(gone, "adopted", corev1.PodSucceeded, w.widget(w.ns, "workflow")), pod(live, "of-live", corev1.PodSucceeded), testcluster.Pod(w.ns, "bare", corev1.PodSucceeded, time.Hour),
	)

	w.through(refusing(func(r kubetest.Request) bool { return r.Resource == "jobs" }, forbidden()))
	seen, err := w.sweep(cleanup.Query{Resource: cleanup.Pods}, orphans.JobGone())
	assert.Error(t, err)
	assert.Contains(t, seen["released"], "unknown: cannot tell whether its Job reused exists")

	w.through(hiding("jobs"))
	w.expect(cleanup.Pods, orphans.JobGone(), pairs{
		"dangling": "deleted: its Job reused is gone", "released": "deleted: its Job reused is gone", "running": "kept: has not finished",
		"of-custom-job": "kept: is owned by Job", "adopted": "kept: is owned by Widget workflow", "of-live": "kept: its Job live exists", "bare": "kept: belongs to no Job",
	})
}

func TestInvalidPredicates(t *testing.T) {
	for cause, predicate := range map[string]cleanup.Predicate{
		"use AnyResource":          orphans.OwnersGone(),
		"of one named resource":    orphans.CounterpartGone{},
		"is negative":              orphans.CounterpartGone{Resource: cleanup.Nodes, Grace: -1},
		"both a label and a field": orphans.CounterpartGone{Resource: cleanup.Nodes, Key: orphans.Key{Label: "a", Field: "b"}},
		"not a label's key":        orphans.CounterpartGone{Resource: cleanup.Nodes, CounterpartKey: orphans.Key{Label: "a=b"}},
		"not a field's path":       orphans.CounterpartGone{Resource: cleanup.Nodes, Key: orphans.Key{Field: "spec..name"}},
		"and a function":           orphans.Unreferenced{Sources: []orphans.Source{{Resource: widgets}}},
		"namespaces is empty":      orphans.StrandedCordon{Namespaces: []string{}},
	} {
		_, err := predicate.Needs()
		assert.ErrorContains(t, err, cause)
	}
}

func TestOwnersGoneLeavesDataUnlessToldOtherwise(t *testing.T) {
	w := newWorld(t)
	w.apply(each(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: gone, uid: "1"}]},
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: "%s"}}`, "bound | somewhere", "empty | "))
	w.expect(cleanup.PersistentVolumeClaims, anyOwnerGone, pairs{"bound": "kept: is bound to PersistentVolume somewhere", "empty": "terminating"})
	w.expect(cleanup.PersistentVolumeClaims, orphans.OwnersGoneDespiteData(widgets), pairs{"bound": "terminating", "empty": "terminating"})
}
