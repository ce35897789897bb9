package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// considerWarning is the part of a Warn that needs no Deleter, and so shows in a plan too.
func (s *sweep) considerWarning(item Item, res *result) {
	warn := s.needs.warn
	switch due := warn.due(item); res.outcome {
	case Kept, Protected:
		if _, warned := warn.recorded(item); warned && !res.spared {
			res.instead = &substitute{why: "its warning is withdrawn", patch: warn.withdraw}
			if res.outcome == Protected {
				res.instead.outcome = Protected
			}
			res.outcome, res.verdict.reported = "", true
		}
	case "":
		if due.IsZero() {
			res.unwarned, res.owner = true, warn.ownerOf(item)
		} else if s.pass.Now().Before(due) {
			res.outcome, res.note, res.write.retryAt = Warned, describeDue(due), time.Now().Add(due.Sub(s.pass.liveNow()))
		}
	}
}

// notifyOwners delivers the new warnings together, before any of them is recorded.
func (s *sweep) notifyOwners(ctx context.Context) {
	const perMessage = 100
	warn := s.needs.warn
	if _, rehearsal := s.Deleter.(serverDryRun); warn == nil || warn.Notify == nil || s.dryRun || rehearsal {
		return
	}
	unwarned := slices.DeleteFunc(s.record.inState(""), func(res *result) bool { return !res.unwarned })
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
