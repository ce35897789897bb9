package controller_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

// pruneApplied removes what was applied and is no longer desired, and all of it once the parent is deleted.
func pruneApplied(ctx context.Context, f controller.Finalizer, parent client.Object, applied, desired []cleanup.Object) (ctrl.Result, error) {
	prune := func(desired []cleanup.Object) cleanup.Pipeline {
		inventory := &cleanup.Inventory{Objects: applied, Scheme: f.Client.Scheme()}
		pipeline := recipes.Prune{Inventory: inventory, Desired: desired, Scheme: inventory.Scheme, AllowEmpty: true}.Pipeline(cleanup.WholeCluster())
		pipeline.Override = cleanup.Override{
			KeepMarks: []string{cleanup.AnyKeepMark}, Except: []string{"kustomize.toolkit.fluxcd.io/prune", cleanup.KeepMark},
			SystemNamespaces: true, Leave: true,
		}
		return pipeline
	}
	if result, stop, err := f.Reconcile(ctx, parent, cleanup.Sequence{Steps: []cleanup.Step{{Name: "inventory", Pipeline: prune(nil)}}}); stop {
		return result, err
	}
	return controller.Result(prune(desired).Run(ctx, f.Cluster))
}

func Example_inventoryPrune() {
	ctx, parent := context.Background(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"}}
	stale := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "stale", Annotations: map[string]string{"helm.sh/resource-policy": "keep"}}}
	marked := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "marked", Labels: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"}}}
	wanted := secret()
	c := fake.NewClientBuilder().WithObjects(parent, stale, marked, wanted).Build()
	cluster, err := controller.ConnectFake(c)
	check(err)
	reconcile := func() {
		check(c.Get(ctx, client.ObjectKeyFromObject(parent), parent))
		_, err := pruneApplied(ctx, controller.Finalizer{Name: "example.com/prune", Client: c, Cluster: cluster}, parent, []cleanup.Object{stale, marked, wanted}, []cleanup.Object{wanted})
		check(err)
		for _, object := range []client.Object{stale, marked, wanted, parent} {
			if c.Get(ctx, client.ObjectKeyFromObject(object), object) == nil {
				fmt.Print(" ", object.GetName())
			}
		}
		fmt.Println()
	}

	reconcile()
	check(c.Delete(ctx, parent))
	reconcile()
	// Output:
	// marked login web
	//  marked
}
