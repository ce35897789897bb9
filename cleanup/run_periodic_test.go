package cleanup

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted returns its reports in turn, notes the pauses between runs, and then stops the runner.
type scripted struct {
	Task
	reports []*Report
	stop    func()
	last    time.Time
	pauses  []time.Duration
}

func (*scripted) Validate() error { return nil }

func (s *scripted) Run(context.Context, *Cluster) (*Report, error) {
	s.pauses, s.last = append(s.pauses, time.Since(s.last)), time.Now()
	if len(s.pauses) > len(s.reports) {
		s.stop()
		return &Report{}, nil
	}
	report := s.reports[len(s.pauses)-1]
	return report, report.Err()
}

func TestPeriodicWakesForDeadlinesAndBacksOffOnFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		failed := &Report{Errors: []error{errors.New("down")}}
		task := &scripted{stop: stop, last: time.Now(), reports: []*Report{
			{nextDue: 7 * time.Minute}, {nextDue: time.Millisecond}, failed, failed, {nextDue: time.Minute}, failed,
			{Counts: map[Outcome]int{Protected: 1}}, {nextDue: 5 * time.Hour},
		}}

		require.NoError(t, Periodic{Task: task, Cluster: &Cluster{}, Every: time.Hour}.Start(ctx))

		assert.Equal(t, []time.Duration{0, 7 * time.Minute, time.Second, 5 * time.Second, 10 * time.Second, time.Minute, 5 * time.Second}, task.pauses[:7])
		for _, pause := range task.pauses[7:] {
			assert.InDelta(t, 63, pause.Minutes(), 3)
		}
		assert.NotEqual(t, task.pauses[7], task.pauses[8], "periods have jitter")
	})
}

func TestPeriodicRefusesWhatCanNeverRun(t *testing.T) {
	assert.ErrorIs(t, Periodic{Task: &scripted{}, Cluster: &Cluster{}}.Start(t.Context()), ErrInvalid)
	assert.ErrorIs(t, Periodic{Task: Pipeline{}, Cluster: &Cluster{}, Every: time.Hour}.Start(t.Context()), ErrInvalid)
}
