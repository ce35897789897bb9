package references

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Vital says why an object is needed although nothing refers to it, or returns "". The Secrets that
// are vital by their type are known to [Index.Use], since metadata does not show a type.
func Vital(item cleanup.Item) string {
	object, resource := item.Object(), item.Resource()
	named := func(names ...string) bool { return slices.Contains(names, object.GetName()) }
	inSystem := object.GetNamespace() == metav1.NamespaceSystem
	switch {
	case resource == cleanup.ConfigMaps && named("kube-root-ca.crt"),
		resource == cleanup.ServiceAccounts && named("default"):
		return "is in every namespace, and would be recreated"
	case resource == cleanup.ConfigMaps && object.GetNamespace() == metav1.NamespacePublic && named("cluster-info"),
		resource == cleanup.ConfigMaps && inSystem && named("extension-apiserver-authentication",
			"kube-apiserver-legacy-service-account-token-tracking", "kubeadm-config", "kubelet-config", "aws-auth"),
		resource == cleanup.Secrets && inSystem && (named("kubeadm-certs", "k3s-serving", "rke2-serving") || strings.Contains(object.GetName(), ".node-password.")),
		resource == cleanup.ServiceAccounts && inSystem:
		return "is read by the control plane"
	case object.GetLabels()["owner"] == "helm":
		return "is needed by Helm, as a release's history"
	case object.GetLabels()["argocd.argoproj.io/secret-type"] != "":
		return "is found by Argo CD through its label"
	case object.GetAnnotations()["control-plane.alpha.kubernetes.io/leader"] != "":
		return "is a leader election's lock"
	}
	return ""
}
