package cleanup

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Evict is the Deleter that evicts Pods, and so honours their PodDisruptionBudgets. A budget's
// refusal is a [NotYet], not a failure. Objects of other kinds fail.
type Evict struct {
	// GracePeriod is as in [Delete].
	GracePeriod time.Duration
}

// Needs implements [Stage].
func (e Evict) Needs() (Needs, error) {
	_, err := Delete{Background, e.GracePeriod}.Needs()
	return Needs{Evicts: true}, err
}

// Delete implements [Deleter].
func (e Evict) Delete(ctx context.Context, target *Target) error { return target.Evict(ctx, e) }

// Scale is the Deleter that sets the replicas of anything that has a scale subresource. An object
// that has that many already is kept.
type Scale struct{ Replicas int32 }

// Needs implements [Stage].
func (s Scale) Needs() (Needs, error) {
	if s.Replicas < 0 {
		return Needs{}, fmt.Errorf("cannot scale to %d replicas", s.Replicas)
	}
	return Needs{Subresources: []string{"scale"}, Whole: []Resource{AnyResource}, Applies: PredicateFunc(s.applies)}, nil
}

func (s Scale) applies(_ context.Context, _ *Pass, item Item) Verdict {
	object, err := As[*unstructured.Unstructured](item)
	if err != nil {
		return Unknown("%v", err)
	}
	// A custom resource may keep the number elsewhere. The patch then shows whether anything changed.
	switch replicas, found, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); {
	case !found:
		return Match("scale to %d", s.Replicas)
	case replicas == int64(s.Replicas):
		return Keep("is at %d replicas already", replicas)
	default:
		return Match("scale from %d to %d", replicas, s.Replicas)
	}
}

// Delete implements [Deleter].
func (s Scale) Delete(ctx context.Context, target *Target) error {
	return target.PatchSubresource(ctx, "scale", fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, s.Replicas))
}
