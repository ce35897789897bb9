package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
)

// removeSelf deletes the matches that the program runs on, one at a time, and last those that its
// rights rest on. Deleting a binding ends the right to delete its role, so the role is first made
// the binding's dependant. Whatever the program can no longer delete stays Protected.
func (r sequenceRun) removeSelf(ctx context.Context) {
	order := func(entry Entry) int {
		position := 2 * slices.Index(accessKinds(), entry.Kind)
		if entry.Namespace == r.cluster.identity.Namespace { // it may take the ServiceAccount along
			position++
		}
		return position
	}
	own := slices.SortedStableFunc(slices.Values(r.ownToRemove()), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), a.compare(b.Ref))
	})

	var first, dependants []Entry
	heirs := map[types.UID]Ref{}
	for _, entry := range own {
		if owner, found := r.ownerFor(entry, own); found && r.setOwner(ctx, entry, owner) {
			dependants, heirs[entry.UID] = append(dependants, entry), owner
		} else {
			first = append(first, entry)
		}
	}

	for i, entry := range slices.Concat(first, dependants) {
		cause, taken := r.goesWith(entry, heirs[entry.UID])
		if !taken || heirs[entry.UID].UID == "" {
			if done := r.stepOf(entry).runOnce(ctx, r.sweepOfOwn(entry)); i == 0 || !isDenied(done.Err()) {
				r.report.absorb(done)
				continue
			}
		}
		if taken {
			entry.Outcome, entry.Reason = Terminating, fmt.Sprintf("%s, and goes with %s", entry.Reason, cause)
			r.report.absorb(&Report{Entries: []Entry{entry}, Counts: map[Outcome]int{Terminating: 1}})
		} else {
			r.report.warn(entry.String() + " is left: the program has deleted its own right to delete it")
		}
	}
}

func (r sequenceRun) ownToRemove() []Entry {
	return slices.DeleteFunc(slices.Clone(r.report.spared), func(entry Entry) bool { return !r.stepOf(entry).Pipeline.Override.Self })
}

// goesWith finds the deletion that takes an entry along: its new owner's, or its Namespace's.
func (r sequenceRun) goesWith(entry Entry, heir Ref) (Ref, bool) {
	for _, other := range r.report.Entries {
		if r.report.cascades[other.UID] != "" && (other.UID == heir.UID || (owners.Ref(other.Ref).IsNamespace() && other.Name == entry.Namespace)) {
			return other.Ref, true
		}
	}
	return Ref{}, false
}

func (r sequenceRun) stepOf(entry Entry) Step {
	return r.Steps[slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == entry.Step })]
}

func (r sequenceRun) sweepOfOwn(entry Entry) sweep {
	s := r.sweepFor(r.stepOf(entry))
	s.includeSelf, s.plan = true, &Report{Entries: []Entry{{Ref: entry.Ref, Outcome: Planned}}}
	return s
}

// ownerFor picks the object whose deletion is to take the entry along: the first cluster-scoped
// one, or else the first in the entry's namespace.
func (r sequenceRun) ownerFor(entry Entry, own []Entry) (Ref, bool) {
	// A Deleter that also patches may count on the object being terminating.
	eligible := func(e Entry) bool {
		needs, _ := r.stepOf(e).Pipeline.Deleter.Needs() // Validate has checked them
		return needs.Deletes.takesDependants() && !needs.Patches && e.Kind != "Namespace" && slices.Contains(accessKinds(), e.Kind)
	}
	for _, namespace := range []string{"", entry.Namespace} {
		if i := slices.IndexFunc(own, func(e Entry) bool { return e.Namespace == namespace && eligible(e) }); i >= 0 {
			return own[i].Ref, own[i].UID != entry.UID && eligible(entry)
		}
	}
	return Ref{}, false
}

// setOwner reports whether the entry still matches, and now has that owner and no other.
func (r sequenceRun) setOwner(ctx context.Context, entry Entry, owner Ref) bool {
	s := r.sweepOfOwn(entry)
	s.heir, s.Observers = &owner, nil
	return r.stepOf(entry).runOnce(ctx, s).Counts[Patched] == 1
}

// toSetOwners adds the patches of removeSelf. A run does not insist on them.
func (gs grants) toSetOwners() (all grants) {
	for _, resource := range []schema.GroupResource{
		{Resource: "serviceaccounts"}, rbacv1.Resource("roles"), rbacv1.Resource("rolebindings"),
		rbacv1.Resource("clusterroles"), rbacv1.Resource("clusterrolebindings"),
	} {
		for _, g := range gs {
			inReach := g.namespace == "" || !strings.HasPrefix(resource.Resource, "cluster")
			if inReach && g.covers(grant{verbDelete, resource, g.namespace, g.name}) {
				all = append(all, grant{verbPatch, resource, g.namespace, g.name})
			}
		}
	}
	return all
}
