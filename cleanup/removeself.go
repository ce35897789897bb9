package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// removeSelf deletes what self-preservation spared, one object at a time. The objects that the
// program's rights rest on go last; whatever it can no longer delete by then stays Protected.
func (r sequenceRun) removeSelf(ctx context.Context) {
	last := accessKinds()
	spared := slices.SortedStableFunc(slices.Values(r.report.spared), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(slices.Index(last, a.Kind), slices.Index(last, b.Kind)), a.compare(b.Ref))
	})
	for i, entry := range spared {
		step := r.Steps[slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == entry.Step })]
		s := r.sweepFor(step)
		s.includeSelf, s.plan = true, &Report{Entries: []Entry{{Ref: entry.Ref, Outcome: Planned}}}
		if done := step.runOnce(ctx, s); i == 0 || !isDenied(done.Err()) {
			r.report.absorb(done)
		} else if cause, taken := deletionsIn(r.report).taking(entry.Ref, ties{}); taken {
			entry.Outcome, entry.Reason = Terminating, fmt.Sprintf("%s, and goes with %s", entry.Reason, cause.Ref)
			r.report.absorb(&Report{Entries: []Entry{entry}, Counts: map[Outcome]int{Terminating: 1}})
		} else {
			r.report.warn(entry.String() + " is left: the program has deleted its own right to delete it")
		}
	}
}
