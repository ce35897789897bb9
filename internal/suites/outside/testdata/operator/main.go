// Operator holds a deleted ConfigMap until the Secrets that it owns are gone.
package main

import (
	"context"
	"flag"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubesweep/kubesweep/cleanup"
)

const finalizer = "example.com/teardown"

func teardown(parent client.Object) cleanup.Sequence {
	return cleanup.Sequence{Steps: []cleanup.Step{{Name: "secrets", Pipeline: cleanup.Pipeline{
		Scope:     cleanup.In(parent.GetNamespace()),
		Selector:  cleanup.Query{Resource: cleanup.Secrets},
		Predicate: cleanup.OwnedBy(parent),
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
	}}}}
}

type reconciler struct {
	client  client.Client
	cluster *cleanup.Cluster
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var parent corev1.ConfigMap
	if err := r.client.Get(ctx, request.NamespacedName, &parent); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if parent.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(&parent, finalizer) {
		return ctrl.Result{}, nil
	}
	report, err := teardown(&parent).Advance(ctx, r.cluster)
	if err != nil {
		return ctrl.Result{}, err
	}
	if !report.Done() {
		return ctrl.Result{RequeueAfter: report.RequeueAfter()}, nil
	}
	controllerutil.RemoveFinalizer(&parent, finalizer)
	return ctrl.Result{}, r.client.Update(ctx, &parent)
}

func run() error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	cluster, err := cleanup.Connect(manager.GetConfig())
	if err != nil {
		return err
	}
	if err := ctrl.NewControllerManagedBy(manager).For(&corev1.ConfigMap{}).Complete(reconciler{manager.GetClient(), cluster}); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
