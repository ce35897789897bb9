package kubeapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is one version of one kind, as a server offers it.
type Resource struct {
	Group, Version string
	Plural, Kind   string
	Aliases        []string // singular and short names
	Verbs          []string
	Namespaced     bool
}

// String is the resource's full name without a version, such as "pods" or "jobs.batch".
func (r *Resource) String() string { return r.GroupResource().String() }

// GroupResource identifies the resource across its versions.
func (r *Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

// StoredAs is the same for resources that are views of the same objects.
func (r *Resource) StoredAs() schema.GroupResource {
	switch {
	case r.Group == "events.k8s.io":
		return schema.GroupResource{Resource: r.Plural}
	case r.Group == "project.openshift.io" && r.Plural == "projects":
		return schema.GroupResource{Resource: "namespaces"}
	case r.Group == "authorization.openshift.io" && slices.Contains([]string{"roles", "rolebindings", "clusterroles", "clusterrolebindings"}, r.Plural):
		return schema.GroupResource{Group: "rbac.authorization.k8s.io", Resource: r.Plural}
	}
	return r.GroupResource()
}

// IsNamespace reports whether deleting one of the resource's objects deletes the Namespace of its name.
func (r *Resource) IsNamespace() bool {
	return r.StoredAs() == schema.GroupResource{Resource: "namespaces"}
}

// IsEvent is true of both APIs for Events.
func (r *Resource) IsEvent() bool { return r.StoredAs() == schema.GroupResource{Resource: "events"} }

// IsStored leaves out what cannot be deleted and so is computed, as metrics are, and Events, which
// neither use nor hold anything.
func (r *Resource) IsStored() bool { return r.Supports("list", "delete") && !r.IsEvent() }

// GroupVersionKind is the type of the resource's objects.
func (r *Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// Supports reports whether the resource has all the verbs.
func (r *Resource) Supports(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.Verbs, verb) })
}

// Name is a resource's name as kubectl takes it: NAME, NAME.GROUP or NAME.VERSION.GROUP,
// where NAME is a plural, a singular, a kind or a short name.
type Name struct {
	name, qualifier string
	qualified       bool
}

var (
	namePattern    = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*(\.[a-z0-9][a-z0-9-]*)*\.?$`)
	versionPattern = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)
)

// IsVersion reports whether text is an API version such as v1beta2.
func IsVersion(text string) bool { return versionPattern.MatchString(text) }

// ParseName checks the form of a resource's name.
func ParseName(text string) (Name, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if !namePattern.MatchString(lower) {
		return Name{}, fmt.Errorf("%q is not a resource name such as pods or jobs.batch", text)
	}
	name, qualifier, qualified := strings.Cut(lower, ".")
	return Name{name: name, qualifier: strings.TrimSuffix(qualifier, "."), qualified: qualified}, nil
}

func (s Name) String() string {
	if !s.qualified {
		return s.name
	}
	return s.name + "." + s.qualifier
}

// GroupVersion returns what follows the name, if anything does. The version may be empty.
func (s Name) GroupVersion() (schema.GroupVersion, bool) {
	if version, group, _ := strings.Cut(s.qualifier, "."); IsVersion(version) {
		return schema.GroupVersion{Group: group, Version: version}, true
	}
	return schema.GroupVersion{Group: s.qualifier}, s.qualified
}

// Names reports whether the name can stand for the resource.
func (s Name) Names(r *Resource) bool {
	if s.name != r.Plural && !strings.EqualFold(s.name, r.Kind) && !slices.Contains(r.Aliases, s.name) {
		return false
	}
	return !s.qualified || s.qualifier == r.Group || s.qualifier == strings.TrimSuffix(r.Version+"."+r.Group, ".")
}

// SystemNamespaces are those that a scope covers only if it names them.
func SystemNamespaces() []string { return []string{"kube-system", "kube-public", "kube-node-lease"} }

// IsVitalNamespace reports whether Kubernetes itself needs the namespace of that name.
func IsVitalNamespace(name string) bool {
	return name == "default" || slices.Contains(SystemNamespaces(), name)
}
