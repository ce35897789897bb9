package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestThePauseBeforeAFullRunDoublesWhileTroubleLasts(t *testing.T) {
	pauses := func(b *backoff, cost time.Duration) (seconds []float64) {
		for range 10 {
			seconds = append(seconds, b.next(time.Second, cost).Seconds())
		}
		return seconds
	}
	var cheap, costly backoff
	assert.Equal(t, []float64{1, 2, 4, 8, 16, 32, 64, 128, 256, 300}, pauses(&cheap, 0))
	assert.Equal(t, []float64{120, 240, 480, 960, 1200, 1200, 1200, 1200, 1200, 1200}, pauses(&costly, 2*time.Minute))
	assert.Equal(t, time.Second, cheap.next(2*time.Minute, 0), "the trouble had ended")
}
