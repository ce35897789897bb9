package model

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestTheFinalizerIsRightWithTheOtherFeatures(t *testing.T) {
	const share = 3 // of the seeds, to keep the suite short
	policies := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan}
	for seed := *firstSeed; seed < *firstSeed+(*seeds+share-1)/share; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, policy := newWorld(t, shared.Env(t), seed), policies[seed%3]
			defer w.tidy()
			parent := w.create(kubetest.Custom("example.com/v1", "Widget", w.ns, w.name()))
			children, dependants := w.drawChildren(parent, policy)

			var effects sync.Map
			o := &options{pipeline: cleanup.Pipeline{
				Scope: cleanup.In(w.ns), Selector: cleanup.Kinds{Resources: []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, "widgets.example.com"}},
				Predicate: cleanup.Labels("child"), Override: cleanup.Override{Leave: true},
				Deleter: cleanup.Then(cleanup.SideEffect(func(_ context.Context, child cleanup.Item) error {
					effects.Store(child.Ref().UID, true)
					return nil
				}), cleanup.Delete{Cascade: pick(w, cleanup.Background, cleanup.Foreground)}),
			}}
			if w.drawNesting(o); o.backup != nil {
				o.backup.PlainSecrets = o.key == nil // or the teardown would rightly never end
			}
			g := &game{world: w, options: o}
			finalizer := controller.Finalizer{Name: "example.com/teardown", Client: w.Client, Cluster: kubetest.Connect(t, w.Config)}
			reconcile := func() (gone bool, err error) {
				if err := w.Client.Get(t.Context(), client.ObjectKeyFromObject(parent), parent); err != nil {
					return true, client.IgnoreNotFound(err)
				}
				_, _, err = finalizer.Reconcile(t.Context(), parent, cleanup.Sequence{Steps: []cleanup.Step{{Name: "children", Pipeline: o.task(false)}}})
				return false, err
			}
			_, err := reconcile()
			require.NoError(t, err)
			g.awaitCollector()
			before := g.snapshot()

			require.NoError(t, w.Client.Delete(t.Context(), parent, client.PropagationPolicy(policy)))
			if w.oneIn(2) { // as while the operator is down
				g.awaitCollector()
			}
			kubetest.Eventually(t, "the parent goes", func() bool { gone, err := reconcile(); return gone && err == nil })

			taken := sets.New(parent.GetUID())
			for _, object := range slices.Concat(children, dependants) {
				_, had := effects.Load(object.GetUID())
				g.check(had == (policy != metav1.DeletePropagationOrphan && slices.Contains(children, object)), "%s had a side effect: %t", describe(object), had)
				if policy != metav1.DeletePropagationOrphan {
					taken.Insert(object.GetUID())
				}
			}
			g.checkGone(before, taken)
			for _, object := range g.snapshot() {
				g.check(len(object.GetFinalizers()) == 0, "%s is left with %v", describe(object), object.GetFinalizers())
			}
			g.checkSaved(slices.DeleteFunc(before, func(object client.Object) bool { // what the collector takes first is none of the teardown's doing
				return object.GetUID() == parent.GetUID() || (policy == metav1.DeletePropagationForeground && len(object.GetOwnerReferences()) > 0 && len(object.GetFinalizers()) == 0)
			}), taken)
			assert.Empty(t, g.violations, "%s, %s", policy, o)
		})
	}
}

// drawChildren returns what a teardown must take: the children, and what goes with those.
func (w *world) drawChildren(parent client.Object, policy metav1.DeletionPropagation) (children, dependants []client.Object) {
	child := func(owners ...client.Object) client.Object {
		object := w.leaf(w.ns, owners...)
		w.Patch(w.t, object, `{"metadata":{"labels":{"child":"true"}}}`)
		return object
	}
	rival := w.create(kubetest.Custom("example.com/v1", "Widget", w.ns, w.name()))
	w.marked = append(w.marked, w.leaf(w.ns), child(rival), child(rival, parent))
	for range 1 + w.random.IntN(3) {
		owned := child(parent)
		children, dependants = append(children, owned, child()), append(dependants, w.leaf(w.ns, owned))
	}
	if policy != metav1.DeletePropagationForeground { // under which the collector asks nobody
		w.mark(child(parent))
		w.mark(w.leaf(w.ns, child(parent)))
	}
	return children, dependants
}
