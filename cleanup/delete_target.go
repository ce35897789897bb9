package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	outages int64
	dryRun  bool

	cluster    *Cluster
	task, step string
	result     *writeResult
	// takeBack undoes what was prepared for the current write, if that is surely not made.
	takeBack []func()
	// before has the hooks of the Deleters that have delegated.
	before []func(context.Context, Write) error
	// judged is the whole object as it was before the first write, once a Saver has needed it.
	judged Item
	// heir, if set, is made the object's owner in place of a deletion, so that its own takes both.
	heir *Ref
}

// Item returns the object as it was judged, or as the last write left it.
func (t *Target) Item() Item { return t.item }

// Now is the time of the pass that judged the object.
func (t *Target) Now() time.Time { return t.pass.Now() }

// Verdict is the Match that led here.
func (t *Target) Verdict() Verdict { return t.verdict }

// DryRun reports whether the server only checks the writes, so that nothing else may be changed either.
func (t *Target) DryRun() bool { return t.dryRun }

// Note adds to the reason in the object's entry.
func (t *Target) Note(format string, args ...any) { t.result.note(fmt.Sprintf(format, args...)) }

// Delete deletes the object. One that is terminating already gets no second request, which could
// change its cascade.
func (t *Target) Delete(ctx context.Context, how Delete) error {
	if heir := t.heir; heir != nil && !t.dryRun {
		return metadataPatch{Owners: []metav1.OwnerReference{{APIVersion: heir.APIVersion, Kind: heir.Kind, Name: heir.Name, UID: heir.UID}}}.send(ctx, t)
	}
	return t.write(ctx, verbDelete, Write{Cascade: how.Cascade.narrowedBy(t.verdict.cascade)}, func(w kubeapi.Write) (Object, error) {
		if _, err := how.Needs(); err != nil {
			return nil, err
		}
		if how.Cascade.takesDependants() && !t.pass.needs.Deletes.takesDependants() {
			return nil, fmt.Errorf("the Deleter declares cascade %s and sends %s", t.pass.needs.Deletes, how.Cascade)
		}
		return t.remove(ctx, func() (Object, error) {
			return t.pass.api.Delete(ctx, w, policyFor(t.item.object, how.Cascade.narrowedBy(t.verdict.cascade)), how.graceSeconds())
		})
	})
}

// Evict evicts the Pod. A PodDisruptionBudget's refusal is returned as a [NotYet].
func (t *Target) Evict(ctx context.Context, how Evict) error {
	if t.item.Resource() != Pods || t.verdict.cascade == Orphan {
		return fmt.Errorf("%s cannot be evicted: that is for Pods, and never orphans their dependants", t.item.ref)
	}
	return t.write(ctx, verbCreate, Write{Cascade: Background, Subresource: "eviction"}, func(w kubeapi.Write) (Object, error) {
		return t.remove(ctx, func() (Object, error) {
			// The server charges a budget before it tests the preconditions, but not in a dry run.
			grace, rehearsal := Delete{GracePeriod: how.GracePeriod}.graceSeconds(), w
			rehearsal.DryRun = true
			err := t.pass.api.Evict(ctx, rehearsal, grace)
			if !t.dryRun && (err == nil || errors.Is(err, kubeapi.ErrUncertain)) {
				err = t.pass.api.Evict(ctx, w, grace)
			}
			if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
				return nil, NotYet(retryAfter, "%s", cause.Message)
			} else if apierrors.IsTooManyRequests(err) {
				return nil, NotYet(retryAfter, "%v", err)
			} else if err != nil || t.dryRun {
				return nil, err
			}
			return nil, fmt.Errorf("evict %s: the Pod could not be read afterwards; %w", t.item.ref, kubeapi.ErrUncertain)
		})
	})
}

