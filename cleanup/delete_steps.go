package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// NotYet is the error with which a Deleter says "come back later". It is no failure. It ends a
// [Then], and leaves the object [Planned], or [Terminating] if it is that. A run that waits judges
// the object again after that time; any other reports the time in [Report.RequeueAfter].
func NotYet(after time.Duration, format string, args ...any) error {
	return &notYet{after: max(after, firstBackoff), reason: "not yet: " + fmt.Sprintf(format, args...)}
}

type notYet struct { //nolint:errname // it is an answer, not an error
	after  time.Duration
	reason string
}

func (n *notYet) Error() string { return n.reason }

// Await is the Deleter that writes nothing, and waits until another controller has removed the matches
// or they match no more. Until then they are [Planned]. They count towards no limit.
type Await struct{}

// Needs implements [Stage].
func (Await) Needs() (Needs, error) { return Needs{waits: true}, nil }

// Delete implements [Deleter]. A run does the waiting itself, and never calls it.
func (Await) Delete(context.Context, *Target) error { return errUndeclared("Await") }

// SideEffect is the Deleter that acts elsewhere than on the object: by itself, or as in
// Then(SideEffect(deleteBucket), Delete{…}). It is never called in a dry run. The guarantee:
//
//   - Just before the call the server confirms that the object is still the version that matched
//     and, if the pipeline deletes, that it would accept the DELETE.
//   - Once the function has succeeded, that run does not call it for that object again.
//   - If it fails or returns [NotYet], the later steps do not run.
//   - An object that changes during the call is judged again. If it is then kept, it is reported
//     as [Failed], and the run returns an error.
//
// A run can be killed between the call and the deletion, so the function must be safe to repeat.
// It gets the object with spec and status.
func SideEffect(do func(context.Context, Item) error) Deleter { return &sideEffect{do} }

type sideEffect struct {
	do func(context.Context, Item) error
}

func (s *sideEffect) Needs() (Needs, error) {
	if s.do == nil {
		return Needs{}, errors.New("a SideEffect's function is nil")
	}
	return Needs{Acts: true}, nil
}

func (s *sideEffect) Delete(ctx context.Context, target *Target) error {
	if slices.Contains(target.result.sideEffects, s) {
		return nil
	}
	whole := lookup{item: target.item}
	if _, partial := whole.item.object.(*metav1.PartialObjectMetadata); partial { // secure then confirms that this is the version that matched
		whole = slices.Collect(target.pass.lookUp(ctx, kubeapi.Listing{Resource: target.item.resource, Whole: true}, []Ref{target.item.ref}))[0]
	}
	if whole.gone() {
		target.result.advance(foundGone)
	}
	if whole.err != nil || whole.gone() {
		return whole.err
	}
	if err := target.secure(ctx); err != nil || target.result.gone() {
		return err
	}
	if err := s.do(ctx, whole.item); err != nil {
		return err
	}
	target.result.sideEffects, target.expires = append(target.result.sideEffects, s), time.Time{}
	target.item = newItem(target.item.resource, target.item.object) // time has passed, so a Namespace is looked into again
	return nil
}

// secure does all that precedes the object's deletion, ahead of something that cannot be taken back.
func (t *Target) secure(ctx context.Context) error {
	err := t.confirmCurrent(ctx)
	if cascade := t.pass.needs.cascade(); err == nil && !t.result.gone() && cascade != "" {
		_, err = t.prepare(ctx, Write{Cascade: cascade.narrowedBy(t.verdict.cascade)})
	}
	return err
}

// confirmCurrent fails as a write would if the object is no longer the version that was judged.
func (t *Target) confirmCurrent(ctx context.Context) error {
	if t.pass.needs.Deletes != "" && !t.item.terminating() {
		rehearsal, result := *t, *t.result
		rehearsal.dryRun, rehearsal.result = true, &result
		if t.result.err = rehearsal.Delete(ctx, Delete{Cascade: t.pass.needs.Deletes}); result.gone() {
			t.result.advance(result.effect)
		}
		return t.result.err
	}
	switch found := t.reread(ctx); {
	case found.gone():
		t.result.advance(foundGone)
	case found.err != nil:
		return found.err
	case found.item.resourceVersion != t.item.resourceVersion:
		return kubeapi.ErrChanged
	}
	return nil
}

// Escalate is the Deleter that deletes, gives the object's controllers time, and then removes the
// named finalizers. The entry says what was forced. Whatever those finalizers stood for is not
// cleaned up. Until then it answers [NotYet].
type Escalate struct {
	// Cascade is required.
	Cascade Cascade
	// After is how long the object may be terminating. It is required; see [Immediately].
	After time.Duration
	// Finalizers are required. Others stay.
	Finalizers []string
}

// Needs implements [Stage].
func (e Escalate) Needs() (Needs, error) {
	if e.After <= 0 || len(e.Finalizers) == 0 {
		return Needs{}, errors.New("an Escalate needs a positive After and the finalizers to remove")
	}
	needs, err := NeedsOf[Stage](Delete{Cascade: e.Cascade}, Strip{Finalizers: e.Finalizers})
	needs.rehearse = e.Delete
	return needs, err
}

// Delete implements [Deleter].
func (e Escalate) Delete(ctx context.Context, target *Target) error {
	if err := target.Delete(ctx, Delete{Cascade: e.Cascade}); err != nil || target.result.gone() || !target.item.terminating() {
		return err
	}
	strip := Strip{Finalizers: e.Finalizers}
	_, found := strip.patch(target.item.object)
	if len(found) == 0 {
		return nil
	}
	// The timestamp is cut to whole seconds, so the deletion may have come up to one later.
	due := target.item.object.GetDeletionTimestamp().Add(e.After + time.Second)
	if left := due.Sub(target.pass.liveNow()); left > 0 && e.After != Immediately {
		return NotYet(left, "%s will be removed in %s", strings.Join(found, ", "), phrase.Duration(left))
	}
	if err := strip.Delete(ctx, target); err != nil {
		return err
	}
	target.Note("forced: removed %s", strings.Join(found, ", "))
	return nil
}
