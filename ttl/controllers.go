package ttl

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// trackedBy names the GitOps tool that would recreate a Job, or returns "".
func trackedBy(job metav1.Object) string {
	labels, annotations := job.GetLabels(), job.GetAnnotations()
	// A hook runs at an install or a sync, and is not put back in between.
	helmHook := annotations["helm.sh/hook"] != ""
	argoHook := helmHook || (annotations["argocd.argoproj.io/hook"] != "" && !strings.Contains(annotations["argocd.argoproj.io/hook"], "Skip"))
	byArgo := annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "" ||
		// The label alone would not do: most Helm charts set it.
		(labels["app.kubernetes.io/instance"] != "" && writtenBy(job, "argocd-controller", "argocd-application-controller"))
	_, inObjectSet := annotations["objectset.rio.cattle.io/id"]

	switch {
	case metav1.GetControllerOfNoCopy(job) != nil:
		return "" // it is not in Git: any tracking label was handed down by its controller
	case byArgo && !argoHook:
		return "Argo CD"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "", labels["helm.toolkit.fluxcd.io/name"] != "" && !helmHook:
		return "Flux"
	case (inObjectSet || labels["objectset.rio.cattle.io/hash"] != "" || writtenBy(job, "fleetagent")) && !helmHook:
		return "Fleet or another Rancher controller"
	case annotations["configmanagement.gke.io/managed"] == "enabled":
		return "Config Sync"
	}
	return ""
}

func keepTracked(due cleanup.Verdict, tool string) cleanup.Verdict {
	return cleanup.Keep("%s, but %s tracks it and would run it again", due.Reason(), tool)
}

func writtenBy(object metav1.Object, managers ...string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(managers, entry.Manager)
	})
}

// unlessControlled keeps an object that is due if its controller lives. Only a controller among
// the given resources, and in the object's own namespace, is looked up; any other is taken to live.
func unlessControlled(ctx context.Context, pass *cleanup.Pass, item cleanup.Item, readable []cleanup.Resource, due cleanup.Verdict) cleanup.Verdict {
	object := item.Object()
	if item.Resource() == "endpoints" && writtenBy(object, "kube-controller-manager", "k3s") {
		// Endpoints get their Service's labels, and no owner reference.
		return cleanup.Keep("%s, but Service %s controls it", due.Reason(), object.GetName())
	}
	controller := metav1.GetControllerOfNoCopy(object)
	if controller == nil {
		return due
	}
	controlled := cleanup.Keep("%s, but %s %s controls it", due.Reason(), controller.Kind, controller.Name)
	served, err := pass.ResolveKind(schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind))
	if err != nil || served.Namespaced != (object.GetNamespace() != "") || !evidence.IsAmong(pass, served.Resource, readable) {
		return controlled
	}

	key := controllerKey{served.Resource, object.GetNamespace(), controller.Name}
	uid, err := cleanup.Evidence(ctx, pass, key, func(ctx context.Context) (uid types.UID, err error) {
		read := cleanup.Read{Resource: key.resource, Namespace: key.namespace, Names: cleanup.Only(key.name)}
		err = evidence.Each(ctx, pass, read, func(found cleanup.Object) { uid = found.GetUID() })
		return uid, err
	})
	switch {
	case err != nil:
		return cleanup.Unknown("cannot tell whether its controller %s %s exists: %v", controller.Kind, controller.Name, err)
	case uid == controller.UID:
		return controlled
	}
	return cleanup.Match("%s, and its controller %s %s is gone", due.Reason(), controller.Kind, controller.Name)
}

type controllerKey struct {
	resource        cleanup.Resource
	namespace, name string
}
