package cleanup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Resource names a kind of object in any way that kubectl accepts: "jobs.batch", "deploy",
// "HelmRelease", or "nodes.v1beta2.longhorn.io" to pin a version. A name that fits several
// resources is an error, except that a core plural such as "nodes" always means the core resource.
//
// Permissions are stated without a cluster, so there a custom resource needs its plural and group.
// With [Names], "Kind.group" will do too: the rule is then for those names throughout the group.
type Resource string

// AnyResource stands for every resource, where a field says that it is allowed.
const AnyResource Resource = "*"

// Common resources, named as [Item.Resource] returns them.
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
	parsed, err := r.parse()
	if err != nil {
		return nil, err
	}
	return kubeapi.Guess(parsed)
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
	// Stored is false for Events, and for what is computed and cannot be deleted, as metrics are.
	Stored bool
	Verbs  []string
}

func describeResource(r *kubeapi.Resource) APIResource {
	return APIResource{
		Resource: nameOf(r), Kind: r.GroupVersionKind(), Namespaced: r.Namespaced,
		BuiltIn: kubeapi.IsBuiltIn(r.Group), Stored: r.IsStored(), Verbs: slices.Clone(r.Verbs),
	}
}

// Read describes a read. A stage declares it in its [Needs] and hands it to the [Pass].
type Read struct {
	// Resource may be [AnyResource] in a declaration and in [Pass.List].
	Resource Resource
	// Names narrows the read, and the generated permission, to these objects.
	Names Names
	// Labels and Fields are selectors that the server applies to a list.
	Labels, Fields string
	// Whole reads spec and status as well as metadata.
	Whole bool
	// IfServed declares evidence that only some clusters have. Its absence then fails no run.
	IfServed bool

	// ClusterWide reads every namespace, whatever the scope. A cluster-scoped custom resource
	// needs it too, since that cannot be known without a cluster.
	ClusterWide bool
	// Namespace reads that one namespace, whatever the scope. With neither, the read covers the
	// scope's named namespaces, or all of them if the scope does.
	Namespace string

	// byName is true for a selection of known objects, which are read with the verb get.
	byName bool
}

func (r Read) validate() error {
	if r.Resource != AnyResource {
		if _, err := r.Resource.parse(); err != nil {
			return err
		}
	}
	if r.Names.narrowed && len(r.Names.only) == 0 {
		return fmt.Errorf("the list of %s names is empty", r.Resource)
	}
	for _, name := range r.Names.only {
		if err := validateName(name); err != nil {
			return fmt.Errorf("%s: %w", r.Resource, err)
		}
	}
	if r.Labels != "" {
		if _, err := parseLabels(r.Labels); err != nil {
			return err
		}
	}
	if r.Fields != "" {
		if selector, err := fields.ParseSelector(r.Fields); err != nil || selector.Empty() {
			return fmt.Errorf("%q is not a field selector such as status.phase=Failed", r.Fields)
		}
	}
	if r.Namespace == "" {
		return nil
	}
	if r.ClusterWide {
		return fmt.Errorf("a read of %s is both cluster-wide and in one namespace", r.Resource)
	}
	return validateNamespace(r.Namespace)
}

// guess stands in all of a group's resources for a kind, as long as names bound the read.
func (r Read) guess() (*kubeapi.Resource, error) {
	known, _ := r.Resource.guess()
	kind, group, _ := strings.Cut(string(r.Resource), ".")
	if r.Names.narrowed && group != "" && kind != strings.ToLower(kind) && (known == nil || (known.Kind == "" && known.Version == "")) {
		return &kubeapi.Resource{Group: group, Plural: "*", Namespaced: true}, nil
	}
	return r.Resource.guess()
}

// namespaces lists where the read goes. The empty name stands for the whole cluster.
func (r Read) namespaces(scope Scope, namespaced bool) []string {
	switch {
	case r.ClusterWide || !namespaced:
		return []string{""}
	case r.Namespace != "":
		return []string{r.Namespace}
	}
	return scope.namespaces()
}

// Names narrows a read to some objects. The zero Names does not narrow it.
type Names struct {
	only     []string
	narrowed bool
}

// Only is the objects with these names. A list that turns out empty is an error, not "all".
func Only(names ...string) Names { return Names{only: sortedSet(names), narrowed: true} }

func (n Names) include(name string) bool { return !n.narrowed || slices.Contains(n.only, name) }

// each lists the objects to read. The empty name stands for all.
func (n Names) each() []string {
	if !n.narrowed {
		return []string{""}
	}
	return n.only
}

func validateName(name string) error {
	if strings.TrimSpace(name) == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
		return fmt.Errorf("%q is not an object's name", name)
	}
	return nil
}

func parseLabels(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("label selector %q: %w", text, err)
	}
	if selector.Empty() {
		return nil, errors.New("the label selector is empty, which would match everything")
	}
	return selector, nil
}

// LabelSelector turns the label selector of an API object into text, for [Query] and the like. A nil
// one selects nothing, where its String method would select everything. An empty or invalid one
// gives text that is refused.
func LabelSelector(selector *metav1.LabelSelector) string {
	switch parsed, err := metav1.LabelSelectorAsSelector(selector); {
	case selector == nil:
		return "nothing,!nothing"
	case err != nil:
		return "<" + err.Error() + ">"
	case parsed.Empty():
		return "<empty, which would match everything>"
	default:
		return parsed.String()
	}
}

func validateKey(key string) error {
	if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
		return fmt.Errorf("%q is not a key such as example.com/name", key)
	}
	return nil
}

func describeFound(resource *kubeapi.Resource, err error) (APIResource, error) {
	if err != nil {
		return APIResource{}, err
	}
	return describeResource(resource), nil
}
