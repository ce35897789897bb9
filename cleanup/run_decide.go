package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// action is what a run writes to an object.
type action int

const (
	callDeleter action = iota
	giveWarning
	withdrawWarning
	releaseFromOwner
	freeVolume
)

// decide is all that a run and its plan have in common: the scope, the predicate, the protections, the window,
// what the Savers foresee, the warning and the approval. The outcome is left empty if the object is to be written.
func (s *sweep) decide(ctx context.Context, item Item) (res result) {
	// Read before any stage sees the object, so that none can take a keep mark off it.
	protection := s.protectionOf(item)
	item.modified = s.round.modifiedAt(item.ref.UID)

	judging, deadline := trackExpiry(ctx)
	res.ref, res.outages = item.ref, s.pass.api.Outages()
	res.verdict = s.judge(judging, item)
	kept := res.verdict
	early := s.foretell(judging, item, &res)
	if res.expires = deadline.time(); item.cached && !protection.IsMatch() && res.verdict.IsMatch() { // a cache may drop labels and annotations
		if live := slices.Collect(s.pass.lookUpAll(ctx, []Ref{item.ref}))[0]; live.err != nil {
			res.verdict = Unknown("its keep marks cannot be read: %v", s.pass.reportFailure(ctx, live.err))
		} else if !live.gone() {
			protection = s.protectionOf(live.item)
		}
	}
	res.readFailed = deadline.failed.Load()
	closed := s.decideMatch(ctx, item, &res, protection)
	if early && !closed && (res.action != callDeleter || (res.outcome != "" && res.outcome != Undecided && res.outcome != Failed)) { // only a warning may come early
		res = result{ref: item.ref, verdict: kept, outcome: Kept}
	}
	if s.needs.Warn != nil && res.action == callDeleter && s.Scope.covers(item) && !closed {
		s.considerWarning(item, &res)
	}
	if res.outcome != Undecided && res.stays != Undecided && !res.verdict.unselected && s.MustDecide {
		s.record.decided.Store(true)
	}
	if s.holdToPlan(&res); res.verdict.IsKeep() && !res.verdict.isNotableKeep() {
		return res
	}
	if res.outcome == Protected || res.stays == Protected || (s.Preview && res.verdict.IsMatch()) {
		res.node = owners.NewNode(item.resource, item.object)
	}
	res.created, res.bytes, res.owner = item.object.GetCreationTimestamp().UTC(), storageOf(item), s.pass.ownerOf(ctx, item, s.OwnerKey)
	return res
}

// decideMatch reports whether a match is kept only for the pipeline's window.
func (s *sweep) decideMatch(ctx context.Context, item Item, res *result, protection Verdict) (closed bool) {
	switch {
	case !res.verdict.IsMatch():
		res.outcome = outcomeOf(res.verdict)
	case item.terminating() && (s.needs.waits || (s.needs.cascade() != "" && !s.needs.Patches)):
		res.outcome, res.note = Terminating, heldBy(item)
	case s.needs.waits:
		res.outcome, res.note, res.write.retryAt = Planned, "waiting for something else to remove or change it", time.Now().Add(slowestPoll)
	case protection.IsMatch():
		s.spare(ctx, item, res, protection)
	case s.needs.cascade() != "" && isVitalNamespace(item):
		res.outcome, res.note = Protected, "is a namespace that Kubernetes itself needs"
	case s.holdForWindow(res):
		return true
	default:
		s.decideWrite(ctx, item, res)
	}
	return false
}

// decideWrite is for a match that its own metadata does not protect.
func (s *sweep) decideWrite(ctx context.Context, item Item, res *result) {
	if s.decideVolume(item, res); res.outcome != "" || res.action != callDeleter {
		return
	}
	if s.protectSelf(ctx, item, res); res.outcome == "" {
		s.foresee(ctx, item, res, s.needs.impactOn(item, res.verdict.cascade))
	}
	if s.needs.planParts != nil && res.outcome == "" && res.action == callDeleter {
		s.planParts(ctx, item, res)
	}
}

