package cleanup

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	forever = 100 * 365 * 24 * time.Hour
	// maxLooks bounds how often a step is repeated for objects that keep coming back.
	maxLooks = 5
)

// sequenceRun is one execution of a sequence that has passed its preflight checks.
type sequenceRun struct {
	Sequence
	cluster *Cluster
	mode    sequenceMode
	report  *Report
	// beforeWrite is set if the checks are put off until there is something to write.
	beforeWrite func() error
}

// runSteps goes round the steps until each has been seen with nothing to do since the last change.
// It reports whether all are done.
func (r sequenceRun) runSteps(ctx context.Context) bool {
	for visit, quiet := 0, 0; quiet < len(r.Steps); visit++ {
		step, lap := r.Steps[visit%len(r.Steps)], visit/len(r.Steps)
		done := r.visit(ctx, step, lap)
		if len(done.Errors) > 0 || step.remaining(done) > 0 {
			if err := stoppedAt(step, done, r.Steps[min(visit+1, len(r.Steps)):]); err != nil {
				r.report.Errors = append(r.report.Errors, err)
			}
			return false
		}
		if quiet++; done.active {
			quiet = 1
		}
	}
	r.warnIfAllIsProtected()
	return true
}

// warnIfAllIsProtected is for a sequence that passes over protected objects, and so succeeds without having done anything.
func (r sequenceRun) warnIfAllIsProtected() {
	protected := r.report.Counts[Protected] - len(r.report.spared)
	if protected <= 0 || r.report.unfinished() > r.report.Counts[Protected] || len(r.report.written)+len(r.report.toWrite)+len(r.report.Errors) > 0 ||
		len(r.ownToRemove()) > 0 || slices.ContainsFunc(r.Steps, func(step Step) bool { return !step.Pipeline.Override.Leave }) {
		return
	}
	r.report.Warnings = slices.Insert(r.report.Warnings, 0, fmt.Sprintf("nothing is removed, since all that is left is protected (%s)", phrase.Count(protected, "object")))
}

func (r sequenceRun) withEarlier(ctx context.Context) context.Context {
	return context.WithValue(ctx, earlierKey{}, r.report)
}

// visit repeats a step until it finds nothing more, since an object can come back during a wait.
func (r sequenceRun) visit(ctx context.Context, step Step, lap int) *Report {
	ctx, cancel := withTimeout(ctx, step.Timeout)
	defer cancel()
	done := newReport(false)
	for look := range maxLooks {
		s := r.sweepFor(step)
		if s.again = lap+look > 0; r.mode == blocking {
			s.Wait = forever // the step's deadline ends it
		}
		found := s.run(r.withEarlier(ctx))
		if s.again && r.hasLostAccess(found) {
			r.report.warn(fmt.Sprintf("step %q could not be checked again: the sequence has deleted its own right to look", step.Name))
			break
		}
		if found.active && max(look, lap) == maxLooks-1 {
			found.Errors = append(found.Errors, keepsComingBack(found))
		}
		done.absorb(found.inStep(step))
		r.report.absorb(found)
		if !found.active || len(found.Errors) > 0 || step.remaining(found) > 0 {
			break
		}
	}
	if lap == 0 || done.active || len(done.Errors) > 0 {
		r.report.Errors = append(r.report.Errors, notifyFinish(ctx, step.Pipeline.Observers, done)...)
	}
	return done
}

func (r sequenceRun) sweepFor(step Step) sweep {
	s := sweep{
		Pipeline: step.Pipeline, cluster: r.cluster, step: step.Name, sharedLimit: r.Limit, earlier: r.report, beforeWrite: r.beforeWrite,
		namesChecked: true, kindsWereServed: true, selfGoesLast: step.Pipeline.Override.Self && r.mode != advancing,
	}
	s.Observers = slices.Concat(s.Observers, r.Observers)
	return s
}

func (r sequenceRun) hasLostAccess(found *Report) bool {
	otherFailure := func(err error) bool { return !isDenied(err) }
	return len(found.Errors) > 0 && len(found.Entries) == 0 && !slices.ContainsFunc(found.Errors, otherFailure) &&
		slices.ContainsFunc(r.report.Entries, func(e Entry) bool {
			return r.report.cascades[e.UID] != "" && slices.Contains(accessKinds(), e.Kind)
		})
}

// accessKinds are what a program's rights rest on, in the order in which it can best spare them.
func accessKinds() []string {
	return []string{"Namespace", "RoleBinding", "ClusterRoleBinding", "Role", "ClusterRole", "ServiceAccount"}
}

func isDenied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

func keepsComingBack(found *Report) error {
	var names []string
	for _, entry := range found.Entries {
		names = append(names, entry.String())
	}
	return fmt.Errorf("there was more to do %d times in a row, so something keeps putting objects back: %s", maxLooks, phrase.Some(names))
}

// stoppedAt says which steps were not started. Waiting for a later Advance is no error.
func stoppedAt(step Step, done *Report, rest []Step) error {
	stuck := step.remaining(done) - done.Counts[Terminating] - done.postponedPlanned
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
	return fmt.Errorf("step %q is %w%s, so these were not started: %s", step.Name, errStepNotDone, left, phrase.Some(names))
}

// plan plans the steps. Ahead of a run it only checks the limits, and tells no observer.
func (r sequenceRun) plan(ctx context.Context) *Report {
	for i, step := range r.Steps {
		s := r.sweepFor(step)
		s.dryRun, s.sharedLimit = true, Limit{}
		if r.mode != planning {
			s.Pipeline = s.unobserved()
		}
		found, changedBefore := step.runOnce(r.withEarlier(ctx), s), len(r.report.toWrite) > 0
		r.report.absorb(found)
		// An earlier step may settle what is unknown now, but takes no keep mark off.
		stuck := step.remaining(found) - found.Counts[Planned] - found.Counts[Terminating]
		if changedBefore {
			stuck -= found.Counts[Undecided] + found.Counts[Failed]
		}
		if rest := r.Steps[i+1:]; stuck > 0 && len(rest) > 0 && r.mode == planning {
			r.report.Errors = append(r.report.Errors, stoppedAt(step, found, rest))
			break
		}
	}
	if err := r.Limit.check(len(r.report.toWrite)); err != nil {
		r.report.Errors = append(r.report.Errors, refused(err))
	}
	r.warnIfAllIsProtected()
	return r.report
}

func (step Step) runOnce(ctx context.Context, s sweep) *Report {
	ctx, cancel := withTimeout(ctx, step.Timeout)
	defer cancel()
	report := s.run(ctx)
	if len(s.Observers) > 0 {
		report.Errors = append(report.Errors, notifyFinish(ctx, step.Pipeline.Observers, report)...)
	}
	return report.inStep(step)
}
