package cleanup_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestPruneDeletesOnlyTheOwnersUndesiredObjects(t *testing.T) {
	w := newWorld(t)
	owner, other := w.widget("owner"), w.widget("other")
	old, namesake := w.configMap("old", w.ownedBy(owner)), w.secret("wanted", w.ownedBy(owner))
	kept := []client.Object{
		w.configMap("wanted", w.ownedBy(owner)), w.widget("versioned", w.ownedBy(owner)), w.widget("moved", w.ownedBy(owner)),
		w.configMap("shared", w.ownedBy(other), w.ownedBy(owner)), w.configMap("stranger"),
	}
	prune := recipes.Prune{Owner: owner, Resources: []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, widgets}}
	assert.ErrorContains(t, prune.Pipeline(cleanup.In(w.ns)).Validate(), "AllowEmpty")
	prune.Desired = []cleanup.Object{
		&corev1.ConfigMap{ObjectMeta: kubetest.Meta("", "wanted")},
		kubetest.Custom("example.com/v2", "Widget", w.ns, "versioned"), kubetest.Custom("old.example.com/v1", "Widget", w.ns, "moved"),
	}
	w.asLeastPrivileged(prune.Pipeline(cleanup.In(w.ns)))

	assert.True(t, w.run(prune.Pipeline(cleanup.In(w.ns))).Done())

	w.AssertGone(t, old, namesake)
	w.AssertKept(t, kept...)
}

func TestPruneTakesNoNamespaceThatHoldsOthersObjects(t *testing.T) {
	w := newWorld(t)
	member := labelled("set", w.ns)
	namespace := func(name string) string {
		return w.add(&corev1.Namespace{ObjectMeta: kubetest.Meta("", w.ns+name)}, member).GetName()
	}
	own, mixed, wanted := namespace("-own"), namespace("-mixed"), namespace("-wanted")
	parent := w.configMap("member", in(own), member)
	w.secret("made-by-member", in(own), w.ownedBy(parent))
	w.configMap("kube-root-ca.crt", in(own))
	stranger, desired := w.secret("stranger", in(mixed)), w.configMap("desired", in(wanted), member)
	copied := w.configMap("copied-label", member, w.ownedBy(w.widget("controller")))

	report := w.run(recipes.Prune{
		Labels: "set=" + w.ns, Resources: []cleanup.Resource{"ns", "cm"}, Desired: []cleanup.Object{desired},
	}.Pipeline(cleanup.WholeCluster()))

	got := kubetest.Outcomes(report.Entries)
	assert.Equal(t, []cleanup.Outcome{cleanup.Terminating, cleanup.Protected, cleanup.Protected}, []cleanup.Outcome{got[own], got[mixed], got[wanted]}, report.Entries)
	w.AssertKept(t, stranger, desired, copied)
}
