package controller_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// reconcileOften stops once the parent is gone.
func (f *family) reconcileOften() {
	for range 5 {
		if f.Env.Client.Get(f.t.Context(), client.ObjectKeyFromObject(f.parent), f.parent) != nil {
			return
		}
		_ = f.reconcile() // it may conflict with the collector
	}
}

func TestNoHoldIsStranded(t *testing.T) {
	env := shared.Env(t)
	for name, test := range map[string]func(*testing.T, *family){
		"an earlier step deletes a child of the resource that a later one holds": func(t *testing.T, f *family) {
			plain, external := f.child("plain", f.parent), f.child("external", f.parent)
			first := cleanup.Step{Name: "first", Pipeline: f.teardown.Steps[0].Pipeline}
			first.Pipeline.Predicate, f.teardown.Steps[0].Pipeline.Predicate = cleanup.Name("plain"), cleanup.Name("external")
			f.withSideEffect()
			f.teardown.Steps = append([]cleanup.Step{first}, f.teardown.Steps...)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.reconcileOften()
			f.AssertGone(t, f.parent, plain, external)
		},
		"a restored child has the hold of its parent's earlier UID": func(t *testing.T, f *family) {
			child := f.child("child", f.parent)
			f.Patch(t, child, `{"metadata":{"finalizers":["kubesweep.io/teardown-v1.0b0e7c1e-6f0d-4c0a-9d55-2f6d1c7a9e11"]}}`)
			f.withSideEffect()
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.reconcileOften()
			f.AssertGone(t, f.parent, child)
		},
		"the last child of its kind is pruned from an inventory": func(t *testing.T, f *family) {
			child, other := f.child("child", f.parent), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), "other")}
			f.Create(t, other)
			step := &f.teardown.Steps[0].Pipeline
			step.Selector = cleanup.Inventory{Objects: []cleanup.Object{child, other}}
			f.withSideEffect()
			require.NotEmpty(t, f.Live(t, child).Finalizers)
			require.NoError(t, f.Env.Client.Delete(t.Context(), child))
			step.Selector = cleanup.Inventory{Objects: []cleanup.Object{other}}
			f.reconcileOften()
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.reconcileOften()
			f.AssertGone(t, f.parent, child)
		},
		"a Foreground deletion waits for a side effect that stands alone": func(t *testing.T, f *family) {
			var effects atomic.Int64
			child := f.child("child", f.parent)
			f.teardown.Steps[0].Pipeline.Deleter = cleanup.SideEffect(func(context.Context, cleanup.Item) error { effects.Add(1); return nil })
			require.NoError(t, f.reconcile())
			require.NoError(t, f.Env.Client.Delete(t.Context(), f.parent, client.PropagationPolicy(metav1.DeletePropagationForeground)))
			kubetest.Eventually(t, "the collector has deleted the child", func() bool {
				return f.Env.Client.Get(t.Context(), client.ObjectKeyFromObject(child), child) != nil || child.GetDeletionTimestamp() != nil
			})
			f.reconcileOften()
			assert.NotZero(t, effects.Load())
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, newFamily(t, env, "v1", "ConfigMap")) })
	}
}
