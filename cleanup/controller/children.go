package controller

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// confine holds the steps that delete to the parent's own children. If the deletion's policy is not
// known, only an owner reference shows that a child was not orphaned.
func confine(teardown cleanup.Sequence, parent metav1.Object, policyKnown bool) cleanup.Sequence {
	teardown.Steps = slices.Clone(teardown.Steps)
	for i := range teardown.Steps {
		step := &teardown.Steps[i]
		if needs, err := cleanup.NeedsOf(step.Pipeline.Deleter); err == nil && needs.Deletes != "" && step.Pipeline.Predicate != nil {
			step.Pipeline.Predicate = ownChildren{step.Pipeline.Predicate, parent, policyKnown}
		}
		if step.Pipeline.Override.Leave && step.Pipeline.Override.Parent == nil { // or the collector would take them after the parent
			step.Pipeline.Override.Parent = parent
		}
	}
	return teardown
}

type ownChildren struct {
	cleanup.Predicate
	parent      metav1.Object
	policyKnown bool
}

func (o ownChildren) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := o.Predicate.Judge(ctx, pass, item)
	owned := cleanup.OwnedBy(o.parent).Judge(ctx, pass, item).IsMatch()
	switch controller := metav1.GetControllerOfNoCopy(item.Object()); {
	case !verdict.IsMatch():
	case owned && controller != nil && controller.UID != o.parent.GetUID():
		return cleanup.Keep("is controlled by %s %s", controller.Kind, controller.Name)
	case !owned && !o.policyKnown:
		const why = "has no owner reference to its parent, which may have been deleted with the Orphan policy"
		logr.FromContextOrDiscard(ctx).Info("the teardown leaves an object", "object", item.Ref().String(), "reason", why)
		return cleanup.Keep(why)
	}
	return verdict
}
