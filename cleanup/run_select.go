package cleanup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
)

// each hands a selection to the workers, and reports whether it had no errors.
func (s *sweep) each(ctx context.Context, selection func() iter.Seq2[Item, error], work func(Item)) (complete bool) {
	complete = true
	fail := func(err error) { complete = s.excuses(ctx, err) && complete }
	items := func(yield func(Item) bool) {
		for item, err := range selection() {
			if err == nil && item.object == nil {
				err = errors.New("the selector yielded an empty item")
			}
			if err != nil {
				fail(err)
			}
			if ctx.Err() != nil || (err == nil && !yield(item)) {
				return
			}
		}
	}
	if err := recovered("selector", func() {
		workOn(s, items, func(item Item) {
			if ctx.Err() == nil {
				work(item)
			}
		})
	}); err != nil {
		fail(err)
	}
	return complete
}

// excuses reports whether a selection is complete despite an error, which is recorded otherwise.
func (s *sweep) excuses(ctx context.Context, err error) bool {
	switch missing := errors.Is(err, ErrNotServed); {
	case errors.Is(err, ErrHidden):
	case missing && s.IgnoreMissing:
		if !s.again { // or a sequence would warn of the CRDs that it has deleted
			s.record.warn(err.Error())
		}
		return true
	case missing && s.kindsWereServed && len(s.pass.notServed(s.needs.Lists, s.needs.Gets)) == 0:
		return true
	case ctx.Err() == nil:
		s.record.fail(err)
	}
	return false
}

// workOn has the workers start in waves if they save, since those that save together share a sync.
func workOn[T any](s *sweep, values iter.Seq[T], work func(T)) {
	if s.waitsForSavers() {
		work = workers.InWaves(func() int { return max(s.workers(), savingWorkers) / 2 }, work)
	}
	workers.Growing(s.workers, values, work)
}

func (s *sweep) waitsForSavers() bool { return len(s.needs.Savers) > 0 && !s.record.dryRun }

// workers are few under a rate limit, where more would only queue while their evidence ages. By
// default there are more while some wait for a Saver, or sleep on a Retry-After.
func (s *sweep) workers() int {
	const queueSeconds = 1
	wanted := cmp.Or(s.Workers, defaultWorkers)
	if s.Workers == 0 && s.waitsForSavers() {
		wanted = savingWorkers
	}
	if qps := float64(s.cluster.api.QPS()); qps > 0 {
		return int(min(float64(wanted), math.Ceil(queueSeconds*qps)))
	}
	if s.Workers == 0 && s.cluster.api.Throttled() {
		return 6 * wanted
	}
	return wanted
}
