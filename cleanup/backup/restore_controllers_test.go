package backup_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/standin"
)

const databases cleanup.Resource = "databases.example.com"

// await reads an object that a controller makes, once it is as wanted.
func await[T client.Object](w world, object T, ready func(T) bool) T {
	w.t.Helper()
	kubetest.Eventually(w.t, object.GetName()+" is ready", func() bool {
		return w.Client.Get(w.t.Context(), client.ObjectKeyFromObject(object), object) == nil && (ready == nil || ready(object))
	})
	return object
}

func (w world) boundClaim(name string) *corev1.PersistentVolumeClaim {
	return await(w, &corev1.PersistentVolumeClaim{ObjectMeta: kubetest.Meta(w.ns, name)}, func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
}

func (w world) deletingNamespace() cleanup.Pipeline {
	pipeline := w.deleting(cleanup.Namespaces, w.ns)
	pipeline.Scope = cleanup.WholeCluster()
	return pipeline
}

func TestADatabaseComesBackBesideItsOperator(t *testing.T) {
	for _, name := range []string{"later", "at once", "foreground", "with its namespace", "alone, of its namespace"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.backup.PlainSecrets = true
			volume, file := w.Volume(t, w.ns, "Delete", w.ns, "data-db-0")
			database := standin.Database(w.ns, "db")
			standin.Run(t, w.Client, w.ns)
			w.Create(t, database)
			claim, secret := w.boundClaim("data-db-0"), await(w, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "db")}, nil)
			require.NoError(t, w.Client.Status().Patch(t.Context(), database, client.RawPatch(types.MergePatchType, []byte(`{"status":{"initialised":true}}`))))

			// The operator never leaves its Database alone for long enough, so an owner goes in its place.
			root := w.configMap("root")
			w.Patch(t, database, fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"root","uid":%q}]}}`, root.UID))
			pipeline, restore := w.deleting(cleanup.ConfigMaps, "root"), backup.Restore{}
			switch name {
			case "foreground":
				pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Foreground}
			case "with its namespace", "alone, of its namespace":
				pipeline = w.deletingNamespace()
			}
			report := w.sweep(pipeline)
			assert.Equal(t, []int64{1 << 30}, []int64{report.Volumes[0].Bytes})
			switch name {
			case "later":
				w.AwaitGone(t, claim, secret)
			case "alone, of its namespace":
				w.AwaitGone(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns, UID: report.Entries[0].UID}})
				w.Create(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", w.ns)})
				restore.Objects = []string{"database/db"}
			}

			w.restore(restore)

			database = reread(w, database)
			assert.Equal(t, secret.Data, reread(w, secret).Data)
			assert.Equal(t, true, database.Object["status"].(map[string]any)["initialised"])
			set := await(w, &appsv1.StatefulSet{ObjectMeta: kubetest.Meta(w.ns, "db")}, nil)
			for _, owned := range []metav1.Object{reread(w, secret), reread(w, claim), set, &set.Spec.VolumeClaimTemplates[0]} {
				assert.Equal(t, database.GetUID(), metav1.GetControllerOf(owned).UID, owned.GetName())
			}
			assert.Equal(t, volume.GetName(), w.boundClaim(claim.Name).Spec.VolumeName)
			w.assertPolicy("Delete")
			assert.FileExists(t, file)
		})
	}
}

func TestAPromptRestoreKeepsWhatTheCollectorIsAboutToTake(t *testing.T) {
	w := newWorld(t)
	const owners = 60
	for i := range owners {
		w.configMap(fmt.Sprint("grandchild-", i), w.configMap(fmt.Sprint("child-", i), w.configMap(fmt.Sprint("owner-", i))))
	}
	// The collector leaves an object alone while one of its owners is of a kind that it does not know.
	slow := w.configMap("slow", reread(w, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "owner-0")}))
	before := w.snapshot()
	w.Patch(t, slow, fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"unknown.example.com/v1","kind":"Unknown","name":"u","uid":"u"},
		{"apiVersion":"v1","kind":"ConfigMap","name":"owner-0","controller":true,"uid":%q}]}}`, slow.OwnerReferences[0].UID))
	w.sweep(w.deleting(cleanup.ConfigMaps, "owner-*"))

	report := w.restore(backup.Restore{})

	assert.Equal(t, before, w.snapshot())
	assert.Contains(t, kubetest.Reasons(report.Entries)["slow"], "saved from the garbage collector")
	assert.Equal(t, slow.UID, reread(w, slow).UID)
}

