package orphans

import (
	"cmp"
	"context"
	"errors"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

// target is an object that another refers to. One without a name, such as a user or a URL, cannot
// be looked up, and so is never gone.
type target struct {
	kind schema.GroupKind
	types.NamespacedName
}

// need is met by any one of its targets, or by having none.
type need []target

// dangling is the check of a kind that is useless once one of its needs is unmet.
type dangling struct {
	targets func(cleanup.Item) ([]need, error)
	// handled is true if programs give such an object a purpose beyond its targets, as with an
	// Ingress that only redirects.
	handled bool
}

var (
	serviceKind = schema.GroupKind{Kind: "Service"}
	accountKind = schema.GroupKind{Kind: rbacv1.ServiceAccountKind}
)

func targetIn(namespace string, kind schema.GroupKind, name string) target {
	return target{kind, types.NamespacedName{Namespace: namespace, Name: name}}
}

func bindingTargets(item cleanup.Item) ([]need, error) {
	var role rbacv1.RoleRef
	var subjects []rbacv1.Subject
	switch binding := item.Object().(type) {
	case *rbacv1.RoleBinding:
		role, subjects = binding.RoleRef, binding.Subjects
	case *rbacv1.ClusterRoleBinding:
		role, subjects = binding.RoleRef, binding.Subjects
	default:
		return nil, errors.New("only its metadata was read")
	}
	namespace, accounts := item.Ref().Namespace, need{}
	for _, subject := range subjects {
		if subject.Kind != rbacv1.ServiceAccountKind {
			subject.Name = ""
		}
		accounts = append(accounts, targetIn(cmp.Or(subject.Namespace, namespace), accountKind, subject.Name))
	}
	if role.Kind == "ClusterRole" {
		namespace = ""
	}
	return []need{{targetIn(namespace, schema.GroupKind{Group: rbacv1.GroupName, Kind: role.Kind}, role.Name)}, accounts}, nil
}

func ingressTargets(item cleanup.Item) ([]need, error) {
	ingress, err := cleanup.As[*networkingv1.Ingress](item)
	if err != nil {
		return nil, err
	}
	var services need
	for _, name := range references.ServicesOf(ingress) {
		services = append(services, targetIn(ingress.Namespace, serviceKind, name))
	}
	return []need{services}, nil
}

func scaleTarget(item cleanup.Item) ([]need, error) {
	autoscaler, err := cleanup.As[*autoscalingv2.HorizontalPodAutoscaler](item)
	if err != nil {
		return nil, err
	}
	ref := autoscaler.Spec.ScaleTargetRef
	return []need{{targetIn(autoscaler.Namespace, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), ref.Name)}}, nil
}

func backendTargets(item cleanup.Item) ([]need, error) {
	caller, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return nil, err
	}
	var services need
	for _, service := range references.Backends(caller) {
		services = append(services, target{serviceKind, service})
	}
	return []need{services}, nil
}

func (d dangling) check() check {
	return func(q inquiry, ctx context.Context) cleanup.Verdict { return d.judge(ctx, q) }
}

func (d dangling) judge(ctx context.Context, q inquiry) cleanup.Verdict {
	gone, verdict := d.unmet(ctx, q)
	if !verdict.IsMatch() {
		return verdict
	}
	index, err := indexFor(ctx, q.pass, q.item)
	if err != nil {
		return unreadable(err)
	}
	ref := q.item.Ref()
	doubts := []references.Doubt{index.Unseen(true)}
	if ingress, isIngress := q.item.Object().(*networkingv1.Ingress); isIngress {
		doubts = append(doubts, index.SharesCertificate(ingress))
	}
	needs, _ := d.targets(q.item) // they were read a moment ago
	for _, t := range slices.Concat(needs...) {
		if t.kind == accountKind {
			doubts = append(doubts, index.RunsAs(t.Namespace, t.Name))
		}
	}
	for _, t := range gone {
		namespace := cmp.Or(ref.Namespace, t.Namespace)
		if doubts = append(doubts, index.Wanted(q.item, namespace)); d.handled {
			doubts = append(doubts, index.Handled(q.item, namespace))
		}
		if doubts = append(doubts, index.MayReturn(t.Namespace, t.Name)); t.kind.Group != rbacv1.GroupName {
			doubts = append(doubts, index.Maker(t.Namespace))
		}
	}
	return finding(cleanup.Proven, verdict.Reason(), append(doubts, index.Spelled(ref.Namespace, ref.Name))...)
}

