package pruner

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesweep/kubesweep/cleanup/controller"
)

func TestPruneAndTeardown(t *testing.T) {
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "parent", UID: "1"}, Data: map[string]string{"new": ""}}
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, OwnerReferences: []metav1.OwnerReference{{UID: "1"}}}}
	}
	c := fake.NewClientBuilder().WithObjects(parent, secret("old"), secret("new")).Build()
	cluster, err := controller.ConnectFake(c)
	check(err)
	reconcileAndCount := func() int {
		check(c.Get(t.Context(), client.ObjectKeyFromObject(parent), parent))
		_, err := Reconciler{controller.Finalizer{Name: "example.com/teardown", Client: c, Cluster: cluster}}.Reconcile(t.Context(), parent)
		check(err)
		var secrets corev1.SecretList
		check(c.List(t.Context(), &secrets))
		return len(secrets.Items)
	}

	afterPrune := reconcileAndCount()
	check(c.Delete(t.Context(), parent))
	if afterTeardown := reconcileAndCount(); afterPrune != 1 || afterTeardown != 0 || len(parent.Finalizers) > 0 {
		t.Fatal(afterPrune, afterTeardown, parent.Finalizers)
	}
}