func TestARestoreChecksThatItsWorkStays(t *testing.T) {
	for name, test := range map[string]struct {
		times int32
		patch string
		want  string
	}{
		"deleted once": {times: 1},
		"deleted ever": {times: 9, want: "something keeps deleting it"},
		"overwritten":  {times: 1, patch: `{"data":{"of":"another"}}`, want: "something has changed its data"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			victim := w.configMap("victim")
			w.sweep(w.deleting(cleanup.ConfigMaps, "*"))
			var creations atomic.Int32
			rude := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
				reply := httptest.NewRecorder()
				forward.ServeHTTP(reply, r)
				switch anew := (&corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "victim")}); {
				case request.Verb != "create" || creations.Add(1) > test.times:
				case test.patch != "":
					w.Patch(t, anew, test.patch)
				default:
					assert.NoError(t, w.Client.Delete(t.Context(), anew))
				}
				maps.Copy(out.Header(), reply.Header())
				out.WriteHeader(reply.Code)
				_, _ = reply.Body.WriteTo(out)
			})

			_, err := backup.Restore{From: w.dir}.Run(t.Context(), rude.Config)

			if test.want != "" {
				assert.ErrorContains(t, err, test.want)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, victim.Data, reread(w, victim).Data)
		})
	}
}

func TestLimitsComeBeforeWorkloads(t *testing.T) {
	w := newWorld(t)
	objects := w.Apply(t, w.ns, `
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {memory: 64Mi}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: "3"}}}`)
	await(w, &corev1.ResourceQuota{ObjectMeta: kubetest.Meta(w.ns, objects["quota"].GetName())}, func(q *corev1.ResourceQuota) bool { return len(q.Status.Used) > 0 })
	w.Apply(t, w.ns, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 5, selector: {matchLabels: {app: web}},
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}}}`)
	atQuota := func(d *appsv1.Deployment) bool {
		return d.Status.Replicas >= 3 && slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure })
	}
	await(w, &appsv1.Deployment{ObjectMeta: kubetest.Meta(w.ns, "web")}, atQuota)
	w.sweep(w.deletingNamespace())

	w.restore(backup.Restore{})

	await(w, &appsv1.Deployment{ObjectMeta: kubetest.Meta(w.ns, "web")}, atQuota)
	var pods corev1.PodList
	require.NoError(t, w.Client.List(t.Context(), &pods, client.InNamespace(w.ns)))
	require.Len(t, pods.Items, 3)
	for _, pod := range pods.Items {
		assert.Equal(t, "64Mi", pod.Spec.Containers[0].Resources.Limits.Memory().String())
	}
}

func TestAWebhookComesAfterEverything(t *testing.T) {
	w := newWorld(t)
	root := w.Apply(t, "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: `+w.ns+`}}`)[w.ns]
	database := standin.Database(w.ns, "db")
	w.Own(t, root, database)
	w.Create(t, database)
	require.NoError(t, w.Client.Status().Patch(t.Context(), database, client.RawPatch(types.MergePatchType, []byte(`{"status":{"ready":true}}`))))
	w.configMap("child", database)
	hook := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: kubetest.Meta("", w.ns), Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "dead.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		ClientConfig:      admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: w.ns, Name: "gone"}},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.ns}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}, Scope: new(admissionv1.NamespacedScope)},
		}},
	}}}
	w.Own(t, root, hook)
	w.Create(t, hook)
	pipeline := w.deleting(cleanup.ClusterRoles, w.ns)
	pipeline.Scope = cleanup.WholeCluster()
	w.sweep(pipeline)
	w.AwaitGone(t, hook, database, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "child", UID: "any"}})

	assert.Equal(t, 4, w.restore(backup.Restore{}).Counts[backup.Restored])
	assert.Equal(t, map[string]any{"ready": true}, reread(w, database).Object["status"])
}

func TestServerSideApplyGoesOnAfterARestore(t *testing.T) {
	w := newWorld(t)
	apply := func(kind, content string) (*unstructured.Unstructured, error) {
		object := kubetest.Parse(t, fmt.Sprintf(`{apiVersion: %s, metadata: {name: app, namespace: %s}, %s}`, kind, w.ns, content))[0]
		return object, w.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("helm"))
	}
	const deployment = `spec: {replicas: %d, paused: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}`
	_, err := apply("v1, kind: ConfigMap", "data: {changed: a, dropped: a}")
	require.NoError(t, err)
	_, err = apply("apps/v1, kind: Deployment", fmt.Sprintf(deployment, 2))
	require.NoError(t, err)
	await(w, &appsv1.Deployment{ObjectMeta: kubetest.Meta(w.ns, "app")}, func(d *appsv1.Deployment) bool { return d.Status.ObservedGeneration > 0 })
	scaling := w.deleting(cleanup.Deployments, "*")
	scaling.Deleter = cleanup.Scale{}
	w.sweep(scaling)
	w.sweep(w.deleting(cleanup.ConfigMaps, "*"))

	w.restore(backup.Restore{RunName: backup.AllRuns})

	configMap, err := apply("v1, kind: ConfigMap", "data: {changed: b}")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"changed": "b"}, configMap.Object["data"])
	_, err = apply("apps/v1, kind: Deployment", fmt.Sprintf(deployment, 3))
	assert.NoError(t, err)
}

