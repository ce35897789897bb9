package recipes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector", "statefulset"},
	CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Certificate"), testcluster.CRD("example.com/v1", "Monitor")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

const (
	web                           = "app=web"
	certificates cleanup.Resource = "certificates.example.com"
	monitors     cleanup.Resource = "monitors.example.com"
)

// set is one test's namespace.
type set struct {
	*kubetest.Env
	t  *testing.T
	ns string
}

func newSet(t *testing.T) set {
	t.Parallel()
	env := shared.Env(t)
	return set{env, t, env.Namespace(t)}
}

// member creates an object with the set's label. None of its owners is its controller.
func (s set) member(kind, name string, owners ...client.Object) client.Object {
	object := kubetest.Custom("v1", kind, s.ns, name)
	if kind == "Certificate" || kind == "Monitor" {
		object.SetAPIVersion("example.com/v1")
	}
	object.SetLabels(map[string]string{"app": "web"})
	for _, owner := range owners {
		apiVersion, kind := owner.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
		object.SetOwnerReferences(append(object.GetOwnerReferences(), metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}))
	}
	s.Create(s.t, object)
	return object
}

func (s set) run(pipeline cleanup.Pipeline) *cleanup.Report {
	report, err := pipeline.Run(s.t.Context(), kubetest.Connect(s.t, s.Config))
	require.NoError(s.t, err)
	return report
}

func (s set) prune(prune recipes.Prune) *cleanup.Report {
	return s.run(prune.Pipeline(cleanup.In(s.ns)))
}

func TestPruneLeavesAStatefulSetsClaims(t *testing.T) {
	s := newSet(t)
	const claimSpec = `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	parent := s.member("Monitor", "parent")
	meta := `labels: {app: web}, ownerReferences: [{apiVersion: example.com/v1, kind: Monitor, name: parent, uid: ` + string(parent.GetUID()) + `}]`
	made := s.Apply(t, s.ns, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, labels: {app: web}}, spec: {serviceName: db, selector: {matchLabels: {app: web}},
volumeClaimTemplates: [{metadata: {name: data}, `+claimSpec+`}, {metadata: {name: owned, `+meta+`}, `+claimSpec+`}],
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: db, image: db}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: stale, labels: {app: web}}, `+claimSpec+`}`)
	claims := []client.Object{kubetest.Custom("v1", "PersistentVolumeClaim", s.ns, "data-db-0"), kubetest.Custom("v1", "PersistentVolumeClaim", s.ns, "owned-db-0")}
	for _, claim := range claims {
		kubetest.Eventually(t, "the claim exists", func() bool { return s.Client.Get(t.Context(), client.ObjectKeyFromObject(claim), claim) == nil })
	}
	prune := recipes.Prune{Resources: []cleanup.Resource{"sts", "pvc"}, Labels: web, Desired: []cleanup.Object{made["db"]}}

	assert.Equal(t, cleanup.Terminating, kubetest.Outcomes(s.prune(prune).Entries)["stale"])
	s.AssertKept(t, claims...)

	prune.Desired, prune.AllowEmpty = nil, true
	s.prune(prune)
	s.AssertGone(t, made["db"])
	s.prune(prune)
	prune.Owner, prune.Labels = parent, ""
	assert.True(t, s.prune(prune).Done())
	s.AssertKept(t, claims...)
}

func TestPruneLeavesWhatAnotherOwnerHas(t *testing.T) {
	s := newSet(t)
	parent, custom, builtIn, gone := s.member("Monitor", "a"), s.member("Monitor", "b"), s.member("Secret", "c"), s.member("Secret", "d")
	kept := []client.Object{s.member("ConfigMap", "with-custom", parent, custom), s.member("ConfigMap", "with-built-in", parent, builtIn)}
	stale := []client.Object{s.member("ConfigMap", "own", parent), s.member("ConfigMap", "left", parent, gone)}
	require.NoError(t, s.Client.Delete(t.Context(), gone))
	prune := recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Owner: parent, AllowEmpty: true}

	assert.True(t, s.prune(prune).Done())
	s.AssertGone(t, stale...)

	kept = append(kept, s.member("ConfigMap", "labelled", builtIn))
	prune.Owner, prune.Labels = nil, web
	s.prune(prune)
	s.AssertKept(t, kept...)
}

