package recipes

import (
	"context"
	"iter"

	"github.com/kubesweep/kubesweep/cleanup"
)

// judging is a predicate that reads.
type judging struct {
	cleanup.PredicateFunc
	needs cleanup.Needs
}

func (j judging) Needs() (cleanup.Needs, error) { return j.needs, nil }

// narrow leaves out what a predicate keeps, so that a step does not report objects that are none of its
// business. The step's own predicate must declare the reads.
func narrow(by cleanup.Predicate, selectors ...cleanup.Selector) []cleanup.Selector {
	if len(selectors) == 0 {
		return nil
	}
	return []cleanup.Selector{narrowSelector{cleanup.Union(selectors...), by}}
}

type narrowSelector struct {
	cleanup.Selector
	by cleanup.Predicate
}

func (n narrowSelector) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		for item, err := range n.Selector.Select(ctx, pass) {
			if (err != nil || !n.by.Judge(ctx, pass, item).IsKeep()) && !yield(item, err) {
				return
			}
		}
	}
}

// isNotTakenYet keeps a plan from listing an object in two steps.
var isNotTakenYet = cleanup.PredicateFunc(func(ctx context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if cleanup.TakenEarlier(ctx, item.Ref().UID) {
		return cleanup.Keep("an earlier step takes it")
	}
	return cleanup.Match("")
})

var hasFinalizer = cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if len(item.Object().GetFinalizers()) == 0 {
		return cleanup.Keep("has no finalizer")
	}
	return cleanup.Match("needs its controller to be removed")
})

// unlessMarked passes an object with a keep mark on to the engine, which protects it.
type unlessMarked struct{ cleanup.Predicate }

func (u unlessMarked) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if isMarked(ctx, pass, item) {
		return cleanup.Match("")
	}
	return u.Predicate.Judge(ctx, pass, item)
}

func isMarked(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) bool {
	return cleanup.HasKeepMark().Judge(ctx, pass, item).IsMatch()
}

var isUnmarked = cleanup.PredicateFunc(func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if isMarked(ctx, pass, item) {
		return cleanup.Keep("has a keep mark")
	}
	return cleanup.Match("")
})
