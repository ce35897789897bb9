package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Sequence runs pipelines in order. It advances only when a step is done: all that the step
// matches is gone or changed, including what an earlier attempt left terminating, and a new look
// finds no more. It ends when a look at every step has found nothing since the last change. It
// keeps no state, so it can be killed at any point and run again.
//
// What the program itself runs on holds up no step, and stays, unless that step's [Override] has Self.
// Before its first write it checks its permissions, its preconditions and its limit.
type Sequence struct {
	Steps []Step
	// Preconditions must all hold, or nothing is written.
	Preconditions []Precondition
	// Limit covers all the steps together.
	Limit Limit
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

// remaining counts the objects in a step's report that hold up the later steps.
func (step Step) remaining(report *Report) int {
	if step.Pipeline.Override.Leave {
		return report.unfinished() - report.Counts[Protected]
	}
	return report.unfinished() - len(report.spared)
}

type sequenceMode int

const (
	planning sequenceMode = iota
	blocking
	advancing
	lookingAhead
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
		needs, err := step.Pipeline.needs()
		switch {
		case needs.Warn != nil:
			err = errors.New("a step cannot warn, since the later ones would not wait")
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

// Wrap implements [Task].
func (q Sequence) Wrap(wrap func(Pipeline) Pipeline) Task {
	q.Steps = slices.Clone(q.Steps)
	for i := range q.Steps {
		q.Steps[i].Pipeline = wrap(q.Steps[i].Pipeline)
	}
	return q
}

// Permissions implements [Task].
func (q Sequence) Permissions() (Permissions, error) {
	if err := q.Validate(); err != nil {
		return Permissions{}, err
	}
	var all grants
	for _, part := range q.parts() {
		granted, err := part.grantsFor(part.needs)
		if err != nil {
			return Permissions{}, err
		}
		if all = append(all, granted...); part.Override.Self {
			all = append(all, granted.toSetOwners()...)
		}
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

// Plan checks the preconditions and plans the steps against the cluster as it is now, up to one
// at which Run is sure to stop.
func (q Sequence) Plan(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, q, cluster, q.Observers, q.execute(ctx, cluster, planning))
}

// Run blocks until every step is done, or one cannot be. Steps that are left unstarted are an
// error. As in a pipeline, a protected or undecided object of the last step is not: see [Report.Done].
func (q Sequence) Run(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, q, cluster, q.Observers, q.execute(ctx, cluster, blocking))
}

// Advance is Run for a reconciler: it goes as far as it can without waiting. Call it again after
// [Report.RequeueAfter] until [Report.Done]. Objects that are still terminating are no error,
// what the program itself runs on does not keep it from being done, and an outage fails it at once.
// It checks its permissions and its limit only once it has something to write.
func (q Sequence) Advance(ctx context.Context, cluster *Cluster) (*Report, error) {
	ctx = kubeapi.Impatient(ctx)
	report := q.execute(ctx, cluster, advancing)
	report.excused = len(report.spared)
	return finish(ctx, q, cluster, q.Observers, report)
}

func (q Sequence) execute(ctx context.Context, cluster *Cluster, mode sequenceMode) *Report {
	record := newRecorder(ctx, origin{}, true, nil)
	needed, err := q.preflight(ctx, cluster, mode, record)
	if err != nil {
		return failedReport(mode == planning, err)
	}
	review := sync.OnceValue(func() error { return reviewAccess(ctx, cluster, needed) })
	if mode == blocking || mode == lookingAhead { // a review is a POST, and a dry run sends none
		err = review()
	}
	if err == nil {
		err = q.checkPreconditions(ctx, cluster)
	}
	if mode == advancing && isDenied(err) {
		err = cmp.Or(review(), err)
	}
	if err != nil {
		return failedReport(mode == planning, err)
	}
	run := sequenceRun{Sequence: q, cluster: cluster, mode: mode, report: newReport(mode == planning)}
	run.report.Warnings = record.warnings
	switch {
	case mode == planning || (mode == lookingAhead && q.hasLimit()):
		return run.plan(ctx)
	case mode == lookingAhead:
		return run.report
	}

	var refusal *Report
	check := sync.OnceValue(func() error {
		if err := review(); err != nil {
			refusal = failedReport(false, err)
		} else if refusal = q.planForLimits(ctx, cluster, mode); refusal == nil {
			return nil
		}
		return refusal.Err()
	})
	if mode == advancing { // most calls of a reconciler have nothing to write, and skip these requests
		run.beforeWrite = check
	} else if check() != nil {
		return refusal
	}
	if run.runSteps(ctx) && mode == blocking {
		run.removeSelf(ctx)
	}
	if slices.ContainsFunc(run.report.Errors, isDenied) && check() != nil {
		return refusal
	}
	for _, warning := range record.warnings { // of a review that came only with the first write
		run.report.warn(warning)
	}
	return cmp.Or(refusal, run.report)
}

func (r *Report) inStep(step Step) *Report {
	for i, err := range r.Errors {
		r.Errors[i] = inStep(step, err)
	}
	return r
}

func inStep(step Step, err error) error { return fmt.Errorf("step %q: %w", step.Name, err) }

func (q Sequence) limit() Limit { return q.Limit }

func (q Sequence) lookAhead(ctx context.Context, cluster *Cluster) *Report {
	return q.execute(ctx, cluster, lookingAhead)
}
