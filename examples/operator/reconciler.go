package main

import (
	"context"
	"os"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/ttl"
)

type reconciler struct {
	controller.Finalizer
	events  cleanup.EventRecorder
	metrics cleanup.Observer
	data    *os.Root // has a folder for each ConfigMap, named by its UID
}

func (r reconciler) Reconcile(ctx context.Context, workspace *Workspace) (ctrl.Result, error) {
	observers := []cleanup.Observer{r.metrics, cleanup.Events{Recorder: r.events, Regarding: workspace}}
	children := func(resource cleanup.Resource, deleter cleanup.Deleter) cleanup.Pipeline {
		return cleanup.Pipeline{
			Scope: cleanup.In(workspace.Namespace), Selector: cleanup.Query{Resource: resource}, Predicate: cleanup.OwnedBy(workspace), Deleter: deleter,
		}
	}
	background := cleanup.Delete{Cascade: cleanup.Background}
	withFolder := cleanup.Then(cleanup.SideEffect(func(_ context.Context, item cleanup.Item) error {
		return r.data.RemoveAll(string(item.Ref().UID))
	}), background)

	// The garbage collector alone would take the settings while Pods still use them, and leave the folders.
	if result, stop, err := r.Finalizer.Reconcile(ctx, workspace, cleanup.Sequence{Observers: observers, Steps: []cleanup.Step{
		{Name: "jobs", Pipeline: children(cleanup.Jobs, cleanup.Delete{Cascade: cleanup.Foreground})},
		{Name: "settings", Pipeline: children(cleanup.ConfigMaps, withFolder)},
		{Name: "secrets", Pipeline: children(cleanup.Secrets, background)},
	}}); stop {
		return result, err
	}

	prune := recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Owner: workspace, AllowEmpty: true}
	for _, name := range workspace.Spec.Settings {
		prune.Desired = append(prune.Desired, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	settings, jobs := prune.Pipeline(cleanup.In(workspace.Namespace)), children(cleanup.Jobs, background)
	settings.Deleter = withFolder
	keep := max(time.Duration(workspace.Spec.KeepSeconds)*time.Second, cleanup.Immediately)
	finished := ttl.Siblings{Resource: cleanup.Jobs, Among: ttl.Finished{Succeeded: cleanup.Immediately, Failed: cleanup.Immediately}}
	jobs.Selector = controller.FromCache(r.Client, cleanup.Jobs, &batchv1.JobList{}, client.InNamespace(workspace.Namespace))
	jobs.Cache = cleanup.Union(jobs.Selector, controller.FromCache(r.Client, cleanup.Pods, &corev1.PodList{}, client.InNamespace(workspace.Namespace)))
	jobs.Predicate = cleanup.All(jobs.Predicate, ttl.KeepNewest(3, finished), ttl.Finished{Succeeded: keep, Failed: keep})
	rules := []cleanup.Rule{{Name: "jobs", Pipeline: jobs}}
	if workspace.Spec.Settings != nil {
		rules = append(rules, cleanup.Rule{Name: "settings", Pipeline: settings})
	}
	return controller.Result(cleanup.Group{Observers: observers, Rules: rules}.Run(ctx, r.Cluster))
}
