package cleanup_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var (
	marked   = labelled(cleanup.KeepMark, "true")
	markJSON = `{"metadata":{"labels":{"` + cleanup.KeepMark + `":"true"}}}`
)

func (w world) deleteNamespaces(names ...string) cleanup.Pipeline {
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(names...)}
	return pipeline
}

func may(verbs string, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: strings.Fields(verbs)}
}

func TestTheGuardIsOnAndNamesItsCause(t *testing.T) {
	w := newWorld(t)
	precious := w.widget("precious", marked, w.ownedBy(w.secret("between", w.ownedBy(w.configMap("owner")))))
	w.secret("plain")
	for _, pipeline := range []cleanup.Pipeline{w.deleteAll(), w.deleteNamespaces(w.ns)} {
		pipeline.Preview = true
		entry := w.plan(pipeline).Entries[0]
		assert.Equal(t, "selected; its cascade would take Widget "+w.ns+"/precious: has the keep mark kubesweep.io/keep", entry.Reason)
		assert.Contains(t, fmt.Sprintf("%#v", entry.Dependants), `Reason:"has the keep mark kubesweep.io/keep"`)
		assert.NotContains(t, flatten(entry.Dependants), "plain")
		assert.Equal(t, map[cleanup.Outcome]int{cleanup.Protected: 1}, w.run(pipeline).Counts)
	}
	w.AssertKept(t, precious)
}

// The model test has the edges whose controllers are quick enough to wait for.
func TestTheGuardKnowsANodesPodsAndASnapshotsContent(t *testing.T) {
	objects := kubetest.Parse(t, `{apiVersion: v1, kind: Node, metadata: {name: busy}}
---
{apiVersion: v1, kind: Node, metadata: {name: idle}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: a, name: pod, labels: {kubesweep.io/keep: "true"}}, spec: {nodeName: busy}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: a, name: deleting, uid: "1"}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: a, name: retaining, uid: "2"}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: one, labels: {kubesweep.io/keep: "true"}}, spec: {deletionPolicy: Delete, volumeSnapshotRef: {uid: "1"}}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: two, labels: {kubesweep.io/keep: "true"}}, spec: {deletionPolicy: Retain, volumeSnapshotRef: {uid: "2"}}}`)
	var cluster cleanuptest.Cluster
	for _, object := range objects {
		cluster.Objects = append(cluster.Objects, object)
	}
	pipeline := world{}.deleteNamespaces("a")
	pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.Nodes, "volumesnapshots.snapshot.storage.k8s.io"}}
	plan, err := cluster.Plan(t.Context(), pipeline)
	require.NoError(t, err)
	assert.Equal(t, outcomes{"busy": cleanup.Protected, "idle": cleanup.Planned, "deleting": cleanup.Protected, "retaining": cleanup.Planned}, kubetest.Outcomes(plan.Entries))
}

