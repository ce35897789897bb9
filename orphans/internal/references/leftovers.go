package references

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// Resources that package cleanup has no name for.
const (
	APIServices        cleanup.Resource = "apiservices.apiregistration.k8s.io"
	Autoscalers        cleanup.Resource = "horizontalpodautoscalers.autoscaling"
	DisruptionBudgets  cleanup.Resource = "poddisruptionbudgets.policy"
	Ingresses          cleanup.Resource = "ingresses.networking.k8s.io"
	MutatingWebhooks   cleanup.Resource = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
	ValidatingWebhooks cleanup.Resource = "validatingwebhookconfigurations.admissionregistration.k8s.io"
)

// leftovers is what an index knows of Services, disruption budgets, Roles and Namespaces. They are
// listed ahead of most others, so that only the words and labels that concern them are remembered.
type leftovers struct {
	selections map[types.UID]*selection
	// unbacked has, by namespace, the selections that no Pod or template has fitted so far.
	unbacked map[string][]*selection
	// namedBy gives a user of a sought word in a namespace, or with the empty one in any.
	namedBy, namedByCustom map[place]*string
	// spelledBy is as namedBy, for the names that stand in some text or role.
	spelledBy map[place]*string
	contents  contents
}

type selection struct {
	selector labels.Selector
	// identity is the selector without the labels that a Pod may get as it runs. A relative fits that much.
	identity         labels.Selector
	backer, relative *string
}

func newLeftovers() leftovers {
	return leftovers{
		selections: map[types.UID]*selection{}, unbacked: map[string][]*selection{},
		namedBy: map[place]*string{}, namedByCustom: map[place]*string{}, spelledBy: map[place]*string{}, contents: newContents(),
	}
}

func isSought(resource cleanup.Resource) bool {
	return slices.Contains([]cleanup.Resource{cleanup.Services, DisruptionBudgets, cleanup.Roles, cleanup.Namespaces}, resource)
}

// leadingWord is as much of a name or a label's value as a dictionary is sure to find.
func leadingWord(text string) string { return text[:endOfWord(text, 0)] }

func (x *Index) seek(text string) { x.inventory.dictionary.add(leadingWord(text)).isSought = true }

func (x *Index) noteLeftover(item cleanup.Item) {
	ref := item.Ref()
	if isSought(item.Resource()) && item.Resource() != DisruptionBudgets {
		x.seek(ref.Name)
	}
	if hasTargets(item.Resource()) {
		x.seekWhole(ref.Name)
	}
	x.leftovers.contents.add(item)
}

// names records that a user gives a word, which may be meant for that namespace.
func (u User) names(namespace, name string) {
	l, name := &u.index.leftovers, leadingWord(name)
	if namespace != "" {
		note(l.namedBy, place{namespace, name}, u.name)
	}
	if name != u.namespace { // what is in a namespace is no user of it
		note(l.namedBy, place{"", name}, u.name)
	}
	if at := (place{namespace, name}); u.custom {
		note(l.namedByCustom, at, u.name)
	}
}

func (u User) namesSought(f found) {
	for name := range f.sought {
		if !u.custom && name == u.ref.Name && slices.Contains([]string{"Service", "Endpoints", "Role", "Namespace"}, u.ref.Kind) {
			continue // its own name
		}
		u.spellsAmong(name, f.namespaces)
		u.names(u.namespace, name)
		for _, namespace := range u.elsewhere {
			u.names(namespace, name)
		}
		for namespace := range f.namespaces { // as in NAME.NAMESPACE.svc
			if u.index.services[place{namespace, name}] {
				u.names(namespace, name)
			}
		}
	}
}

// Backends returns the Services that a webhook configuration or an APIService calls. The name is
// empty for a webhook that calls a URL, and for an API that the server itself serves.
func Backends(object *unstructured.Unstructured) (services []types.NamespacedName) {
	add := func(caller *unstructured.Unstructured, field string) {
		services = append(services, types.NamespacedName{Namespace: evidence.Field(caller, field+".namespace"), Name: evidence.Field(caller, field+".name")})
	}
	for _, webhook := range children(object, "webhooks") {
		add(webhook, "clientConfig.service")
	}
	if object.GetKind() == "APIService" {
		add(object, "spec.service")
	}
	return services
}

func (u User) calling(object *unstructured.Unstructured) {
	for _, service := range Backends(object) {
		u.names(service.Namespace, service.Name)
		u.index.seekWhole(service.Name)
	}
}

// SelectorOf returns the Pods that a Service or a disruption budget is for. It is empty if the
// object does not go by labels.
func SelectorOf(item cleanup.Item) (labels.Selector, error) {
	if item.Resource() == cleanup.Services {
		service, err := cleanup.As[*corev1.Service](item)
		if err != nil || service.Spec.Type == corev1.ServiceTypeExternalName {
			return labels.Everything(), err
		}
		return labels.SelectorFromValidatedSet(service.Spec.Selector), nil
	}
	budget, err := cleanup.As[*policyv1.PodDisruptionBudget](item)
	if err != nil || budget.Spec.Selector == nil {
		return labels.Everything(), err
	}
	if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
		return selector, nil
	}
	return labels.Everything(), nil // old servers stored invalid ones, which must not fail a whole scan
}

func (u User) selecting(item cleanup.Item) error {
	selector, err := SelectorOf(item)
	if err != nil || selector.Empty() {
		return err
	}
	l, s := &u.index.leftovers, &selection{selector: selector, identity: labels.NewSelector()}
	l.selections[u.ref.UID], l.unbacked[u.namespace] = s, append(l.unbacked[u.namespace], s)
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		for _, value := range requirement.ValuesUnsorted() {
			u.index.seek(value)
		}
		if key := requirement.Key(); plainLabel.MatchString(key) || isBookkeeping(key) {
			s.identity = s.identity.Add(requirement)
		}
	}
	return nil
}

func (u User) backs(podLabels labels.Set) {
	l := &u.index.leftovers
	l.unbacked[u.namespace] = slices.DeleteFunc(l.unbacked[u.namespace], func(s *selection) bool {
		if s.selector.Matches(podLabels) {
			s.backer = u.name
		} else if s.relative == nil && !s.identity.Empty() && s.identity.Matches(podLabels) {
			s.relative = u.name
		}
		return s.backer != nil
	})
}

// Backer names a Pod or template that an object's selector fits. Known is false if the index has
// not seen the object with that selector.
func (x *Index) Backer(item cleanup.Item, selector labels.Selector) (backer string, known bool) {
	s := x.leftovers.selections[item.Ref().UID]
	if s == nil || s.selector.String() != selector.String() {
		return "", false
	}
	return orZero(s.backer), true
}

// IsBound reports whether a binding names a Role. Known is false for one that is newer than the index.
func (x *Index) IsBound(item cleanup.Item) (bound, known bool) {
	r := x.access.roleAt[placeOf(item)]
	return r != nil && r.bound, r != nil
}
