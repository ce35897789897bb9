package cleanup

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// removeSelf deletes what self-preservation spared, one object at a time. The objects that the
// program's rights rest on go last; whatever it can no longer delete by then stays Protected.
func (q Sequence) removeSelf(ctx context.Context, cluster *Cluster, report *Report) {
	last := []string{"Namespace", "RoleBinding", "ClusterRoleBinding", "Role", "ClusterRole", "ServiceAccount"}
	spared := slices.SortedStableFunc(slices.Values(report.spared), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(slices.Index(last, a.Kind), slices.Index(last, b.Kind)), a.compare(b.Ref))
	})
	for i, entry := range spared {
		step := q.Steps[slices.IndexFunc(q.Steps, func(step Step) bool { return step.Name == entry.Step })]
		s := q.sweepFor(step, cluster, report)
		s.includeSelf, s.plan = true, &Report{Entries: []Entry{{Ref: entry.Ref, Outcome: Planned}}}
		done := runStep(ctx, step, s)
		if err := done.Err(); i > 0 && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)) {
			report.Warnings = append(report.Warnings, entry.String()+" is left: the program has deleted its own right to delete it")
			continue
		}
		report.Entries = slices.DeleteFunc(report.Entries, func(e Entry) bool { return e.Ref == entry.Ref && e.Step == entry.Step })
		if report.Counts[Protected]--; report.Counts[Protected] == 0 {
			delete(report.Counts, Protected)
		}
		report.absorb(done)
	}
}