func TestANamespacesContentsAreReadJustBeforeItsDeletion(t *testing.T) {
	w := newWorld(t)
	names := []string{w.ns, w.Namespace(t), w.Namespace(t)}
	slices.Sort(names)
	second, third := w.secret("late", in(names[1])), w.secret("later", in(names[2]))
	w.through(beforeFirstWrite(func() { w.Patch(t, second, markJSON) }))
	pipeline := w.deleteNamespaces(names...)
	pipeline.Workers, pipeline.Clock = 1, testingclock.NewFakeClock(time.Now())
	pipeline.Deleter = cleanup.Then(deleterFunc{cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
		if target.Item().Ref().Name == names[2] {
			w.Patch(t, third, markJSON)
		}
		return target.Patch(ctx, []byte(`{"metadata":{"labels":{"going":"true"}}}`))
	}}, pipeline.Deleter)

	assert.Equal(t, outcomes{names[0]: cleanup.Terminating, names[1]: cleanup.Protected, names[2]: cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
	w.AssertKept(t, second, third)
}

func TestNoWriteRestsOnDependantsOlderThanFiveSeconds(t *testing.T) {
	w := newWorld(t)
	child := w.secret("child", w.ownedBy(w.configMap("owner")))
	clock, pipeline := testingclock.NewFakeClock(time.Now()), w.deleteAll()
	remove := pipeline.Deleter
	pipeline.Clock, pipeline.Deleter = clock, deleterFunc{cleanup.Needs{Deletes: cleanup.Background}, func(ctx context.Context, target *cleanup.Target) error {
		w.Patch(t, child, markJSON)
		clock.Step(5 * time.Second)
		return remove.Delete(ctx, target)
	}}
	assert.Equal(t, outcomes{"owner": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
}

func TestAWriteThatWaitedTooLongLooksAtTheDependantsAgain(t *testing.T) {
	w := newWorld(t)
	child := w.secret("child", w.ownedBy(w.configMap("owner")))
	clock, pipeline := testingclock.NewFakeClock(time.Now()), w.deleteAll()
	remove := pipeline.Deleter
	pipeline.Clock, pipeline.Deleter = clock, deleterFunc{cleanup.Needs{Deletes: cleanup.Background}, func(ctx context.Context, target *cleanup.Target) error {
		return target.Delegate(ctx, remove, func(context.Context, cleanup.Write) error {
			w.Patch(t, child, markJSON)
			clock.Step(6 * time.Second)
			return nil
		})
	}}
	assert.Equal(t, outcomes{"owner": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
}

func TestTheGuardSeesAScaleDownThatNoStageDeclares(t *testing.T) {
	w := newWorld(t)
	w.Apply(t, w.ns, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, serviceName: db, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}},
volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, labels: {kubesweep.io/keep: "true"}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Query{Resource: "sts"}
	for _, want := range []struct {
		replicas int
		outcome  cleanup.Outcome
	}{{1, cleanup.Patched}, {0, cleanup.Protected}} {
		if want.replicas == 0 && strings.HasPrefix(testcluster.Version(), "1.25") {
			want.outcome = cleanup.Patched // it drops the policy, and deletes no claim
		}
		pipeline.Deleter = deleterFunc{cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
			return target.Patch(ctx, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, want.replicas))
		}}
		assert.Equal(t, outcomes{"db": want.outcome}, kubetest.Outcomes(w.run(pipeline).Entries))
	}
}

func TestTheGuardReadsWhatItMayAndANamespaceNeedsAll(t *testing.T) {
	w := newWorld(t)
	w.widget("precious", marked, w.ownedBy(w.configMap("owner")))
	w.configMap("free")
	admin := w.cluster
	w.cluster = kubetest.Connect(t, w.UserWith(t, cleanup.Permissions{
		Cluster:    []rbacv1.PolicyRule{may("list delete", "", "namespaces")},
		Namespaces: map[string][]rbacv1.PolicyRule{w.ns: {may("list delete", "", "configmaps"), may("list", "example.com", "widgets")}},
	}))
	report := w.run(w.deleteAll())
	assert.Equal(t, outcomes{"owner": cleanup.Protected, "free": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.Empty(t, report.Warnings)

	empty := w.deleteNamespaces(w.Namespace(t))
	report, err := empty.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "forbidden to list")
	assert.Equal(t, cleanup.Undecided, report.Entries[0].Outcome)
	assert.Contains(t, report.Entries[0].Reason, "right to list every resource, and it is forbidden to list apiservices")

	w.cluster = admin
	w.asLeastPrivileged(empty)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Terminating: 1}, w.run(empty).Counts)
}

func TestAGeneratedRoleCoversKubernetesOwnDependantsAndNoMore(t *testing.T) {
	for resource, want := range map[cleanup.Resource]string{
		cleanup.ConfigMaps: "configmaps", widgets: "widgets", cleanup.ServiceAccounts: "secrets serviceaccounts", cleanup.Services: "endpoints endpointslices services",
		cleanup.Jobs: "jobs persistentvolumeclaims pods resourceclaims", cleanup.PersistentVolumeClaims: "persistentvolumeclaims persistentvolumes",
	} {
		pipeline := world{ns: "ci"}.deleteAll()
		pipeline.Selector = cleanup.Query{Resource: resource}
		rights, err := pipeline.Permissions()
		require.NoError(t, err)
		var listed []string
		for _, rule := range slices.Concat(rights.Cluster, rights.Namespaces["ci"]) {
			listed = append(listed, rule.Resources...)
		}
		assert.ElementsMatch(t, strings.Fields(want), listed, resource)
	}
}

func TestAnUnreadKindOfKubernetesOwnIsAWarning(t *testing.T) {
	w := newWorld(t)
	w.add(&corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "robot")})
	w.cluster = kubetest.Connect(t, w.UserWith(t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{w.ns: {may("list delete", "", "serviceaccounts")}}}))
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Query{Resource: cleanup.ServiceAccounts}
	report := w.run(pipeline)
	assert.Equal(t, outcomes{"robot": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.Equal(t, []string{"keep marks on dependent secrets are not seen, for lack of permission to list them"}, report.Warnings)
}

func TestOnlyAnUnrelatedAPIThatIsDownIsDoneWithout(t *testing.T) {
	unavailable, broken := apierrors.NewServiceUnavailable("down"), apierrors.NewInternalError(errors.New("injected"))
	for name, test := range map[string]struct {
		resource string
		err      *apierrors.StatusError
		times    int32
		want     outcomes
	}{
		"an aggregated API":    {"twins", unavailable, 100, outcomes{"free": cleanup.Deleted, "owner": cleanup.Protected}},
		"a conversion webhook": {"twins", apierrors.NewInternalError(errors.New("conversion webhook for one.example.com/v1, Kind=Twin failed")), 100, outcomes{"free": cleanup.Deleted, "owner": cleanup.Protected}},
		"a passing failure":    {"widgets", unavailable, 2, outcomes{"free": cleanup.Deleted, "owner": cleanup.Protected}},
		"another failure":      {"widgets", broken, 100, outcomes{"free": cleanup.Undecided, "owner": cleanup.Undecided}},
		"Kubernetes' own":      {"secrets", unavailable, 100, outcomes{"free": cleanup.Undecided, "owner": cleanup.Protected}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.widget("precious", marked, w.ownedBy(w.configMap("owner")))
			w.configMap("free")
			var failures atomic.Int32
			w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
				if request.Resource == test.resource && failures.Add(1) <= test.times {
					kubetest.WriteStatus(rw, test.err)
				} else {
					forward.ServeHTTP(rw, r)
				}
			})
			pipeline := w.deleteAll()
			pipeline.Clock = testingclock.NewFakeClock(time.Now())
			report, err := pipeline.Run(t.Context(), w.cluster)
			assert.Equal(t, test.want, kubetest.Outcomes(report.Entries))
			assert.Equal(t, test.want["free"] == cleanup.Undecided, err != nil, err)
			assert.Equal(t, test.resource == "twins", len(report.Warnings) > 0, report.Warnings)
		})
	}
}

