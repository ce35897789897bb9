package cleanup

import (
	"context"
)

// Observer follows a run as it happens. Logs, Events, metrics and progress are observers.
// Within one run its methods are never called concurrently, and the run waits for them. A panic
// makes the run's error non-nil, and the run goes on.
type Observer interface {
	// Observe sees every object's outcome, Kept included. An object that is waited for is seen
	// twice: as Terminating, then as Deleted.
	Observe(context.Context, Observation)
	// Finish sees the final report.
	Finish(context.Context, *Report)
}

// Observation is one object's outcome, with the verdict that led to it.
type Observation struct {
	Entry
	Verdict Verdict
	// DryRun is true while planning, when an observer must not write to the cluster either.
	DryRun bool
	// Wrote is true if this run changed the object, rather than finding it so.
	Wrote bool
}

// ObserverFunc makes an [Observer] of a function.
type ObserverFunc func(context.Context, Observation)

// Observe implements [Observer].
func (f ObserverFunc) Observe(ctx context.Context, observation Observation) { f(ctx, observation) }

// Finish implements [Observer].
func (ObserverFunc) Finish(context.Context, *Report) {}

func finish(ctx context.Context, observers []Observer, report *Report) (*Report, error) {
	report.Errors = append(report.Errors, notifyFinish(ctx, observers, report)...)
	return report, report.Err()
}

// notifyFinish returns the observers' panics.
func notifyFinish(ctx context.Context, observers []Observer, report *Report) (errs []error) {
	for _, observer := range observers {
		if observer == nil { // the run that a nil observer made invalid ends here too
			continue
		}
		if err := recovered("observer", func() { observer.Finish(ctx, report) }); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
