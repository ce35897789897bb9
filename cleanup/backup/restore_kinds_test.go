package backup_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// saveByHand writes a backup of version 1, for objects that this server would not have stored.
func (w world) saveByHand(resourceOf map[string]cleanup.Resource, documents string) {
	var file []byte
	for i, object := range kubetest.Parse(w.t, strings.ReplaceAll(documents, "$NS", w.ns)) {
		content, err := object.MarshalJSON()
		require.NoError(w.t, err)
		record := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"namespace":%q,"name":%q,"uid":"%d","resource":%q,"action":"delete","time":"2026-01-01T00:00:00Z","object":%s}`,
			object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName(), i, resourceOf[object.GetKind()], bytes.TrimSpace(content))
		file = fmt.Appendf(file, `{"version":1,"record":%s,"sha256":"%x"}`+"\n", record, sha256.Sum256(record))
	}
	require.NoError(w.t, os.MkdirAll(string(w.dir), 0o700))
	require.NoError(w.t, os.WriteFile(filepath.Join(string(w.dir), "20260101T000000Z-a.jsonl"), file, 0o600))
}

func TestAServiceGetsItsAddressesBackIfTheyAreFree(t *testing.T) {
	w := newWorld(t)
	balancer := func(name string) *corev1.Service {
		return &corev1.Service{ObjectMeta: kubetest.Meta(w.ns, name), Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, Ports: []corev1.ServicePort{{Name: "a", Port: 80}, {Name: "b", Port: 81}},
		}}
	}
	free, taken, thief := balancer("free"), balancer("taken"), balancer("thief")
	w.Create(t, free, taken)
	w.sweep(w.deleting(cleanup.Services, "*"))
	thief.Spec.ClusterIP, thief.Spec.Ports[0].NodePort, thief.Spec.Ports[1].NodePort = taken.Spec.ClusterIP, taken.Spec.HealthCheckNodePort, taken.Spec.Ports[1].NodePort
	w.Create(t, thief)

	reasons := kubetest.Reasons(w.restore(backup.Restore{}).Entries)

	assert.Equal(t, free.Spec, reread(w, free).Spec)
	assert.NotContains(t, reasons["free"], "differs")
	assert.Equal(t, taken.Spec.Ports[0], reread(w, taken).Spec.Ports[0])
	assert.Contains(t, reasons["taken"], "it differs in spec.clusterIP, spec.clusterIPs[0], spec.healthCheckNodePort, spec.ports[1].nodePort")
}

func TestAChildComesBackWithoutItsTeardownFinalizer(t *testing.T) {
	w := newWorld(t)
	w.saveByHand(map[string]cleanup.Resource{"Secret": cleanup.Secrets}, `
{apiVersion: v1, kind: Secret, type: Opaque, metadata: {namespace: $NS, name: alone, finalizers: [kubesweep.io/teardown-v1.old]}}
---
{apiVersion: v1, kind: Secret, type: Opaque, metadata: {namespace: $NS, name: both, finalizers: [kubesweep.io/teardown-v1.old, example.com/other]}}`)

	assert.NotContains(t, fmt.Sprint(w.restore(backup.Restore{}).Entries), "differs")

	assert.Empty(t, reread(w, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "alone")}).Finalizers)
	assert.Equal(t, []string{"example.com/other"}, reread(w, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "both")}).Finalizers)
}

func TestAPodComesBackAndItsDroppedFieldsAreNamed(t *testing.T) {
	w := newWorld(t)
	await(w, &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "default")}, nil)
	w.Apply(t, w.ns, `{apiVersion: v1, kind: Pod, metadata: {name: pod, labels: {rev: a, team: b}}, spec: {nodeName: gone, terminationGracePeriodSeconds: 0, containers: [{name: c, image: i}],
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [rev]}],
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}, matchLabelKeys: [rev], mismatchLabelKeys: [team]}]}}}}`)
	w.sweep(w.deleting(cleanup.Pods, "*"))

	assert.Regexp(t, `it differs in spec.nodeName$`, w.restore(backup.Restore{}).Entries[0].Reason)
}

func TestAJobThatFinishedOnAnOlderClusterComesBackFinished(t *testing.T) {
	w := newWorld(t)
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: $NS}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}},
status: {startTime: "2026-01-01T00:00:00Z", %s, conditions: [{type: %s, status: "True", lastTransitionTime: "2026-01-01T00:01:00Z"}]}}`
	w.saveByHand(map[string]cleanup.Resource{"Job": cleanup.Jobs},
		fmt.Sprintf(job+"\n---\n"+job, "complete", `succeeded: 1, completionTime: "2026-01-01T00:01:00Z"`, "Complete", "failed", "failed: 1", "Failed"))

	w.restore(backup.Restore{})

	for name, end := range map[string]batchv1.JobConditionType{"complete": batchv1.JobComplete, "failed": batchv1.JobFailed} {
		restored := reread(w, &batchv1.Job{ObjectMeta: kubetest.Meta(w.ns, name)})
		assert.Equal(t, end, restored.Status.Conditions[len(restored.Status.Conditions)-1].Type)
		assert.False(t, *restored.Spec.Suspend)
	}
}

