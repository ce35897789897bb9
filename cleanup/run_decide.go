package cleanup

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/phrase"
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

// decide is all that a run and its plan have in common: the scope, the predicate, the protections, the
// window, what the Savers foresee, and the warning. The outcome is left empty if the object is to be written.
func (s *sweep) decide(ctx context.Context, item Item) result {
	// Read before any stage sees the object, so that none can take a keep mark off it.
	protection := s.protectionOf(item)

	judging, deadline := trackExpiry(ctx)
	res := result{ref: item.ref, outages: s.pass.api.Outages()}
	res.verdict = s.judge(judging, item)
	if res.expires = deadline.time(); item.cached && !protection.IsMatch() && res.verdict.IsMatch() { // a cache may drop labels and annotations
		if live := slices.Collect(s.pass.lookUpAll(ctx, []Ref{item.ref}))[0]; live.err != nil {
			res.verdict = Unknown("its keep marks cannot be read: %v", s.pass.reportFailure(ctx, live.err))
		} else if !live.gone() {
			protection = s.protectionOf(live.item)
		}
	}
	switch {
	case !res.verdict.IsMatch():
		res.outcome = outcomeOf(res.verdict)
	case item.terminating() && s.needs.cascade() != "" && !s.needs.Patches:
		res.outcome, res.note = Terminating, heldBy(item)
	case protection.IsMatch():
		s.spare(ctx, item, &res, protection)
	case s.needs.cascade() != "" && isVitalNamespace(item):
		res.outcome, res.note = Protected, "is a namespace that Kubernetes itself needs"
	case s.holdForWindow(&res):
		return res
	default:
		s.decideWrite(ctx, item, &res)
	}
	if res.outcome == Protected || (s.Preview && res.verdict.IsMatch()) {
		res.node = owners.NewNode(item.resource, item.object)
	}
	if s.needs.Warn != nil && res.action == callDeleter && s.Scope.covers(item) {
		s.considerWarning(item, &res)
	}
	return res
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

// spare decides about a match that a keep mark saves, its own or a dependant's.
func (s *sweep) spare(ctx context.Context, item Item, res *result, mark Verdict) {
	switch parent := s.Override.Parent; {
	case parent == nil:
		res.outcome, res.note, res.verdict.until = Protected, mark.Reason(), mark.until
	case OwnedBy(parent).Judge(ctx, s.pass, item).IsMatch():
		res.action, res.aside = releaseFromOwner, mark.Reason()+", so it only loses its owner reference"
		s.foresee(ctx, item, res, impact{})
	default:
		res.outcome, res.note = Kept, mark.Reason()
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

// fateOfData names the volumes and snapshots in a cascade.
func (t *takings) fateOfData() string {
	var lost, kept []string
	retention := t.pass.needs.Retention
	for _, n := range t.Taken {
		if retention != nil && nameOf(n.Resource) == PersistentVolumes {
			kept = append(kept, n.String())
		} else if owners.HoldsData(n.Resource) {
			lost = append(lost, n.String())
		}
	}
	var notes []string
	if len(kept) > 0 {
		notes = append(notes, "the data of "+phrase.Some(sortedSet(kept))+" is kept for "+phrase.Duration(retention.Period))
	}
	if len(lost) > 0 {
		notes = append(notes, "the data of "+phrase.Some(sortedSet(lost))+" goes with it")
	}
	return joinNotes(notes...)
}

// considerWarning holds the Deleter back until the object's warning has run out.
func (s *sweep) considerWarning(item Item, res *result) {
	warn := s.needs.Warn
	switch due := warn.due(item); res.outcome {
	case Kept, Protected:
		if _, warned := warn.recorded(item); warned && !res.spared {
			res.action, res.aside = withdrawWarning, joinNotes(res.note, "its warning is withdrawn")
			res.staysProtected, res.outcome, res.note, res.verdict.reported = res.outcome == Protected, "", "", true
		}
	case "":
		if due.IsZero() {
			res.action, res.impact, res.owner = giveWarning, impact{}, warn.ownerOf(item)
		} else if s.pass.Now().Before(due) {
			res.outcome, res.note, res.write.retryAt = Warned, describeDue(due), time.Now().Add(due.Sub(s.pass.liveNow()))
		}
	}
}
