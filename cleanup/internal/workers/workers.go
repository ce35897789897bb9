// Package workers runs bounded parallel loops.
package workers

import (
	"context"
	"iter"
	"slices"
	"sync"
)

// ForEach hands values to a bounded number of workers and waits for them.
func ForEach[T any](workers int, values iter.Seq[T], work func(T)) {
	Growing(func() int { return workers }, values, work)
}

// Growing is ForEach with a bound that may rise. Its queue keeps the workers busy while the next
// page is fetched, and is short since the values can be large.
func Growing[T any](workers func() int, values iter.Seq[T], work func(T)) {
	queue := make(chan T, workers()/3)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(queue)

	started := 0
	for value := range values {
		if started < workers() {
			started++
			running.Go(func() {
				for value := range queue {
					work(value)
				}
			})
		}
		queue <- value
	}
}

// ParallelKinds is how many resources are listed at once. Most are small, and take one round trip.
const ParallelKinds = 16

// Merge reads a stream for each source, [ParallelKinds] at a time, and yields all that they do.
func Merge[S, T any](ctx context.Context, sources []S, read func(context.Context, S) iter.Seq2[T, error]) iter.Seq2[T, error] {
	type result struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		if len(sources) == 1 {
			read(ctx, sources[0])(yield)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		results := make(chan result, ParallelKinds)
		go func() {
			defer close(results)
			ForEach(ParallelKinds, slices.Values(sources), func(source S) {
				for value, err := range read(ctx, source) {
					results <- result{value, err}
				}
			})
		}()
		defer func() {
			cancel()
			for range results { //nolint:revive // draining lets the cancelled reads end
			}
		}()
		for next := range results {
			if !yield(next.value, next.err) {
				return
			}
		}
	}
}
