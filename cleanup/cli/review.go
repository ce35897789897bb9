package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/ttl"
)

// maxPlanBytes is room for over a hundred thousand entries.
const maxPlanBytes = 128 << 20

// reviewFlags are --now and --plan.
type reviewFlags struct {
	clock    clock.PassiveClock
	planFile string
	plan     *cleanup.Report
}

type stoppedClock struct{ at time.Time }

func (c stoppedClock) Now() time.Time                  { return c.at }
func (c stoppedClock) Since(t time.Time) time.Duration { return c.at.Sub(t) }

func (r *reviewFlags) declareNow(flags *pflag.FlagSet) {
	flags.Func("now", "judge as at this `time`, such as 2027-01-15 or 2027-01-15T18:00+01:00; only where nothing is written", func(text string) error {
		at, err := ttl.ParseDate(text)
		r.clock = stoppedClock{at}
		return err
	})
}

func (r *reviewFlags) declare(flags *pflag.FlagSet) {
	r.declareNow(flags)
	flags.StringVar(&r.planFile, "plan", "", "act only on what this `file`, from --dry-run -o json, has planned, and only if it still matches")
}

func (r *reviewFlags) validate(f *commonFlags) error {
	switch {
	case r.clock != nil && f.dryRun == dryRunOff:
		return Usagef("--now is refused on a run that writes: add --dry-run")
	case r.planFile != "" && f.manifest.requested():
		return Usagef("--plan does not go with --print-manifest: a Pod would not have the file")
	case r.planFile == "-" && slices.Contains(f.filenames, "-"):
		return Usagef("--plan and -f cannot both read standard input")
	}
	return nil
}

func (r *reviewFlags) loadPlan(ctx context.Context, stdin io.Reader) (err error) {
	if r.planFile != "" {
		r.plan, err = untilDone(ctx, "--plan", func() (*cleanup.Report, error) {
			file, err := readFile(r.planFile, stdin, maxPlanBytes+1)
			if err != nil {
				return nil, err
			}
			plan, err := parsePlan(file.Content)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file.Name, err)
			}
			return plan, nil
		})
	}
	return err
}

func parsePlan(content []byte) (*cleanup.Report, error) {
	const howToMake = "make one with --dry-run -o json"
	if len(content) > maxPlanBytes {
		return nil, fmt.Errorf("the plan is larger than %d MiB", maxPlanBytes>>20)
	}
	var saved struct { // only what decides, since other tools may have rewritten the times and numbers
		Entries []struct {
			cleanup.Ref
			Outcome             cleanup.Outcome
			Action              cleanup.Action
			Step, Rule, Cluster string
		}
		Clusters []cleanup.Origin
		DryRun   bool
	}
	switch err := json.Unmarshal(content, &saved); {
	case err != nil:
		return nil, fmt.Errorf("it is not a plan in JSON (%w): %s", err, howToMake)
	case saved.Entries == nil:
		return nil, errors.New("it has no entries, so it is not a plan: " + howToMake)
	case !saved.DryRun:
		return nil, errors.New("it is not the report of a dry run: " + howToMake)
	}
	plan := &cleanup.Report{Clusters: saved.Clusters}
	for i, e := range saved.Entries {
		if e.UID == "" || e.Outcome == "" || e.Kind == "" || e.Name == "" {
			return nil, fmt.Errorf("entry %d lacks its kind, name, uid or outcome", i+1)
		}
		plan.Entries = append(plan.Entries, cleanup.Entry{Ref: e.Ref, Outcome: e.Outcome, Action: e.Action, Step: e.Step, Rule: e.Rule, Cluster: e.Cluster})
	}
	return plan, nil
}

// identify asks which cluster this is, if a plan is being saved or applied.
func (r *reviewFlags) identify(ctx context.Context, f *commonFlags, cluster *cleanup.Cluster) ([]cleanup.Origin, error) {
	if r.plan == nil && (f.dryRun == dryRunOff || f.format != formatJSON) {
		return nil, nil
	}
	origin, err := cluster.Origin(ctx)
	switch {
	case err != nil:
		return nil, err
	case r.plan != nil && len(r.plan.Clusters) > 0 && !slices.ContainsFunc(r.plan.Clusters, origin.SameCluster):
		return nil, Usagef("--plan: it was made on another cluster (%s)", r.plan.Clusters[0].Server)
	}
	return []cleanup.Origin{origin}, nil
}

// warnOfUnseen names the planned objects that no rule, step or cluster of this run has looked for.
func (r *reviewFlags) warnOfUnseen(report *cleanup.Report) {
	if r.plan == nil || len(report.Errors) > 0 {
		return
	}
	seen := sets.New[types.UID]()
	for _, entry := range report.Entries {
		seen.Insert(entry.UID)
	}
	var unseen []string
	for _, entry := range r.plan.Entries {
		if entry.Outcome == cleanup.Planned && !seen.Has(entry.UID) {
			unseen = append(unseen, entry.String())
		}
	}
	if len(unseen) > 0 {
		report.Warnings = append(report.Warnings, "in the plan, but no part of this run: "+phrase.Some(unseen))
	}
}
