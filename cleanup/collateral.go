package cleanup

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// ties are what can take a protected object along, although nothing is written to it.
type ties struct {
	crd    string
	owners []types.UID
}

func tiesOf(item Item) *ties {
	found := &ties{crd: item.resource.String()}
	for _, owner := range item.object.GetOwnerReferences() {
		found.owners = append(found.owners, owner.UID)
	}
	return found
}

// deletions indexes what a run deletes, or plans to.
type deletions struct {
	byUID            map[types.UID]deletion
	namespaces, crds map[string]deletion
}

type deletion struct {
	Entry
	cascade Cascade
}

func deletionsIn(reports ...*Report) deletions {
	d := deletions{map[types.UID]deletion{}, map[string]deletion{}, map[string]deletion{}}
	for _, report := range reports {
		for _, entry := range report.Entries {
			if cascade := report.cascades[entry.UID]; cascade != "" {
				d.add(deletion{entry, cascade})
			}
		}
	}
	return d
}

func (d deletions) add(going deletion) {
	d.byUID[going.UID] = going
	switch kind := going.groupKind(); {
	case isNamespaceKind(kind):
		d.namespaces[going.Name] = going
	case isCRDKind(kind):
		d.crds[going.Name] = going
	}
}

// taking finds the deletion that takes an object along: its Namespace's, its CRD's, or that of all its owners.
func (d deletions) taking(ref Ref, ties ties) (cause deletion, found bool) {
	if cause, found = d.namespaces[ref.Namespace]; found {
		return cause, true
	}
	if cause, found = d.crds[ties.crd]; found {
		return cause, true
	}
	for _, uid := range ties.owners {
		owner, going := d.byUID[uid]
		if !going {
			return deletion{}, false
		}
		if owner.cascade.takesDependants() {
			cause, found = owner, true
		}
	}
	return cause, found
}

// correctProtected stops calling an object protected that goes with another one which this run deletes.
func (s *sweep) correctProtected(ctx context.Context) {
	if len(s.record.inState(Protected)) == 0 {
		return
	}
	going := deletionsIn(s.earlier, s.record.report(s.clock().Now()))
	for again := true; again; {
		again = false
		for _, res := range s.record.inState(Protected) {
			cause, taken := going.taking(res.ref, *res.ties)
			if !taken {
				continue
			}
			outcome := Terminating
			if cause.Outcome == Planned {
				outcome = Planned
			}
			res.spared, res.goesWith = false, joinNotes(res.note, "but goes with "+cause.String())
			s.record.settle(ctx, res, outcome, "")
			s.record.warn(fmt.Sprintf("deleting %s takes protected objects along: only the cascade guard prevents that", cause.Ref))
			going.add(deletion{res.entry(s.step), Background})
			again = true
		}
	}
}
