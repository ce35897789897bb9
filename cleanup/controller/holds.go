package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// After a Foreground deletion the garbage collector takes the children before a teardown can. So a child
// whose step has a side effect is held by a finalizer, which ends in the UID of its parent.
const holdPrefix = "kubesweep.io/teardown-v1."

// hold is that finalizer.
type hold string

func holdOf(parent metav1.Object) hold { return hold(holdPrefix + string(parent.GetUID())) }

func (h hold) isOn(child metav1.Object) bool {
	return slices.Contains(child.GetFinalizers(), string(h))
}

func (h hold) release() cleanup.Deleter { return cleanup.Strip{Finalizers: []string{string(h)}} }

// Needs and Delete put the hold on a child.
func (h hold) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Patches: true, Applies: cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, child cleanup.Item) cleanup.Verdict {
		if h.isOn(child.Object()) || child.Object().GetDeletionTimestamp() != nil {
			return cleanup.Keep("needs no finalizer")
		}
		return cleanup.Match("has a side effect in its teardown")
	})}, nil
}

func (h hold) Delete(ctx context.Context, target *cleanup.Target) error {
	patch, _ := json.Marshal(map[string]map[string][]string{"metadata": {"finalizers": slices.Concat(target.Item().Object().GetFinalizers(), []string{string(h)})}}) // it holds only strings
	return target.Patch(ctx, patch)
}

// releasing is the pipeline that takes the hold off all that a step could have given it to. It is
// false for a step without a side effect. It lists by resource, since a child may have left the step's selection.
func (h hold) releasing(step cleanup.Step) (_ cleanup.Pipeline, holds bool) {
	needs, err := cleanup.NeedsOf[cleanup.Stage](step.Pipeline.Selector, step.Pipeline.Deleter)
	var kinds cleanup.Kinds
	for _, read := range needs.Selects {
		kinds.Resources = append(kinds.Resources, read.Resource)
	}
	return cleanup.Pipeline{
		Scope: step.Pipeline.Scope, Selector: kinds, Predicate: cleanup.Everything(), Deleter: h.release(), IgnoreMissing: true, SkipCascadeGuard: true,
		Override: cleanup.Override{KeepMarks: []string{cleanup.AnyKeepMark}, SystemNamespaces: step.Pipeline.Override.SystemNamespaces},
	}, err == nil && needs.Acts && needs.Deletes != "" && len(kinds.Resources) > 0
}

// holdChildren holds a live parent's children, and lets go of those that are deleted or disowned while it lives.
func (f Finalizer) holdChildren(ctx context.Context, parent client.Object, teardown cleanup.Sequence) error {
	h, owned, live := holdOf(parent), cleanup.OwnedBy(parent), f.whileLive(parent)
	var group cleanup.Group
	for _, step := range teardown.Steps {
		if release, holds := h.releasing(step); holds && parent.GetUID() != "" {
			add := release
			add.Predicate, add.Deleter, add.Override.KeepMarks = cleanup.All(owned, cleanup.Not(cleanup.HasKeepMark()), live), h, nil
			release.Predicate = cleanup.All(cleanup.Any(cleanup.Not(owned), cleanup.PredicateFunc(isTerminating)), live)
			group.Rules = append(group.Rules, cleanup.Rule{Name: "hold " + step.Name, Pipeline: add}, cleanup.Rule{Name: "release " + step.Name, Pipeline: release})
		}
	}
	if len(group.Rules) == 0 {
		return nil
	}
	report, err := group.Run(kubeapi.Impatient(ctx), f.Cluster)
	if err != nil && !slices.ContainsFunc(report.Errors, func(err error) bool { return !apierrors.IsForbidden(err) }) {
		logr.FromContextOrDiscard(ctx).Error(err, "a Foreground deletion would skip side effects: the operator needs list and patch on those children")
		return nil
	}
	if i := slices.IndexFunc(report.Entries, func(entry cleanup.Entry) bool { return entry.Outcome == cleanup.Undecided }); err == nil && i >= 0 {
		err = fmt.Errorf("the finalizer of %s: %s", report.Entries[i].Ref, report.Entries[i].Reason)
	}
	return err
}

func isTerminating(_ context.Context, _ *cleanup.Pass, child cleanup.Item) cleanup.Verdict {
	if child.Object().GetDeletionTimestamp() == nil {
		return cleanup.Keep("is not being deleted")
	}
	return cleanup.Match("is being deleted while its parent lives")
}

// whileLive asks the server for each child, since a cache may not show yet that the parent is going.
func (f Finalizer) whileLive(parent client.Object) cleanup.PredicateFunc {
	return func(ctx context.Context, _ *cleanup.Pass, _ cleanup.Item) cleanup.Verdict {
		switch live, err := f.readLive(ctx, parent); {
		case client.IgnoreNotFound(err) != nil:
			return cleanup.Unknown("%v", err)
		case err != nil || live.GetDeletionTimestamp() != nil || live.GetUID() != parent.GetUID():
			return cleanup.Keep("its parent is being deleted")
		}
		return cleanup.Match("")
	}
}

// withReleases has the steps that hold children release each after its side effect. It also returns
// what releases those that the teardown leaves.
func (f Finalizer) withReleases(ctx context.Context, parent client.Object, teardown cleanup.Sequence) (_ cleanup.Sequence, rest []cleanup.Pipeline, _ error) {
	h := holdOf(parent)
	teardown.Steps = slices.Clone(teardown.Steps)
	for i, step := range teardown.Steps {
		release, holds := h.releasing(step)
		if !holds || parent.GetUID() == "" {
			continue
		}
		// Without any hold, the teardown must not ask for the right to patch.
		if held, err := release.Plan(kubeapi.Impatient(logr.NewContext(ctx, logr.Discard())), f.Cluster); err != nil && !apierrors.IsForbidden(err) {
			return teardown, nil, err
		} else if len(held.Entries) > 0 {
			teardown.Steps[i].Pipeline.Deleter, rest = thenRelease{step.Pipeline.Deleter, h}, append(rest, release)
		}
	}
	return teardown, rest, nil
}

func (f Finalizer) releaseRest(ctx context.Context, rest []cleanup.Pipeline) (err error) {
	for _, release := range rest {
		_, failure := release.Run(kubeapi.Impatient(ctx), f.Cluster)
		err = errors.Join(err, failure)
	}
	return err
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
	if needs, _ := t.deleter.Needs(); child.GetDeletionTimestamp() != nil && !t.hold.isOn(child) && !needs.Patches { // it has had its side effect
		return target.Delete(ctx, cleanup.Delete{Cascade: needs.Deletes})
	}
	return cleanup.Then(t.deleter, t.hold.release()).Delete(ctx, target)
}