func TestTheGuardReadsOnlyWhereSomethingMatched(t *testing.T) {
	w := newWorld(t)
	w.configMaps(20)
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Clock = cleanup.AllNamespaces(), testingclock.NewFakeClock(time.Now())
	pipeline.Selector, pipeline.Predicate = cleanup.Query{Resource: cleanup.ConfigMaps, Fields: "metadata.namespace=" + w.ns}, cleanup.Name("nothing")
	proxy := w.through(nil)
	w.run(pipeline)
	assert.Equal(t, map[string]int{"list configmaps": 1}, proxy.Counts(), "an idle run")

	pipeline.Predicate, proxy = cleanup.Everything(), w.through(nil)
	w.run(pipeline)
	lists := slices.DeleteFunc(proxy.Requests(), func(r kubetest.Request) bool { return r.Resource != "secrets" })
	require.Len(t, lists, 1)
	assert.Equal(t, w.ns, lists[0].Namespace)
}

func TestAMatchThatTheGuardSavesIsReleasedToo(t *testing.T) {
	w := newWorld(t)
	parent := w.secret("parent")
	child := w.configMap("child", w.ownedBy(parent))
	kept := []client.Object{child, w.widget("grandchild", marked, w.ownedBy(child))}
	pipeline := w.deleteAll()
	pipeline.Override.Parent = parent
	assert.Equal(t, outcomes{"child": cleanup.Patched}, kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Empty(t, w.Live(t, child).OwnerReferences)
	w.AssertKept(t, kept...)
}

func TestAPlanStopsWhereTheSequenceWould(t *testing.T) {
	w := newWorld(t)
	w.widget("precious", marked, w.ownedBy(w.configMap("first")))
	w.secret("second")
	second := w.deleteAll()
	second.Selector = cleanup.Query{Resource: cleanup.Secrets}
	sequence := cleanup.Sequence{Steps: []cleanup.Step{{Name: "a", Pipeline: w.deleteAll(), Timeout: time.Minute}, {Name: "b", Pipeline: second, Timeout: time.Minute}}}
	for _, run := range []func(context.Context, *cleanup.Cluster) (*cleanup.Report, error){sequence.Plan, sequence.Run} {
		report, err := run(t.Context(), w.cluster)
		assert.EqualError(t, err, `step "a" is not done (1 protected, 0 unknown, 0 failed), so these were not started: "b"`)
		assert.Equal(t, outcomes{"first": cleanup.Protected}, kubetest.Outcomes(report.Entries))
	}
}

func TestManyNamespacesShareACensusOfKinds(t *testing.T) {
	w := newWorld(t)
	const many = 12
	for i := range many {
		name := fmt.Sprint(w.ns, "-", i)
		w.add(&corev1.Namespace{ObjectMeta: kubetest.Meta("", name)}, labelled("of", w.ns))
		w.configMap("settings", in(name))
		if i%2 == 0 {
			w.widget("marked", in(name), labelled(cleanup.KeepMark, "true"))
		}
	}
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Labels: "of=" + w.ns}
	proxy := w.through(nil)

	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: many / 2, cleanup.Protected: many / 2}, w.plan(pipeline).Counts)

	inOneNamespace := slices.DeleteFunc(proxy.Requests(), func(r kubetest.Request) bool { return r.Resource != "csistoragecapacities" || r.Namespace == "" })
	assert.Len(t, inOneNamespace, 4, "a kind without objects is not asked for in each")
}
