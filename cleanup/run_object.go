package cleanup

import (
	"cmp"
	"context"
)

// decide applies the scope, the predicate and the protections. The outcome is left empty if the
// object is to be written.
func (s *sweep) decide(ctx context.Context, item Item) result {
	// Read before any stage sees the object, so that none can take a keep mark off it.
	protected := protection(item, s.needs.Deletes != "")

	judging, deadline := trackExpiry(ctx)
	res := result{ref: item.ref, verdict: s.judge(judging, item)}
	res.expires = deadline.time()
	switch {
	case res.verdict.protects:
		res.outcome = Protected
	case res.verdict.IsKeep():
		res.outcome = Kept
	case res.verdict.IsUnknown():
		res.outcome = Undecided
	case item.terminating() && s.needs.Deletes != "" && !s.needs.Patches:
		res.outcome, res.note = Terminating, heldBy(item)
	case protected != "":
		res.outcome, res.note = Protected, protected
	default:
		s.protectSelf(ctx, item, &res)
	}
	if res.outcome == Protected {
		res.ties = tiesOf(item)
	}
	return res
}

func (s *sweep) judge(ctx context.Context, item Item) Verdict {
	if !s.Scope.covers(item) {
		return Verdict{decision: keep, reason: "outside the scope"}
	}
	if err := s.pass.permit(grant{verbSelect, item.resource.GroupResource(), item.ref.Namespace, item.ref.Name}); err != nil {
		s.record.fail(err)
		return Unknown("%v", err)
	}
	if s.needs.Applies != nil {
		return allOf{s.needs.Applies, s.Predicate}.Judge(ctx, s.pass, item)
	}
	return judge(ctx, s.pass, s.Predicate, item)
}

// write settles a tracked object, unless it is held back or its write must be tried again.
func (s *sweep) write(ctx context.Context, item Item, res *result, holdBack bool) {
	if res.outcome != "" {
		s.record.settle(ctx, res, res.outcome, res.note)
		return
	}
	if holdBack {
		return
	}

	res.write = res.write.nextAttempt()
	target := &Target{pass: s.pass, item: item, verdict: res.verdict, expires: res.expires, result: &res.write}
	var err error
	panicked := recovered("deleter", func() { err = s.Deleter.Delete(ctx, target) })

	switch err = cmp.Or(res.write.err, err, panicked); {
	case err != nil && res.write.fail(err): // a later pass judges it again
	case res.write.neverSent():
		if ctx.Err() == nil { // the rate limit leaves no room before the deadline
			s.record.failWrite(res.ref, err)
		}
		s.record.settle(ctx, res, Planned, "not attempted")
	case err != nil && !res.write.gone():
		s.failWrite(ctx, res, err)
	default:
		if err != nil {
			s.record.failWrite(res.ref, err)
		}
		outcome, note := res.write.outcome(target.item)
		s.record.settle(ctx, res, outcome, note)
	}
}

func (s *sweep) failWrite(ctx context.Context, res *result, err error) {
	s.record.failWrite(res.ref, err)
	s.record.settle(ctx, res, Failed, res.write.describeFailure(err))
}
