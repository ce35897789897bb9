package stuck

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// backend is a Service that the API server calls.
type backend struct{ namespace, name string }

func backendAt(object *unstructured.Unstructured, path ...string) (b backend) {
	b.namespace, _, _ = unstructured.NestedString(object.Object, append(path, "namespace")...)
	b.name, _, _ = unstructured.NestedString(object.Object, append(path, "name")...)
	return b
}

func (b backend) String() string { return "Service " + b.key() }

func (b backend) key() string { return b.namespace + "/" + b.name }

// isGone is false for a Service that is scaled down or restarting, and for one that cannot be read.
func (q *Inquiry) isGone(ctx context.Context, b backend) bool {
	return b.name != "" && q.one(ctx, "services", b.namespace, b.name).isAbsent()
}

func (q *Inquiry) hasNoEndpoints(ctx context.Context, b backend) bool {
	if b.name == "" {
		return false
	}
	if service, found := get[*corev1.Service](ctx, q, "services", b.namespace, b.name); !found || service.Spec.Type == corev1.ServiceTypeExternalName {
		return false
	}
	found := q.list(ctx, kubeapi.Listing{
		Resource: q.builtIn("endpointslices.discovery.k8s.io"), Namespace: b.namespace, Labels: discoveryv1.LabelServiceName + "=" + b.name, Whole: true,
	})
	return found.complete && !slices.ContainsFunc(found.all, func(object kubeapi.Object) bool {
		slice, _ := object.(*discoveryv1.EndpointSlice)
		return slice != nil && slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	})
}

// down is the cause for a backend that fails. Only a caller knows the remedy for one that is gone.
func (q *Inquiry) down(ctx context.Context, cause Cause, caller string, b backend) (_ Cause, gone bool) {
	cause.Remedy = "repair the backend, which may only be scaled down or restarting"
	cause.Command = phrase.Shell("kubectl", "describe", "service/"+b.name, "-n", b.namespace)
	switch gone = q.isGone(ctx, b); {
	case gone:
		cause.Problem = fmt.Sprintf("%s calls %s, which is gone", caller, b)
	case b.name == "":
		cause.Problem, cause.Command = caller+" calls a URL that fails", ""
	default:
		cause.Problem = fmt.Sprintf("%s calls %s, which exists and does not answer", caller, b)
	}
	return cause, gone
}

// UnavailableAPIs lists the APIServices whose Service does not answer.
func (q *Inquiry) UnavailableAPIs(ctx context.Context) (down []*unstructured.Unstructured) {
	for _, object := range q.all(ctx, apiServices, "").all {
		if service, ok := object.(*unstructured.Unstructured); ok && backendAt(service, "spec", "service").name != "" {
			if available, _ := kubeapi.ConditionOf(service, "Available"); available.Status == "False" {
				down = append(down, service)
			}
		}
	}
	return down
}

// apiServices finds the API groups that are down. Each holds every Namespace, whose controller
// cannot tell whether it has emptied them.
func (q *Inquiry) apiServices(ctx context.Context, namespace *owners.Node) (holds []Hold) {
	for _, service := range q.UnavailableAPIs(ctx) {
		available, _ := kubeapi.ConditionOf(service, "Available")
		b, n := backendAt(service, "spec", "service"), q.node(apiServices, service)
		cause, gone := q.down(ctx, Cause{Kind: APIService, Name: n.Name, Leak: "the objects that the backend stored are never cleaned up"}, n.String(), b)
		if gone {
			cause.Remedy, cause.Command = "install the backend again, or else delete the APIService", kubectl("delete", n)
			if q.Now.Sub(available.Since) >= q.MinAge {
				cause.Fix = Fix{Object: n.Ref, ResourceVersion: service.GetResourceVersion(), Services: b.key()}
			}
			holds = append(holds, q.refusals(ctx, deletion(n))...) // what stands in the remedy's way
		}
		holds = append(holds, Hold{cause, namespace})
	}
	return holds
}

// conversions finds the resources in a Namespace, or of a CRD, that cannot be listed for want of
// their conversion webhook.
func (q *Inquiry) conversions(ctx context.Context, holder *owners.Node) (holds []Hold) {
	for _, resource := range slices.Collect(maps.Keys(q.Unread)) {
		if (holder.IsCRD() && holder.Name != resource.String()) || (holder.IsNamespace() && !resource.Namespaced) {
			continue
		}
		crd, found := get[*unstructured.Unstructured](ctx, q, crds, "", resource.String())
		if !found {
			continue
		}
		b := backendAt(crd, "spec", "conversion", "webhook", "clientConfig", "service")
		if !strings.Contains(q.Unread[resource].Error(), "conversion webhook") && !q.isGone(ctx, b) && !q.hasNoEndpoints(ctx, b) {
			continue
		}
		cause, gone := q.down(ctx, Cause{
			Kind: ConversionWebhook, Name: resource.String(), Leak: "objects would be read unconverted, and a write could lose fields",
		}, "the conversion webhook of "+resource.String(), b)
		if gone {
			cause.Remedy = "install the backend again; only if the CRD is to go anyway, switch its conversion off"
			cause.Command = phrase.Shell("kubectl", "patch", "crd/"+resource.String(), "--type=merge", "-p", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
		}
		holds = append(holds, Hold{cause, holder})
	}
	return holds
}
