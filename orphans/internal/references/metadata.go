package references

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// applicationsOf returns the values of the labels that say which application an object is part of.
func applicationsOf(labels map[string]string) (applications []string) {
	for _, label := range []string{"app.kubernetes.io/name", instanceLabel, "app.kubernetes.io/part-of", "app", "k8s-app", "application", "name", "release"} {
		if value := labels[label]; value != "" {
			applications = append(applications, value)
		}
	}
	return applications
}

// isBookkeeping is for the keys that Kubernetes and deployment tools put on whatever they handle,
// and for keep marks and expiry dates. None of them finds an object for a reader.
func isBookkeeping(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{
		"app.kubernetes.io", "kubectl.kubernetes.io", "config.kubernetes.io", "internal.config.kubernetes.io", "kustomize.config.k8s.io",
		"pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "meta.helm.sh", "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io",
		"kubesweep.io", "warning.kubesweep.io", "test.kubesweep.io", "cleanup.kyverno.io", "janitor", "kor", "cli-utils.sigs.k8s.io", "client.lifecycle.config.k8s.io",
	}, domain) || slices.Contains([]string{
		"helm.sh/chart", "helm.sh/resource-policy", "kubernetes.io/change-cause", "kapp.k14s.io/delete-strategy",
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/sync-options",
	}, key)
}

var (
	// forPeople fits in any domain. In a program's own domain, even "name" may be what it selects by.
	forPeople  = regexp.MustCompile(`(?i)(^|/)(team|squad|department|cost-?cent(er|re)|contact|env|environment|description|notes?|ticket|created-?by)$`)
	plainLabel = regexp.MustCompile(`(?i)^(app|k8s-app|application|name|component|part-of|tier|stage|track|version|release|chart|heritage|owner|project|purpose)$`)
	oneWord    = regexp.MustCompile(`^[a-z]+$`)
)

// describes reports whether a label reads as a person's, such as customer=acme. One that is a
// switch, a class or a compound, such as tfstate=true, type=dashboard or loki_rule, reads as a program's.
func describes(label, value string) bool {
	return plainLabel.MatchString(label) || (oneWord.MatchString(label) &&
		!slices.Contains([]string{"type", "kind", "class", "role", "category", "provider"}, label) &&
		!slices.Contains([]string{"", "1", "true", "yes", "on", "enabled", "active"}, strings.ToLower(value)))
}

// foreignKey returns a label, annotation or finalizer that a program may find the object by, or "".
// An annotation without a domain is taken for a person's note.
func foreignKey(object cleanup.Object, expected func(key string) bool) string {
	foreign := func(key string) bool { return !isBookkeeping(key) && !forPeople.MatchString(key) && !expected(key) }
	for _, label := range slices.Sorted(maps.Keys(object.GetLabels())) {
		if foreign(label) && !describes(label, object.GetLabels()[label]) {
			return "label " + label
		}
	}
	for _, annotation := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		if foreign(annotation) && strings.ContainsAny(annotation, "./") {
			return "annotation " + annotation
		}
	}
	for _, finalizer := range object.GetFinalizers() {
		if strings.Contains(finalizer, ".") && finalizer != "kubernetes.io/pvc-protection" && foreign(finalizer) {
			return "finalizer " + finalizer
		}
	}
	return ""
}

// doubtByMetadata passes over the marks of cert-manager once it has no more use for a Secret.
func (x *Index) doubtByMetadata(item cleanup.Item) Doubt {
	abandoned := x.certificateGone(item) != ""
	return doubtByKey(foreignKey(item.Object(), func(key string) bool { return abandoned && isCertManagers(key) }))
}

func doubtByKey(key string) Doubt {
	if key != "" {
		return Doubt{"a program that knows the " + key, "a program may find it by its " + key}
	}
	return Doubt{}
}

var (
	controllerName = regexp.MustCompile(`(?i)controller|operator|manager|agent|webhook|server|terraform|hashicorp|pulumi|fabric8|kopf`)
	// deployers only write what they are given, or in a platform's case bind claims and set up namespaces.
	deployers = regexp.MustCompile(`(?i)^(kubectl.*|helm|tiller|kustomize|skaffold|argocd.*|(helm|kustomize)-controller|kube-controller-manager|` +
		`openshift-apiserver|cluster-policy-controller|pod-security-admission-.*)$`)
)

// doubtByWriter finds an object that a program wrote, and so may read back.
func (x *Index) doubtByWriter(item cleanup.Item) Doubt {
	if manager := item.Object().GetLabels()["app.kubernetes.io/managed-by"]; manager != "" && !deployers.MatchString(manager) {
		return Doubt{manager, "it is labelled as managed by " + manager}
	}
	for _, entry := range item.Object().GetManagedFields() {
		isProgram := controllerName.MatchString(entry.Manager) || x.programs.running[entry.Manager]
		hasLeft := strings.HasPrefix(entry.Manager, "cert-manager") && x.certificateGone(item) != ""
		if entry.Subresource == "" && isProgram && !hasLeft && !deployers.MatchString(entry.Manager) {
			return Doubt{entry.Manager, "it was written by " + entry.Manager}
		}
	}
	return Doubt{}
}
