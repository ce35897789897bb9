package cleanup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// preview fills in what Kubernetes would delete once all the planned objects are written.
func (s *sweep) preview(ctx context.Context, report *Report) {
	taken := s.pass.newTakings(ctx, plainGuard, Item{})
	taken.Exact = s.pass.catalog()
	planned := slices.DeleteFunc(s.record.inState(Planned), func(res *result) bool { return res.node == nil })
	slices.SortFunc(planned, func(a, b *result) int { return a.ref.compare(b.ref) })
	for _, res := range planned {
		taken.begin(res.node, res.impact)
	}
	taken.Finish()
	for _, err := range taken.explainGaps(taken.gaps()) {
		report.Errors = append(report.Errors, fmt.Errorf("the cascade preview is incomplete: %w", err))
	}
	trees := forestOf(taken.Taken)
	for i, entry := range report.Entries {
		if entry.Outcome == Planned && entry.Dependants == nil { // a part comes with its own
			report.Entries[i].Dependants = trees.tree(entry.UID, func(*owners.Node) string { return "" }, 1)
		}
	}
}

// correctProtected stops calling an object protected that goes with another one which this run
// deletes. The guard prevents that for keep marks, unless it is off or may not see the object.
func (s *sweep) correctProtected(ctx context.Context) {
	protected, graph := map[types.UID]*result{}, owners.NewGraph()
	graph.Lacks = func(*kubeapi.Resource) bool { return true }
	for _, res := range s.record.inState(Protected) {
		if res.node != nil {
			protected[graph.Put(res.node).UID] = res
		}
	}
	if len(protected) == 0 {
		return
	}
	walk, going := owners.Walk{Source: graph, Exact: s.pass.catalog()}, map[types.UID]Entry{}
	note := func(entry Entry, cascade Cascade) {
		going[entry.UID] = entry
		walk.Delete(&owners.Node{Ref: owners.Ref(entry.Ref)}, metav1.DeletionPropagation(cascade))
	}
	s.earlier.eachGoing(note)
	s.record.eachGoing(note)
	walk.Finish()
	for _, n := range walk.Taken {
		res, cause, outcome := protected[n.UID], going[n.By], Terminating
		if cause.Outcome == Planned {
			outcome = Planned
		}
		res.spared, res.stays, res.goesWith, res.node = false, "", joinNotes(res.note, "but goes with "+cause.String()), nil
		s.record.settle(ctx, res, outcome, "")
		s.record.warn(fmt.Sprintf("deleting %s takes protected objects along", cause.Ref))
		going[n.UID] = res.entry(s.record.origin)
	}
}
