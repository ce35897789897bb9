package stuck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// boundPolicy is an admission policy that takes parameters and fails closed, with one of its bindings.
// Mutating policies and older API versions have the same fields for that.
type boundPolicy struct {
	policy, binding *owners.Node
	mutates         bool
	admissionv1.ValidatingAdmissionPolicySpec
	admissionv1.ValidatingAdmissionPolicyBindingSpec
}

// policiesAgainst finds the admission policies that refuse a request for want of their parameters.
// The server does that before it looks at match conditions or validation actions.
func (q *Inquiry) policiesAgainst(ctx context.Context, r request) (holds []Hold) {
	if resource := r.object.Resource; resource.Group == admissionv1.GroupName && strings.Contains(resource.Kind, "AdmissionPolicy") { // the server exempts these
		return nil
	}
	if q.policies == nil {
		q.policies = new(slices.Concat(q.readPolicies(ctx, "validating"), q.readPolicies(ctx, "mutating")))
	}
	for _, p := range *q.policies {
		if (p.mutates && r.operation == admissionv1.Delete) || !q.matches(ctx, r, p.MatchConstraints) {
			continue
		}
		if cause, refuses := q.parameters(ctx, r, p); refuses {
			holds = append(holds, Hold{cause, r.object})
		}
	}
	return holds
}

func (q *Inquiry) readPolicies(ctx context.Context, sort string) (found []boundPolicy) {
	policies, bindings := sort+"admissionpolicies."+admissionv1.GroupName, sort+"admissionpolicybindings."+admissionv1.GroupName
	read := func(resource string) listed {
		return q.list(ctx, kubeapi.Listing{Resource: q.builtIn(resource), Whole: true, Unstructured: true})
	}
	for _, binding := range read(bindings).all {
		p := boundPolicy{mutates: sort == "mutating"}
		if !readSpec(binding, &p.ValidatingAdmissionPolicyBindingSpec) {
			continue
		}
		policy := read(policies).byName[p.PolicyName]
		if readSpec(policy, &p.ValidatingAdmissionPolicySpec) && p.ParamKind != nil && ptr.Deref(p.FailurePolicy, admissionv1.Fail) == admissionv1.Fail {
			p.policy, p.binding = q.node(policies, policy), q.node(bindings, binding)
			found = append(found, p)
		}
	}
	return found
}

func readSpec(object kubeapi.Object, into any) bool {
	generic, found := object.(*unstructured.Unstructured)
	if !found {
		return false
	}
	spec, _ := generic.Object["spec"].(map[string]any)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(spec, into) == nil
}

// matches takes what is not set to match everything.
func (q *Inquiry) matches(ctx context.Context, r request, match *admissionv1.MatchResources) bool {
	if match == nil {
		return true
	}
	covers := func(rule admissionv1.NamedRuleWithOperations) bool {
		return r.coveredBy(match.MatchPolicy)(rule.RuleWithOperations) && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.object.Name))
	}
	return (len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, covers)) && !slices.ContainsFunc(match.ExcludeResourceRules, covers) &&
		q.selects(ctx, r.object, match.NamespaceSelector, match.ObjectSelector)
}

func (q *Inquiry) parameters(ctx context.Context, r request, p boundPolicy) (_ Cause, refuses bool) {
	cause := Cause{Kind: Policy, Name: p.policy.Name, Leak: "what the policy guards against is let through"}
	problem := fmt.Sprintf("%s, bound by %s, refuses writes for want of its parameters: ", p.policy, p.binding.Name)
	needed := p.ParamRef != nil && ptr.Deref(p.ParamRef.ParameterNotFoundAction, "") == admissionv1.DenyAction && q.matches(ctx, r, p.MatchResources)

	resource, err := q.Catalog.ForKind(schema.FromAPIVersionAndKind(p.ParamKind.APIVersion, p.ParamKind.Kind))
	if errors.Is(err, kubeapi.ErrNotServed) {
		// A server that once knew the kind finds no parameters. Any other refuses, whatever the binding says.
		cause.Problem, cause.doubtful = problem+err.Error(), !needed
		cause.Remedy, cause.Command = "install that kind and the parameters again, or else delete the binding", kubectl("delete", p.binding)
		return cause, true
	}
	if err != nil || !needed {
		return Cause{}, false
	}
	listing := kubeapi.Listing{Resource: resource, Name: p.ParamRef.Name}
	if resource.Namespaced {
		listing.Namespace = cmp.Or(p.ParamRef.Namespace, PlaceOf(r.object))
	}
	wanted := owners.Ref{Kind: resource.Kind, Namespace: listing.Namespace, Name: listing.Name}.String() + " is gone"
	if selector, err := metav1.LabelSelectorAsSelector(p.ParamRef.Selector); p.ParamRef.Selector != nil && err == nil {
		listing.Labels = selector.String()
		wanted = fmt.Sprintf("no %s in %s matches %q", resource.Kind, cmp.Or(listing.Namespace, "the cluster"), selector)
	}
	if !q.list(ctx, listing).isAbsent() {
		return Cause{}, false
	}
	cause.Problem = problem + wanted
	cause.Remedy = "create the parameters again, which a terminating Namespace does not allow, or else let the binding pass where they are missing"
	cause.Command = kubectl("patch", p.binding, "--type=merge", "-p", `{"spec":{"paramRef":{"parameterNotFoundAction":"Allow"}}}`)
	return cause, true
}
