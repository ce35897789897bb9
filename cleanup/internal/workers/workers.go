// Package workers runs bounded parallel loops.
package workers

import (
	"iter"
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
