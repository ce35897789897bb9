package controller

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
)

func (h hold) release() release { return func(other hold, _ metav1.Object) bool { return other == h } }

// withReleases has the steps that delete after a side effect release each child. It returns the held
// children too, and takes off the holds that their former owners have left.
func (f Finalizer) withReleases(ctx context.Context, parent client.Object, teardown cleanup.Sequence, orphans bool) (_ cleanup.Sequence, held []cleanup.Item, err error) {
	h := holdOf(parent)
	teardown.Steps = slices.Clone(teardown.Steps)
	for i, step := range teardown.Steps {
		if !hasSideEffect(step) {
			continue
		}
		found, err := f.find(ctx, release(anyHold).appliesTo, selection(step))
		// The teardown has more to say of a missing right, and an Orphan deletion needs only the record.
		if err != nil && !orphans && !apierrors.IsForbidden(err) {
			return teardown, nil, err
		}
		held = append(held, found...)
		// Without any hold, the step must not ask for the right to patch.
		if needs, _ := step.Pipeline.Deleter.Needs(); (needs.Deletes != "" || needs.Evicts) && slices.ContainsFunc(found, h.release().appliesTo) {
			teardown.Steps[i].Pipeline.Deleter = thenRelease{step.Pipeline.Deleter, h}
		}
	}
	if held, err = f.findHeld(ctx, parent, held); err != nil {
		return teardown, nil, err
	}
	return teardown, held, f.release(ctx, held, cleanup.Everything(), func(other hold, child metav1.Object) bool { return other != h && !other.isOfAnOwnerOf(child) })
}

// unblock is for a teardown that has stopped at a step which waits for held children.
// They cannot wait for the later steps in turn, so they get those steps' side effects now, and are released.
func (f Finalizer) unblock(ctx context.Context, h hold, teardown cleanup.Sequence, stopped *cleanup.Report, held []cleanup.Item) error {
	for i, step := range teardown.Steps {
		awaited := only(held, awaitedBy(step, stopped))
		if len(awaited) == 0 {
			continue
		}
		isAwaited := among(awaited)
		blocks := where(func(child cleanup.Item) bool {
			return isAwaited(child) && h.isOn(child.Object()) && child.Object().GetDeletionTimestamp() != nil
		})
		early := teardown
		early.Steps = nil
		for _, later := range teardown.Steps[i:] {
			if hasSideEffect(later) {
				later.Pipeline.Predicate = cleanup.All(blocks, later.Pipeline.Predicate)
				early.Steps = append(early.Steps, later)
			}
		}
		if len(early.Steps) > 0 {
			if report, err := early.Advance(ctx, f.Cluster); !report.Done() {
				return err
			}
		}
		return f.release(ctx, awaited, blocks, h.release())
	}
	return nil
}

// awaitedBy tests whether a step waits for a child, or for its owner, Namespace or CRD.
func awaitedBy(step cleanup.Step, stopped *cleanup.Report) func(cleanup.Item) bool {
	uids, named := map[types.UID]bool{}, map[[2]string]bool{}
	for _, entry := range stopped.Entries {
		if entry.Step == step.Name && (entry.Outcome == cleanup.Terminating || entry.Outcome == cleanup.Planned) {
			uids[entry.UID], named[[2]string{entry.Kind, entry.Name}] = true, true
		}
	}
	awaitsOwnMatches := !hasSideEffect(step) // or they wait for that
	return func(child cleanup.Item) bool {
		if uids[child.Ref().UID] {
			return awaitsOwnMatches
		}
		return named[[2]string{"Namespace", child.Ref().Namespace}] || named[[2]string{"CustomResourceDefinition", string(child.Resource())}] ||
			slices.ContainsFunc(child.Object().GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return uids[owner.UID] })
	}
}

type thenRelease struct {
	deleter cleanup.Deleter
	hold    hold
}

func (t thenRelease) Needs() (cleanup.Needs, error) {
	return cleanup.Then(t.deleter, t.hold.release()).Needs()
}

func (t thenRelease) Delete(ctx context.Context, target *cleanup.Target) error {
	child := target.Item().Object()
	if needs, _ := t.deleter.Needs(); child.GetDeletionTimestamp() != nil && !t.hold.isOn(child) && !needs.Patches && needs.Deletes != "" { // it has had its side effect
		return target.Delete(ctx, cleanup.Delete{Cascade: needs.Deletes})
	}
	return cleanup.Then(t.deleter, t.hold.release()).Delete(ctx, target)
}