func TestAFinishedRunComesBackOnlyWithItsStatus(t *testing.T) {
	w := newWorld(t)
	objects := w.Apply(t, w.ns, `
{apiVersion: example.com/v1, kind: Database, metadata: {name: apart}, status: {conditions: [{type: Succeeded, status: "True"}]}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: within}, status: {finishedAt: "2026-01-01T00:00:00Z"}}`)
	pipeline := w.deleting(databases, "*")
	pipeline.Selector = cleanup.Union(pipeline.Selector, cleanup.Query{Resource: "widgets.example.com"})
	w.sweep(pipeline)
	busy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "patch" {
			w.Patch(t, kubetest.Custom("example.com/v1", "Widget", w.ns, "within"), `{"status":{"seen":true}}`)
		}
		forward.ServeHTTP(out, r)
	})

	report, err := backup.Restore{From: w.dir}.Run(t.Context(), busy.Config)

	require.NoError(t, err)
	assert.Equal(t, outcomes{"apart": cleanup.Kept, "within": backup.Restored}, kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["apart"], "it had finished, and would run again")
	assert.True(t, apierrors.IsNotFound(w.Client.Get(t.Context(), client.ObjectKeyFromObject(objects["apart"]), objects["apart"])))
	assert.Contains(t, reread(w, objects["within"].(*unstructured.Unstructured)).Object["status"], "finishedAt")
}

func TestAnOwnerStaysAwayWhileItsDataCannotComeBack(t *testing.T) {
	w := newWorld(t)
	database := standin.Database(w.ns, "db")
	w.Create(t, database)
	settings := w.configMap("settings", database)
	w.sweep(w.deleting(databases, "*"))
	w.AwaitGone(t, settings)
	refusing := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "create" && request.Resource == "configmaps" {
			kubetest.WriteStatus(out, apierrors.NewBadRequest("no"))
		} else {
			forward.ServeHTTP(out, r)
		}
	})

	report, _ := backup.Restore{From: w.dir}.Run(t.Context(), refusing.Config)

	assert.Contains(t, kubetest.Reasons(report.Entries)["db"], "its controller would replace ConfigMap "+w.ns+"/settings")
	assert.Len(t, refusing.Writes(), 1)
}

func TestTheOriginalComesBackAndNotWhatWasMadeInItsPlace(t *testing.T) {
	w := newWorld(t)
	original, pipeline := w.configMap("password"), w.backup.Wrap(w.deleting(cleanup.ConfigMaps, "*"))
	_, err := pipeline.Run(t.Context(), kubetest.Connect(t, w.Config))
	require.NoError(t, err)
	w.Create(t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "password"), Data: map[string]string{"of": "the operator"}})
	w.sweep(w.deleting(cleanup.ConfigMaps, "*"))

	assert.Contains(t, w.restore(backup.Restore{}).Entries[0].Reason, "the first of its name")
	assert.Equal(t, original.Data, reread(w, original).Data)
}

func TestADependantGetsBackEachOwnerThatWasDeletedInTurn(t *testing.T) {
	w := newWorld(t)
	root, last := w.configMap("root"), w.configMap("last")
	direct, indirect := w.configMap("direct"), w.configMap("indirect", root)
	shared := w.configMap("shared", direct, indirect, last)
	for left, owner := range []string{"direct", "root"} {
		w.sweep(w.deleting(cleanup.ConfigMaps, owner))
		kubetest.Eventually(t, "the collector drops the reference", func() bool { return len(w.Live(t, shared).OwnerReferences) == 2-left })
	}
	w.sweep(w.deleting(cleanup.ConfigMaps, "last"))
	w.AwaitGone(t, shared)

	w.restore(backup.Restore{RunName: backup.AllRuns})

	require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(shared), shared))
	var owners []string
	for _, owner := range shared.OwnerReferences {
		owners = append(owners, owner.Name)
	}
	assert.ElementsMatch(t, []string{"direct", "indirect", "last"}, owners)
}
