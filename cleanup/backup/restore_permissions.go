package backup

import (
	"errors"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Permissions returns the RBAC rules that restoring the chosen objects needs. It reads the backup, and contacts no cluster.
func (r Restore) Permissions() (cleanup.Permissions, error) {
	sel, errs := r.choose(nil)
	if sel == nil {
		return cleanup.Permissions{}, errors.Join(errs...)
	}
	verbs := map[nameKey]sets.Set[string]{}
	allow := func(resource cleanup.Resource, namespace, name string, more ...string) {
		key := nameKey{resource, namespace, name}
		verbs[key] = verbs[key].Union(sets.New(more...))
	}
	for _, s := range sel.chosen {
		if s.leftOut != "" {
			continue
		}
		if allow(s.Resource, s.Namespace, "", "get", "list", "patch"); !s.wasOnlyPatched() {
			allow(s.Resource, s.Namespace, "", "create")
		}
		plural, group, _ := strings.Cut(string(s.Resource), ".")
		if s.Resource == cleanup.Jobs || !kubeapi.IsBuiltIn(group) || slices.ContainsFunc(s.records, func(e *entry) bool { return e.Subresource == "status" }) {
			allow(cleanup.Resource(strings.TrimSuffix(plural+"/status."+group, ".")), s.Namespace, "", "patch")
		}
		switch s.Resource { // RBAC lets nobody else hand out rights that they lack
		case cleanup.Roles, cleanup.ClusterRoles:
			allow(s.Resource, s.Namespace, "", "escalate")
		case cleanup.RoleBindings, cleanup.ClusterRoleBindings:
			allow(cleanup.Roles, s.Namespace, "", "bind")
			allow(cleanup.ClusterRoles, s.Namespace, "", "bind")
		}
		if s.volume != "" {
			allow(cleanup.PersistentVolumes, "", s.volume, "get", "patch")
		}
		for _, owner := range s.owners {
			resource, namespace := sel.placeOf(owner, s.Namespace)
			allow(resource, namespace, "", "get")
		}
		for _, uid := range s.mentions {
			allow(sel.byUID[uid].Resource, sel.byUID[uid].Namespace, "", "get")
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(verbs)), func(key nameKey) bool { return key.namespace == "" }) {
		allow(cleanup.Namespaces, "", metav1.NamespaceSystem, "get") // it identifies the cluster
	}

	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, key := range slices.SortedFunc(maps.Keys(verbs), func(a, b nameKey) int {
		return slices.Compare([]string{string(a.resource), a.name}, []string{string(b.resource), b.name})
	}) {
		plural, group, _ := strings.Cut(string(key.resource), ".")
		rule := rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{plural}, ResourceNames: strings.Fields(key.name), Verbs: sets.List(verbs[key])}
		byNamespace[key.namespace] = append(byNamespace[key.namespace], rule)
	}
	permissions := cleanup.Permissions{Cluster: byNamespace[""], Namespaces: byNamespace}
	delete(byNamespace, "")
	return permissions, errors.Join(errs...)
}

// placeOf guesses the resource of an owner that is neither saved nor built in.
func (sel *selection) placeOf(owner metav1.OwnerReference, namespace string) (cleanup.Resource, string) {
	if known := sel.byUID[owner.UID]; known != nil {
		return known.Resource, known.Namespace
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	for _, resource := range kubeapi.BuiltIns() {
		if resource.Group == kind.Group && resource.Kind == kind.Kind && !resource.Namespaced {
			return cleanup.Resource(resource.String()), ""
		}
	}
	guessed, _ := meta.UnsafeGuessKindToResource(kind)
	return cleanup.Resource(guessed.GroupResource().String()), namespace
}
