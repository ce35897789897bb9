package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
)

const (
	mutatingWebhooks   cleanup.Resource = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
	validatingWebhooks cleanup.Resource = "validatingwebhookconfigurations.admissionregistration.k8s.io"
	apiServices        cleanup.Resource = "apiservices.apiregistration.k8s.io"
	endpointSlices     cleanup.Resource = "endpointslices.discovery.k8s.io"
)

// registrations are the resources by which the API server comes to call a Service.
var registrations = []cleanup.Resource{mutatingWebhooks, validatingWebhooks, apiServices}

// call is one webhook, or an APIService.
type call struct {
	// service is zero for a URL, and for an API that the server has itself.
	service types.NamespacedName
	// vital is true if the cluster fails without an answer, and onEverything if it does for any API group.
	vital, onEverything bool
}

func callsOf(item cleanup.Item) (calls []call, _ error) {
	if !slices.Contains(registrations, item.Resource()) {
		return nil, nil
	}
	object, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return nil, err
	}
	if item.Resource() == apiServices {
		return []call{{vital: true, service: types.NamespacedName{
			Namespace: evidence.Field(object, "spec.service.namespace"), Name: evidence.Field(object, "spec.service.name"),
		}}}, nil
	}
	var configuration admissionv1.ValidatingWebhookConfiguration // a mutating one has these fields too
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &configuration)
	for _, hook := range configuration.Webhooks {
		service := ptr.Deref(hook.ClientConfig.Service, admissionv1.ServiceReference{})
		calls = append(calls, call{
			service: types.NamespacedName{Namespace: service.Namespace, Name: service.Name},
			vital:   ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail,
			onEverything: slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
				return slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, "*/*")
			}),
		})
	}
	return calls, err
}

// isDead matches a webhook configuration that would refuse the uninstall's own writes. One that
// answers keeps its say over the custom resources. Nothing tells whether a URL does.
var isDead = judging{
	needs: cleanup.Needs{Whole: registrations, Lists: []cleanup.Read{{Resource: endpointSlices, ClusterWide: true}}},
	PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		calls, err := callsOf(item)
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		for _, c := range calls {
			switch {
			case !c.vital:
			case c.service.Name != "":
				if ready, err := hasReadyEndpoint(ctx, pass, c.service); err != nil {
					return cleanup.Unknown("cannot tell whether Service %s answers: %v", c.service, err)
				} else if !ready {
					return cleanup.Match("fails closed, and Service %s has no ready endpoint", c.service)
				}
			case c.onEverything:
				return cleanup.Match("fails closed on every resource")
			}
		}
		return cleanup.Keep("is in nobody's way")
	},
}

func hasReadyEndpoint(ctx context.Context, pass *cleanup.Pass, service types.NamespacedName) (ready bool, err error) {
	read := cleanup.Read{Resource: endpointSlices, Namespace: service.Namespace, Whole: true}
	err = evidence.Each(ctx, pass, read, func(slice *discoveryv1.EndpointSlice) {
		ready = ready || (slice.Labels[discoveryv1.LabelServiceName] == service.Name &&
			slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }))
	})
	return ready, err
}

// backends finds the webhooks and APIServices that a product has registered for the manifest's Services.
type backends struct{ *inventory }

func (b backends) services() cleanup.Read {
	return cleanup.Read{Resource: cleanup.Services, Names: b.only(cleanup.Services)}
}

// going has the manifest's Services that the uninstall takes, or may have taken.
func (b backends) going(ctx context.Context, pass *cleanup.Pass) (map[types.NamespacedName]bool, error) {
	return cleanup.Evidence(ctx, pass, b, func(ctx context.Context) (map[types.NamespacedName]bool, error) {
		going := map[types.NamespacedName]bool{}
		for _, name := range b.names[cleanup.Services] {
			for _, listed := range b.members[kindAndName{schema.GroupKind{Kind: "Service"}, name}] {
				// A release's word on a Service that is gone is only a tenant's.
				going[types.NamespacedName{Namespace: cmp.Or(listed.Metadata.Namespace, b.namespace), Name: name}] = b.release.Name == ""
			}
		}
		for item, err := range pass.List(ctx, b.services()) {
			if err != nil {
				return nil, err
			}
			going[types.NamespacedName{Namespace: item.Ref().Namespace, Name: item.Ref().Name}] = pass.Covers(item) &&
				b.removable.Judge(ctx, pass, item).IsMatch() && !isMarked(ctx, pass, item)
		}
		return going, nil
	})
}

