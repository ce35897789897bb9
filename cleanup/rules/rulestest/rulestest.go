// Package rulestest plans a rules file over objects in YAML or JSON, with the real engine and without a
// cluster, and compares each object's outcome with its annotation test.kubesweep.io/expect.
package rulestest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/cleanup/rules"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// ExpectKey is the annotation that gives an object's outcome. The rules do not see it.
const ExpectKey = "test.kubesweep.io/expect"

// outcomes are what an object can come to. Where rules differ, the last of them counts.
var outcomes = []cleanup.Outcome{
	cleanup.Kept, cleanup.Undecided, cleanup.Protected, cleanup.Patched, cleanup.Warned, cleanup.Terminating, cleanup.Failed, cleanup.Deleted,
}

// mistake is an error in the objects.
type mistake string

func (m mistake) Error() string { return string(m) }

func (mistake) Unwrap() error { return cleanup.ErrInvalid }

// Result is what the rules would make of one object.
type Result struct {
	cleanup.Ref
	// Outcome is a run's, so never Planned. What a deletion takes along is Deleted too.
	Outcome cleanup.Outcome
	// Expected is empty if the object has no expectation.
	Expected cleanup.Outcome
	// Reasons has a line for each rule that had something to say, the deciding one first.
	Reasons []string
}

// Missed reports whether the object has an expectation that does not hold. Planned stands for any write.
func (r Result) Missed() bool {
	if r.Expected == cleanup.Planned {
		return !slices.Contains([]cleanup.Outcome{cleanup.Deleted, cleanup.Patched, cleanup.Warned}, r.Outcome)
	}
	return r.Expected != "" && r.Expected != r.Outcome
}

func (r *Result) note(outcome cleanup.Outcome, rule, reason string) {
	line := phrase.Printable(fmt.Sprintf("rule %s: %s", rule, reason))
	if slices.Index(outcomes, outcome) > slices.Index(outcomes, r.Outcome) {
		r.Outcome, r.Reasons = outcome, slices.Insert(r.Reasons, 0, line)
	} else if !slices.Contains(r.Reasons, line) {
		r.Reasons = append(r.Reasons, line)
	}
}

// Plan returns a result for each object, in order, and what deserves a look. A zero time is the present.
// A mistake in the rules or the objects is [cleanup.ErrInvalid].
func (o *Objects) Plan(ctx context.Context, file *rules.File, scope cleanup.Scope, now time.Time) (_ []Result, warnings []string, _ error) {
	custom, err := file.CheckBuiltIn()
	if err != nil {
		return nil, nil, err
	}
	cluster, warnings, err := o.cluster(custom)
	if err != nil {
		return nil, nil, mistake(phrase.Printable(err.Error()))
	}
	cluster.Now = now
	connected, err := cluster.Connect()
	if err == nil {
		err = file.Check(ctx, connected)
	}
	if err != nil {
		return nil, warnings, err
	}

	results, byUID := make([]Result, len(o.objects)), map[types.UID]*Result{}
	for i, object := range o.objects {
		results[i] = Result{Ref: object.ref(), Outcome: cleanup.Kept, Expected: object.expected}
		byUID[object.GetUID()] = &results[i]
	}
	group := file.Group(scope)
	report, err := plan(ctx, cluster, group.Rules, byUID)
	for _, entry := range report.Entries {
		if entry.Outcome == cleanup.Planned {
			takeAlong(entry, entry.Dependants, byUID)
		}
	}
	// A group tells only one rule's reason for keeping an object, so each is asked about the misses.
	maps.DeleteFunc(byUID, func(_ types.UID, result *Result) bool { return !result.Missed() || result.Outcome != cleanup.Kept })
	for i := 0; i < len(group.Rules) && len(byUID) > 0 && err == nil; i++ {
		_, err = plan(ctx, cluster, group.Rules[i:i+1], byUID)
	}
	return results, slices.Concat(o.warnings, warnings, report.Warnings), err
}

func plan(ctx context.Context, cluster cleanuptest.Cluster, some []cleanup.Rule, into map[types.UID]*Result) (*cleanup.Report, error) {
	observer := cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if result := into[seen.UID]; result != nil {
			result.note(cmp.Or(seen.Intent, seen.Outcome), seen.Rule, seen.Reason)
		}
	})
	return cluster.Plan(ctx, cleanup.Group{Rules: some, Observers: []cleanup.Observer{observer}}.Wrap(func(pipeline cleanup.Pipeline) cleanup.Pipeline {
		pipeline.MustDecide = false // a test may expect just that
		pipeline.Preview = true
		if kinds, ok := pipeline.Selector.(cleanup.Kinds); ok { // so that the rule says why it passes an object over
			kinds.Labels = ""
			pipeline.Selector = kinds
		}
		return pipeline
	}))
}

func takeAlong(cause cleanup.Entry, dependants []cleanup.Dependant, into map[types.UID]*Result) {
	for _, dependant := range dependants {
		if result := into[dependant.UID]; result != nil {
			result.note(cleanup.Deleted, cause.Rule, "goes with "+cause.String())
		}
		takeAlong(cause, dependant.Dependants, into)
	}
}

// String reads like "deleted Job ci/build-1: rule jobs: succeeded 9h ago". Each further rule has an indented line.
func (r Result) String() string {
	text := string(r.Outcome) + " " + phrase.Printable(r.Ref.String())
	if r.Missed() {
		text += ", expected " + string(r.Expected)
	}
	return text + ": " + cmp.Or(strings.Join(r.Reasons, "\n      "), "no rule looks at it")
}
