package cleanup

import (
	"context"
	"fmt"
	"time"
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
	return Needs{Evicts: true, rehearse: e.Delete}, err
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
	return Needs{
		Subresources: []string{"scale"}, Whole: []Resource{AnyResource}, Applies: PredicateFunc(s.applies), scalesTo: &s.Replicas, rehearse: s.Delete,
	}, nil
}

func (s Scale) applies(_ context.Context, _ *Pass, item Item) Verdict {
	switch replicas, found := replicasOf(item); { // if none is found, the patch shows whether anything changed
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
