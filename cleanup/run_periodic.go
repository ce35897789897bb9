package cleanup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// periodicJitter keeps the agents of a fleet from sweeping in step.
const periodicJitter = 0.1

const defaultRunTimeout = 30 * time.Minute

// Periodic runs a task again and again. It is a controller-runtime manager.Runnable that runs on
// the leader only.
//
// It runs at once, then after every period plus up to a tenth. It wakes early when a kept object
// comes due, and retries a failed run with a growing delay. Between runs it rests for a second, or
// for as long as the last run took if that is longer. Errors go to the context's logr.Logger.
type Periodic struct {
	Task Task
	// Either the Cluster or the Fleet is required.
	Cluster *Cluster
	Fleet   *Fleet
	// Every is the period. It is required.
	Every time.Duration
	// Timeout bounds one run: 30 minutes if zero.
	Timeout time.Duration
}

// NeedLeaderElection implements controller-runtime's manager.LeaderElectionRunnable.
func (Periodic) NeedLeaderElection() bool { return true }

// Start blocks until the context ends. Its only error is [ErrInvalid], for a task that can never run.
func (p Periodic) Start(ctx context.Context) error {
	if err := p.validate(); err != nil {
		return err
	}
	for backoff := retryAfter; ; {
		started := time.Now()
		report, err := p.runOnce(ctx)
		pause := sooner(wait.Jitter(p.Every, periodicJitter), report.nextDue)
		// Protected and undecided objects are no reason to hurry: they stay so until someone acts.
		if err != nil || report.Counts[Terminating] > 0 {
			pause, backoff = min(pause, backoff), min(2*backoff, p.Every)
		} else {
			backoff = retryAfter
		}
		if err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "cleanup failed")
		}
		if !kubeapi.Sleep(ctx, max(pause, min(p.Every, max(time.Second, time.Since(started))))) {
			return nil
		}
	}
}

func (p Periodic) validate() error {
	if p.Task == nil || (p.Cluster == nil) == (p.Fleet == nil) || p.Every <= 0 || p.Timeout < 0 {
		return invalid(errors.New("a Periodic needs a Task, a Cluster or a Fleet, and a positive period"))
	}
	if p.Fleet != nil {
		return p.Fleet.validate(p.Task)
	}
	return p.Task.Validate()
}

func (p Periodic) runOnce(ctx context.Context) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(p.Timeout, defaultRunTimeout))
	defer cancel()
	if p.Fleet != nil {
		return p.Fleet.Run(ctx, p.Task)
	}
	return p.Task.Run(ctx, p.Cluster)
}
