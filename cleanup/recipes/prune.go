package recipes

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Prune deletes the members of a set that should no longer exist. It leaves a member that another
// live controller manages, and protects a Namespace or CRD that holds anything that is to stay.
type Prune struct {
	// Resources are all that the set has ever had, and not only those of Desired.
	Resources []cleanup.Resource
	// The members are the objects that have an owner reference to Owner, or that match the label
	// selector Labels. If both are given, both must hold.
	Owner  cleanup.Object
	Labels string
	// Desired are the objects that should exist, in any API version. They need only a name, and
	// one without a namespace stands for its name in every namespace.
	Desired []cleanup.Object
	// AllowEmpty says that no desired objects means "delete all members". Otherwise that is an
	// error, since it is what a failed rendering looks like.
	AllowEmpty bool
}

// Pipeline applies the recipe to a scope. Its Validate reports any mistake in the Prune.
func (p Prune) Pipeline(scope cleanup.Scope) cleanup.Pipeline {
	// Owners and contents are judged too, and those of another resource stay whatever their labels are.
	conditions := []cleanup.Predicate{cleanup.PredicateFunc(func(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if evidence.IsAmong(pass, item.Resource(), p.Resources) {
			return cleanup.Match("")
		}
		return cleanup.Keep("is not of the set's resources")
	})}
	if p.Labels != "" {
		conditions = append(conditions, cleanup.Labels(p.Labels))
	}
	if p.Owner != nil {
		conditions = append(conditions, cleanup.OwnedBy(p.Owner))
	}
	surplus := cleanup.All(append(conditions, p.undesired())...)
	predicate := cleanup.All(surplus, p.notAnothers(surplus), p.guard(surplus))
	return cleanup.Pipeline{
		Scope: scope, Selector: cleanup.Kinds{Resources: p.Resources, Labels: p.Labels},
		Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}
}

// notAnothers leaves out what has only inherited the set's labels, or is shared with a controller.
func (p Prune) notAnothers(surplus cleanup.Predicate) cleanup.Predicate {
	if p.Owner == nil {
		return cleanup.Unmanaged(surplus)
	}
	return cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if controller := metav1.GetControllerOfNoCopy(item.Object()); controller != nil && controller.UID != p.Owner.GetUID() {
			return cleanup.Keep("is controlled by %s %s", controller.Kind, controller.Name)
		}
		return cleanup.Match("")
	})
}

// guard reads every kind, and so is only asked for if the resources can hold other objects.
func (p Prune) guard(surplus cleanup.Predicate) cleanup.Predicate {
	stays := cleanup.All(
		cleanup.Not(surplus), cleanup.PredicateFunc(isNotAutomatic),
		cleanup.Any(cleanup.NoController(), cleanup.Not(cleanup.Unmanaged(surplus))),
	)
	var guard cleanup.Predicate = cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict {
		return cleanup.Unknown("its contents were not checked: name %s or %s among the resources", cleanup.Namespaces, cleanup.CustomResourceDefinitions)
	})
	if slices.ContainsFunc(p.Resources, mayHoldObjects) {
		guard = cleanup.CascadeGuard(stays)
	}
	return holdersOnly{guard}
}

func mayHoldObjects(resource cleanup.Resource) bool {
	name, _ := kubeapi.ParseName(string(resource))
	known, err := kubeapi.Guess(name)
	return resource == cleanup.AnyResource || (err == nil && (known.IsNamespace() || known.String() == string(cleanup.CustomResourceDefinitions)))
}

type holdersOnly struct{ cleanup.Predicate }

func (h holdersOnly) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if !mayHoldObjects(item.Resource()) {
		return cleanup.Match("")
	}
	return h.Predicate.Judge(ctx, pass, item)
}

func isNotAutomatic(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if item.Resource() == "endpoints" || evidence.IsInEveryNamespace(item.Resource(), item.Ref().Name) {
		return cleanup.Keep("Kubernetes makes it")
	}
	return cleanup.Match("is not being pruned")
}

// undesired matches what is none of the desired objects.
type undesired struct {
	byName map[string][]desiredObject
	err    error
}

type desiredObject struct {
	kind      schema.GroupKind // zero for a custom type whose TypeMeta is empty
	namespace string
	uid       types.UID
}

func (p Prune) undesired() undesired {
	switch {
	case p.Owner == nil && p.Labels == "":
		return undesired{err: errors.New("a Prune needs an Owner or Labels to say which objects belong to the set")}
	case len(p.Desired) == 0 && !p.AllowEmpty:
		return undesired{err: errors.New("no object is desired, so all would be pruned: set AllowEmpty if that is meant")}
	}
	u := undesired{byName: map[string][]desiredObject{}}
	for i, object := range p.Desired {
		if value := reflect.ValueOf(object); !value.IsValid() || value.IsZero() || object.GetName() == "" {
			return undesired{err: fmt.Errorf("desired object %d is nil or has no name", i)}
		}
		kind := object.GetObjectKind().GroupVersionKind()
		if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
			kind = kinds[0]
		}
		u.byName[object.GetName()] = append(u.byName[object.GetName()], desiredObject{kind.GroupKind(), object.GetNamespace(), object.GetUID()})
	}
	return u
}

func (u undesired) Needs() (cleanup.Needs, error) { return cleanup.Needs{}, u.err }

func (u undesired) Judge(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if slices.ContainsFunc(u.byName[item.Ref().Name], func(desired desiredObject) bool { return desired.mayBe(pass, item.Ref()) }) {
		return cleanup.Keep("is desired")
	}
	return cleanup.Match("is not desired")
}

// mayBe errs towards keeping.
func (d desiredObject) mayBe(pass *cleanup.Pass, live cleanup.Ref) bool {
	kind := schema.FromAPIVersionAndKind(live.APIVersion, live.Kind).GroupKind()
	switch {
	case d.uid == live.UID:
		return true
	case d.namespace != "" && live.Namespace != "" && d.namespace != live.Namespace:
		return false
	case d.kind.Kind == "": // a Go type that client-go does not know
		return !scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(live.APIVersion, live.Kind))
	case d.kind.Kind == "Service" && kind == schema.GroupKind{Kind: "Endpoints"}: // they copy its labels
		return true
	case d.kind.Kind != kind.Kind:
		return false
	case d.kind.Group == kind.Group || (kubeapi.IsBuiltIn(d.kind.Group) && kubeapi.IsBuiltIn(kind.Group)):
		return true
	}
	_, err := pass.ResolveKind(d.kind.WithVersion(""))
	return err != nil // the kind may have moved to this group
}
