package cleanup

import (
	"context"
	"fmt"
)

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
