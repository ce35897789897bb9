package workers_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
)

func TestCallersWaitWhileEnoughWorkAndThenStartTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		finish := make(chan struct{})
		work := workers.InWaves(func() int { return 2 }, func(struct{}) {
			started.Add(1)
			<-finish
		})
		for _, step := range []struct {
			arrive, finish, started int
			why                     string
		}{
			{5, 0, 2, "three wait"},
			{0, 1, 5, "one that ends lets all three start"},
			{2, 2, 5, "two still work"},
			{0, 1, 7, "the next wave"},
			{0, 3, 7, "none is left"},
			{1, 1, 8, "a lone caller does not wait"},
		} {
			for range step.arrive {
				go work(struct{}{})
			}
			synctest.Wait()
			for range step.finish {
				finish <- struct{}{}
			}
			synctest.Wait()
			assert.EqualValues(t, step.started, started.Load(), step.why)
		}
	})
}
