package cleanup

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/managed"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Permissions are the RBAC rules that a pipeline or sequence needs.
type Permissions struct {
	// Cluster holds the rules of a ClusterRole.
	Cluster []rbacv1.PolicyRule
	// Namespaces holds the rules of one Role per namespace.
	Namespaces map[string][]rbacv1.PolicyRule
}

// ReadOnly returns the part that a plan needs.
func (p Permissions) ReadOnly() Permissions {
	reading := func(rules []rbacv1.PolicyRule) (kept []rbacv1.PolicyRule) {
		for _, rule := range rules {
			rule.Verbs = slices.DeleteFunc(slices.Clone(rule.Verbs), func(verb string) bool { return verb != verbGet && verb != verbList && verb != verbWatch })
			if len(rule.Verbs) > 0 {
				kept = append(kept, rule)
			}
		}
		return kept
	}
	part := Permissions{Cluster: reading(p.Cluster), Namespaces: map[string][]rbacv1.PolicyRule{}}
	for namespace, rules := range p.Namespaces {
		if rules = reading(rules); len(rules) > 0 {
			part.Namespaces[namespace] = rules
		}
	}
	return part
}

// Roles returns the ClusterRole, if one is needed, and then the Roles, all under one name. Their label
// tells the checks for orphans that whoever has them is no reader of the objects.
func (p Permissions) Roles(name string) []Object {
	var roles []Object
	typeOf := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	meta := func(namespace string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{managed.PartOfLabel: managed.Kubesweep}}
	}
	if len(p.Cluster) > 0 {
		roles = append(roles, &rbacv1.ClusterRole{TypeMeta: typeOf("ClusterRole"), ObjectMeta: meta(""), Rules: p.Cluster})
	}
	for _, namespace := range slices.Sorted(maps.Keys(p.Namespaces)) {
		roles = append(roles, &rbacv1.Role{
			TypeMeta: typeOf("Role"), ObjectMeta: meta(namespace), Rules: p.Namespaces[namespace],
		})
	}
	return roles
}

// YAML returns [Permissions.Roles] as documents that kubectl applies.
func (p Permissions) YAML(name string) (string, error) {
	encoder := json.NewSerializerWithOptions(json.DefaultMetaFactory, nil, nil, json.SerializerOptions{Yaml: true})
	var text strings.Builder
	for i, role := range p.Roles(name) {
		if i > 0 {
			text.WriteString("---\n")
		}
		if err := encoder.Encode(role, &text); err != nil {
			return "", fmt.Errorf("encode role %s: %w", name, err)
		}
	}
	return text.String(), nil
}

// permissions folds the grants into as few rules as say exactly the same.
func (gs grants) permissions() Permissions {
	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, g := range gs.minimal() {
		rule := rbacv1.PolicyRule{APIGroups: []string{g.resource.Group}, Resources: []string{g.resource.Resource}, Verbs: []string{g.verb}}
		if g.name != "" {
			rule.ResourceNames = []string{g.name}
		}
		byNamespace[g.namespace] = append(byNamespace[g.namespace], rule)
	}
	for namespace, rules := range byNamespace {
		rules = foldRules(rules, func(r *rbacv1.PolicyRule) *[]string { return &r.Verbs })
		rules = foldRules(rules, func(r *rbacv1.PolicyRule) *[]string { return &r.ResourceNames })
		byNamespace[namespace] = foldRules(rules, func(r *rbacv1.PolicyRule) *[]string { return &r.Resources })
	}
	permissions := Permissions{Cluster: byNamespace[""], Namespaces: byNamespace}
	delete(byNamespace, "")
	return permissions
}

// foldRules merges the rules that differ in one field alone.
func foldRules(rules []rbacv1.PolicyRule, field func(*rbacv1.PolicyRule) *[]string) (folded []rbacv1.PolicyRule) {
	positions := map[string]int{}
	for _, rule := range rules {
		values, rest := *field(&rule), rule
		*field(&rest) = nil
		// No names means every name, which must not merge with a list of them.
		key := fmt.Sprint(len(values) == 0, rest.String())
		if i, seen := positions[key]; seen {
			*field(&folded[i]) = sortedSet(*field(&folded[i]), values)
			continue
		}
		positions[key] = len(folded)
		folded = append(folded, rule)
	}
	return folded
}

const (
	verbGet    = "get"
	verbList   = "list"
	verbPatch  = "patch"
	verbDelete = "delete"
	verbCreate = "create"
	verbWatch  = "watch"
	// verbSelect stands for what a Selector may yield. It is no API verb and reaches no Role.
	verbSelect = "select"
)

// grant is one thing that a pipeline may do. Both the generated Role and the checks in a Pass
// come from the same grants, so they cannot drift apart.
type grant struct {
	verb      string
	resource  schema.GroupResource
	namespace string // empty for the whole cluster
	name      string // empty for all
}

func everyResource() schema.GroupResource { return schema.GroupResource{Group: "*", Resource: "*"} }

func subresourceOf(resource *kubeapi.Resource, subresource string) schema.GroupResource {
	return schema.GroupResource{Group: resource.Group, Resource: path.Join(resource.Plural, subresource)}
}

func (g grant) covers(wanted grant) bool {
	_, subresource, _ := strings.Cut(wanted.resource.Resource, "/")
	return g.verb == wanted.verb &&
		(g.resource == wanted.resource || g.resource == everyResource() ||
			(subresource != "" && g.resource.Group == "*" && g.resource.Resource == "*/"+subresource)) &&
		(g.namespace == wanted.namespace || g.namespace == "") &&
		(g.name == wanted.name || g.name == "")
}

func (g grant) compare(other grant) int {
	return cmp.Or(
		cmp.Compare(g.namespace, other.namespace), cmp.Compare(g.resource.Group, other.resource.Group),
		cmp.Compare(g.resource.Resource, other.resource.Resource), cmp.Compare(g.name, other.name), cmp.Compare(g.verb, other.verb),
	)
}

type grants []grant

func (gs grants) allow(wanted grant) bool {
	return slices.ContainsFunc(gs, func(g grant) bool { return g.covers(wanted) })
}

// minimal returns the API grants in order, without those that another one covers.
func (gs grants) minimal() (needed grants) {
	sorted := slices.Compact(slices.SortedFunc(slices.Values(gs), grant.compare))
	for _, g := range sorted {
		if g.verb != verbSelect && !slices.ContainsFunc(sorted, func(wider grant) bool { return wider != g && wider.covers(g) }) {
			needed = append(needed, g)
		}
	}
	return needed
}
