package controller_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const formerHold = "kubesweep.io/teardown-v1.0b0e7c1e-6f0d-4c0a-9d55-2f6d1c7a9e11"

func heldFamily(t *testing.T) *family { return newFamily(t, shared.Env(t), "v1", "ConfigMap") }

// finish reconciles until the parent is gone.
func (f *family) finish() {
	kubetest.Eventually(f.t, "the parent goes", func() bool {
		if f.Env.Client.Get(f.t.Context(), client.ObjectKeyFromObject(f.parent), f.parent) != nil {
			return true
		}
		_ = f.reconcile() // it may conflict with the collector
		return false
	})
}

// deleteInForeground returns once the collector has deleted a held child.
func (f *family) deleteInForeground(child client.Object) {
	require.NoError(f.t, f.Env.Client.Delete(f.t.Context(), f.parent, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	kubetest.Eventually(f.t, "the collector has deleted the child", func() bool { return f.Live(f.t, child).DeletionTimestamp != nil })
}

// beginWith adds a first step over the same resource.
func (f *family) beginWith(predicate cleanup.Predicate, deleter cleanup.Deleter) {
	first := cleanup.Step{Name: "first", Pipeline: f.teardown.Steps[0].Pipeline}
	first.Pipeline.Predicate, first.Pipeline.Deleter = predicate, deleter
	f.teardown.Steps = append([]cleanup.Step{first}, f.teardown.Steps...)
}

func TestAnEarlierStepNeitherWaitsForAHoldNorSkipsASideEffect(t *testing.T) {
	background := cleanup.Delete{Cascade: cleanup.Background}
	for name, first := range map[string]struct {
		takes   string
		deleter cleanup.Deleter
	}{"it deletes another child": {"plain", background}, "it deletes both": {"*", background}, "it awaits both": {"*", cleanup.Await{}}} {
		t.Run(name, func(t *testing.T) {
			f := heldFamily(t)
			plain, external := f.child("plain", f.parent), f.child("external", f.parent)
			f.teardown.Steps[0].Pipeline.Predicate = cleanup.Name("external")
			effects := f.withSideEffect()
			if f.beginWith(cleanup.Name(first.takes), first.deleter); first.deleter == (cleanup.Await{}) {
				f.deleteInForeground(external)
			} else {
				require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			}
			f.finish()
			f.AssertGone(t, plain, external)
			assert.EqualValues(t, 1, effects.Load())
		})
	}
}

func TestAnAwaitedChildStaysHeldWhileItsSideEffectFails(t *testing.T) {
	f := heldFamily(t)
	child, step, failure := f.child("child", f.parent), &f.teardown.Steps[0].Pipeline, errors.New("the bucket is busy")
	plain := step.Deleter
	step.Deleter = cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { return failure }), plain)
	f.beginWith(cleanup.Everything(), plain)
	require.NoError(t, f.reconcile())
	require.ErrorContains(t, f.deleteParent(metav1.DeletePropagationBackground), "the bucket is busy")
	assert.NotEmpty(t, f.Live(t, child).Finalizers)
	failure = nil
	f.finish()
	f.AssertGone(t, child)
}

func TestAStepThatDeletesANamespaceDoesNotWaitForAHoldInIt(t *testing.T) {
	f := heldFamily(t)
	child, effects := f.child("child", f.parent), f.withSideEffect()
	f.beginWith(cleanup.Name(child.GetNamespace()), cleanup.Delete{Cascade: cleanup.Background})
	first := &f.teardown.Steps[0].Pipeline
	first.Scope, first.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces}
	require.NoError(t, f.Env.Client.Delete(t.Context(), child)) // as the namespace controller would
	require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
	f.AssertGone(t, child)
	assert.EqualValues(t, 1, effects.Load())
}

func TestAStepThatDeletesAnOwnerDoesNotWaitForAHoldOnItsDependant(t *testing.T) {
	f := heldFamily(t)
	owner := f.child("owner", f.parent)
	f.teardown.Steps[0].Pipeline.Predicate = cleanup.Name("child")
	child, effects := f.child("child", f.parent, owner), f.withSideEffect()
	f.beginWith(cleanup.Name("owner"), cleanup.Delete{Cascade: cleanup.Foreground})
	f.deleteInForeground(child)
	f.finish()
	f.AwaitGone(t, owner, child)
	assert.EqualValues(t, 1, effects.Load())
}

func TestAChildThatCannotBeListedIsNotHeldAndStopsNoOther(t *testing.T) {
	f := heldFamily(t)
	child, unlisted := f.child("child", f.parent), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), "unlisted")}
	f.Own(t, f.parent, unlisted)
	f.Create(t, unlisted)
	f.Finalizer.Cluster = kubetest.Connect(t, f.UserWith(t, cleanup.Permissions{Cluster: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "patch"}},
	}}))
	f.withSideEffect()
	f.beginWith(cleanup.Everything(), f.teardown.Steps[0].Pipeline.Deleter)
	f.teardown.Steps[0].Pipeline.Selector = cleanup.Objects(cleanup.ConfigMaps, unlisted)
	require.NotEmpty(t, f.Live(t, child).Finalizers)
	require.NoError(t, f.Env.Client.Delete(t.Context(), child))
	require.NoError(t, f.reconcile())
	f.AssertGone(t, child)
	assert.Empty(t, f.Live(t, unlisted).Finalizers)
}

