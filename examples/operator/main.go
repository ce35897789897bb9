// Command operator is a controller-runtime operator that cleans up with the library. It keeps each
// Workspace's newest three finished Jobs, prunes the ConfigMaps that its spec no longer names, with
// their folders on disk, tears a deleted Workspace down in order, and removes evicted Pods.
//
//	kubectl apply -f examples/operator/crd.yaml
//	operator --kubeconfig FILE
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/cleanup/metrics"
	"github.com/kubesweep/kubesweep/ttl"
)

func main() {
	var options ctrl.Options
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve metrics, such as :8080; 0 is nowhere")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "elect a leader through a Lease in this namespace")
	data := flag.String("data-dir", "", "the `folder` that has a folder for each ConfigMap, named by its UID")
	flag.Parse()
	options.LeaderElection, options.LeaderElectionID = options.LeaderElectionNamespace != "", "workspace-operator"

	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(ctrl.SetupSignalHandler(), options, cmp.Or(*data, os.TempDir())); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options, dataDir string) error {
	data, err := os.OpenRoot(dataDir)
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	if options.Scheme, err = newScheme(); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	cluster, err := cleanup.Connect(config)
	if err != nil {
		return err
	}
	collector := metrics.New()
	if err := ctrlmetrics.Registry.Register(collector); err != nil {
		return err
	}
	defer ctrlmetrics.Registry.Unregister(collector)

	err = ctrl.NewControllerManagedBy(manager).For(&Workspace{}).Owns(&batchv1.Job{}).Owns(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(manager.GetClient(), reconciler{
		controller.Finalizer{Name: "example.kubesweep.io/teardown", Client: manager.GetClient(), Cluster: cluster, Condition: "Finalizing"},
		manager.GetEventRecorder("workspace-operator"), collector.Observer("workspace"), data,
	}))
	if err != nil {
		return err
	}
	err = manager.Add(cleanup.Watch{Every: time.Hour, Cluster: cluster, Pipeline: cleanup.Pipeline{
		Scope:     cleanup.AllNamespaces(),
		Selector:  cleanup.Query{Resource: cleanup.Pods, Labels: "example.kubesweep.io/workspace", Fields: "status.phase=Failed"},
		Predicate: ttl.Finished{Evicted: time.Hour},
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
		Observers: []cleanup.Observer{collector.Observer("evicted-pods")},
	}})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}
