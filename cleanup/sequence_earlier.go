package cleanup

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// earlierKey carries the report of a sequence's earlier steps, which does not change during a step.
type earlierKey struct{}

// TakenEarlier reports whether an earlier step of the [Sequence] has deleted an object or, in a plan,
// would have. A plan still sees that object, so a predicate asks this to judge as it will in the run.
func TakenEarlier(ctx context.Context, uid types.UID) bool {
	earlier, inSequence := ctx.Value(earlierKey{}).(*Report)
	return inSequence && earlier.cascades[uid] != ""
}
