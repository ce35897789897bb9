// Package workers runs bounded parallel loops.
package workers

import (
	"iter"
	"sync"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// ForEach hands values to a bounded number of workers and waits for them. The queue holds one
// page, so that the next page is fetched while this one is worked on.
func ForEach[T any](workers int, values iter.Seq[T], work func(T)) {
	queue := make(chan T, kubeapi.PageSize)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(queue)

	started := 0
	for value := range values {
		if started < workers {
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