func TestWhatTheClusterNoLongerHasIsNamed(t *testing.T) {
	w := newWorld(t)
	strict := testcluster.CRD(w.ns+".example.com/v1", "Gadget")
	strict.Spec.Versions[0].Schema.OpenAPIV3Schema.XPreserveUnknownFields = nil
	w.Install(t, strict)
	w.saveByHand(map[string]cleanup.Resource{
		"Widget": "widgets.example.com", "Gizmo": "gizmos.example.com", "ConfigMap": cleanup.ConfigMaps, "Gadget": cleanup.Resource(strict.Name),
	}, `
{apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: version, namespace: $NS}}
---
{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: kind, namespace: $NS}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: namespace, namespace: $NS-gone}}
---
{apiVersion: $NS.example.com/v1, kind: Gadget, metadata: {name: field, namespace: $NS}, spec: {colour: red}}`)

	plan, _ := backup.Restore{From: w.dir}.Plan(t.Context(), w.Config)
	run, _ := w.tryRestore(backup.Restore{})

	for _, report := range []*cleanup.Report{plan, run} {
		reasons := kubetest.Reasons(report.Entries)
		assert.Equal(t, 3, report.Counts[cleanup.Failed])
		assert.Contains(t, reasons["version"], "it was saved as example.com/v1beta1, and the cluster serves example.com/v1:")
		assert.Contains(t, reasons["kind"], "does not serve gizmos.example.com")
		assert.Contains(t, reasons["namespace"], "namespace "+w.ns+"-gone does not exist")
	}
	assert.Contains(t, kubetest.Reasons(run.Entries)["field"], "it differs in spec.colour")
}

func TestAProxysNotFoundIsNoAbsence(t *testing.T) {
	w := newWorld(t)
	w.configMap("child", w.configMap("parent"))
	w.sweep(w.deleting(cleanup.ConfigMaps, "child"))
	proxy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Name == "parent" {
			http.NotFound(out, r)
		} else {
			forward.ServeHTTP(out, r)
		}
	})

	_, err := backup.Restore{From: w.dir}.Run(t.Context(), proxy.Config)

	assert.ErrorContains(t, err, "look up ConfigMap parent")
	assert.Empty(t, proxy.Writes())
}

func TestWhatOneRunScaledAndThenDeletedHasItsReplicas(t *testing.T) {
	w := newWorld(t)
	w.Apply(t, w.ns, `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {a: b}},
template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`)
	set := await(w, &appsv1.ReplicaSet{ObjectMeta: kubetest.Meta(w.ns, "web")}, func(s *appsv1.ReplicaSet) bool { return s.Status.Replicas == 2 })
	deleting, scaling := w.deleting("replicasets.apps", "*"), w.deleting("replicasets.apps", "*")
	scaling.Deleter = cleanup.Scale{}
	task := cleanup.Sequence{Steps: []cleanup.Step{{Name: "scale", Pipeline: scaling}, {Name: "delete", Pipeline: deleting}}}.Wrap(w.backup.Wrap)
	_, err := task.Run(patiently(t), kubetest.Connect(t, w.Config))
	require.NoError(t, err)

	w.restore(backup.Restore{})

	assert.EqualValues(t, 2, *reread(w, set).Spec.Replicas)
}
