package orphans_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

// complete fills in what the API server demands of an object and no case is about. A workload's
// field "pod" is its Pods' spec.
func complete(t *testing.T, object *unstructured.Unstructured) {
	set := func(value any, path ...string) {
		require.NoError(t, unstructured.SetNestedField(object.Object, value, path...))
	}
	pod, isWorkload := object.Object["pod"].(map[string]any)
	if isWorkload {
		container, _ := pod["container"].(map[string]any)
		if container == nil {
			container = map[string]any{}
		}
		container["name"], container["image"], pod["containers"] = "main", "image", []any{container}
		delete(pod, "container")
		delete(object.Object, "pod")
		set(pod, "spec", "template", "spec")
	}
	switch kind := object.GetKind(); {
	case kind == "Job":
		set("Never", "spec", "template", "spec", "restartPolicy")
	case isWorkload:
		set(object.GetName(), "spec", "selector", "matchLabels", "app")
		set(object.GetName(), "spec", "template", "metadata", "labels", "app")
	case kind == "PersistentVolumeClaim":
		set([]any{"ReadWriteOnce"}, "spec", "accessModes")
		set("1Gi", "spec", "resources", "requests", "storage")
	}
	if object.GetAPIVersion() == "-" {
		groups := pairs{
			"Deployment": "apps/", "ReplicaSet": "apps/", "StatefulSet": "apps/", "Job": "batch/", "Ingress": "networking.k8s.io/", "Widget": "example.com/",
			"Certificate": "cert-manager.io/", "Kustomization": "kustomize.toolkit.fluxcd.io/",
		}
		if object.SetAPIVersion(groups[object.GetKind()] + "v1"); strings.Contains(object.GetKind(), "Role") {
			object.SetAPIVersion("rbac.authorization.k8s.io/v1")
		}
	}
}

// Each file of testdata/grades is a namespace, $NS, with a neighbour, $OTHER. It has an object on
// each line. After "# want:" comes the start of its grade and reason, where "used" is a plain Keep.
func TestGrades(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{
		testcluster.CRD("example.com/v1", "Widget"), testcluster.CRD("cert-manager.io/v1", "Certificate"), testcluster.CRD("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
	}})
	files, err := filepath.Glob("testdata/grades/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			ns := env.Namespace(t)
			want, stay, goes := pairs{}, []client.Object{}, []client.Object{}
			for line := range strings.Lines(strings.NewReplacer("$NS", ns, "$OTHER", env.Namespace(t)).Replace(string(content))) {
				text, verdict, judged := strings.Cut(strings.TrimSpace(line), " # want: ")
				if text == "" || text[0] == '#' {
					continue
				}
				kind, fields, _ := strings.Cut(text, " ")
				object := kubetest.Parse(t, fmt.Sprintf(`{apiVersion: "-", kind: %s, metadata: %s}`, kind, fields))[0]
				if complete(t, object); object.GetNamespace() == "" {
					object.SetNamespace(ns)
				}
				env.Create(t, object)
				if judged {
					want[object.GetName()] = verdict
				}
				if strings.HasPrefix(verdict, "proven") || (strings.HasPrefix(verdict, "unreferenced") && !strings.Contains(verdict, "is bound")) {
					goes = append(goes, object)
				} else {
					stay = append(stay, object)
				}
			}

			seen := pairs{}
			report, err := cleanup.Pipeline{
				Scope: cleanup.In(ns), Selector: targets, Predicate: orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, Deleter: cleanup.Delete{Cascade: cleanup.Background},
				Observers: []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) {
					seen[o.Name] = cmp.Or(string(o.Verdict.Grade()), "used") + " " + o.Verdict.Reason()
				})},
			}.Run(t.Context(), kubetest.Connect(t, env.Config))
			require.NoError(t, err)
			assertSeen(t, want, seen)
			env.AssertKept(t, stay...)
			assert.Equal(t, len(goes), report.Counts[cleanup.Deleted]+report.Counts[cleanup.Terminating])
		})
	}
}

func TestGradesThatNeedAnotherCluster(t *testing.T) {
	const issued = "Secret, metadata: {namespace: a, name: x, annotations: {cert-manager.io/certificate-name: x}}"
	for object, want := range map[string]string{
		issued: "its annotation cert-manager.io", // Certificates are not served
		"ConfigMap, metadata: {namespace: kube-system, name: x}":                                                             "system namespace",
		"ConfigMap, metadata: {namespace: a, name: x, annotations: {argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:a/x'}}": "deployed by Argo CD",
		"ConfigMap, metadata: {namespace: a, name: x, managedFields: [{manager: db-operator}]}":                              "written by db-operator",
	} {
		for _, predicate := range []cleanup.Predicate{orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, cleanup.Not(orphans.Unreferenced{MinGrade: cleanup.Proven})} {
			verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), predicate, kubetest.Parse(t, "{apiVersion: v1, kind: "+object+"}")[0])
			require.NoError(t, err)
			assert.Equal(t, cleanup.Doubtful, verdict.Grade(), object)
			assert.Regexp(t, "^keep: .*"+want, verdict.String())
		}
	}
	_, err := orphans.Unreferenced{MinGrade: cleanup.Doubtful}.Needs()
	assert.ErrorContains(t, err, "only proven and unreferenced")
}

// The oldest supported server drops spec.ordinals.
func TestOrdinalsNeedNotStartAtZero(t *testing.T) {
	set := kubetest.Parse(t, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: a, name: db},
  spec: {replicas: 2, ordinals: {start: 3}, volumeClaimTemplates: [{metadata: {name: d}}]}}`)[0]
	for name, want := range map[string]cleanup.Grade{"d-db-0": cleanup.Doubtful, "d-db-3": "", "d-db-4": "", "d-db-5": cleanup.Doubtful} {
		verdict, err := cleanuptest.Cluster{Objects: []cleanup.Object{set}}.Judge(t.Context(), orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, kubetest.Custom("v1", "PersistentVolumeClaim", "a", name))
		require.NoError(t, err)
		assert.True(t, verdict.IsKeep(), name)
		assert.Equal(t, want, verdict.Grade(), name)
	}
}
