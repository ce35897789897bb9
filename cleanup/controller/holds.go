package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/stuck"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// hold is a finalizer that ends in the UID of a parent. After a Foreground deletion the garbage collector
// takes the children before a teardown can, so those that a step with a side effect selects are held.
type hold string

func holdOf(parent metav1.Object) hold { return hold(stuck.TeardownPrefix + string(parent.GetUID())) }

func (h hold) isOn(child metav1.Object) bool {
	return slices.Contains(child.GetFinalizers(), string(h))
}

func (h hold) isOfAnOwnerOf(child metav1.Object) bool {
	return slices.ContainsFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return string(h) == stuck.TeardownPrefix+string(owner.UID) })
}

// Needs and Delete put the hold on a child.
func (h hold) Needs() (cleanup.Needs, error) { return cleanup.Needs{Patches: true}, nil }

func (h hold) Delete(ctx context.Context, target *cleanup.Target) error {
	patch, _ := json.Marshal(map[string]map[string][]string{"metadata": {"finalizers": slices.Concat(target.Item().Object().GetFinalizers(), []string{string(h)})}}) // it holds only strings
	return target.Patch(ctx, patch)
}

// release is the Deleter that takes off the holds for which it is true.
type release func(h hold, child metav1.Object) bool

func anyHold(hold, metav1.Object) bool { return true }

func (r release) holdsOn(child metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(child.GetFinalizers()), func(name string) bool {
		return !strings.HasPrefix(name, stuck.TeardownPrefix) || !r(hold(name), child)
	})
}

func (r release) appliesTo(child cleanup.Item) bool { return len(r.holdsOn(child.Object())) > 0 }

func (r release) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Patches: true, RemovesFinalizers: true, Applies: where(r.appliesTo)}, nil
}

func (r release) Delete(ctx context.Context, target *cleanup.Target) error {
	return cleanup.Strip{Finalizers: r.holdsOn(target.Item().Object())}.Delete(ctx, target)
}

func where(test func(cleanup.Item) bool) cleanup.PredicateFunc {
	return func(_ context.Context, _ *cleanup.Pass, child cleanup.Item) cleanup.Verdict {
		if test(child) {
			return cleanup.Match("")
		}
		return cleanup.Keep("its finalizers stay as they are")
	}
}

func hasSideEffect(step cleanup.Step) bool {
	needs, err := cleanup.NeedsOf(step.Pipeline.Deleter)
	return err == nil && needs.Acts && !needs.ServerDryRun
}

// patching is a pipeline that changes holds. It has a name of its own, so that what a restore keeps from the operator is still patched.
func patching(scope cleanup.Scope, selector cleanup.Selector) cleanup.Pipeline {
	return cleanup.Pipeline{
		Name: "teardown finalizer", Scope: scope, Selector: selector, Predicate: cleanup.Everything(), Deleter: release(anyHold), IgnoreMissing: true, SkipCascadeGuard: true,
		Override: cleanup.Override{KeepMarks: []string{cleanup.AnyKeepMark}},
	}
}

// selection leaves out the step's Predicate, which may match only once the earlier steps are done.
func selection(step cleanup.Step) cleanup.Pipeline {
	pipeline := patching(step.Pipeline.Scope, step.Pipeline.Selector)
	pipeline.Override.SystemNamespaces, pipeline.IgnoreAPIGroups = step.Pipeline.Override.SystemNamespaces, step.Pipeline.IgnoreAPIGroups
	return pipeline
}

// find returns the objects that the pipelines select and that pass a test.
func (f Finalizer) find(ctx context.Context, test func(cleanup.Item) bool, pipelines ...cleanup.Pipeline) (found []cleanup.Item, _ error) {
	var mu sync.Mutex
	for _, pipeline := range pipelines {
		pipeline.Deleter, pipeline.Predicate = hold(""), where(func(child cleanup.Item) bool {
			if test(child) {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, child)
			}
			return false
		})
		if _, err := pipeline.Plan(kubeapi.Impatient(logr.NewContext(ctx, logr.Discard())), f.Cluster); err != nil {
			return found, err
		}
	}
	return found, nil
}

func (f Finalizer) run(ctx context.Context, pipeline cleanup.Pipeline) error {
	report, err := pipeline.Run(kubeapi.Impatient(ctx), f.Cluster)
	for _, entry := range report.Entries {
		if entry.Outcome == cleanup.Protected {
			logr.FromContextOrDiscard(ctx).Info("the teardown's finalizer cannot be changed", "child", entry.Ref, "reason", entry.Reason)
		} else if entry.Outcome == cleanup.Undecided && err == nil {
			err = fmt.Errorf("the finalizer of %s: %s", entry.Ref, entry.Reason)
		}
	}
	return err
}

