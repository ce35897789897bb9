package cleanup

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Resource names a kind of object in any of kubectl's spellings: "jobs.batch", "deploy",
// "HelmRelease", or "nodes.v1beta2.longhorn.io" to pin a version. A spelling that fits several
// resources is an error, except that a core plural such as "nodes" always means the core resource.
//
// Permissions are stated without a cluster, so there a custom resource needs its plural and group.
type Resource string

// AnyResource stands for every resource, where a field says that it is allowed.
const AnyResource Resource = "*"

// Common resources, spelled as [Item.Resource] returns them.
const (
	ClusterRoleBindings       Resource = "clusterrolebindings.rbac.authorization.k8s.io"
	ClusterRoles              Resource = "clusterroles.rbac.authorization.k8s.io"
	ConfigMaps                Resource = "configmaps"
	CronJobs                  Resource = "cronjobs.batch"
	CustomResourceDefinitions Resource = "customresourcedefinitions.apiextensions.k8s.io"
	Deployments               Resource = "deployments.apps"
	Jobs                      Resource = "jobs.batch"
	Namespaces                Resource = "namespaces"
	Nodes                     Resource = "nodes"
	PersistentVolumeClaims    Resource = "persistentvolumeclaims"
	PersistentVolumes         Resource = "persistentvolumes"
	Pods                      Resource = "pods"
	RoleBindings              Resource = "rolebindings.rbac.authorization.k8s.io"
	Roles                     Resource = "roles.rbac.authorization.k8s.io"
	Secrets                   Resource = "secrets"
	ServiceAccounts           Resource = "serviceaccounts"
	Services                  Resource = "services"
)

func (r Resource) parse() (kubeapi.Name, error) { return kubeapi.ParseName(string(r)) }

// guess resolves the resource without a cluster.
func (r Resource) guess() (*kubeapi.Resource, error) {
	spelling, err := r.parse()
	if err != nil {
		return nil, err
	}
	return kubeapi.Guess(spelling)
}

func nameOf(resource *kubeapi.Resource) Resource { return Resource(resource.String()) }

// APIResource describes a resource that a cluster serves.
type APIResource struct {
	// Resource is the full name, without a version.
	Resource Resource
	Kind     schema.GroupVersionKind
	// Namespaced is false for a cluster-scoped resource.
	Namespaced bool
	// BuiltIn is false for custom resources and aggregated APIs.
	BuiltIn bool
	Verbs   []string
}

func describeResource(r *kubeapi.Resource) APIResource {
	return APIResource{Resource: nameOf(r), Kind: r.GroupVersionKind(), Namespaced: r.Namespaced, BuiltIn: kubeapi.IsBuiltIn(r.Group), Verbs: slices.Clone(r.Verbs)}
}

// isNamespaceKind includes OpenShift's Project, which is a view of the Namespace of its name.
func isNamespaceKind(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Kind: "Namespace"} || kind == schema.GroupKind{Group: "project.openshift.io", Kind: "Project"}
}

func isCRDKind(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}
