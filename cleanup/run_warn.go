package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// foretell turns a Keep into a Match if a fixed expiry is near enough to warn of now.
// The warning's due time keeps the Deleter from the object until then.
func (s *sweep) foretell(ctx context.Context, item Item, kept *result) (early bool) {
	warn, expiry := s.needs.Warn, kept.verdict.until
	if warn == nil || !warn.Ahead || !kept.verdict.IsKeep() || expiry.IsZero() {
		return false
	}
	if warnAt := expiry.Add(-warn.Period); s.pass.Now().Before(warnAt) {
		kept.verdict.until = warnAt
		return false
	}
	future := s.ask(ctx, s.future, item)
	if future.IsMatch() {
		future.reason = kept.verdict.reason
		kept.verdict, kept.notBefore = future, expiry
	}
	return future.IsMatch()
}

// considerWarning holds the Deleter back until the object's warning has run out.
func (s *sweep) considerWarning(item Item, res *result) {
	warn := s.needs.Warn
	found := warn.recorded(item)
	if found.Version == 0 {
		if res.outcome == "" {
			res.action, res.impact = giveWarning, impact{}
		}
		return
	}
	postponed := found.postponedTo(warn.Period, s.pass.Now())
	switch due := warn.due(item, found); {
	case found.isEndless():
		if res.outcome == "" {
			res.outcome, res.note = Protected, "the due time in its annotation "+warn.key()+" is not a date, so it stays until that is mended or removed"
		}
	case res.outcome == "" && due.IsZero():
		res.action, res.impact, res.notBefore = giveWarning, impact{}, later(res.notBefore, postponed)
	case res.outcome == "":
		if due = later(due, res.notBefore); s.pass.Now().Before(due) {
			res.outcome, res.note = Warned, joinNotes(describeDue(due), howToKeep(item.ref, !s.SkipCascadeGuard))
			res.write.retryAt = time.Now().Add(due.Sub(s.pass.liveNow()))
		}
	case (found.Warned.IsZero() && !postponed.IsZero()) || warn.isAnothersShare(item, found):
	case res.hasStoppedMatching():
		res.action, res.aside = withdrawWarning, joinNotes(res.note, "its warning is withdrawn")
		if res.outcome != Kept {
			res.stays = res.outcome
		}
		res.outcome, res.note, res.verdict.reported = "", "", true
	}
}

// hasStoppedMatching is false where only a failed read stands in the way, or each outage would start the period afresh.
func (res *result) hasStoppedMatching() bool {
	if res.outcome == Undecided {
		return res.verdict.IsUnknown() && !res.readFailed
	}
	return (res.outcome == Kept || res.outcome == Protected) && !res.spared
}

func (s *sweep) noticeOf(res *result) Entry {
	notice := res.entry(s.record.origin)
	notice.Outcome, notice.Reason = Warned, s.pass.notice(res.ref, res.verdict, later(s.pass.liveNow().Add(s.needs.Warn.Period), res.notBefore))
	return notice
}

// notifyOwners delivers the new warnings together, before any of them is recorded.
func (s *sweep) notifyOwners(ctx context.Context) {
	const perMessage = 100
	warn := s.needs.Warn
	if warn == nil || warn.Notify == nil || s.dryRun || s.needs.ServerDryRun {
		return
	}
	unwarned := slices.DeleteFunc(s.record.inState(""), func(res *result) bool { return res.action != giveWarning })
	slices.SortFunc(unwarned, func(a, b *result) int { return a.ref.compare(b.ref) })
	posting := ctx
	if deadline, bounded := ctx.Deadline(); bounded { // leaves time to record what was posted, or the next run would post it again
		var cancel context.CancelFunc
		posting, cancel = context.WithTimeoutCause(ctx, time.Until(deadline)*3/4, errors.New("the run has no time left for it"))
		defer cancel()
	}
	for owner, owned := range groupBy(unwarned, func(res *result) string { return res.owner }) {
		for batch := range slices.Chunk(owned, perMessage) {
			var entries []Entry
			for _, res := range batch {
				entries = append(entries, s.noticeOf(res))
			}
			var err error
			panicked := recovered("notifier", func() { err = warn.Notify(posting, owner, entries) })
			err = cmp.Or(err, panicked)
			for _, res := range batch {
				if res.write.notified = wasDelivered(res.ref, err); !res.write.notified {
					s.failWrite(ctx, res, fmt.Errorf("%w: %w", errNotDelivered, err))
				}
			}
		}
	}
}

// wasDelivered takes an error that names no warning for the failure of all.
func wasDelivered(ref Ref, err error) bool {
	if some, ok := errors.AsType[*UndeliveredError](err); ok && len(some.Warnings) > 0 {
		return !slices.ContainsFunc(some.Warnings, func(warning Entry) bool { return warning.Ref == ref })
	}
	return err == nil
}
