package recipes

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// isIncidental is true of what any running installation leaves without an owner reference, and of
// the Job that runs this very recipe.
func (in *inventory) isIncidental(item cleanup.Item) bool {
	object := item.Object()
	switch account := object.GetAnnotations()[corev1.ServiceAccountNameKey]; {
	case item.Resource() == cleanup.Secrets && account != "":
		return account == "default" || in.has(cleanup.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: object.GetNamespace(), Name: account})
	case item.Resource() == "endpoints":
		return managed.ByEndpointsController(object) || object.GetAnnotations()["control-plane.alpha.kubernetes.io/leader"] != "" ||
			in.has(cleanup.Ref{APIVersion: "v1", Kind: "Service", Namespace: object.GetNamespace(), Name: object.GetName()})
	case item.Resource() == "leases.coordination.k8s.io":
		return true
	}
	labels := object.GetLabels()
	return evidence.IsInEveryNamespace(item.Resource(), item.Ref().Name) ||
		(labels["app.kubernetes.io/part-of"] == "kubesweep" && (managed.IsHelmHook(object) || labels["app.kubernetes.io/name"] == "kubesweep-uninstall"))
}

// bond ties an object that has no owner reference to another, which vouches for it.
type bond struct{ kind, namespace, name string }

// vouchesFor returns the bonds that explain other objects, if this one is the install's.
func vouchesFor(item cleanup.Item) []bond {
	object, release := item.Object(), managed.ReleaseOf(item.Object())
	if account := evidence.OpenShiftAccountOf(item.Resource(), object.GetName()); account != "" {
		return []bond{{"account", object.GetNamespace(), account}}
	}
	return []bond{{"release", release.Namespace, release.Name}, {"applyset", "", object.GetLabels()["applyset.kubernetes.io/part-of"]}}
}

// bondOf has no name for most objects.
func bondOf(item cleanup.Item) bond {
	object := item.Object()
	labels := object.GetLabels()
	switch account := evidence.AccountOf(item); {
	case labels["owner"] == "helm":
		return bond{"release", object.GetNamespace(), labels["name"]}
	case account != "":
		return bond{"account", object.GetNamespace(), account}
	}
	return bond{"applyset", "", labels["applyset.kubernetes.io/id"]}
}

// settingUp is how long after its Namespace was made a product counts as setting itself up. What
// its programs write later may be on a user's behalf, as with a form in a web console.
const settingUp = time.Hour

var (
	// toolsOfUsers write what a person wants, also from a Job.
	toolsOfUsers = []string{"kubectl", "helm", "oc", "kustomize", "kapp", "terraform", "curl", "python", "python3", "node", "sh", "bash"}
	// commonPrograms could be any product's.
	commonPrograms = []string{"manager", "controller", "controller-manager", "operator", "main", "app", "server", "agent", "webhook", "kube"}
)

// isProductsOwn is true of a Secret or ConfigMap, such as a generated certificate, that none but the manifest's
// programs have written. Labels alone would not do, since users copy them. Claims and custom resources hold users' data, whoever made them.
func (in *inventory) isProductsOwn(item cleanup.Item) bool {
	object := item.Object()
	writers := writersOf(object)
	return (item.Resource() == cleanup.Secrets || item.Resource() == cleanup.ConfigMaps) && len(object.GetOwnerReferences()) == 0 &&
		managed.DeployerOf(object) == managed.Deployer{} && len(writers) > 0 &&
		!slices.ContainsFunc(writers, func(writer string) bool {
			return !slices.ContainsFunc(in.workloads, func(workload member) bool { return workload.wrote(object, writer) })
		})
}

// wrote goes by a field manager's default, which is the name of its program.
func (m member) wrote(object cleanup.Object, writer string) bool {
	programs := []string{m.Metadata.Name}
	for _, container := range m.Spec.Template.Spec.Containers {
		programs = append(append(programs, container.Image), container.Command...)
	}
	labelled := slices.ContainsFunc(slices.Collect(maps.Keys(m.Spec.Selector.MatchLabels)), func(key string) bool {
		value := object.GetLabels()[key]
		return value == m.Spec.Selector.MatchLabels[key] && value != "" && !slices.Contains(commonPrograms, value)
	})
	return !slices.Contains(toolsOfUsers, writer) && slices.ContainsFunc(programs, func(program string) bool {
		if slices.Contains(commonPrograms, program) {
			return labelled && writer == program
		}
		return program != "" && (writer == program || strings.HasPrefix(writer, program+"-"))
	})
}

// writersOf returns the field managers of all but the status, the earliest first.
func writersOf(object cleanup.Object) (writers []string) {
	entries := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource != "" || entry.Time == nil })
	slices.SortStableFunc(entries, func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) })
	for _, entry := range entries {
		if strings.HasPrefix(entry.Manager, "kubectl-") {
			entry.Manager = "kubectl"
		}
		writers = append(writers, entry.Manager)
	}
	return writers
}

// makerOf says who made an object, as well as its metadata tells.
func makerOf(object cleanup.Object) string {
	if deployer := managed.DeployerOf(object).String(); deployer != "" {
		return deployer
	}
	return append(writersOf(object), "an unknown writer")[0]
}
