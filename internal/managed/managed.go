// Package managed tells from an object's metadata who else wants it to exist. It is the one place
// that knows the signs of controllers, Helm and GitOps tools.
package managed

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Manages reports whether an owner would put the object back: a controller, or any custom resource.
func Manages(owner metav1.OwnerReference) bool {
	return ptr.Deref(owner.Controller, false) || !kubeapi.IsBuiltIn(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group)
}

// ByEndpointsController reports whether Endpoints are made from a Service's selector. They get its
// labels, and no owner reference.
func ByEndpointsController(endpoints metav1.Object) bool {
	return endpoints.GetLabels()["endpoints.kubernetes.io/managed-by"] != "" ||
		endpoints.GetAnnotations()[corev1.EndpointsLastChangeTriggerTime] != "" || writtenBy(endpoints, "kube-controller-manager", "k3s")
}

// HelmRecord is one revision of a Helm release, as the labels of its Secret or ConfigMap describe it.
type HelmRecord struct {
	Release, Status string
	Revision        int
}

// AsHelmRecord reports false for any other object.
func AsHelmRecord(object metav1.Object) (HelmRecord, bool) {
	labels := object.GetLabels()
	if labels["owner"] != "helm" {
		return HelmRecord{}, false
	}
	revision, err := strconv.Atoi(labels["version"])
	return HelmRecord{labels["name"], labels["status"], revision}, err == nil && object.GetName() == "sh.helm.release.v1."+labels["name"]+".v"+labels["version"]
}

// LiveRelease names the release that Helm would lose sight of without this object, or returns "".
func LiveRelease(object metav1.Object) string {
	if record, ok := AsHelmRecord(object); ok && record.Status != "superseded" && record.Status != "uninstalled" {
		return record.Release
	}
	return ""
}

// TrackedBy names the GitOps tool that would recreate an object, or returns "".
func TrackedBy(object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	// A hook runs at an install or a sync, and is not put back in between.
	helmHook := annotations["helm.sh/hook"] != ""
	argoHook := helmHook || (annotations["argocd.argoproj.io/hook"] != "" && !strings.Contains(annotations["argocd.argoproj.io/hook"], "Skip"))
	byArgo := annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "" ||
		// The label alone would not do: most Helm charts set it.
		(labels["app.kubernetes.io/instance"] != "" && writtenBy(object, "argocd-controller", "argocd-application-controller"))
	_, inObjectSet := annotations["objectset.rio.cattle.io/id"]

	switch {
	case metav1.GetControllerOfNoCopy(object) != nil:
		return "" // it is not in Git: any tracking label was handed down by its controller
	case byArgo && !argoHook:
		return "Argo CD"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "", labels["helm.toolkit.fluxcd.io/name"] != "" && !helmHook:
		return "Flux"
	case (inObjectSet || labels["objectset.rio.cattle.io/hash"] != "" || writtenBy(object, "fleetagent")) && !helmHook:
		return "Fleet or another Rancher controller"
	case annotations["configmanagement.gke.io/managed"] == "enabled":
		return "Config Sync"
	}
	return ""
}

// ReinstalledBy names the tool that drives Helm for a release, by one of its records or of its objects, or returns "".
func ReinstalledBy(object metav1.Object) string {
	if writtenBy(object, "helm-controller") {
		return "Flux"
	}
	return TrackedBy(object)
}

func writtenBy(object metav1.Object, managers ...string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(managers, entry.Manager)
	})
}

// The roles and workloads that are generated for a cleanup have this label and value.
const (
	PartOfLabel = "app.kubernetes.io/part-of"
	Kubesweep   = "kubesweep"
)
