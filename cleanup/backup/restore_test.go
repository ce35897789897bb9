package backup_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// snapshot describes the ConfigMaps and Widgets without what the server assigns. An owner that does not exist fails the test.
func (w world) snapshot() map[string]string {
	var all []unstructured.Unstructured
	names := map[types.UID]string{}
	for apiVersion, kind := range map[string]string{"v1": "ConfigMapList", "example.com/v1": "WidgetList"} {
		list := unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
		require.NoError(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(w.ns)))
		for _, object := range list.Items {
			all, names[object.GetUID()] = append(all, object), object.GetName()
		}
	}
	described := map[string]string{}
	for _, object := range all {
		var owners []string
		for _, owner := range object.GetOwnerReferences() {
			assert.Equal(w.t, owner.Name, names[owner.UID])
			owners = append(owners, fmt.Sprint(owner.Name, owner.Controller != nil && *owner.Controller))
		}
		slices.Sort(owners)
		annotations := object.GetAnnotations()
		labels := object.GetLabels()
		delete(annotations, undo.RestoredKey)
		delete(labels, undo.HeldLabel)
		described[object.GetName()] = fmt.Sprint(owners, labels, len(annotations), object.Object["data"], object.Object["status"])
	}
	return described
}

// killedRestore lets that many writes through.
func (w world) killedRestore(writes int32) {
	var sent atomic.Int32
	proxy := kubetest.NewProxy(w.t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() && sent.Add(1) > writes {
			kubetest.WriteStatus(out, apierrors.NewBadRequest("killed"))
		} else {
			forward.ServeHTTP(out, r)
		}
	})
	_, _ = backup.Restore{From: w.dir}.Run(w.t.Context(), proxy.Config) // it may or may not get to the end
}

func TestRandomOwnerGraphsComeBackAsTheyWere(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			objects := []client.Object{w.configMap("root"), w.configMap("bystander")}
			goes := map[client.Object]bool{objects[0]: true}
			for i := range 12 {
				var object client.Object = &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprint("cm-", i)), Data: map[string]string{"n": fmt.Sprint(i)}}
				if random.IntN(2) == 0 {
					widget := kubetest.Custom("example.com/v1", "Widget", w.ns, fmt.Sprint("widget-", i))
					widget.Object["status"], object = map[string]any{"n": int64(i)}, widget
				}
				goes[object] = true
				for _, owner := range random.Perm(len(objects))[:1+random.IntN(2)] {
					w.Own(t, objects[owner], object)
					goes[object] = goes[object] && goes[objects[owner]]
				}
				w.Create(t, object)
				objects = append(objects, object)
			}
			if seed%2 == 0 { // a cycle
				child := w.configMap("child", objects[0])
				w.Own(t, child, objects[0])
				require.NoError(t, w.Client.Update(t.Context(), objects[0]))
				goes[child] = true
			}
			before := w.snapshot()

			w.sweep(w.deleting(cleanup.ConfigMaps, "root"))
			gone := map[types.UID]bool{}
			for object := range goes {
				if gone[object.GetUID()] = goes[object]; goes[object] {
					w.AwaitGone(t, object)
				}
			}
			kubetest.Eventually(t, "the survivors have lost their dead owners", func() bool {
				return !slices.ContainsFunc(objects, func(object client.Object) bool {
					return !goes[object] && slices.ContainsFunc(w.Live(t, object).OwnerReferences, func(owner metav1.OwnerReference) bool { return gone[owner.UID] })
				})
			})
			w.killedRestore(random.Int32N(6))
			w.restore(backup.Restore{})

			assert.Equal(t, before, w.snapshot())
			again := w.restore(backup.Restore{})
			assert.Len(t, again.Entries, again.Counts[cleanup.Kept], "a further restore changes nothing")
		})
	}
}

// claimOf names a volume of its own, or the binder would give it that of a parallel test.
func claimOf(namespace string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: kubetest.Meta(namespace, "data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, VolumeName: namespace,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func TestANamespaceComesBack(t *testing.T) {
	w := newWorld(t)
	claim := claimOf(w.ns)
	w.Volume(t, w.ns, "Retain", w.ns, claim.Name) // reserved, or a parallel test's blank claim would take it
	w.Create(t, claim)
	bound := func() bool { return reread(w, claim).Status.Phase == corev1.ClaimBound }
	kubetest.Eventually(t, "the claim is bound", bound)
	service := &corev1.Service{ObjectMeta: kubetest.Meta(w.ns, "web"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}}}
	w.Create(t, service)
	account := &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "default")}
	kubetest.Eventually(t, "the namespace has its account", func() bool { return w.Client.Get(t.Context(), client.ObjectKeyFromObject(account), account) == nil })
	w.Patch(t, account, `{"imagePullSecrets":[{"name":"login"}]}`)
	w.configMap("child", w.configMap("parent"))
	before := w.snapshot()
	pipeline := w.deleting(cleanup.Namespaces, w.ns)
	pipeline.Scope, pipeline.Wait = cleanup.WholeCluster(), kubetest.Patience
	w.sweep(pipeline)

	plan, err := backup.Restore{From: w.dir}.Plan(t.Context(), w.Config)
	require.NoError(t, err)
	assert.Len(t, plan.Entries, plan.Counts[cleanup.Planned])
	w.restore(backup.Restore{Namespaces: []string{w.ns}})

	assert.Equal(t, before, w.snapshot())
	assert.Equal(t, service.Spec, reread(w, service).Spec)
	assert.Equal(t, account.ImagePullSecrets, reread(w, account).ImagePullSecrets)
	kubetest.Eventually(t, "the claim has its volume again", bound)
}

