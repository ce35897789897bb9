package references

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

func (u User) rules(rules []rbacv1.PolicyRule) {
	for _, rule := range rules {
		if !slices.Contains(rule.APIGroups, "") && !slices.Contains(rule.APIGroups, rbacv1.APIGroupAll) {
			continue
		}
		for _, resource := range Targets() {
			covers := func(named string) bool {
				named, _, _ = strings.Cut(named, "/") // as in serviceaccounts/token
				return named == string(resource) || named == rbacv1.ResourceAll
			}
			if slices.ContainsFunc(rule.Resources, covers) {
				for _, name := range rule.ResourceNames {
					u.uses(resource, name)
				}
			}
		}
	}
}

// subjects does not count the group of all the cluster's accounts, which every cluster binds.
func (u User) subjects(subjects []rbacv1.Subject) {
	for _, subject := range subjects {
		account, isAccount := accountOf(subject, u.namespace)
		namespace, isNamespace := strings.CutPrefix(subject.Name, accountsGroup+":")
		switch {
		case subject.Kind == rbacv1.ServiceAccountKind && subject.Name == "*":
			u.mayUse(cleanup.ServiceAccounts, subject.Namespace, "*", labels.Everything())
		case isAccount:
			u.UsesIn(cleanup.ServiceAccounts, account.namespace, account.name)
		case subject.Kind == rbacv1.GroupKind && isNamespace:
			u.mayUse(cleanup.ServiceAccounts, namespace, "*", labels.Everything())
		}
	}
}

const accountsGroup = "system:serviceaccounts"

// accountOf returns the ServiceAccount that a subject of a binding in some namespace stands for.
func accountOf(subject rbacv1.Subject, namespace string) (place, bool) {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return place{cmp.Or(subject.Namespace, namespace), subject.Name}, true
	}
	account, isAccount := strings.CutPrefix(subject.Name, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	return place{namespace, name}, isAccount && subject.Kind == rbacv1.UserKind
}

func (u User) flowSchema(schema *unstructured.Unstructured) {
	for _, rule := range children(schema, "spec", "rules") {
		for _, subject := range children(rule, "subjects") {
			u.subjects([]rbacv1.Subject{{
				Kind: subject.GetKind(), Namespace: evidence.Field(subject, "serviceAccount.namespace"),
				Name: cmp.Or(evidence.Field(subject, "serviceAccount.name"), evidence.Field(subject, "user.name"), evidence.Field(subject, "group.name")),
			}})
		}
	}
}

func children(parent *unstructured.Unstructured, path ...string) (found []*unstructured.Unstructured) {
	list, _, _ := unstructured.NestedSlice(parent.Object, path...)
	for _, element := range list {
		content, _ := element.(map[string]any)
		found = append(found, &unstructured.Unstructured{Object: content})
	}
	return found
}

// policyParameters joins admission policies, which say what kind their parameters are, to their
// bindings, which say which objects.
type policyParameters struct {
	kinds    map[policyName]cleanup.Resource
	bindings []policyBinding
}

type (
	policyName    struct{ kind, name string }
	policyBinding struct {
		user            User
		policy          policyName
		namespace, name string
		selector        labels.Selector
	}
)

func (p *policyParameters) policy(_ User, policy *unstructured.Unstructured) {
	kind := schema.FromAPIVersionAndKind(evidence.Field(policy, "spec.paramKind.apiVersion"), evidence.Field(policy, "spec.paramKind.kind"))
	p.kinds[policyName{policy.GetKind(), policy.GetName()}] = target(kind.Group, kind.Kind)
}

func (p *policyParameters) binding(u User, binding *unstructured.Unstructured) {
	if _, found, _ := unstructured.NestedMap(binding.Object, "spec", "paramRef"); !found {
		return
	}
	p.bindings = append(p.bindings, policyBinding{
		user: u, policy: policyName{strings.TrimSuffix(binding.GetKind(), "Binding"), evidence.Field(binding, "spec.policyName")},
		namespace: evidence.Field(binding, "spec.paramRef.namespace"), name: cmp.Or(evidence.Field(binding, "spec.paramRef.name"), "*"),
		selector: parameterSelector(binding),
	})
}

// parameterSelector selects everything if there is no selector, or none that can be read.
func parameterSelector(binding *unstructured.Unstructured) labels.Selector {
	content, _, _ := unstructured.NestedMap(binding.Object, "spec", "paramRef", "selector")
	var declared metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &declared) == nil {
		if selector, err := metav1.LabelSelectorAsSelector(&declared); err == nil {
			return selector
		}
	}
	return labels.Everything()
}

func (p *policyParameters) resolve() {
	for _, binding := range p.bindings {
		resource, known := p.kinds[binding.policy]
		if !known {
			resource = cleanup.AnyResource
		}
		binding.user.mayUse(resource, binding.namespace, binding.name, binding.selector)
	}
}
