package cleanup

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KeepMark protects the object that has it, as a label or an annotation, with any value but
// "false". The keep marks of Helm, Argo CD, Flux, cli-utils, kapp and kor protect too.
const KeepMark = "kubesweep.io/keep"

// keepMarkOn names the first keep mark that an object has, or returns "".
func keepMarkOn(object Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	for _, metadata := range [...]map[string]string{labels, annotations} {
		if value, marked := metadata[KeepMark]; marked && value != "false" {
			return KeepMark
		}
	}
	const flux = "kustomize.toolkit.fluxcd.io/"
	for _, mark := range [...]struct {
		metadata    map[string]string
		key, value string
	}{
		{annotations, "helm.sh/resource-policy", "keep"},
		{annotations, flux + "prune", "disabled"}, {labels, flux + "prune", "disabled"},
		{annotations, flux + "reconcile", "disabled"}, {labels, flux + "reconcile", "disabled"},
		{annotations, flux + "ssa", "Ignore"}, {labels, flux + "ssa", "Ignore"},
		{annotations, "cli-utils.sigs.k8s.io/on-remove", "keep"},
		{annotations, "client.lifecycle.config.k8s.io/deletion", "detach"},
		{annotations, "kapp.k14s.io/delete-strategy", "orphan"},
		{labels, "kor/used", "true"},
	} {
		if strings.EqualFold(strings.TrimSpace(mark.metadata[mark.key]), mark.value) {
			return mark.key + "=" + mark.value
		}
	}

	const argoOptions = "argocd.argoproj.io/sync-options"
	for option := range strings.SplitSeq(annotations[argoOptions], ",") {
		option = strings.TrimSpace(option)
		if slices.Contains([]string{"prune=false", "prune=confirm", "delete=false", "delete=confirm"}, strings.ToLower(option)) {
			return argoOptions + ": " + option
		}
	}
	return ""
}

// protection says why an object must not be written, or returns "".
func protection(item Item, deletes bool) string {
	if mark := keepMarkOn(item.object); mark != "" {
		return "has the keep mark " + mark
	}
	if name := item.ref.Name; deletes && (name == metav1.NamespaceDefault || isSystemNamespace(name)) && item.resource.IsNamespace() {
		return "is a namespace that Kubernetes itself needs"
	}
	return ""
}
