package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"regexp"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	orphanscan "github.com/kubesweep/kubesweep/examples/orphan-scan/command"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

// The groups of the report. The first five are also the rules that find them.
const (
	groupStuck        = "stuck"
	groupCordons      = "cordons"
	groupExpired      = "expired"
	groupFinished     = "finished"
	groupOrphans      = "orphans"
	groupStorage      = "storage"
	groupHelm         = "helm"
	groupUnreferenced = "unreferenced"
	groupDoubtful     = "doubtful"
	groupUnknown      = "unknown"
)

// everyDialect is what janitor reads.
var everyDialect = []ttl.Dialect{ttl.Kubesweep, ttl.KubeJanitor, ttl.Kyverno, ttl.TTLController}

type reportCommand struct {
	minAge                     time.Duration
	trustNamespace, printRules bool
}

func reportLitter() cli.Program {
	r := &reportCommand{minAge: 24 * time.Hour}
	return cli.Program{
		Name: "kubesweep report", Summary: "Shows what is lying around, whose it is, its size, and how to clean it up. Only reads.", ReadOnly: true,
		Examples: []string{
			"-A --owner-key team # Look at the whole cluster, by the label team",
			"-n shop -o html > report.html # Make a page to pass on",
			"-A --print-rules > starter.yaml # Write rules that would clean it up",
		},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&r.minAge), "min-age", "leave out younger orphans, and the Jobs and Pods that finished since; 0 takes any age")
			flags.BoolVar(&r.printRules, "print-rules", false, "print a starter rules file for what is found, with warnings on, in place of the report")
			flags.BoolVar(&r.trustNamespace, "trust-namespace", false, "if you may not list the whole cluster, accept what you may list in the namespace as all the evidence")
		},
		Build: r.build, Print: r.print,
	}
}

// stuckAfter is kubesweep stuck's own default, unless --min-age is shorter.
func (r *reportCommand) stuckAfter() time.Duration { return min(r.minAge, 5*time.Minute) }

// build gives every rule the same scope, so that they share their lists and evidence.
func (r *reportCommand) build(options cli.Options) (cleanup.Task, error) {
	wholeCluster := len(options.Namespaces) == 0
	checks, selected, err := orphanscan.ChooseChecks([]string{"all"}, wholeCluster)
	if err != nil {
		return nil, err
	}
	rule := func(name string, predicate cleanup.Predicate, resources ...cleanup.Resource) cleanup.Rule {
		return cleanup.Rule{Name: name, Pipeline: cleanup.Pipeline{
			Scope: options.Scope, Selector: cleanup.Kinds{Resources: resources, Labels: options.Labels}, Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background},
		}}
	}
	orphaned := orphans.Scan{Grace: r.minAge, TrustNamespace: r.trustNamespace}.Predicate(checks...)
	if r.minAge > 0 {
		orphaned = cleanup.All(cleanup.OlderThan(r.minAge), orphaned)
	}
	deletable, period := slices.Clone(selected), cmp.Or(r.minAge, cleanup.Immediately)
	if wholeCluster {
		deletable = append(deletable, cleanup.CustomResourceDefinitions, cleanup.Nodes)
	}
	finished := recipes.FinishedJobs{Succeeded: period, Failed: period, OrphanedPods: period, EvictedPods: period, FailedPods: period, Labels: options.Labels}
	group := cleanup.Group{Rules: []cleanup.Rule{
		rule(groupStuck, cleanup.PredicateFunc(r.judgeStuck), deletable...),
		rule(groupExpired, ttl.Marks{Dialects: everyDialect, Controllers: []cleanup.Resource{cleanup.AnyResource}}, cleanup.AnyResource),
		{Name: groupFinished, Pipeline: finished.Pipeline(options.Scope)},
		rule(groupOrphans, orphaned, selected...),
	}}
	if wholeCluster {
		cordons := rule(groupCordons, orphans.StrandedCordon{})
		cordons.Pipeline.Selector, cordons.Pipeline.Deleter = cleanup.Query{Resource: cleanup.Nodes, Labels: options.Labels, Fields: "spec.unschedulable=true"}, orphans.Uncordon()
		group.Rules = append(group.Rules, cordons)
	}
	return group, nil
}

// judgeStuck leaves the search for a cause to kubesweep stuck, since that lists every kind once more.
func (r *reportCommand) judgeStuck(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	object := item.Object()
	if object.GetDeletionTimestamp() == nil {
		return cleanup.Keep("is not being deleted")
	}
	return cleanup.Elapsed(pass, "due to be gone", object.GetDeletionTimestamp().Time, cmp.Or(r.stuckAfter(), cleanup.Immediately))
}

func (r *reportCommand) print(_ context.Context, call cli.Invocation, report *cleanup.Report) error {
	keepFindings(report)
	report.Errors = distinct(report.Errors)
	switch {
	case !r.printRules:
		return call.PrintSurvey(report, r.sections(call, report.Entries))
	case call.Structured:
		return cli.Usagef("--print-rules prints a rules file in YAML: leave out --output")
	case len(report.Errors) > 0 && len(report.Counts) == 0:
		return report.Err()
	}
	call.PrintWarnings(report)
	return errors.Join(report.Err(), r.writeRules(call, report.Entries))
}

// keepFindings leaves each object at most one entry, whose Rule is its group. An earlier rule's entry
// wins, unless it decides nothing. What a controller looks after is no finding.
func keepFindings(report *cleanup.Report) {
	type object struct {
		cluster string
		cleanup.Ref
	}
	var findings []cleanup.Entry
	places := map[object]int{}
	for _, entry := range report.Entries {
		key := object{entry.Cluster, entry.Ref}
		switch place, seen := places[key]; {
		case entry.Outcome == cleanup.Kept && entry.Grade == "":
		case entry.Outcome == cleanup.Terminating && entry.Rule != groupStuck: // it is on its way
		case !seen:
			entry.Rule, places[key] = groupOf(entry), len(findings)
			findings = append(findings, entry)
		case entry.Outcome == cleanup.Planned && findings[place].Outcome != cleanup.Planned && findings[place].Rule != groupStuck:
			report.Counts[findings[place].Outcome]--
			entry.Rule = groupOf(entry)
			findings[place] = entry
		default:
			report.Counts[entry.Outcome]--
		}
	}
	report.Entries = findings
}

func groupOf(entry cleanup.Entry) string {
	switch {
	case entry.Outcome == cleanup.Undecided && entry.Rule != groupCordons:
		return groupUnknown
	case entry.Rule != groupOrphans:
		return entry.Rule
	case entry.Bytes > 0:
		return groupStorage
	case entry.Reader == orphans.ReaderOfHistory:
		return groupHelm
	case entry.Grade == cleanup.Unreferenced:
		return groupUnreferenced
	case entry.Grade == cleanup.Doubtful:
		return groupDoubtful
	}
	return groupOrphans
}

var rulePrefix = regexp.MustCompile(`rule "[a-z]+": `)

// distinct has an error once, although each rule that shares a list has met it.
func distinct(errs []error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(errs, func(err error) (repeated bool) {
		text := rulePrefix.ReplaceAllString(err.Error(), "")
		repeated, seen[text] = seen[text], true
		return repeated
	})
}