func TestOnlyTheHoldsOfOwnersStay(t *testing.T) {
	f := heldFamily(t)
	other := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), "other")}
	f.Create(t, other)
	child, theirs := f.child("child", f.parent, other), "kubesweep.io/teardown-v1."+string(other.UID)
	f.Patch(t, child, `{"metadata":{"finalizers":["`+formerHold+`","`+theirs+`"]}}`)
	f.withSideEffect()
	assert.Equal(t, []string{theirs, "kubesweep.io/teardown-v1." + string(f.parent.GetUID())}, f.Live(t, child).Finalizers)
}

func TestAFormerParentsHoldDoesNotStopATeardown(t *testing.T) {
	f := heldFamily(t)
	effects, child := f.withSideEffect(), f.child("child", f.parent)
	f.Patch(t, child, `{"metadata":{"finalizers":["`+formerHold+`"]}}`)
	require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
	f.AssertGone(t, f.parent, child)
	assert.EqualValues(t, 1, effects.Load())
}

func TestAChildIsReleasedAfterItsKindHasLeftTheInventory(t *testing.T) {
	f := heldFamily(t)
	child, step := f.child("child", f.parent), &f.teardown.Steps[0].Pipeline
	step.Selector = cleanup.Inventory{Objects: []cleanup.Object{child}}
	f.withSideEffect()
	require.NotEmpty(t, f.Live(t, child).Finalizers)
	require.JSONEq(t, `{"example.com/teardown":{"secrets":["`+child.GetNamespace()+`"]}}`, f.parent.GetAnnotations()["kubesweep.io/teardown-v1"])
	step.Selector = cleanup.Inventory{}
	require.NoError(t, f.reconcile())
	require.NoError(t, f.Env.Client.Delete(t.Context(), child))
	require.NoError(t, f.reconcile())
	f.AssertGone(t, child)
	require.NoError(t, f.reconcile())
	assert.NotContains(t, f.Live(t, f.parent).Annotations["kubesweep.io/teardown-v1"], "secrets")
}

func TestARecordOfVersion1ReleasesChildrenOfAStepThatLostItsSideEffect(t *testing.T) {
	f := heldFamily(t)
	child := f.child("child", f.parent)
	f.Patch(t, child, `{"metadata":{"finalizers":["kubesweep.io/teardown-v1.`+string(f.parent.GetUID())+`"]}}`)
	f.Patch(t, f.parent, `{"metadata":{"annotations":{"kubesweep.io/teardown-v1":"{"}}}`)
	require.ErrorContains(t, f.reconcile(), "the annotation kubesweep.io/teardown-v1 of parent cannot be read")
	f.Patch(t, f.parent, `{"metadata":{"annotations":{"kubesweep.io/teardown-v1":"{\"example.com/teardown\":{\"secrets\":[\"`+child.GetNamespace()+`\"]}}"}}}`)
	require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
	f.finish()
	f.AssertGone(t, child)
}

func TestAForegroundDeletionWaitsForSideEffectsThatStandAlone(t *testing.T) {
	f := heldFamily(t)
	var first, second atomic.Int64
	child := f.child("child", f.parent)
	f.teardown.Steps[0].Pipeline.Deleter = cleanup.SideEffect(func(context.Context, cleanup.Item) error { second.Add(1); return nil })
	f.beginWith(cleanup.Everything(), cleanup.SideEffect(func(context.Context, cleanup.Item) error { first.Add(1); return nil }))
	require.NoError(t, f.reconcile())
	f.deleteInForeground(child)
	f.finish()
	f.AssertGone(t, child)
	assert.NotZero(t, first.Load())
	assert.NotZero(t, second.Load())
}

func TestAChildIsHeldIfItsStepOverridesItsKeepMark(t *testing.T) {
	f := heldFamily(t)
	child := f.child("child", f.parent)
	f.Patch(t, child, `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	f.teardown.Steps[0].Pipeline.Override.KeepMarks = []string{"helm.sh/resource-policy"}
	effects := f.withSideEffect()
	f.deleteInForeground(child)
	f.finish()
	assert.EqualValues(t, 1, effects.Load())
}

func TestStuckNamesTheParentOfAHold(t *testing.T) {
	f := heldFamily(t)
	child := f.child("child", f.parent)
	f.withSideEffect()
	stray := f.child("stray")
	f.Patch(t, stray, `{"metadata":{"finalizers":["`+formerHold+`"]}}`)
	require.NoError(t, errors.Join(f.Env.Client.Delete(t.Context(), child), f.Env.Client.Delete(t.Context(), stray)))

	diagnosis, err := cleanup.Stuck{Scope: cleanup.In(child.GetNamespace()), TerminatingFor: cleanup.Immediately}.Diagnose(t.Context(), f.Finalizer.Cluster)

	require.NoError(t, err)
	problems := map[string]string{}
	for _, cause := range diagnosis.Causes {
		problems[cause.Holds[0].Name] = cause.Problem
	}
	assert.Contains(t, problems["child"], "waits for the operator of ConfigMap "+child.GetNamespace()+"/parent")
	assert.Contains(t, problems["stray"], "a parent with that UID, which was not found")
}
