package controller_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector"}, CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

// family is a parent that has the finalizer.
type family struct {
	*kubetest.Env
	controller.Finalizer
	t        *testing.T
	parent   *unstructured.Unstructured
	teardown cleanup.Sequence
	trims    bool
}

func newFamily(t *testing.T, env *kubetest.Env, apiVersion, kind string) *family {
	t.Parallel()
	f := &family{Env: env, t: t, parent: kubetest.Custom(apiVersion, kind, env.Namespace(t), "parent")}
	f.Finalizer = controller.Finalizer{Name: "example.com/teardown", Client: env.Client, Cluster: kubetest.Connect(t, env.Config)}
	f.teardown.Steps = []cleanup.Step{{Name: "children", Pipeline: cleanup.Pipeline{
		Scope: cleanup.In(f.parent.GetNamespace()), Selector: cleanup.Query{Resource: cleanup.Secrets}, Predicate: cleanup.Everything(), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}}}
	env.Create(t, f.parent)
	require.NoError(t, f.reconcile())
	return f
}

func (f *family) reconcile() error {
	if f.trims {
		f.parent.SetManagedFields(nil)
	}
	_, _, err := f.Reconcile(f.t.Context(), f.parent, f.teardown)
	return err
}

func (f *family) child(name string, owners ...client.Object) client.Object {
	child := &corev1.Secret{ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), name)}
	for _, owner := range owners {
		f.Own(f.t, owner, child)
	}
	f.Create(f.t, child)
	return child
}

// withSideEffect gives the teardown one, reconciles, and counts its calls.
func (f *family) withSideEffect() *atomic.Int64 {
	calls, step := new(atomic.Int64), &f.teardown.Steps[0].Pipeline
	step.Deleter = cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { calls.Add(1); return nil }), step.Deleter)
	require.NoError(f.t, f.reconcile())
	return calls
}

// deleteParent lets the collector act first, as it does while the operator is down.
func (f *family) deleteParent(policy metav1.DeletionPropagation) error {
	require.NoError(f.t, f.Env.Client.Delete(f.t.Context(), f.parent, client.PropagationPolicy(policy)))
	kubetest.Eventually(f.t, "the collector is done", func() bool {
		return f.Env.Client.Get(f.t.Context(), client.ObjectKeyFromObject(f.parent), f.parent) == nil && len(f.parent.GetFinalizers()) == 1
	})
	return f.reconcile()
}