// judge matches a registration outside the manifest that calls nothing but Services that go. It also
// returns a Service without which the cluster would fail, as long as the registration is there.
func (b backends) judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) (_ cleanup.Verdict, vital types.NamespacedName) {
	calls, err := callsOf(item)
	if err == nil && (len(calls) == 0 || b.has(item.Ref())) {
		return cleanup.Keep("the product has not registered it"), vital
	}
	going, unread := b.going(ctx, pass)
	if err = cmp.Or(err, unread); err != nil {
		return cleanup.Unknown("cannot tell what it calls: %v", err), vital
	}
	verdict := cleanup.Match("calls the manifest's Service %s", calls[0].service)
	for _, c := range calls {
		if !going[c.service] {
			verdict = cleanup.Keep("calls other backends too")
		} else if c.vital {
			vital = c.service
		}
	}
	if deployer := managed.DeployerOf(item.Object()); deployer != (managed.Deployer{}) && deployer != b.release {
		verdict = cleanup.Keep("belongs to %s", deployer)
	}
	return verdict, vital
}

// registered matches the registrations that were there at the start or, if late, those that a controller has put back since.
func (b backends) registered(late bool) cleanup.Predicate {
	needs := cleanup.Needs{Whole: registrations, Lists: []cleanup.Read{b.services()}}
	return cleanup.All(judging{needs: needs, PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if _, known := b.registrations.get(item.Ref().UID); known == late {
			return cleanup.Keep("is for another step")
		}
		verdict, _ := b.judge(ctx, pass, item)
		return verdict
	}}, b.unmanaged)
}

// check refuses to take the backend from under a registration that would stay, unless a keep mark asks for that.
func (b backends) check(scope cleanup.Scope, removes bool) cleanup.Precondition {
	needs, _ := b.removable.Needs() // it has nothing to get wrong
	needs.Lists = append(needs.Lists, b.services())
	var reads []cleanup.Read
	for _, resource := range registrations {
		reads = append(reads, cleanup.Read{Resource: resource, ClusterWide: true, Whole: true})
	}
	needs.OptionalLists = append(needs.OptionalLists, reads...)
	precondition := cleanup.Precondition{Scope: scope, Needs: needs, Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
		for _, read := range reads {
			for item, err := range pass.List(ctx, read) {
				if apierrors.IsForbidden(err) || errors.Is(err, cleanup.ErrNotServed) {
					break
				} else if err != nil {
					return cleanup.Unknown("cannot tell what calls the manifest's Services: %v", err)
				}
				b.registrations.put(item, struct{}{})
				verdict, vital := b.judge(ctx, pass, item)
				if verdict.IsMatch() {
					verdict = b.unmanaged.Judge(ctx, pass, item)
				}
				if verdict.IsUnknown() {
					return verdict
				}
				if vital.Name != "" && (!removes || !verdict.IsMatch()) && !isMarked(ctx, pass, item) {
					return cleanup.Keep("%s would stay, and the cluster would fail without its Service %s: delete it first, or add it to the manifest", item.Ref(), vital)
				}
			}
		}
		return cleanup.Match("nothing that stays needs the manifest's Services")
	}}
	if removes {
		precondition.IgnoreAPIGroups = b.registeredGroups
	}
	return precondition
}

// registeredGroups are the API groups that the product serves, and that may be down already.
func (b backends) registeredGroups(ctx context.Context, pass *cleanup.Pass) []string {
	var names []string
	for item, err := range pass.List(ctx, cleanup.Read{Resource: apiServices, ClusterWide: true, Whole: true}) {
		if err == nil && b.registered(false).Judge(ctx, pass, item).IsMatch() && !isMarked(ctx, pass, item) {
			names = append(names, item.Ref().Name)
		}
	}
	return groupsOf(names)
}

// groupsOf returns the API groups of some APIServices, which are down once their backend is.
func groupsOf(names []string) (groups []string) {
	for _, name := range names {
		if _, group, _ := strings.Cut(name, "."); group != "" {
			groups = append(groups, group)
		}
	}
	return groups
}
