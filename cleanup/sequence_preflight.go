package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Precondition is a fact about the cluster that must hold before a [Sequence] writes.
type Precondition struct {
	// Scope is where the check's reads go, unless they say otherwise.
	Scope Scope
	// Needs declares those reads.
	Needs Needs
	// Check lets the sequence go on with a Match. A Keep refuses it, and Unknown stops it as a failure.
	Check func(context.Context, *Pass) Verdict
	// Refusal, if set, lets errors.Is tell this precondition's refusal from others.
	Refusal error
	// IgnoreAPIGroups, if set, is called after a Match. It names API groups for the later preconditions
	// and all the steps to do without, such as those whose APIServices the sequence will remove.
	IgnoreAPIGroups func(context.Context, *Pass) []string
}

func (c Precondition) validate() error {
	err := cmp.Or(c.Scope.validate(), c.Needs.validate())
	if c.Check == nil || c.Needs.writes() || len(c.Needs.Selects) > 0 {
		err = errors.New("it needs a Check, and may only list and get")
	}
	if err != nil {
		return invalid(fmt.Errorf("precondition: %w", err))
	}
	return nil
}

func (c Precondition) check(ctx context.Context, cluster *Cluster, like Pipeline) (ignoredGroups []string, _ error) {
	record := newRecorder(ctx, origin{}, true, nil)
	like.Scope = c.Scope
	pass, err := like.openPass(ctx, cluster, c.Needs, record, false, nil)
	if err != nil {
		return nil, err
	}
	var verdict Verdict
	if err := recovered("precondition", func() {
		if verdict = c.Check(ctx, pass); verdict.IsMatch() && c.IgnoreAPIGroups != nil {
			ignoredGroups = c.IgnoreAPIGroups(ctx, pass)
		}
	}); err != nil {
		return nil, err
	}
	switch failedReads := record.report().Err(); {
	case verdict.IsKeep():
		return nil, refused(tagged{errors.New(verdict.Reason()), cmp.Or(c.Refusal, ErrRefused)})
	case verdict.IsUnknown():
		return nil, fmt.Errorf("a precondition could not be checked: %s", verdict.Reason())
	case failedReads != nil:
		return nil, fmt.Errorf("a precondition could not be checked: %w", failedReads)
	}
	return ignoredGroups, nil
}

// preflight resolves the names in every step, and returns what the sequence must be allowed to do.
func (q Sequence) preflight(ctx context.Context, cluster *Cluster, mode sequenceMode, record *recorder) (*access, error) {
	if err := q.Validate(); err != nil {
		return nil, err
	}
	if cluster == nil {
		return nil, invalid(errors.New("there is no cluster"))
	}
	if _, bounded := ctx.Deadline(); mode == blocking && !bounded {
		if i := slices.IndexFunc(q.Steps, func(step Step) bool { return step.Timeout == 0 }); i >= 0 {
			return nil, invalid(inStep(q.Steps[i], errors.New("it could wait forever: give it a Timeout, or the context a deadline")))
		}
	}
	// Opening a pass for each step finds wrong names in late steps before the early ones run.
	var granted grants
	var missing []error
	deletesCRDs := false
	for _, part := range q.parts() {
		pass, err := part.openPass(ctx, cluster, part.needs, record, false, nil)
		if err != nil {
			return nil, err
		}
		for _, resource := range resourcesOf(part.needs.Selects) {
			name, _ := resource.parse()
			switch served, err := pass.resolve(resource); {
			case err == nil:
				deletesCRDs = deletesCRDs || (nameOf(served) == CustomResourceDefinitions && part.needs.Deletes != "")
			case !errors.Is(err, ErrNotServed) || part.IgnoreMissing:
			case pass.isTypo(name):
				return nil, err
			default:
				missing = append(missing, err)
			}
		}
		required, _ := part.needs.dependantGrants(part.Scope, !part.SkipCascadeGuard)
		granted = slices.Concat(granted, pass.grants, required)
	}
	for _, err := range missing {
		if !deletesCRDs {
			return nil, err
		}
		record.warn(err.Error() + ": an earlier run may have deleted its CRD")
	}
	return &access{granted.minimal(), granted, record}, nil
}

// checkPreconditions adds the API groups that they name to the steps of this copy of the sequence.
func (q *Sequence) checkPreconditions(ctx context.Context, cluster *Cluster) error {
	// A precondition ignores the API groups and keep marks that every step does.
	groups := slices.Clone(q.Steps[0].Pipeline.IgnoreAPIGroups)
	marks := marksIgnoredBy(func(key string) bool {
		return !slices.ContainsFunc(q.Steps, func(step Step) bool { return !step.Pipeline.Override.ignores(key) })
	})
	for _, step := range q.Steps {
		groups = slices.DeleteFunc(groups, func(group string) bool { return !slices.Contains(step.Pipeline.IgnoreAPIGroups, group) })
	}
	for _, precondition := range q.Preconditions {
		more, err := precondition.check(ctx, cluster, Pipeline{IgnoreAPIGroups: groups, Override: Override{KeepMarks: marks}, Clock: q.Steps[0].Pipeline.Clock})
		if err != nil {
			return err
		}
		groups, q.Steps = append(groups, more...), slices.Clone(q.Steps)
		for i, step := range q.Steps {
			q.Steps[i].Pipeline.IgnoreAPIGroups = slices.Concat(step.Pipeline.IgnoreAPIGroups, more)
		}
	}
	return nil
}

// planForLimits returns the plan if it is over a limit. Its other errors will come up again in
// their own step, and must not stop the earlier ones.
func (q Sequence) planForLimits(ctx context.Context, cluster *Cluster, mode sequenceMode) *Report {
	if q.hasLimit() {
		if plan := (sequenceRun{Sequence: q, cluster: cluster, mode: mode, report: newReport(false)}).plan(ctx); errors.Is(plan.Err(), ErrRefused) {
			return plan
		}
	}
	return nil
}

func (q Sequence) hasLimit() bool {
	return q.Limit.set || slices.ContainsFunc(q.Steps, func(step Step) bool { return step.Pipeline.Limit.set })
}
