package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Target is the one write path, bound to one judged object. Its writes are conditional on the
// version that was judged, or that its own last write returned. It records what happened, so a
// Deleter only passes errors on. After a failure, or once the object is gone, it writes no more.
//
// A Target is valid during one call of [Deleter.Delete], on that goroutine.
type Target struct {
	pass    *Pass
	item    Item
	verdict Verdict
	// expires is when the evidence behind the verdict gets too old, or zero.
	expires time.Time
	dryRun  bool

	result *writeResult
}

// Item returns the object as it was judged, or as the last write left it.
func (t *Target) Item() Item { return t.item }

// Now is the time of the pass that judged the object.
func (t *Target) Now() time.Time { return t.pass.Now() }

// Delete deletes the object. One that is terminating already gets no second request, which could
// change its cascade.
func (t *Target) Delete(ctx context.Context, how Delete) error {
	return t.write(verbDelete, func(w kubeapi.Write) (Object, error) {
		if _, err := how.Needs(); err != nil {
			return nil, err
		}
		if how.Cascade.takesDependants() && !t.pass.needs.Deletes.takesDependants() {
			return nil, fmt.Errorf("the Deleter declares cascade %s and sends %s", t.pass.needs.Deletes, how.Cascade)
		}
		if t.item.terminating() {
			t.result.advance(leftTerminating)
			return t.item.object, nil
		}
		if !t.dryRun {
			t.pass.deleting.Store(t.item.ref.UID, true)
		}
		held, err := t.pass.api.Delete(ctx, w, policyFor(t.item.object, how.Cascade.narrowedBy(t.verdict.cascade)), how.graceSeconds())
		if errors.Is(err, kubeapi.ErrUncertain) {
			held, err = t.confirmDelete(ctx, err)
		}
		if err == nil && !t.dryRun {
			t.result.changed = true
			t.result.advance(leftTerminating)
		}
		return held, err
	})
}

// policyFor works around a server quirk. If an object's only finalizers are the garbage
// collector's, a Background DELETE strips them and then fails its own resourceVersion
// precondition, every time. Foreground takes the same dependants and keeps the precondition.
func policyFor(object Object, cascade Cascade) metav1.DeletionPropagation {
	foreign := func(name string) bool {
		return name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
	}
	if finalizers := object.GetFinalizers(); cascade == Background && len(finalizers) > 0 && !slices.ContainsFunc(finalizers, foreign) {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletionPropagation(cascade)
}

// confirmDelete finds out what became of a DELETE whose reply was lost. If it has not landed yet,
// the next pass looks again.
func (t *Target) confirmDelete(ctx context.Context, lost error) (Object, error) {
	for found := range t.pass.lookUp(ctx, kubeapi.Listing{Resource: t.item.resource, Whole: t.pass.wantsFull(t.item.resource)}, []Ref{t.item.ref}) {
		if !t.dryRun && found.err == nil && (found.gone() || found.item.terminating()) {
			return found.item.object, nil
		}
	}
	return nil, lost
}

// Patch applies a JSON merge patch. Since it is conditional, it can safely replace a whole list.
func (t *Target) Patch(ctx context.Context, mergePatch []byte) error {
	return t.write(verbPatch, func(w kubeapi.Write) (Object, error) {
		object, err := t.pass.api.Patch(ctx, w, mergePatch)
		if err == nil && !t.dryRun {
			t.result.changed = true
			t.result.advance(patched)
		}
		return object, err
	})
}

// write sends a request that returns the object, or nil if the object is gone.
func (t *Target) write(verb string, send func(kubeapi.Write) (Object, error)) error {
	if t.result.err != nil || t.result.gone() {
		return t.result.err
	}
	ref, resource := t.item.ref, t.item.resource
	if t.result.err = t.pass.permit(grant{verb, resource.GroupResource(), ref.Namespace, ref.Name}); t.result.err != nil {
		return t.result.err
	}
	object, err := send(kubeapi.Write{
		Resource: resource, Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID, ResourceVersion: t.item.resourceVersion,
		Whole: verb == verbPatch && t.pass.wantsFull(resource), DryRun: t.dryRun,
		Expired: func() bool { return !t.expires.IsZero() && t.pass.clock.Now().After(t.expires) },
	})
	switch {
	case errors.Is(err, kubeapi.ErrAbsent):
		t.result.advance(foundGone)
	case err != nil:
		t.result.err = err
	case t.dryRun:
		t.result.advance(accepted)
	case object == nil:
		t.result.advance(removed)
	default:
		t.item = newItem(resource, object)
		t.result.version = t.item.resourceVersion
	}
	return t.result.err
}

// writeResult is what the writes to one object amount to, over all the attempts of a run.
type writeResult struct {
	// effect, notes and err are the last attempt's.
	effect effect
	notes  []string
	err    error
	// changed is true if some write was applied, and uncertain if one got no clear answer.
	changed, uncertain bool
	// version is the resourceVersion that the last write left.
	version string
}

// effect is how far an attempt came. A later one in this list outweighs an earlier one.
type effect int

const (
	untouched effect = iota
	skipped          // a server dry run left a Deleter out
	accepted         // in a server dry run
	patched
	leftTerminating
	foundGone
	removed
)

func (w *writeResult) advance(to effect) { w.effect = max(w.effect, to) }

func (w *writeResult) note(text string) { w.notes = appendNew(w.notes, text) }

func (w *writeResult) gone() bool { return w.effect >= foundGone }

// nextAttempt keeps what still matters of the earlier ones.
func (w *writeResult) nextAttempt() writeResult {
	return writeResult{changed: w.changed, uncertain: w.uncertain, version: w.version}
}

// fail records how an attempt ended, and reports whether the object is worth judging again.
func (w *writeResult) fail(err error) (retry bool) {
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
	switch w.effect {
	case removed:
		outcome = Deleted
	case foundGone:
		outcome = AlreadyGone
	case leftTerminating:
		outcome, note = Terminating, heldBy(item)
	case patched:
		outcome = Patched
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

// amend corrects an outcome by the writes of earlier attempts.
func (w *writeResult) amend(outcome Outcome, note string) (Outcome, string) {
	switch {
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
