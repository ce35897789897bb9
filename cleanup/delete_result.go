package cleanup

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// writeResult is what the writes to one object amount to, over all the attempts of a run.
type writeResult struct {
	// effect, notes and err are the last attempt's.
	effect effect
	notes  []string
	err    error
	// changed is true if some write was applied, and uncertain if one got no clear answer.
	changed, uncertain bool
	// conflicted is true once a write has found the object changed.
	conflicted bool
	// version is the resourceVersion that the last write left.
	version string
	// sideEffects holds those that have run.
	sideEffects []*sideEffect
	// parts is what became of those of a [Dismantle].
	parts *Report
	// saved has the resourceVersions that the Savers have had, of the object and its dependants.
	saved map[types.UID]string
	// retained has the volumes that are kept for it.
	retained []RetainedVolume
	// notified and announced say that a warning has gone to its owner, and when its Event was created.
	notified  bool
	announced time.Time
	// finished is true if the last attempt ran to its end.
	finished bool
	// retryAt is set if the last attempt ended with a NotYet.
	retryAt time.Time
}

// effect is how far an attempt came. A later one in this list outweighs an earlier one.
type effect int

const (
	untouched effect = iota
	skipped          // a server dry run left a Deleter out
	accepted         // in a server dry run
	acted            // elsewhere than on the object
	patched
	warned
	leftTerminating
	foundGone
	removed
)

func (w *writeResult) advance(to effect) { w.effect = max(w.effect, to) }

func (w *writeResult) note(text string) { w.notes = appendNew(w.notes, text) }

func (w *writeResult) gone() bool { return w.effect >= foundGone }

// nextAttempt keeps what still matters of the earlier ones.
func (w *writeResult) nextAttempt() writeResult {
	return writeResult{
		changed: w.changed, uncertain: w.uncertain, conflicted: w.conflicted || errors.Is(w.err, kubeapi.ErrChanged), version: w.version,
		sideEffects: w.sideEffects, parts: w.parts, saved: w.saved, retained: w.retained, notified: w.notified, announced: w.announced,
	}
}

// failAndRetry records how an attempt ended, and reports whether the object is worth judging again.
func (w *writeResult) failAndRetry(err error) (retry bool) {
	w.err = err
	if errors.Is(err, kubeapi.ErrUncertain) && !errors.Is(err, kubeapi.ErrRepeated) {
		w.uncertain = true
		return true
	}
	return !w.gone() && (errors.Is(err, kubeapi.ErrChanged) || errors.Is(err, kubeapi.ErrExpired))
}

// neverSent reports whether the attempt gave up before any request reached the network.
func (w *writeResult) neverSent() bool {
	return errors.Is(w.err, kubeapi.ErrNotSent) && !errors.Is(w.err, kubeapi.ErrUncertain) && !w.changed && !w.uncertain
}

// outcome is for an attempt that went through. Its note is added to the verdict's reason.
func (w *writeResult) outcome(item Item) (outcome Outcome, note string) {
	if w.effect < warned && !w.retryAt.IsZero() {
		return Planned, ""
	}
	switch w.effect {
	case removed:
		outcome = Deleted
	case foundGone:
		outcome = AlreadyGone
	case leftTerminating:
		outcome, note = Terminating, heldBy(item)
	case warned:
		outcome = Warned
	case patched:
		outcome = Patched
	case acted:
		outcome = Handled
	case accepted:
		outcome, note = Planned, "the server would accept it"
	case skipped:
		outcome, note = Planned, "the server was not asked"
	default:
		outcome, note = Kept, "there was nothing to change"
	}
	return outcome, note
}

const uncertainNote = "an earlier write got no clear answer, and may have been applied"

var errBrokenOff = errors.New("its side effect has run, but then it changed and is kept")

// brokeOff reports whether an object stays, by a new verdict, although its side effect has run.
func (w *writeResult) brokeOff(outcome Outcome) bool {
	return (len(w.sideEffects) > 0 || w.parts != nil) && !w.finished && (outcome == Kept || outcome == Protected || outcome == Undecided)
}

// amend corrects an outcome by the writes of earlier attempts.
func (w *writeResult) amend(outcome Outcome, note string) (Outcome, string) {
	switch {
	case w.brokeOff(outcome):
		outcome, note = Failed, joinNotes(note, errBrokenOff.Error())
	case outcome == AlreadyGone && w.uncertain:
		outcome, w.changed = Deleted, true
	case outcome == Kept && w.changed:
		outcome = Patched
	case outcome == Kept && w.uncertain:
		note = joinNotes(note, uncertainNote)
	}
	return outcome, note
}

// describeFailure also says what was, or may have been, written before an error.
func (w *writeResult) describeFailure(err error) string {
	note := err.Error()
	if w.changed {
		note = "changed, and then: " + note
	}
	if w.uncertain && !errors.Is(err, kubeapi.ErrUncertain) {
		note = joinNotes(note, uncertainNote)
	}
	return note
}

// heldBy says what an object's own metadata shows of why it is still there.
func heldBy(item Item) string {
	var holders []string
	if finalizers := item.object.GetFinalizers(); len(finalizers) > 0 {
		holders = append(holders, "finalizer "+strings.Join(finalizers, ", "))
	}
	if grace := ptr.Deref(item.object.GetDeletionGracePeriodSeconds(), 0); grace > 0 {
		holders = append(holders, fmt.Sprintf("its grace period of %ds", grace))
	}
	if item.resource.IsNamespace() {
		holders = append(holders, "the removal of its contents")
	}
	if len(holders) == 0 {
		return "not removed yet"
	}
	return "held by " + strings.Join(holders, " and ")
}