// unmet matches if all the targets of one need are gone, and returns those.
func (d dangling) unmet(ctx context.Context, q inquiry) (need, cleanup.Verdict) {
	needs, err := d.targets(q.item)
	if err != nil {
		return nil, unreadable(err)
	}
	verdict := cleanup.Keep("refers to nothing that is known to be gone")
	for _, targets := range needs {
		switch gone, err := allGone(ctx, q.pass, targets); {
		case errors.Is(err, cleanup.ErrHidden): // a tenant's bindings to ClusterRoles are no findings
		case err != nil:
			verdict = unreadable(err)
		case len(gone) == 1:
			return targets, cleanup.Match("its %s is gone", gone[0])
		case len(gone) > 1:
			return targets, cleanup.Match("its %s are gone", phrase.Some(gone))
		}
	}
	return nil, verdict
}

// allGone names the targets, if none of them exists.
func allGone(ctx context.Context, pass *cleanup.Pass, targets need) (gone []string, failure error) {
	for _, t := range targets {
		ref, exists, err := t.find(ctx, pass)
		if exists {
			return nil, nil
		}
		if failure = cmp.Or(failure, err); !slices.Contains(gone, ref.String()) {
			gone = append(gone, ref.String())
		}
	}
	return gone, failure
}

// find asks one list, which answers for all the targets that exist. An absence is then read live
// and never shared, since a name can come back.
func (t target) find(ctx context.Context, pass *cleanup.Pass) (_ cleanup.Ref, exists bool, _ error) {
	if t.Name == "" {
		return cleanup.Ref{}, true, nil
	}
	served, err := pass.ResolveKind(t.kind.WithVersion(""))
	if err != nil {
		return cleanup.Ref{}, false, err
	}
	if !served.Namespaced {
		t.Namespace = ""
	}
	names, err := listed(ctx, pass, served.Resource, t.Namespace, func(object cleanup.Object) (types.NamespacedName, bool) {
		return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, true
	})
	if exists = names[t.NamespacedName]; err == nil && !exists {
		_, exists, err = pass.Get(ctx, cleanup.Read{Resource: served.Resource, ClusterWide: true}, t.Namespace, t.Name)
	}
	return cleanup.Ref{Kind: served.Kind.Kind, Namespace: t.Namespace, Name: t.Name}, exists, err
}

// apiService does without the index, which cannot be complete while this very API is down.
func (q inquiry) apiService(ctx context.Context) cleanup.Verdict {
	object, err := cleanup.As[*unstructured.Unstructured](q.item)
	if err != nil {
		return unreadable(err)
	}
	available, _ := kubeapi.ConditionOf(object, "Available")
	if available.Status != "False" {
		return cleanup.Keep("is not known to be unavailable")
	}
	if wait, recent := q.inGrace("unavailable", available.Since); recent {
		return wait
	}
	_, verdict := dangling{targets: backendTargets}.unmet(ctx, q)
	if !verdict.IsMatch() {
		return verdict
	}
	if annotations := object.GetAnnotations(); annotations["meta.helm.sh/release-name"] != "" {
		release := annotations["meta.helm.sh/release-name"]
		for _, err := range q.pass.List(ctx, cleanup.Read{Resource: cleanup.Secrets, ClusterWide: true, Labels: "owner=helm,name=" + release}) {
			if err != nil {
				return unreadable(err)
			}
			return cleanup.Doubt("Helm release "+release, "%s, but its Helm release %s is still there", verdict.Reason(), release).WithRank(cleanup.Possible)
		}
	}
	return finding(cleanup.Proven, verdict.Reason(), references.NewIndex().Wanted(q.item, ""))
}
