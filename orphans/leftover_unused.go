package orphans

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

const endpointSlices cleanup.Resource = "endpointslices.discovery.k8s.io"

func (q inquiry) budget(ctx context.Context) cleanup.Verdict {
	return q.unbacked(ctx, func(*references.Index) references.Doubt { return references.Doubt{} })
}

func (q inquiry) service(ctx context.Context) cleanup.Verdict {
	service, err := cleanup.As[*corev1.Service](q.item)
	if err != nil {
		return unreadable(err)
	}
	verdict := q.unbacked(ctx, func(index *references.Index) references.Doubt {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			return references.Doubt{Reader: "clients of its load balancer", Reason: "deleting it would give up its load balancer's address"}
		}
		return cmp.Or(index.Named(q.item), index.Meshed(service.Namespace))
	})
	if !verdict.IsMatch() {
		return verdict
	}
	read := cleanup.Read{Resource: endpointSlices, Namespace: service.Namespace, Labels: discoveryv1.LabelServiceName + "=" + service.Name, Whole: true}
	if err := evidence.Each(ctx, q.pass, read, func(slice *discoveryv1.EndpointSlice) {
		if len(slice.Endpoints) > 0 {
			verdict = cleanup.Keep("has addresses in EndpointSlice %s", slice.Name)
		}
	}); err != nil {
		return unreadable(err)
	}
	return verdict
}

// unbacked judges an object that is there for the Pods that it selects.
func (q inquiry) unbacked(ctx context.Context, ownDoubt func(*references.Index) references.Doubt) cleanup.Verdict {
	selector, err := references.SelectorOf(q.item)
	if err != nil {
		return unreadable(err)
	} else if selector.Empty() {
		return cleanup.Keep("does not choose Pods by label")
	}
	index, err := indexFor(ctx, q.pass, q.item)
	if err != nil {
		return unreadable(err)
	}
	if backer, known := index.Backer(q.item, selector); !known {
		return q.tooNew()
	} else if backer != "" {
		return cleanup.Keep("selects %s", backer)
	}
	namespace := q.item.Ref().Namespace
	verdict := q.unlessWanted(index, namespace, "no Pod or template fits its selector "+selector.String(),
		index.PodMaker(namespace, selector), index.PodLabeller(q.item), ownDoubt(index), index.Handled(q.item, namespace), index.Unseen(q.TrustNamespace))
	if !verdict.IsMatch() {
		return verdict
	}
	for pod, err := range q.pass.List(ctx, cleanup.Read{Resource: cleanup.Pods, Namespace: namespace, Labels: selector.String()}) {
		if err != nil {
			return unreadable(err)
		}
		return cleanup.Keep("selects %s", pod.Ref())
	}
	return verdict
}

func (q inquiry) role(ctx context.Context) cleanup.Verdict {
	index, err := indexFor(ctx, q.pass, q.item)
	if err != nil {
		return unreadable(err)
	}
	if bound, known := index.IsBound(q.item); !known {
		return q.tooNew()
	} else if bound {
		return cleanup.Keep("is bound")
	}
	namespace := q.item.Ref().Namespace
	return q.unlessWanted(index, namespace, "nothing binds it",
		index.Named(q.item), index.Handled(q.item, namespace), index.Unseen(q.TrustNamespace, cleanup.RoleBindings))
}

// namespace looks a second time, since whatever was created after the index would go with it.
func (q inquiry) namespace(ctx context.Context) cleanup.Verdict {
	name := q.item.Ref().Name
	if kubeapi.IsVitalNamespace(name) {
		return cleanup.Keep("is part of Kubernetes")
	}
	index, err := indexFor(ctx, q.pass, q.item)
	if err != nil {
		return unreadable(err)
	}
	if content, found := index.Content(name); found {
		return cleanup.Keep("holds %s", content)
	}
	verdict := q.unlessWanted(index, name, "holds only what every namespace does", index.Named(q.item), index.Handled(q.item, name))
	if !verdict.IsMatch() {
		return verdict
	}
	if content, found, err := references.LiveContent(ctx, q.pass, name); err != nil {
		return unreadable(err)
	} else if found {
		return cleanup.Keep("holds %s", content)
	}
	return verdict
}