func TestPruneTakesNoDesiredObjectAlong(t *testing.T) {
	s := newSet(t)
	direct, far, free := s.member("ConfigMap", "direct"), s.member("ConfigMap", "far"), s.member("ConfigMap", "free")
	child, grandchild := s.member("ConfigMap", "child", direct), s.member("Monitor", "grandchild", s.member("Secret", "between", far))

	report := s.prune(recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Labels: web, Desired: []cleanup.Object{child, grandchild}})

	assert.Equal(t, map[string]cleanup.Outcome{"direct": cleanup.Protected, "far": cleanup.Protected, "free": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["far"], "grandchild")
	s.AssertKept(t, direct, far, child, grandchild)
	s.AssertGone(t, free)
}

func TestPruneDeletesNothingOverAMissingOrMisspelledKind(t *testing.T) {
	s := newSet(t)
	wanted := s.member("ConfigMap", "wanted")
	prune := recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Labels: web}
	for _, kindless := range []cleanup.Object{&metav1.PartialObjectMetadata{ObjectMeta: kubetest.Meta(s.ns, "wanted")}, kubetest.Custom("v1", "", s.ns, "wanted")} {
		prune.Desired = []cleanup.Object{kindless}
		assert.ErrorIs(t, prune.Pipeline(cleanup.In(s.ns)).Validate(), cleanup.ErrInvalid)
	}
	for kind, done := range map[string]bool{"ConfigMpa": false, "Configmap": true, "configmaps": false} {
		prune.Desired = []cleanup.Object{kubetest.Custom("v1", kind, s.ns, "wanted")}
		assert.Equal(t, done, s.prune(prune).Done(), kind)
	}
	s.AssertKept(t, wanted)
}

type certificate struct{ metav1.PartialObjectMetadata }

func TestPruneTakesKindsFromTheScheme(t *testing.T) {
	s := newSet(t)
	wanted, namesake := s.member("Certificate", "app"), s.member("Monitor", "app")
	typed := &certificate{metav1.PartialObjectMetadata{ObjectMeta: kubetest.Meta(s.ns, "app")}}
	prune := recipes.Prune{Resources: []cleanup.Resource{certificates, monitors}, Labels: web, Desired: []cleanup.Object{typed}}
	assert.ErrorContains(t, prune.Pipeline(cleanup.In(s.ns)).Validate(), "Scheme")

	prune.Scheme = runtime.NewScheme()
	prune.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Certificate"}, &certificate{})
	typed.APIVersion, typed.Kind = "example.com/v1", "Monitor" // the Go type wins
	assert.True(t, s.prune(prune).Done())

	s.AssertKept(t, wanted)
	s.AssertGone(t, namesake)
}

func TestPruneByLabelsCanWarn(t *testing.T) {
	s := newSet(t)
	stale := s.member("ConfigMap", "stale")
	pipeline := recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Labels: web, AllowEmpty: true}.Pipeline(cleanup.In(s.ns))
	pipeline.Deleter = cleanup.Warn{Name: "prune", Period: time.Hour, Deleter: pipeline.Deleter}

	assert.Equal(t, cleanup.Warned, kubetest.Outcomes(s.run(pipeline).Entries)["stale"])
	s.Patch(t, stale, `{"metadata":{"labels":{"app":"db"}}}`)
	assert.Contains(t, kubetest.Reasons(s.run(pipeline).Entries)["stale"], "its warning is withdrawn")
	s.AssertKept(t, stale)
}

func TestPruneOfAnInventory(t *testing.T) {
	s := newSet(t)
	wanted, settings, monitor := s.member("ConfigMap", "wanted"), s.member("ConfigMap", "old"), s.member("Monitor", "app")
	strangers := []client.Object{s.member("Monitor", "old"), s.member("ConfigMap", "app"), s.member("Secret", "successor")}
	predecessor := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "successor", UID: "earlier"}}

	assert.True(t, s.prune(recipes.Prune{Inventory: &cleanup.Inventory{}}).Done())
	assert.Empty(t, s.prune(recipes.Prune{Inventory: &cleanup.Inventory{}, Resources: []cleanup.Resource{monitors}, Labels: web}).Entries)
	prune := recipes.Prune{Inventory: &cleanup.Inventory{Objects: []cleanup.Object{wanted, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(s.ns, "old")}, monitor, predecessor}}}
	assert.ErrorContains(t, prune.Pipeline(cleanup.In(s.ns)).Validate(), "AllowEmpty")
	prune.Desired = []cleanup.Object{wanted}
	assert.True(t, s.prune(prune).Done())

	s.AssertGone(t, settings, monitor)
	s.AssertKept(t, append(strangers, wanted)...)
}
