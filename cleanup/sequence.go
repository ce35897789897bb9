package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Sequence runs pipelines in order. It advances only when a step is done: all that the step
// matches is gone or changed, including what an earlier attempt left terminating. It keeps no
// state, so it can be killed at any point and run again.
//
// Before its first write it checks its permissions, its preconditions and its limit.
type Sequence struct {
	Steps []Step
	// Preconditions must all hold, or nothing is written.
	Preconditions []Precondition
	// Limit covers all the steps together.
	Limit Limit
	// RemoveSelf lets Run end by deleting the matches that the program itself runs on, such as its
	// own namespace, without waiting for them. Otherwise they stay, as Protected. Either way they
	// hold up no step.
	RemoveSelf bool
	// Observers follow all the steps.
	Observers []Observer
}

// Step is one pipeline of a [Sequence].
type Step struct {
	// Name is required, and unique in the sequence.
	Name string
	// Pipeline must not set Wait: the sequence does the waiting.
	Pipeline Pipeline
	// Timeout bounds the step and its wait. Run needs either this or a deadline on its context.
	Timeout time.Duration
}

type sequenceMode int

const (
	planning sequenceMode = iota
	blocking
	advancing
)

// Validate implements [Task].
func (q Sequence) Validate() error {
	if len(q.Steps) == 0 {
		return invalid(errors.New("the sequence has no steps"))
	}
	if slices.Contains(q.Observers, nil) {
		return invalid(errors.New("an observer is nil"))
	}
	for i, step := range q.Steps {
		err := step.Pipeline.Validate()
		switch {
		case step.Name == "" || slices.ContainsFunc(q.Steps[:i], func(earlier Step) bool { return earlier.Name == step.Name }):
			err = errors.New("a step needs a name of its own")
		case step.Timeout < 0 || step.Pipeline.Wait != 0:
			err = errors.New("a step waits by a positive Timeout, not by its pipeline's Wait")
		}
		if err != nil {
			return invalid(inStep(step, err))
		}
	}
	for _, precondition := range q.Preconditions {
		if err := precondition.validate(); err != nil {
			return err
		}
	}
	return invalid(q.Limit.validate())
}

// Permissions implements [Task].
func (q Sequence) Permissions() (Permissions, error) {
	if err := q.Validate(); err != nil {
		return Permissions{}, err
	}
	var all grants
	for _, part := range q.parts() {
		granted, err := part.needs.grants(part.Scope, Resource.guess)
		if err != nil {
			return Permissions{}, err
		}
		all = append(all, granted...)
	}
	return all.permissions(), nil
}

// part is a precondition or a step, with its needs. A precondition has only a Scope.
type part struct {
	Pipeline
	needs Needs
}

// parts is for a valid sequence.
func (q Sequence) parts() (parts []part) {
	for _, precondition := range q.Preconditions {
		parts = append(parts, part{Pipeline{Scope: precondition.Scope}, precondition.Needs})
	}
	for _, step := range q.Steps {
		needs, _ := step.Pipeline.needs()
		parts = append(parts, part{step.Pipeline, needs})
	}
	return parts
}

// Plan checks the preconditions and plans every step against the cluster as it is now.
func (q Sequence) Plan(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, q.Observers, q.execute(ctx, cluster, planning))
}

// Run blocks until every step is done, or one cannot be. Steps that are left unstarted are an
// error. As in a pipeline, a protected or undecided object of the last step is not: see [Report.Done].
func (q Sequence) Run(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, q.Observers, q.execute(ctx, cluster, blocking))
}

// Advance is Run for a reconciler: it goes as far as it can without waiting. Call it again after
// [Report.RequeueAfter] until [Report.Done]. Objects that are still terminating are no error.
func (q Sequence) Advance(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, q.Observers, q.execute(ctx, cluster, advancing))
}

func (q Sequence) execute(ctx context.Context, cluster *Cluster, mode sequenceMode) *Report {
	if err := q.preflight(ctx, cluster, mode); err != nil {
		return failedReport(mode == planning, err)
	}
	if mode == planning {
		return q.plan(ctx, cluster, true)
	}
	if q.Limit.set || slices.ContainsFunc(q.Steps, func(step Step) bool { return step.Pipeline.Limit.set }) {
		// Other errors will come up again in their own step, and must not stop the earlier ones.
		if plan := q.plan(ctx, cluster, false); errors.Is(plan.Err(), ErrRefused) {
			plan.DryRun = false
			return plan
		}
	}

	report := newReport(false)
	for i, step := range q.Steps {
		s := q.sweepFor(step, cluster, report)
		if mode == blocking {
			s.Wait = forever // the step's deadline ends it
		}
		done := runStep(ctx, step, s)
		report.absorb(done)
		if len(done.Errors) > 0 || done.unfinished() > len(done.spared) {
			if err := stoppedAt(step, done, q.Steps[i+1:]); err != nil {
				report.Errors = append(report.Errors, err)
			}
			return report
		}
	}
	if q.RemoveSelf && mode == blocking {
		q.removeSelf(ctx, cluster, report)
	}
	return report
}

const forever = 100 * 365 * 24 * time.Hour

func (q Sequence) sweepFor(step Step, cluster *Cluster, soFar *Report) sweep {
	s := sweep{Pipeline: step.Pipeline, cluster: cluster, step: step.Name, sharedLimit: q.Limit, spent: soFar.written}
	s.Observers = slices.Concat(s.Observers, q.Observers)
	return s
}

func runStep(ctx context.Context, step Step, s sweep) *Report {
	if step.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, step.Timeout)
		defer cancel()
	}
	report := s.run(ctx)
	if len(s.Observers) > 0 {
		_, _ = finish(ctx, step.Pipeline.Observers, report) // the errors stay in the report
	}
	for i, err := range report.Errors {
		report.Errors[i] = inStep(step, err)
	}
	return report
}

func (q Sequence) plan(ctx context.Context, cluster *Cluster, observed bool) *Report {
	report := newReport(true)
	for _, step := range q.Steps {
		s := q.sweepFor(step, cluster, report)
		s.dryRun, s.sharedLimit = true, Limit{}
		if !observed {
			s.Observers, s.Preview = nil, false
		}
		report.absorb(runStep(ctx, step, s))
	}
	planned := sets.New[types.UID]() // one object can be in several steps
	for _, entry := range report.Entries {
		if entry.Outcome == Planned {
			planned.Insert(entry.UID)
		}
	}
	if err := q.Limit.check(len(planned)); err != nil {
		report.Errors = append(report.Errors, refused(err))
	}
	return report
}

// stoppedAt says which steps were not started. Waiting for a later Advance is no error.
func stoppedAt(step Step, done *Report, rest []Step) error {
	stuck := done.unfinished() - len(done.spared) - done.Counts[Terminating]
	if len(rest) == 0 || (stuck == 0 && len(done.Errors) == 0) {
		return nil
	}
	var names []string
	for _, later := range rest {
		names = append(names, fmt.Sprintf("%q", later.Name))
	}
	left := ""
	if stuck > 0 {
		left = fmt.Sprintf(" (%d protected, %d unknown, %d failed)", done.Counts[Protected]-len(done.spared), done.Counts[Undecided], done.Counts[Failed])
	}
	return fmt.Errorf("step %q is not done%s, so these were not started: %s", step.Name, left, phrase.Some(names))
}

func inStep(step Step, err error) error { return fmt.Errorf("step %q: %w", step.Name, err) }