func TestAFinishedJobDoesNotRunAgain(t *testing.T) {
	for writes, ending := range []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobComplete} {
		t.Run(fmt.Sprint(ending, " killed after ", writes), func(t *testing.T) {
			w := newWorld(t)
			job := testcluster.Job(w.ns, "report", ending, 48*time.Hour)
			status := job.Status
			job.Status, job.Spec.Suspend, job.Spec.TTLSecondsAfterFinished = batchv1.JobStatus{}, new(true), new(int32(49*3600))
			w.Create(t, job)
			kubetest.Eventually(t, "the Job has finished", func() bool {
				job = reread(w, job)
				job.Status = status
				return w.Client.Status().Update(t.Context(), job) == nil
			})
			w.Patch(t, job, `{"spec":{"suspend":false}}`)
			w.sweep(w.deleting(cleanup.Jobs, "*"))

			w.killedRestore(int32(writes))
			w.restore(backup.Restore{})

			restored := reread(w, job)
			assert.Equal(t, job.Status, restored.Status)
			assert.False(t, *restored.Spec.Suspend)
			assert.EqualValues(t, restored.UID, restored.Labels["controller-uid"])
			assert.Greater(t, *restored.Spec.TTLSecondsAfterFinished, int32(71*3600))
			w.Create(t, &batchv1.Job{ObjectMeta: kubetest.Meta(w.ns, "witness"), Spec: testcluster.Job("", "", "", 0).Spec})
			var pods corev1.PodList
			kubetest.Eventually(t, "the controller has started a later Job", func() bool {
				require.NoError(t, w.Client.List(t.Context(), &pods, client.InNamespace(w.ns)))
				return len(pods.Items) > 0
			})
			assert.Equal(t, []string{"witness"}, []string{pods.Items[0].OwnerReferences[0].Name}[:len(pods.Items)])
		})
	}
}

func TestPatchesAreReversedUnlessChangedSince(t *testing.T) {
	w := newWorld(t)
	app := map[string]string{"app": "web"}
	deployment := &appsv1.Deployment{ObjectMeta: kubetest.Meta(w.ns, "web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: app},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}},
	}}
	deployment.Labels, deployment.Finalizers = map[string]string{"stripped": "yes"}, []string{"example.com/hold"}
	w.Create(t, deployment)
	pipeline := w.deleting(cleanup.Deployments, "*")
	pipeline.Deleter = cleanup.Then(
		cleanup.Scale{}, cleanup.Strip{Labels: []string{"stripped"}, AllFinalizers: true}, cleanup.Set{Labels: map[string]string{"set": "yes", "edited": "no"}},
	)
	w.sweep(pipeline)
	w.Patch(t, deployment.DeepCopy(), `{"metadata":{"labels":{"edited":"yes"}}}`)

	report := w.restore(backup.Restore{})

	assert.Contains(t, fmt.Sprint(report.Entries), "patched Deployment "+w.ns+"/web: changed since, and left so: metadata.labels.edited")
	restored := reread(w, deployment)
	assert.Equal(t, map[string]string{"stripped": "yes", "edited": "yes", undo.HeldLabel: "true"}, restored.Labels)
	assert.Equal(t, deployment.Finalizers, restored.Finalizers)
	assert.EqualValues(t, 3, *restored.Spec.Replicas)
}

func TestARestoreTakesWhatIsChosenAndOverwritesNothing(t *testing.T) {
	w := newWorld(t)
	child := w.configMap("child", w.configMap("parent"))
	w.configMap("other")
	reused := w.configMap("reused")
	w.sweep(w.deleting(cleanup.ConfigMaps, "parent", "other", "reused"))
	w.AwaitGone(t, child)
	w.Create(t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "reused")})

	for _, mistaken := range []backup.Restore{{Objects: []string{"cm/typo"}}, {RunName: "typo"}, {Labels: "a=b"}, {Labels: "a b"}, {Namespaces: []string{"typo"}}} {
		mistaken.From = w.dir
		_, err := mistaken.Run(t.Context(), w.Config)
		assert.ErrorIs(t, err, cleanup.ErrInvalid)
	}
	report, err := w.tryRestore(backup.Restore{RunName: "latest", Objects: []string{"cm/parent", "ConfigMap/reused"}})

	assert.ErrorContains(t, err, "another object has its name, and differs in data.of")
	assert.ErrorContains(t, err, "p "+w.onlyFile()+" | jq .record.object")
	assert.Equal(t, outcomes{"parent": backup.Restored, "child": backup.Restored, "reused": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	assert.Empty(t, reread(w, reused).Data)
}

func TestADamagedBackupRestoresWhatIsWhole(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b", "c"} {
		w.configMap(name)
	}
	pipeline := w.deleting(cleanup.ConfigMaps, "*")
	pipeline.Workers = 1
	w.sweep(pipeline)
	content, err := os.ReadFile(w.onlyFile())
	require.NoError(t, err)
	content = bytes.Replace(content[:len(content)-30], []byte(`"of":"a`), []byte(`"of":"x`), 1)
	require.NoError(t, os.WriteFile(w.onlyFile(), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n")), 0o600))

	report, err := backup.Restore{From: w.dir}.Run(t.Context(), w.Config)

	assert.ErrorContains(t, err, "line 1: the record of ConfigMap "+w.ns+"/a is damaged")
	assert.ErrorContains(t, err, "line 3: the record of ConfigMap "+w.ns+"/c is damaged")
	assert.Equal(t, outcomes{"b": backup.Restored}, kubetest.Outcomes(report.Entries))
}
