package cleanup

import (
	"context"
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
	_, err := Delete{Cascade: Background, GracePeriod: e.GracePeriod}.Needs()
	return Needs{Evicts: true, rehearse: e.Delete}, err
}

// Delete implements [Deleter].
func (e Evict) Delete(ctx context.Context, target *Target) error { return target.Evict(ctx, e) }