// release lists by resource, since a child may have left its step's selection.
func (f Finalizer) release(ctx context.Context, held []cleanup.Item, when cleanup.Predicate, which release) error {
	for _, pipeline := range (places{}).with(only(held, which.appliesTo)).pipelines() {
		pipeline.Predicate, pipeline.Deleter = when, which
		if err := f.run(ctx, pipeline); err != nil {
			return err
		}
	}
	return nil
}

func only(children []cleanup.Item, test func(cleanup.Item) bool) []cleanup.Item {
	return slices.DeleteFunc(slices.Clone(children), func(child cleanup.Item) bool { return !test(child) })
}

func among(children []cleanup.Item) func(cleanup.Item) bool {
	uids := map[types.UID]bool{}
	for _, child := range children {
		uids[child.Ref().UID] = true
	}
	return func(child cleanup.Item) bool { return uids[child.Ref().UID] }
}

// holdChildren holds a live parent's children, and lets go of those that are deleted or disowned while it lives.
func (f Finalizer) holdChildren(ctx context.Context, parent client.Object, teardown cleanup.Sequence) error {
	h, live := holdOf(parent), f.whileLive(parent)
	isOwned := func(child cleanup.Item) bool { return h.isOfAnOwnerOf(child.Object()) }
	lacksHold := func(child cleanup.Item) bool {
		return isOwned(child) && !h.isOn(child.Object()) && child.Object().GetDeletionTimestamp() == nil
	}
	var selected []cleanup.Item
	var lacking []cleanup.Step
	var failures error // one step's must not keep the children of another held
	for _, step := range teardown.Steps {
		if !hasSideEffect(step) {
			continue
		}
		found, err := f.find(ctx, isOwned, selection(step))
		if failures = errors.Join(failures, allowForbidden(ctx, err)); slices.ContainsFunc(found, lacksHold) {
			// No hold is given before it is known that a list finds it again.
			if _, err := f.find(ctx, lacksHold, places{}.with(found).pipelines()...); err != nil {
				failures = errors.Join(failures, allowForbidden(ctx, err))
				continue
			}
			lacking = append(lacking, step)
		}
		selected = append(selected, found...)
	}
	held, err := f.findHeld(ctx, parent, selected)
	if err == nil {
		err = f.release(ctx, held, live, func(other hold, child metav1.Object) bool {
			return !other.isOfAnOwnerOf(child) || (other == h && child.GetDeletionTimestamp() != nil)
		})
	}
	if err == nil {
		err = f.record(ctx, parent, places{}.with(selected).with(only(held, func(child cleanup.Item) bool { return h.isOn(child.Object()) })))
	}
	if err != nil {
		return errors.Join(failures, allowForbidden(ctx, err))
	}
	for _, step := range lacking {
		add := selection(step)
		add.Predicate, add.Deleter = cleanup.All(where(among(selected)), where(lacksHold), cleanup.Not(cleanup.HasKeepMark()), live), h
		add.Override.KeepMarks, add.Override.Except = step.Pipeline.Override.KeepMarks, step.Pipeline.Override.Except
		failures = errors.Join(failures, allowForbidden(ctx, f.run(ctx, add)))
	}
	return failures
}

func allowForbidden(ctx context.Context, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	logr.FromContextOrDiscard(ctx).Error(err, "a Foreground deletion would skip side effects: the operator needs list and patch on those children")
	return nil
}

// whileLive asks the server for each child, since a cache may not show yet that the parent is going.
func (f Finalizer) whileLive(parent client.Object) cleanup.PredicateFunc {
	return func(ctx context.Context, _ *cleanup.Pass, child cleanup.Item) cleanup.Verdict {
		switch live, err := f.readLive(ctx, parent); {
		case client.IgnoreNotFound(err) != nil:
			return cleanup.Unknown("%v", err)
		case err != nil || live.GetDeletionTimestamp() != nil || live.GetUID() != parent.GetUID():
			return cleanup.Keep("its parent is being deleted")
		case child.Object().GetDeletionTimestamp() != nil:
			return cleanup.Match("is being deleted while its parent lives, so the teardown's side effect is not called")
		}
		return cleanup.Match("")
	}
}
