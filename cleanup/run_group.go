package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Group runs independent pipelines as one task, with one report, limit and Role. One that fails or
// is over its own limit does not stop the others.
//
// Rules that select with [Query] or [Kinds] share their lists, and judge each object in their
// order. An object that all of them keep is counted and observed once, and one that a rule deletes
// is not shown to the later ones, unless that rule is refused. Rules with equal scopes share their evidence.
type Group struct {
	Rules []Rule
	// Limit covers all the rules together.
	Limit Limit
	// Observers follow all the rules.
	Observers []Observer

	// round is set by a Watch. If that has a single pipeline, it is a rule without a name.
	round *round
}

// Rule is one pipeline of a [Group].
type Rule struct {
	// Name is required, and unique in the group.
	Name     string
	Pipeline Pipeline
}

func (g Group) limit() Limit { return g.Limit }

func (g Group) lookAhead(ctx context.Context, cluster *Cluster) *Report {
	if !g.Limit.set {
		return newReport(true)
	}
	g, _ = g.Wrap(Pipeline.unobserved).(Group)
	g.Observers = nil
	plan := g.execute(ctx, cluster, true)
	if g.Limit.check(len(plan.toWrite)) == nil {
		dropRefusals(plan.Errors) // a rule that is over its own limit stops no other
	}
	return plan
}

func (r Rule) prefix() string {
	if r.Name == "" {
		return ""
	}
	return fmt.Sprintf("rule %q", r.Name)
}

// Validate implements [Task].
func (g Group) Validate() error {
	if len(g.Rules) == 0 || slices.Contains(g.Observers, nil) {
		return invalid(errors.New("the group has no rules, or an observer is nil"))
	}
	names := map[string]bool{"": true}
	for _, rule := range g.Rules {
		err := rule.Pipeline.Validate()
		if names[rule.Name] {
			err = errors.New("a rule needs a name of its own")
		}
		if names[rule.Name] = true; err != nil {
			return invalid(fmt.Errorf("%s: %w", rule.prefix(), err))
		}
	}
	return invalid(g.Limit.validate())
}

// Permissions implements [Task].
func (g Group) Permissions() (Permissions, error) {
	if err := g.Validate(); err != nil {
		return Permissions{}, err
	}
	var all grants
	for _, rule := range g.Rules {
		granted, err := rule.Pipeline.grants()
		if err != nil {
			return Permissions{}, fmt.Errorf("%s: %w", rule.prefix(), err)
		}
		all = append(all, granted...)
	}
	return all.permissions(), nil
}

// Wrap implements [Task].
func (g Group) Wrap(wrap func(Pipeline) Pipeline) Task {
	g.Rules = slices.Clone(g.Rules)
	for i := range g.Rules {
		g.Rules[i].Pipeline = wrap(g.Rules[i].Pipeline)
	}
	return g
}

// Plan implements [Task].
func (g Group) Plan(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, g, cluster, g.Observers, g.execute(ctx, cluster, true))
}

// Run implements [Task].
func (g Group) Run(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, g, cluster, g.Observers, g.execute(ctx, cluster, false))
}

func (g Group) execute(ctx context.Context, cluster *Cluster, dryRun bool) *Report {
	sweeps, err := g.prepare(ctx, cluster, dryRun)
	if err != nil {
		for _, rule := range g.Rules {
			failed := g.round.annotate(failedReport(dryRun, err), rule.Name)
			g.round.spend(rule, failed)
			notifyFinish(ctx, rule.Pipeline.Observers, failed)
		}
		return g.round.annotate(failedReport(dryRun, err), "")
	}
	errs := make([]error, len(sweeps))
	var lists sharedLists
	var others []*sweep
	for i, s := range sweeps {
		if errs[i] = s.nextPass(ctx); errs[i] == nil && !lists.add(ctx, s) {
			others = append(others, s)
		}
	}
	lists.run(ctx, nil)
	for _, s := range sweeps {
		if s.Limit.set && s.Limit.check(len(s.toCount())) != nil {
			lists.after(s).run(ctx, s.pending().Intersection(s.claimed))
		}
	}
	for _, s := range others {
		s.firstPass(ctx)
	}

	report := newReport(!slices.ContainsFunc(sweeps, func(s *sweep) bool { return !s.record.dryRun }))
	overLimit := g.checkLimit(sweeps)
	if overLimit != nil {
		report.Errors = []error{refused(overLimit)}
		g.round.refuseAll()
	}
	for i, s := range sweeps {
		s.sharedLimit, s.dryRun = Limit{}, dryRun || overLimit != nil
		own := s.conclude(ctx, errs[i])
		told := *own
		if overLimit != nil { // so that no rule's metrics show a success
			told.Errors = append(slices.Clip(own.Errors), refused(overLimit))
		}
		g.round.spend(g.Rules[i], &told)
		own.Errors = append(own.Errors, notifyFinish(ctx, g.Rules[i].Pipeline.Observers, &told)...)
		if errors.Is(own.Err(), ErrRefused) {
			clear(own.toWrite)
		}
		report.append(own, g.Rules[i].prefix())
		report.Partial = own.Partial
	}
	return report
}

// checkLimit leaves out the rules that their own limits refuse.
func (g Group) checkLimit(sweeps []*sweep) error {
	if !g.Limit.set {
		return nil
	}
	pending := sets.New[types.UID]()
	for _, s := range sweeps {
		if own := s.toCount(); s.Limit.check(len(own)) == nil {
			maps.Copy(pending, own)
		}
	}
	return g.Limit.check(len(pending))
}

func (g Group) prepare(ctx context.Context, cluster *Cluster, dryRun bool) (sweeps []*sweep, _ error) {
	if g.round == nil { // a Watch has done so
		if err := g.Validate(); err != nil {
			return nil, err
		}
	}
	for _, rule := range g.Rules {
		s := &sweep{Pipeline: rule.Pipeline, cluster: cluster, dryRun: dryRun, rule: rule.Name, sharedLimit: g.Limit, shared: g.round.stateFor(rule.Name), claimed: sets.New[types.UID](), round: g.round}
		s.Observers = slices.Concat(s.Observers, g.Observers)
		if err := s.prepare(ctx); err != nil {
			return nil, err
		}
		if len(sweeps) > 0 {
			if s.record.mu = sweeps[0].record.mu; !g.round.isPartial() {
				s.record.started = sweeps[0].record.started
			}
		}
		for _, earlier := range sweeps {
			if reflect.DeepEqual(s.Scope, earlier.Scope) && slices.Equal(s.IgnoreAPIGroups, earlier.IgnoreAPIGroups) &&
				slices.Equal(marksIgnoredBy(s.Override.ignores), marksIgnoredBy(earlier.Override.ignores)) && reflect.DeepEqual(s.Clock, earlier.Clock) {
				s.shared, s.record.tenancy = earlier.shared, earlier.record.tenancy
				break
			}
		}
		sweeps = append(sweeps, s)
	}
	_, err := cluster.api.Catalog(ctx, catalogMaxAge) // a cluster that is down is one failure, not one for each rule
	return sweeps, err
}
