package cleanup_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// Twin is the Go type of a custom kind that two API groups have.
type Twin struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (w *Twin) DeepCopyObject() runtime.Object { return &Twin{w.TypeMeta, *w.DeepCopy()} }

func TestAGoTypeIsNeverTakenForAnotherKind(t *testing.T) {
	w := newWorld(t)
	configMap, widget, twin := w.configMap("app"), w.widget("app"), &Twin{ObjectMeta: kubetest.Meta(w.ns, "app")}
	for _, resource := range []cleanup.Resource{cleanup.ConfigMaps, widgets} {
		byObject, byType := w.deleteAll(), w.deleteAll()
		byObject.Selector, byType.Selector = cleanup.Objects(resource, twin), cleanup.Query{Resource: resource}
		byType.Predicate = cleanup.Typed(resource, func(context.Context, *cleanup.Pass, *Twin) cleanup.Verdict { return cleanup.Match("has zero fields") })
		for _, pipeline := range []cleanup.Pipeline{byObject, byType} {
			_, err := pipeline.Run(t.Context(), w.cluster)
			assert.ErrorIs(t, err, cleanup.ErrInvalid)
			assert.ErrorContains(t, err, "Twin")
		}
	}
	w.AssertKept(t, configMap, widget)
}

func TestAnInventoryMixesKindsAndNeedsOnlyGet(t *testing.T) {
	w := newWorld(t)
	one, two := w.add(kubetest.Custom("one.example.com/v1", "Twin", w.ns, "app")), w.add(kubetest.Custom("two.example.com/v1", "Twin", w.ns, "app"))
	inventory := cleanup.Inventory{Objects: []cleanup.Object{&Twin{ObjectMeta: kubetest.Meta(w.ns, "app")}}, Resources: []cleanup.Resource{"twins.two.example.com", cleanup.ConfigMaps}}
	w.configMaps(21)
	for i := range 20 {
		inventory.Objects = append(inventory.Objects, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprintf("cm-%04d", i))})
	}
	pipeline := w.deleteAll()
	pipeline.Selector = inventory
	require.ErrorContains(t, pipeline.Validate(), "give a Scheme")
	inventory.Scheme = runtime.NewScheme()
	inventory.Scheme.AddKnownTypes(schema.GroupVersion{Group: "two.example.com", Version: "v1"}, &Twin{})
	pipeline.Selector = inventory
	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	for _, rule := range rights.Namespaces[w.ns] {
		assert.Equal(t, []string{"delete", "get"}, rule.Verbs)
	}
	w.asLeastPrivileged(pipeline)

	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 21}, w.run(pipeline).Counts)
	assert.Empty(t, w.run(pipeline).Entries)

	w.AssertKept(t, one)
	w.AssertGone(t, two)
}

func TestNamedObjectsDoWithListInPlaceOfGet(t *testing.T) {
	w := newWorld(t)
	pipeline, victim := w.deleteAll(), w.configMap("victim")
	pipeline.Selector = cleanup.Objects(cleanup.ConfigMaps, victim)
	w.cluster = kubetest.Connect(t, w.UserWith(t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{
		w.ns: {{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "delete"}}},
	}}))
	w.run(cleanup.Sequence{Steps: []cleanup.Step{{Name: "named", Pipeline: pipeline, Timeout: kubetest.Patience}}})
	w.AssertGone(t, victim)
}

func TestALabelSelectorOfTheAPINeverMeansEverything(t *testing.T) {
	w := newWorld(t)
	w.configMap("web", labelled("app", "web"))
	w.configMap("other", labelled("nothing", ""))
	selecting := func(selector *metav1.LabelSelector) cleanup.Pipeline {
		pipeline := w.deleteAll()
		pipeline.Selector = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: cleanup.LabelSelector(selector)}
		return pipeline
	}
	assert.Empty(t, w.plan(selecting(nil)).Entries)
	assert.Len(t, w.plan(selecting(&metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}})).Entries, 1)
	assert.ErrorContains(t, selecting(&metav1.LabelSelector{}).Validate(), "would match everything")
	assert.ErrorContains(t, selecting(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "Like"}}}).Validate(), "Like")
}
