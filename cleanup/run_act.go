package cleanup

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// act settles a tracked object, unless it is held back or its write must be tried again.
func (s *sweep) act(ctx context.Context, item Item, res *result, holdBack bool) {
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
	if err := s.cluster.allowance.spend(s.cluster.name, item.ref.UID); err != nil {
		s.record.fail(err)
		s.record.settle(ctx, res, Planned, "not attempted")
		return
	}

	res.write = res.write.nextAttempt()
	target := &Target{
		pass: s.pass, item: item, verdict: res.verdict, expires: res.expires, outages: res.outages,
		dryRun: s.needs.ServerDryRun, cluster: s.cluster, task: s.taskName(), step: s.step, heir: s.heir, result: &res.write,
	}
	var err error
	panicked := recovered("deleter", func() { err = s.perform(ctx, target, res) })
	if postponed, ok := errors.AsType[*notYet](cmp.Or(res.write.err, err)); ok {
		res.write.note(postponed.reason)
		res.write.retryAt, res.write.err, err = time.Now().Add(postponed.after), nil, nil
	}
	err = cmp.Or(res.write.err, err, panicked)

	switch stopped, byGuard := errors.AsType[*guardError](err); {
	case byGuard:
		res.write.err = nil
		s.record.settle(ctx, res, outcomeOf(stopped.verdict), stopped.Error())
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
		s.record.settle(ctx, res, outcome, note)
	}
}

func (s *sweep) perform(ctx context.Context, target *Target, res *result) error {
	warn := s.needs.Warn
	switch res.action {
	case giveWarning:
		return warn.give(ctx, target, s.noticeOf(res), res.notBefore)
	case withdrawWarning:
		return warn.withdraw(ctx, target)
	case freeVolume:
		return endRetention{}.Delete(ctx, target)
	case releaseFromOwner:
		return dropOwner(ctx, target, s.Override.Parent.GetUID())
	}
	if res.parts != nil && !target.dryRun {
		if err := target.removeParts(ctx, res.parts); err != nil {
			return err
		}
	}
	if err := target.call(ctx, s.Deleter); err != nil {
		return err
	}
	if s.needs.Acts && !target.dryRun {
		target.result.advance(acted)
	}
	if warn == nil || target.result.gone() || target.item.terminating() {
		return nil
	}
	return warn.record(ctx, target, nil) // the object stays, and the next change needs a warning of its own
}

func (s *sweep) failWrite(ctx context.Context, res *result, err error) {
	s.record.failWrite(res.ref, err)
	s.record.settle(ctx, res, Failed, res.write.describeFailure(err))
}
