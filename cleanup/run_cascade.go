package cleanup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
)

// preview fills in what the garbage collector and the namespace and CRD controllers would delete
// once all the planned objects are.
func preview(ctx context.Context, pass *Pass, report *Report) {
	if pass.needs.cascade() == "" || report.Counts[Planned] == 0 {
		return
	}
	graph, gaps := readGraph(ctx, pass, nil, nil)
	for _, err := range gaps {
		report.Errors = append(report.Errors, fmt.Errorf("the cascade preview is incomplete: %w", err))
	}
	collector := owners.NewCollector(graph, pass.catalog(), pass.scope.reach == namedNamespaces)
	for _, entry := range report.Entries {
		if cascade := report.cascades[entry.UID]; entry.Outcome == Planned && cascade != "" {
			collector.Delete(owners.Ref(entry.Ref), metav1.DeletionPropagation(cascade))
		}
	}
	takes := collector.Collect()
	for i, entry := range report.Entries {
		if entry.Outcome == Planned {
			report.Entries[i].Dependants = dependantsOf(entry.UID, takes, 1)
		}
	}
}

// maxTreeDepth is where a tree stops nesting, so that its indented form grows linearly.
const maxTreeDepth = 16

func dependantsOf(uid types.UID, takes map[types.UID][]*owners.Node, depth int) (dependants []Dependant) {
	for queue := slices.Clone(takes[uid]); len(queue) > 0; queue = queue[1:] {
		dependant := Dependant{Ref: Ref(queue[0].Ref)}
		if depth < maxTreeDepth {
			dependant.Dependants = dependantsOf(dependant.UID, takes, depth+1)
		} else {
			queue = append(queue, takes[dependant.UID]...)
		}
		dependants = append(dependants, dependant)
	}
	slices.SortFunc(dependants, func(a, b Dependant) int { return a.compare(b.Ref) })
	return dependants
}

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
	switch ref := owners.Ref(going.Ref); {
	case ref.IsNamespace():
		d.namespaces[going.Name] = going
	case ref.IsCRD():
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
	going := deletionsIn(s.earlier, s.record.report())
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
			going.add(deletion{res.entry(s.record.origin), Background})
			again = true
		}
	}
}
