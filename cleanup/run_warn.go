package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// notifyOwners delivers the new warnings together, before any of them is recorded.
func (s *sweep) notifyOwners(ctx context.Context) {
	const perMessage = 100
	warn := s.needs.Warn
	if warn == nil || warn.Notify == nil || s.dryRun || s.needs.ServerDryRun {
		return
	}
	unwarned := slices.DeleteFunc(s.record.inState(""), func(res *result) bool { return res.action != giveWarning })
	slices.SortFunc(unwarned, func(a, b *result) int { return a.ref.compare(b.ref) })
	for owner, owned := range groupBy(unwarned, func(res *result) string { return res.owner }) {
		for batch := range slices.Chunk(owned, perMessage) {
			var entries []Entry
			for _, res := range batch {
				notice := result{ref: res.ref, verdict: res.verdict, outcome: Warned, note: describeDue(s.pass.liveNow().Add(warn.Period))}
				entries = append(entries, notice.entry(s.record.origin))
			}
			var err error
			panicked := recovered("notifier", func() { err = warn.Notify(ctx, owner, entries) })
			for _, res := range batch {
				if res.write.notified = err == nil && panicked == nil; !res.write.notified {
					s.failWrite(ctx, res, fmt.Errorf("%w: %w", errNotDelivered, cmp.Or(err, panicked)))
				}
			}
		}
	}
}
