package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Prune deletes the members of a set that should no longer exist. It leaves a member that has another
// owner, and a StatefulSet's claims. It protects one whose deletion could take a desired object along,
// and a Namespace or CRD that holds anything that is to stay.
type Prune struct {
	// Resources are all that the set has ever had, and not only those of Desired. With an Inventory
	// they default to its kinds, but permissions for a custom kind can only be stated if they are named.
	Resources []cleanup.Resource
	// The members are the objects that have an owner reference to Owner, that match the label
	// selector Labels, or that are in the Inventory. If several are given, all must hold.
	Owner     cleanup.Object
	Labels    string
	Inventory *cleanup.Inventory
	// Desired are the objects that should exist, of any kinds and API versions. They need only a kind
	// and a name, and one without a namespace stands for its name in every namespace.
	Desired []cleanup.Object
	// Scheme gives the kinds of Go types beyond client-go's. An object of any other type must state its kind.
	Scheme *runtime.Scheme
	// AllowEmpty says that no desired objects means "delete all members". Otherwise that is an
	// error, since it is what a failed rendering looks like.
	AllowEmpty bool
}

// Pipeline applies the recipe to a scope. Its Validate reports any mistake in the Prune.
func (p Prune) Pipeline(scope cleanup.Scope) cleanup.Pipeline {
	desired, desiredErr := identify("desired object", p.Desired, p.Scheme)
	// The labels are no part of the Selector, since a warning is withdrawn from an object that loses them.
	var selector cleanup.Selector = cleanup.Kinds{Resources: p.Resources}
	var applied identities
	var appliedErr error
	if p.Inventory != nil {
		inventory := *p.Inventory
		inventory.Scheme, inventory.Resources = cmp.Or(inventory.Scheme, p.Scheme), slices.Concat(inventory.Resources, p.Resources)
		applied, appliedErr = identify("inventory object", inventory.Objects, inventory.Scheme)
		needs, _ := inventory.Needs() // the pipeline checks them
		selector, p.Resources = inventory, nil
		for _, read := range needs.Selects {
			p.Resources = append(p.Resources, read.Resource)
		}
	}
	if err := cmp.Or(desiredErr, appliedErr, p.validate()); err != nil {
		selector = mistaken{selector, err}
	}
	surplus := cleanup.All(append(p.membership(applied), cleanup.Not(cleanup.PredicateFunc(desired.judgeDesired)))...)
	return cleanup.Pipeline{
		Scope: scope, Selector: selector, Deleter: cleanup.Delete{Cascade: cleanup.Background},
		Predicate: sparing{cleanup.All(surplus, p.notAnothers(surplus), cleanup.PredicateFunc(p.notInherited), p.guard(surplus)), desired},
	}
}

// mistaken has Validate report a mistake in the recipe.
type mistaken struct {
	cleanup.Selector
	err error
}

func (m mistaken) Needs() (cleanup.Needs, error) { return cleanup.Needs{}, m.err }

func (p Prune) validate() error {
	switch {
	case p.Owner == nil && p.Labels == "" && p.Inventory == nil:
		return errors.New("a Prune needs an Owner or Labels, or an Inventory, to say which objects belong to the set")
	case len(p.Desired) == 0 && !p.AllowEmpty && (p.Inventory == nil || len(p.Inventory.Objects) > 0):
		return errors.New("no object is desired, so all would be pruned: set AllowEmpty if that is meant")
	}
	return nil
}

func (p Prune) membership(applied identities) []cleanup.Predicate {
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
	if p.Inventory != nil {
		conditions = append(conditions, cleanup.PredicateFunc(applied.judgeListed))
	}
	return conditions
}

// guard reads every kind, and so is only asked for if the resources can hold other objects.
func (p Prune) guard(surplus cleanup.Predicate) cleanup.Predicate {
	stays := cleanup.All(
		cleanup.Any(cleanup.Not(surplus), cleanup.PredicateFunc(p.isInherited), cleanup.Not(p.notAnothers(surplus))), cleanup.PredicateFunc(isNotAutomatic),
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