// holdForWindow keeps a match while the pipeline's window is closed, and reports whether it is.
func (s *sweep) holdForWindow(res *result) bool {
	if s.Window == nil {
		return false
	}
	now := s.pass.liveNow()
	opens := s.Window(now)
	why := "is outside its time window, which opens at " + opens.UTC().Format(time.RFC3339)
	if opens.IsZero() {
		why = "is outside its time window, which does not open again"
	} else if !opens.After(now) {
		return false
	}
	res.outcome, res.verdict = Kept, Verdict{decision: keep, reason: joinNotes(res.verdict.reason, why), until: opens, reported: true}
	return true
}

// protectionOf is a Match if an object's own metadata keeps it. A sequence is asked for once, so no restore holds it up.
func (s *sweep) protectionOf(item Item) Verdict {
	if !item.hasNoKeepMark {
		if marked := s.pass.keepMark(item); marked.IsMatch() {
			return marked
		}
	}
	if _, held := item.object.GetLabels()[undo.HeldLabel]; held && s.step == "" && undo.RestoredOf(item.ref.Kind, item.object).Holds(s.taskName()) {
		return Match("was restored after %s took it, and is held until its label %s is removed", s.taskName(), undo.HeldLabel)
	}
	return Verdict{decision: keep}
}

func (s *sweep) taskName() string { return cmp.Or(s.rule, s.Name, programName()) }

var programName = sync.OnceValue(func() string { return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") })

// outcomeOf is for a verdict that is no Match.
func outcomeOf(verdict Verdict) Outcome {
	switch {
	case verdict.protects:
		return Protected
	case verdict.IsKeep():
		return Kept
	}
	return Undecided
}

// spare decides about a match that a keep mark saves, its own or a dependant's.
func (s *sweep) spare(ctx context.Context, item Item, res *result, mark Verdict) {
	switch parent := s.Override.Parent; {
	case parent == nil:
		res.outcome, res.note, res.verdict.until = Protected, mark.Reason(), mark.until
	case OwnedBy(parent).Judge(ctx, s.pass, item).IsMatch():
		s.decideRelease(ctx, item, res, mark)
	default:
		res.outcome, res.note = Kept, mark.Reason()
	}
}

// decideRelease fails if a Saver objects, since a step may go on past a protected object, which would then go with its owner.
func (s *sweep) decideRelease(ctx context.Context, item Item, res *result, mark Verdict) {
	res.action = releaseFromOwner
	switch s.foresee(ctx, item, res, impact{}); res.outcome {
	case "":
		res.aside = joinNotes(mark.Reason()+", so it only loses its owner reference", res.aside)
	case Protected, Kept:
		res.outcome, res.note = Failed, mark.Reason()+", and cannot lose its owner reference: "+res.note
		s.record.failWrite(item.ref, fmt.Errorf("%s: %s", item.ref, res.note))
	}
}

// protectSelf sets the outcome of a match that the program itself needs.
func (s *sweep) protectSelf(ctx context.Context, item Item, res *result) {
	switch needed, err := s.self.Include(ctx, s.pass.catalog(), item.resource, item.object); {
	case err != nil:
		res.outcome, res.note = Undecided, s.pass.reportFailure(ctx, err).Error()
	case !needed:
	case s.selfGoesLast && s.dryRun:
		if s.foresee(ctx, item, res, s.needs.impactOn(item, res.verdict.cascade)); res.outcome == "" {
			res.outcome, res.note = Planned, "this program runs on it, so it goes last"
		}
	default:
		res.outcome, res.note, res.spared = Protected, "this program runs on it", true
	}
}

// foresee asks the guard and the Savers about the declared writes, as [Target.write] will about the real ones.
func (s *sweep) foresee(ctx context.Context, item Item, res *result, how impact) {
	taken, verdict := s.pass.protect(ctx, item, how)
	if res.verdict.causes = verdict.causes; verdict.protects {
		s.spare(ctx, item, res, verdict)
		return
	}
	var err error
	if verdict.IsMatch() && len(s.needs.Savers) > 0 {
		panicked := recovered("saver", func() { verdict, err = taken.foresee(how) })
		err = cmp.Or(err, panicked)
	}
	switch {
	case err != nil:
		res.outcome, res.note = Failed, err.Error()
		s.record.failWrite(item.ref, err)
	case !verdict.IsMatch():
		res.outcome, res.note = outcomeOf(verdict), verdict.Reason()
	default:
		res.impact, res.aside = how, joinNotes(res.aside, taken.fateOfData(), verdict.reason)
	}
}