func TestTheFinalizerAtItsEdges(t *testing.T) {
	env := shared.Env(t)
	for name, test := range map[string]func(*testing.T, *family){
		"an Orphan deletion keeps the children, however they are chosen": func(t *testing.T, f *family) {
			owned, unowned := f.child("owned", f.parent), f.child("unowned")
			require.NoError(t, f.deleteParent(metav1.DeletePropagationOrphan))
			f.AssertGone(t, f.parent)
			f.AssertKept(t, owned, unowned)
		},
		"a Background deletion takes them": func(t *testing.T, f *family) {
			owned, unowned := f.child("owned", f.parent), f.child("unowned")
			f.Patch(t, f.parent, `{"metadata":{"labels":{"changed":"since"}}}`)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent, owned, unowned)
		},
		"a Foreground deletion takes them, behind a cache that drops managedFields": func(t *testing.T, f *family) {
			unowned := f.child("unowned")
			f.trims = true
			require.NoError(t, f.deleteParent(metav1.DeletePropagationForeground))
			f.AssertGone(t, f.parent, unowned)
		},
		"an unknown policy takes only what is still owned": func(t *testing.T, f *family) {
			owned, unowned := f.child("owned", f.parent), f.child("unowned")
			f.Patch(t, f.parent, `{"metadata":{"managedFields":[{}]}}`)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent, owned)
			f.AssertKept(t, unowned)
		},
		"a witness of version 1 is read": func(t *testing.T, f *family) {
			unowned := f.child("unowned")
			f.Patch(t, f.parent, `{"metadata":{"managedFields":[{"manager":"kubesweep-orphan-witness-v1","operation":"Apply","apiVersion":"`+f.parent.GetAPIVersion()+
				`","fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:finalizers":{"v:\"kubesweep.io/witness\"":{},"v:\"orphan\"":{}}}}}]}}`)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, unowned)
		},
		"a child stays with its controller": func(t *testing.T, f *family) {
			other := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), "other")}
			f.Create(t, other)
			common, own := f.child("shared", other, f.parent), f.child("own", f.parent)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent, own)
			f.AssertKept(t, common)
		},
		"a child that is chosen by label stays with another parent, and goes with this one's workload": func(t *testing.T, f *family) {
			other := kubetest.Custom(f.parent.GetAPIVersion(), f.parent.GetKind(), f.parent.GetNamespace(), "other")
			f.Create(t, other)
			theirs, grandchild := f.child("theirs", other), f.child("grandchild", f.child("child", f.parent))
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent, grandchild)
			f.AssertKept(t, theirs)
		},
		"a Foreground deletion waits for the side effects": func(t *testing.T, f *family) {
			child, effects := f.child("child", f.parent), f.withSideEffect()
			require.NoError(t, f.Env.Client.Delete(t.Context(), f.parent, client.PropagationPolicy(metav1.DeletePropagationForeground)))
			kubetest.Eventually(t, "the collector has deleted the child", func() bool { return f.Live(t, child).DeletionTimestamp != nil })
			require.NoError(t, f.reconcile(), "by a cache that is behind")
			kubetest.Eventually(t, "the parent goes", func() bool {
				if f.Env.Client.Get(t.Context(), client.ObjectKeyFromObject(f.parent), f.parent) != nil {
					return true
				}
				_ = f.reconcile() // it may conflict with the collector
				return false
			})
			f.AssertGone(t, child)
			assert.EqualValues(t, 1, effects.Load())
		},
		"an Orphan deletion lets go of the held children": func(t *testing.T, f *family) {
			child, effects := f.child("child", f.parent), f.withSideEffect()
			assert.Equal(t, []string{"kubesweep.io/teardown-v1." + string(f.parent.GetUID())}, f.Live(t, child).Finalizers)
			require.NoError(t, f.deleteParent(metav1.DeletePropagationOrphan))
			assert.Empty(t, f.Live(t, child).Finalizers)
			assert.Zero(t, effects.Load())
		},
		"a held child can be deleted while its parent lives": func(t *testing.T, f *family) {
			child, effects := f.child("child", f.parent), f.withSideEffect()
			require.NoError(t, f.Env.Client.Delete(t.Context(), child))
			require.NoError(t, f.reconcile())
			f.AssertGone(t, child)
			assert.Zero(t, effects.Load())
		},
		"an operator that may not patch its children still tears them down": func(t *testing.T, f *family) {
			rights, err := f.teardown.Permissions()
			require.NoError(t, err)
			f.Finalizer.Cluster = kubetest.Connect(t, f.UserWith(t, rights))
			child, effects := f.child("child", f.parent), f.withSideEffect()
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent, child)
			assert.EqualValues(t, 1, effects.Load())
			markers, err := controller.RBACMarkers(f.teardown)
			require.NoError(t, err)
			assert.Contains(t, markers, "resources=secrets,verbs=list;patch")
		},
		"Leave lets the parent go, and the marked child stay": func(t *testing.T, f *family) {
			marked := f.child("marked", f.parent)
			f.Patch(t, marked, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
			f.teardown.Steps[0].Pipeline.Override.Leave = true
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent)
			assert.Empty(t, f.Live(t, marked).OwnerReferences)
		},
		"a binding that names the operator does not hold the parent": func(t *testing.T, f *family) {
			binding := &rbacv1.RoleBinding{
				ObjectMeta: kubetest.Meta(f.parent.GetNamespace(), "own"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
				Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: f.parent.GetNamespace(), Name: "operator"}},
			}
			f.Own(t, f.parent, binding)
			f.Create(t, binding)
			config := kubetest.NewProxy(t, f.Config, func(_ kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
				r.Header.Del("Impersonate-User")
				forward.ServeHTTP(w, r)
			}).Config
			config.Impersonate.UserName = "system:serviceaccount:" + f.parent.GetNamespace() + ":operator"
			f.Finalizer.Cluster, f.teardown.Steps[0].Pipeline.Selector = kubetest.Connect(t, config), cleanup.Query{Resource: cleanup.RoleBindings}
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AwaitGone(t, f.parent, binding)
		},
		"a named child outside the scope holds the parent": func(t *testing.T, f *family) {
			step := &f.teardown.Steps[0].Pipeline
			step.Scope, step.Selector = cleanup.WholeCluster(), cleanup.Objects(cleanup.Secrets, &corev1.Secret{ObjectMeta: kubetest.Meta("kube-system", "child")})
			assert.ErrorContains(t, f.deleteParent(metav1.DeletePropagationBackground), "Secret kube-system/child is outside the scope")
			assert.NotNil(t, f.Live(t, f.parent))
		},
		"an empty inventory is valid": func(t *testing.T, f *family) {
			f.teardown.Steps[0].Pipeline.Selector = cleanup.Union()
			require.NoError(t, f.reconcile())
			require.NoError(t, f.deleteParent(metav1.DeletePropagationBackground))
			f.AssertGone(t, f.parent)
		},
		"an invalid teardown is not retried": func(t *testing.T, f *family) {
			f.teardown.Steps[0].Pipeline.Predicate = nil
			assert.ErrorIs(t, f.reconcile(), reconcile.TerminalError(nil))
		},
		"unsaved changes stay in the caller's object": func(t *testing.T, f *family) {
			f.Name = "example.com/second"
			f.parent.SetLabels(map[string]string{"not": "saved"})
			require.NoError(t, f.reconcile())
			assert.Equal(t, map[string]string{"not": "saved"}, f.parent.GetLabels())
			assert.Equal(t, f.Live(t, f.parent).Finalizers, f.parent.GetFinalizers())
			assert.NoError(t, f.Env.Client.Update(t.Context(), f.parent))
		},
		"an outage does not block the worker": func(t *testing.T, f *family) {
			var down atomic.Bool
			f.Finalizer.Cluster = kubetest.Connect(t, kubetest.NewProxy(t, f.Config, func(_ kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if down.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
				} else {
					forward.ServeHTTP(w, r)
				}
			}).Config)
			_, err := f.teardown.Advance(t.Context(), f.Finalizer.Cluster)
			require.NoError(t, err)
			down.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), kubetest.Patience)
			defer cancel()
			_, err = f.teardown.Advance(ctx, f.Finalizer.Cluster)
			assert.ErrorContains(t, err, "the API server has been unavailable")
			assert.NoError(t, ctx.Err())
		},
	} {
		for kind, apiVersion := range map[string]string{"ConfigMap": "v1", "Widget": "example.com/v1"} {
			t.Run(name+"/"+kind, func(t *testing.T) { test(t, newFamily(t, env, apiVersion, kind)) })
		}
	}
}
