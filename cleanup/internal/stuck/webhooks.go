package stuck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// webhooksAgainst finds the failing webhooks that refuse a request.
func (q *Inquiry) webhooksAgainst(ctx context.Context, r request) (holds []Hold) {
	n := r.object
	if n.Resource.Group == admissionv1.GroupName { // the server exempts these
		return nil
	}
	for _, resource := range []string{"mutatingwebhookconfigurations." + admissionv1.GroupName, "validatingwebhookconfigurations." + admissionv1.GroupName} {
		for _, configuration := range q.all(ctx, resource, "").all {
			for _, hook := range webhooksOf(configuration) {
				if ptr.Deref(hook.FailurePolicy, admissionv1.Fail) != admissionv1.Fail || !slices.ContainsFunc(hook.Rules, r.coveredBy(hook.MatchPolicy)) {
					continue
				}
				if cause, fails := q.webhook(ctx, n, q.node(resource, configuration), configuration, hook); fails {
					holds = append(holds, Hold{cause, n})
				}
			}
		}
	}
	return holds
}

func (q *Inquiry) webhook(ctx context.Context, n, at *owners.Node, configuration kubeapi.Object, hook admissionv1.ValidatingWebhook) (_ Cause, fails bool) {
	b := backendOf(hook)
	namespace, blamed := q.namespaceOf(ctx, n), false
	if namespace != nil && namespace.GetDeletionTimestamp() != nil {
		blamed = strings.Contains(strings.Join(q.Complaints(ctx, namespace.GetName()), " "), fmt.Sprintf("failed calling webhook %q", hook.Name))
	}
	if !blamed && !q.isGone(ctx, b) && !q.hasNoEndpoints(ctx, b) {
		return Cause{}, false
	}
	// Match conditions are not evaluated: only the server's own complaint shows that they held.
	if (len(hook.MatchConditions) > 0 && !blamed) || !q.selects(ctx, n, hook.NamespaceSelector, hook.ObjectSelector) {
		return Cause{}, false
	}
	cause, gone := q.down(ctx, Cause{Kind: Webhook, Name: hook.Name, Leak: "the webhook's policy is off until it is installed again"}, "webhook "+hook.Name+" of "+at.String(), b)
	if !gone {
		return cause, true
	}
	fix := Fix{Object: at.Ref, ResourceVersion: configuration.GetResourceVersion()}
	for _, other := range webhooksOf(configuration) {
		fix.Services += backendOf(other).key() + " "
	}
	cause.Remedy, cause.Command = "install the backend again, or else delete the configuration", kubectl("delete", at)
	if slices.ContainsFunc(webhooksOf(configuration), func(other admissionv1.ValidatingWebhook) bool { return !q.isGone(ctx, backendOf(other)) }) {
		fix.Webhook, fix.Services, cause.Remedy = hook.Name, b.key(), "install the backend again, or else take this one webhook out"
		cause.Command = kubectl("patch", at, "-p", fmt.Sprintf(`{"webhooks":[{"name":%q,"$patch":"delete"}]}`, hook.Name))
	}
	// A configuration that was just written may belong to an installation whose Service is yet to come.
	if q.Now.Sub(configuration.GetCreationTimestamp().Time) >= q.MinAge {
		cause.Fix = fix
	}
	return cause, true
}

func backendOf(hook admissionv1.ValidatingWebhook) backend {
	service := ptr.Deref(hook.ClientConfig.Service, admissionv1.ServiceReference{})
	return backend{service.Namespace, service.Name}
}

// webhooksOf gives both kinds of webhook in one type.
func webhooksOf(configuration kubeapi.Object) (hooks []admissionv1.ValidatingWebhook) {
	switch configuration := configuration.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		return configuration.Webhooks
	case *admissionv1.MutatingWebhookConfiguration:
		for _, h := range configuration.Webhooks {
			hooks = append(hooks, admissionv1.ValidatingWebhook{
				Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
				NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, MatchConditions: h.MatchConditions,
			})
		}
	}
	return hooks
}