func (t *Target) remove(ctx context.Context, send func() (Object, error)) (Object, error) {
	if t.item.terminating() {
		t.result.advance(leftTerminating)
		return t.item.object, nil
	}
	if !t.dryRun {
		t.pass.noteDeleting(t.item.ref.UID)
	}
	held, err := send()
	if errors.Is(err, kubeapi.ErrUncertain) {
		held, err = t.confirmDelete(ctx, err)
	}
	if err == nil && !t.dryRun {
		t.result.changed = true
		t.result.advance(leftTerminating)
	}
	return held, err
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
	if found := t.reread(ctx); !t.dryRun && found.err == nil && (found.gone() || found.item.terminating()) {
		return found.item.object, nil
	}
	return nil, lost
}

func (t *Target) reread(ctx context.Context) lookup {
	listing := kubeapi.Listing{Resource: t.item.resource, Whole: t.pass.wantsFull(t.item.resource)}
	return slices.Collect(t.pass.lookUp(ctx, listing, []Ref{t.item.ref}))[0]
}

// Patch applies a JSON merge patch. Since it is conditional, it can safely replace a whole list.
func (t *Target) Patch(ctx context.Context, mergePatch []byte) error {
	return t.patch(ctx, Write{Patch: mergePatch})
}

func (t *Target) patch(ctx context.Context, intent Write) error {
	return t.write(ctx, verbPatch, intent, func(w kubeapi.Write) (Object, error) {
		object, err := t.pass.api.Patch(ctx, w, intent.Patch)
		if err == nil && !t.dryRun && (object == nil || object.GetResourceVersion() != t.item.resourceVersion) {
			t.result.changed = true
			t.result.advance(patched)
		}
		return object, err
	})
}

// PatchSubresource is [Target.Patch] for one of the Needs' Subresources. Afterwards [Target.Item]
// still shows the object as it was before.
func (t *Target) PatchSubresource(ctx context.Context, subresource string, mergePatch []byte) error {
	return t.write(ctx, verbPatch, Write{Patch: mergePatch, Subresource: subresource}, func(w kubeapi.Write) (Object, error) {
		reply, err := t.pass.api.Patch(ctx, w, mergePatch)
		if errors.Is(err, kubeapi.ErrNoSubresource) && t.reread(ctx).gone() {
			return nil, kubeapi.ErrAbsent
		}
		if err != nil || t.dryRun {
			return nil, err
		}
		if reply != nil && reply.GetResourceVersion() != t.item.resourceVersion {
			t.result.changed = true
			t.result.advance(patched)
			object, _ := t.item.object.DeepCopyObject().(Object)
			object.SetResourceVersion(reply.GetResourceVersion())
			return object, nil
		}
		return t.item.object, nil
	})
}

// Delegate is for a Deleter that wraps another. It runs that one, as far as a dry run may, and
// calls before ahead of each real write. If that fails, the write is not sent.
func (t *Target) Delegate(ctx context.Context, deleter Deleter, before func(context.Context, Write) error) error {
	defer func(outer int) { t.before = t.before[:outer] }(len(t.before))
	t.before = append(t.before, before)
	return t.call(ctx, deleter)
}

// Full returns [Target.Item] with spec and status. It needs no further permission. An error may
// say that the object has changed or gone: return it, and the object is judged again.
func (t *Target) Full(ctx context.Context) (Item, error) {
	// Read even if the item looks full: a cache may have dropped fields, and a Go type drops unknown ones.
	return t.pass.readWhole(ctx, t.item)
}

// Dependants yields, with spec and status, all that a deletion of the object can delete or orphan.
// It ends at its first error. For its Role's sake, the Deleter must declare that it lists [AnyResource].
func (t *Target) Dependants(ctx context.Context) iter.Seq2[Item, error] {
	how := impact{cascade: Background}
	taken := t.pass.takingsOf(ctx, plainGuard, t.item, how)
	nodes, err := taken.toSave(how)
	if t.expires = earliest(t.expires, taken.expires); err != nil {
		return onlyError(err)
	}
	return t.pass.readNodes(ctx, t.item, nodes)
}
