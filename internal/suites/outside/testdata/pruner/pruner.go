// Package pruner is an operator's reconciler: a ConfigMap's keys name the Secrets that it may own.
package pruner

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

type Reconciler struct{ Finalizer controller.Finalizer }

func (r Reconciler) Reconcile(ctx context.Context, parent *corev1.ConfigMap) (reconcile.Result, error) {
	prune := recipes.Prune{Owner: parent, Resources: []cleanup.Resource{cleanup.Secrets}, AllowEmpty: true}
	teardown := cleanup.Sequence{Steps: []cleanup.Step{{Name: "secrets", Pipeline: prune.Pipeline(cleanup.In(parent.Namespace))}}}
	if result, stop, err := r.Finalizer.Reconcile(ctx, parent, teardown); stop {
		return result, err
	}
	for name := range parent.Data {
		prune.Desired = append(prune.Desired, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return controller.Result(prune.Pipeline(cleanup.In(parent.Namespace)).Run(ctx, r.Finalizer.Cluster))
}
