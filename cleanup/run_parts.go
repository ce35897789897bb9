package cleanup

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// planParts lets a match go only if the parts of a [Dismantle] can.
func (s *sweep) planParts(ctx context.Context, item Item, res *result) {
	var verdict Verdict
	if err := recovered("deleter", func() { res.parts, verdict = s.needs.planParts(ctx, s.whole(item)) }); err != nil {
		s.record.fail(err)
	}
	if !verdict.IsMatch() {
		res.outcome, res.note, res.parts = outcomeOf(verdict), verdict.Reason(), nil
	} else if s.Limit.set || s.sharedLimit.set {
		res.parts.limit = AtMost(len(res.parts.plan.toWrite))
	}
}

func (s *sweep) whole(item Item) whole {
	predicate, _ := s.Predicate.Needs() // the run has checked them
	of := whole{item: item, pass: s.pass, cluster: s.cluster, task: s.taskName(), workers: s.Workers, ownerKey: s.OwnerKey, strict: predicate.strict}
	if s.round != nil {
		of.waited = func() time.Duration { return s.round.dismantlingFor(item.ref.UID) }
	}
	return of
}

// removeParts first confirms and saves the object itself, which a part may take along, as a Namespace does.
func (t *Target) removeParts(ctx context.Context, parts *plannedParts) error {
	if err := t.secure(ctx); err != nil || t.result.gone() {
		return err
	}
	done, err := parts.remove(ctx, parts.limit)
	if len(done.Entries) > 0 {
		t.result.parts = cmp.Or(t.result.parts, newReport(false))
		t.result.parts.absorb(done)
	}
	t.expires = time.Time{} // the verdict has been acted on
	return err
}

// partsReport is what became of an object's parts, or else what would. It is nil if they are not in question.
func (r *result) partsReport() *Report {
	if r.write.parts == nil && r.parts != nil && r.action == callDeleter && (r.outcome == "" || r.outcome == Planned) {
		return r.parts.plan
	}
	return r.write.parts
}

// partEntries are at the origin of their whole, with steps of their own.
func (r *recorder) partEntries(res *result) (entries []Entry) {
	if parts := res.partsReport(); parts != nil {
		entries = slices.Clone(parts.Entries)
	}
	for i := range entries {
		entries[i].Rule = r.rule
	}
	return entries
}

func (r *recorder) announceParts(ctx context.Context, res *result) {
	for _, entry := range r.partEntries(res) {
		verdict := Match("%s", entry.Reason)
		if entry.Outcome == Kept {
			verdict = Keep("%s", entry.Reason)
		}
		seen := Observation{Entry: entry, Verdict: verdict, DryRun: r.dryRun, Wrote: res.partsReport().written.Has(entry.UID)}
		if entry.Outcome == Planned {
			seen.Intent = Deleted
		}
		r.observe(ctx, seen)
	}
}

// addParts puts each object's parts ahead of it. Their errors are that object's already.
func (r *recorder) addParts(report *Report) {
	for i, entry := range slices.Backward(report.Entries) { // an insertion leaves the earlier ones in place
		res := r.results[entry.UID]
		if res == nil || res.partsReport() == nil {
			continue
		}
		parts := res.partsReport()
		report.Entries = slices.Insert(report.Entries, i, r.partEntries(res)...)
		totals := *parts
		totals.Counts, totals.Errors, totals.handled = map[Outcome]int{}, nil, nil
		for _, part := range parts.Entries {
			totals.Counts[part.Outcome]++
		}
		report.addTotals(&totals)
	}
}
