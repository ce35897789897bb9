package controller

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/kubeapi"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// confine holds the steps that delete to the parent's own children. If the deletion's policy is not
// known, only an owner reference shows that a child was not orphaned.
func confine(teardown cleanup.Sequence, parent client.Object, kind schema.GroupKind, policyKnown bool) cleanup.Sequence {
	unmanaged := cleanup.Unmanaged(cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, owner cleanup.Item) cleanup.Verdict {
		if owner.Ref().UID == parent.GetUID() {
			return cleanup.Match("is the parent")
		}
		return cleanup.Keep("is not the parent")
	}))
	teardown.Steps = slices.Clone(teardown.Steps)
	for i := range teardown.Steps {
		step := &teardown.Steps[i]
		if needs, err := cleanup.NeedsOf(step.Pipeline.Deleter); err == nil && needs.Deletes != "" && step.Pipeline.Predicate != nil {
			step.Pipeline.Predicate = ownChildren{step.Pipeline.Predicate, parent, kind, policyKnown, unmanaged}
		}
		if step.Pipeline.Override.Leave && step.Pipeline.Override.Parent == nil { // or the collector would take them after the parent
			step.Pipeline.Override.Parent = parent
		}
	}
	return teardown
}

type ownChildren struct {
	cleanup.Predicate
	parent      client.Object
	parentKind  schema.GroupKind
	policyKnown bool
	// unmanaged matches unless an owner stays that neither is the parent nor goes with it.
	unmanaged cleanup.Predicate
}

func (o ownChildren) Needs() (cleanup.Needs, error) { return cleanup.NeedsOf(o.Predicate, o.unmanaged) }

func (o ownChildren) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := o.Predicate.Judge(ctx, pass, item)
	owned := cleanup.OwnedBy(o.parent).Judge(ctx, pass, item).IsMatch()
	switch {
	case !verdict.IsMatch():
	case !owned && !o.policyKnown:
		const why = "has no owner reference to its parent, which may have been deleted with the Orphan policy"
		logr.FromContextOrDiscard(ctx).Info("the teardown leaves an object", "kind", item.Ref().Kind, "namespace", item.Ref().Namespace, "name", item.Ref().Name, "reason", why)
		return cleanup.Keep(why)
	case o.mayBeAnothers(item.Object(), owned):
		if unmanaged := o.unmanaged.Judge(ctx, pass, item); !unmanaged.IsMatch() {
			return unmanaged
		}
	}
	return verdict
}

// mayBeAnothers is false of a Pod that only has its workload for an owner, since a teardown may mean to remove it.
func (o ownChildren) mayBeAnothers(child metav1.Object, owned bool) bool {
	return !metav1.IsControlledBy(child, o.parent) && slices.ContainsFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		return owner.UID != o.parent.GetUID() && (owned || kind == o.parentKind || !kubeapi.IsBuiltIn(kind.Group))
	})
}
