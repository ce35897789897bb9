package managed

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deployer is what has applied an object, such as a Helm release. The zero value is none.
type Deployer struct{ Tool, Namespace, Name string }

// Helm is the Tool of a release.
const Helm = "Helm release"

const (
	releaseName, releaseNamespace = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
	argoID, argoInstance          = "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"
	fluxName, fluxNamespace       = "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"
	kappID, hook                  = "kapp.k14s.io/app", "helm.sh/hook"
	instance, olderInstance       = "app.kubernetes.io/instance", "release"
)

// TellsOfDeployer reports whether a label or annotation says what has applied an object, or rendered it.
func TellsOfDeployer(key string) bool {
	return slices.Contains([]string{releaseName, releaseNamespace, argoID, argoInstance, fluxName, fluxNamespace, kappID, hook, instance, olderInstance}, key)
}

// ReleaseOf is the Helm release that an object carries.
func ReleaseOf(object metav1.Object) (release Deployer) {
	if annotations := object.GetAnnotations(); annotations[releaseName]+annotations[releaseNamespace] != "" {
		release = Deployer{Helm, annotations[releaseNamespace], annotations[releaseName]}
	}
	return release
}

// DeployerOf puts a tool that applies objects itself before Helm, whose annotations outlast a move
// to such a tool, and Helm before the tools that work through it.
func DeployerOf(object metav1.Object) Deployer {
	labels, tool := object.GetLabels(), TrackedBy(object)
	switch application, _, _ := strings.Cut(object.GetAnnotations()[argoID], ":"); {
	case tool == "Argo CD":
		return Deployer{Tool: "Argo CD application", Name: cmp.Or(application, labels[argoInstance], labels[instance])}
	case tool == "Flux" && labels[fluxName] != "":
		return Deployer{"Flux Kustomization", labels[fluxNamespace], labels[fluxName]}
	case labels[kappID] != "":
		return Deployer{Tool: "kapp application", Name: labels[kappID]}
	}
	return cmp.Or(ReleaseOf(object), Deployer{Tool: tool})
}

// InstanceOf is the label in which charts put their release's name.
func InstanceOf(object metav1.Object) string {
	return cmp.Or(object.GetLabels()[instance], object.GetLabels()[olderInstance])
}

// IsHelmHook is true of an object that Helm makes beside a release.
func IsHelmHook(object metav1.Object) bool { return object.GetAnnotations()[hook] != "" }

// IsCalled reports whether an instance label stands for the deployer.
func (d Deployer) IsCalled(label string) bool {
	return d.Name != "" && (label == d.Name || label == d.Name+"-"+d.Namespace)
}

// String reads like "Helm release shop/web".
func (d Deployer) String() string {
	return strings.TrimSpace(d.Tool + " " + strings.Trim(d.Namespace+"/"+d.Name, "/"))
}
