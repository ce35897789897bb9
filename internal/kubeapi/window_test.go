package kubeapi

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fill takes slots until the window blocks, or has given a hundred.
func fill(t *testing.T, w *window) (leaves []func(bool)) {
	for len(leaves) < 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Nanosecond)
		leave, err := w.enter(ctx)
		cancel()
		if err != nil {
			break
		}
		leaves = append(leaves, leave)
	}
	return leaves
}

func TestWindowHalvesOnceForABurstAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w window
		for _, want := range []int{100, 50, 25, 12, 6} {
			<-time.After(time.Millisecond)
			leaves := fill(t, &w)
			require.Len(t, leaves, want)
			for _, leave := range leaves {
				leave(want > 6)
			}
		}

		for range 4 {
			write(t, &w, widenEvery)
		}
		assert.Len(t, fill(t, &w), 10)
	})
}

func write(t *testing.T, w *window, takes time.Duration) {
	leave, err := w.enter(t.Context())
	require.NoError(t, err)
	<-time.After(takes)
	leave(false)
}

func TestScatteredRefusalsDoNotNarrowTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w window
		for range 10 {
			for i, leave := range fill(t, &w) {
				leave(i%5 == 0)
			}
		}
		assert.Len(t, fill(t, &w), 100)
	})
}

func TestAGentleWindowFollowsTheLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := window{gentle: true}
		for range 200 {
			write(t, &w, 10*time.Millisecond)
		}
		assert.Greater(t, w.size, 10)
		for range 200 {
			write(t, &w, 30*time.Millisecond)
		}
		assert.Equal(t, 1, w.size)
		began := time.Now()
		write(t, &w, 30*time.Millisecond)
		assert.Greater(t, time.Since(began), 40*time.Millisecond, "a lone writer rests")
	})
}
