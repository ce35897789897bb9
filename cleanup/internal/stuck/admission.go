package stuck

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// request is a write that a deletion waits for.
type request struct {
	object      *owners.Node
	operation   admissionv1.OperationType
	subresource string
}

func deletion(n *owners.Node) request { return request{n, admissionv1.Delete, ""} }

func update(n *owners.Node, subresource string) request {
	return request{n, admissionv1.Update, subresource}
}

// refusals finds what makes admission refuse the requests, whoever sends them.
func (q *Inquiry) refusals(ctx context.Context, requests ...request) (holds []Hold) {
	for _, r := range requests {
		if name := r.object.Namespace; r.operation == admissionv1.Update && name != "" && q.isLost(ctx, name) {
			return []Hold{{lostNamespace(name), r.object}}
		}
		holds = slices.Concat(holds, q.webhooksAgainst(ctx, r), q.policiesAgainst(ctx, r))
	}
	return holds
}

// isLost is false in a cluster that lacks even the default Namespace: one in memory needs none.
func (q *Inquiry) isLost(ctx context.Context, namespace string) bool {
	return q.one(ctx, "namespaces", "", namespace).isAbsent() && !q.one(ctx, "namespaces", "", metav1.NamespaceDefault).isAbsent()
}

func lostNamespace(name string) Cause {
	return Cause{
		Kind: Namespace, Name: name, Problem: "Namespace " + name + " is gone, and without it the server lets nobody remove a finalizer from what it left behind",
		Remedy:  "create the Namespace again, see what is still stuck in it, and then delete it",
		Command: phrase.Shell("kubectl", "create", "namespace", name),
		Leak:    "whatever else it left behind is in use again while the Namespace exists",
	}
}

func (r request) coveredBy(policy *admissionv1.MatchPolicyType) func(admissionv1.RuleWithOperations) bool {
	resource, scope := r.object.Resource, admissionv1.ClusterScope
	if resource.Namespaced {
		scope = admissionv1.NamespacedScope
	}
	names := func(pattern string) bool { // "*" has no subresource, and "pods/*" has the Pod itself too
		plural, subresource, _ := strings.Cut(pattern, "/")
		return includes([]string{plural}, resource.Plural) && includes([]string{subresource}, r.subresource)
	}
	return func(rule admissionv1.RuleWithOperations) bool {
		return includes(rule.Operations, r.operation) && includes(rule.APIGroups, resource.Group) && slices.ContainsFunc(rule.Resources, names) &&
			(includes(rule.APIVersions, resource.Version) || ptr.Deref(policy, admissionv1.Equivalent) == admissionv1.Equivalent) &&
			includes([]admissionv1.ScopeType{ptr.Deref(rule.Scope, admissionv1.AllScopes)}, scope)
	}
}

func includes[S ~string](list []S, value S) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

// PlaceOf is the namespace that an object is in, or that it is.
func PlaceOf(n *owners.Node) string {
	if n.IsNamespace() {
		return n.Name
	}
	return n.Namespace
}

// namespaceOf returns the Namespace that a namespace selector is applied to, or nil.
func (q *Inquiry) namespaceOf(ctx context.Context, n *owners.Node) kubeapi.Object {
	name := PlaceOf(n)
	if name == "" {
		return nil
	}
	return q.one(ctx, "namespaces", "", name).byName[name]
}

func (q *Inquiry) selects(ctx context.Context, n *owners.Node, namespaces, objects *metav1.LabelSelector) bool {
	matches := func(selector *metav1.LabelSelector, object func() kubeapi.Object) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if selector == nil || err != nil || parsed.Empty() {
			return err == nil
		}
		found := object()
		return found != nil && parsed.Matches(labels.Set(found.GetLabels()))
	}
	return (PlaceOf(n) == "" || matches(namespaces, func() kubeapi.Object { return q.namespaceOf(ctx, n) })) &&
		matches(objects, func() kubeapi.Object {
			return q.list(ctx, kubeapi.Listing{Resource: n.Resource, Namespace: n.Namespace}).byName[n.Name]
		})
}
