// Package command defines agent-teardown, for its own binary and for kubesweep.
package command

import (
	"context"
	"flag"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

// New returns the command, for one run.
func New() cli.Commands {
	return cli.Commands{
		Name:     "agent-teardown",
		Summary:  "Removes a Rancher agent, and all that it leaves behind, from a downstream cluster.",
		Commands: map[string]cli.Command{"run": run(), "launch": launch()},
	}
}

func run() cli.Program {
	var delay time.Duration
	return cli.Program{
		Name:        "agent-teardown run",
		Summary:     "Removes the agent in a safe order, and waits until it is gone. Refuses where a Rancher server lives.",
		Examples:    []string{"--dry-run # See the steps"},
		ClusterWide: true,
		Timeout:     10 * time.Minute,
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&delay), "start-delay", "how long to wait before the first step")
		},
		Build: func(cli.Options) (cleanup.Task, error) {
			teardown := recipes.RancherTeardown()
			teardown.Preconditions = slices.Insert(teardown.Preconditions, 0, after(delay))
			return teardown, nil
		},
	}
}

// after holds a sequence back for a while.
func after(delay time.Duration) cleanup.Precondition {
	return cleanup.Precondition{Scope: cleanup.WholeCluster(), Check: func(ctx context.Context, _ *cleanup.Pass) cleanup.Verdict {
		select {
		case <-time.After(delay):
			return cleanup.Match("the start delay has passed")
		case <-ctx.Done():
			return cleanup.Unknown("the start delay was cut short: %v", context.Cause(ctx))
		}
	}}
}
