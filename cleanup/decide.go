package cleanup

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// decide applies the scope, the predicate and the protections. The outcome is left empty if the
// object is to be written.
func (s *sweep) decide(ctx context.Context, item Item) result {
	// Read before any stage sees the object, so that none can take a mark off it.
	protected := protection(item, s.needs.Deletes != "")

	judging, grounds := trackExpiry(ctx)
	res := result{ref: item.ref, verdict: s.judge(judging, item)}
	res.expires = grounds.time()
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
	case !s.self.includes(ctx, s.pass, item):
	case s.selfGoesLast && s.dryRun:
		res.outcome, res.note = Planned, "this program runs on it, so it goes last"
	default:
		res.outcome, res.note, res.spared = Protected, "this program runs on it", true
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

// carryOut settles a tracked object, unless it is held back or its write must be tried again.
func (s *sweep) carryOut(ctx context.Context, item Item, res *result, holdBack bool) {
	if res.outcome != "" {
		s.settle(ctx, res, res.outcome, res.note)
		return
	}
	if holdBack {
		return
	}

	target := &Target{pass: s.pass, item: item, verdict: res.verdict, expires: res.expires}
	var err error
	panicked := recovered("deleter", func() { err = s.Deleter.Delete(ctx, target) })
	err = cmp.Or(target.err, err, panicked)
	if target.patched && s.needs.Applies != nil {
		res.patchedVersion = target.item.resourceVersion
	}
	res.wrote = res.wrote || target.patched || target.gone == Deleted || (target.doomed && !item.terminating())

	switch outcome, note := target.outcome(); {
	case (errors.Is(err, kubeapi.ErrChanged) || (errors.Is(err, kubeapi.ErrExpired) && !errors.Is(err, kubeapi.ErrUncertain))) && target.gone == "":
		res.setback = err
	case errors.Is(err, kubeapi.ErrUncertain) && !errors.Is(err, kubeapi.ErrRepeated):
		res.setback, res.unsure = err, true
	case errors.Is(err, kubeapi.ErrNotSent) && !errors.Is(err, kubeapi.ErrUncertain) && !res.wrote && !res.unsure:
		if ctx.Err() == nil { // the rate limit leaves no room before the deadline
			s.record.failWrite(res.ref, err)
		}
		s.record.settle(ctx, res, Planned, "not attempted")
	case err != nil && target.gone != "":
		s.record.failWrite(res.ref, err)
		s.record.settle(ctx, res, outcome, note)
	case err != nil:
		s.failWrite(ctx, res, err)
	default:
		s.settle(ctx, res, outcome, note)
	}
}

const unsureNote = "an earlier write got no clear answer, and may have been applied"

// settle sets an outcome, allowing for the writes of earlier rounds.
func (s *sweep) settle(ctx context.Context, res *result, outcome Outcome, note string) {
	switch {
	case outcome == AlreadyGone && res.unsure:
		outcome, res.wrote = Deleted, true
	case outcome == Kept && res.wrote:
		outcome = Patched
	case outcome == Kept && res.unsure:
		note = strings.TrimPrefix(note+"; "+unsureNote, "; ")
	}
	s.record.settle(ctx, res, outcome, note)
}

func (s *sweep) failWrite(ctx context.Context, res *result, err error) {
	s.record.failWrite(res.ref, err)
	note := err.Error()
	if res.wrote {
		note = "changed, and then: " + note
	}
	if res.unsure && !errors.Is(err, kubeapi.ErrUncertain) {
		note += "; " + unsureNote
	}
	s.record.settle(ctx, res, Failed, note)
}
