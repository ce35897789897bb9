package cleanup

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// decide applies the scope, the predicate and the protections. The outcome is left empty if the
// object is to be written.
func (s *sweep) decide(ctx context.Context, item Item) result {
	// Read before any stage sees the object, so that none can take a keep mark off it.
	var keepMark string
	if !item.hasNoKeepMark {
		keepMark = keepMarkOn(item.object, s.IgnoreKeepMarks)
	}

	judging, deadline := trackExpiry(ctx)
	res := result{ref: item.ref, outages: s.pass.api.Outages()}
	res.verdict = s.judge(judging, item)
	res.expires = deadline.time()
	switch {
	case res.verdict.protects:
		res.outcome = Protected
	case res.verdict.IsKeep():
		res.outcome = Kept
	case res.verdict.IsUnknown():
		res.outcome = Undecided
	case item.terminating() && s.needs.cascade() != "" && !s.needs.Patches:
		res.outcome, res.note = Terminating, heldBy(item)
	case keepMark != "" && s.ReleaseFrom == nil:
		res.outcome, res.note = Protected, "has the keep mark "+keepMark
	case keepMark != "" && OwnedBy(s.ReleaseFrom).Judge(ctx, s.pass, item).IsMatch():
		res.instead = &substitute{why: "has the keep mark " + keepMark + ", so it only loses its owner reference", patch: func(ctx context.Context, target *Target) error {
			return dropOwner(ctx, target, s.ReleaseFrom.GetUID())
		}}
	case keepMark != "":
		res.outcome, res.note = Kept, "has the keep mark "+keepMark
	case s.needs.cascade() != "" && isVitalNamespace(item):
		res.outcome, res.note = Protected, "is a namespace that Kubernetes itself needs"
	default:
		s.protectSelf(ctx, item, &res)
	}
	if res.outcome == Protected {
		res.ties = tiesOf(item)
	}
	if s.needs.warn != nil && res.instead == nil && s.Scope.covers(item) {
		s.considerWarning(item, &res)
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
		return judge(ctx, s.pass, allOf{s.needs.Applies, s.Predicate}, item)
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

	if s.beforeWrite != nil && s.beforeWrite() != nil {
		s.record.settle(ctx, res, Planned, "not attempted")
		return
	}

	res.write = res.write.nextAttempt()
	target := &Target{pass: s.pass, item: item, verdict: res.verdict, expires: res.expires, outages: res.outages, cluster: s.cluster.name, result: &res.write}
	var err error
	panicked := recovered("deleter", func() {
		if res.instead == nil {
			err = s.Deleter.Delete(ctx, target)
		} else {
			_, target.dryRun = s.Deleter.(serverDryRun)
			err = res.instead.patch(ctx, target)
		}
	})
	if postponed, ok := errors.AsType[*notYet](cmp.Or(res.write.err, err)); ok {
		if res.write.note(postponed.reason); postponed.warned && res.write.effect != accepted {
			res.write.advance(warned)
		}
		res.write.retryAt, res.write.err, err = time.Now().Add(postponed.after), nil, nil
	}

	switch err = cmp.Or(res.write.err, err, panicked); {
	case err != nil && res.write.failAndRetry(err): // a later pass judges it again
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
		res.write.finished = res.write.retryAt.IsZero()
		outcome, note := res.write.outcome(target.item)
		if outcome == Patched && res.instead != nil {
			outcome, note = cmp.Or(res.instead.outcome, outcome), res.note
		}
		s.record.settle(ctx, res, outcome, note)
	}
}

func (s *sweep) failWrite(ctx context.Context, res *result, err error) {
	s.record.failWrite(res.ref, err)
	s.record.settle(ctx, res, Failed, res.write.describeFailure(err))
}
