// Package command defines cordon-check, for its own binary and for kubesweep.
package command

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

// New returns the command, for one run.
func New() cli.Program {
	var named []string
	var stranded orphans.StrandedCordon
	return cli.Program{
		Name: "cordon-check", Summary: "Explains each cordoned Node, and lifts the cordons that system-upgrade-controller left behind.",
		Examples: []string{
			"# Report",
			"--uncordon # Lift the cordons that an upgrade has left",
		},
		ClusterWide: true, ListKept: true,
		Confirm: cli.Switch{Flag: "uncordon", Usage: "lift the cordons, and not only report them"},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.List(&named), "node", "lift the cordons of these Nodes and no others, whatever the evidence")
			flags.Var(cli.List(&stranded.Namespaces), "upgrade-namespace", "where the upgrade controller runs its Jobs (default system-upgrade,cattle-system)")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			var nodes cleanup.Selector = cleanup.Query{Resource: cleanup.Nodes, Labels: options.Labels, Fields: "spec.unschedulable=true"}
			if named != nil {
				nodes = namedNodes{cleanup.Query{Resource: cleanup.Nodes, Names: cleanup.Only(named...)}, named}
			}
			return cleanup.Pipeline{
				Scope: options.Scope, Selector: nodes, Deleter: orphans.Uncordon(),
				Predicate: advised{StrandedCordon: stranded, named: named != nil, command: options.Command},
			}, nil
		},
	}
}

// advised lets a person decide where the evidence does not, and tells them how.
type advised struct {
	orphans.StrandedCordon
	named   bool
	command string
}

func (a advised) Judge(ctx context.Context, pass *cleanup.Pass, node cleanup.Item) cleanup.Verdict {
	verdict := a.StrandedCordon.Judge(ctx, pass, node)
	// The server admits no Node name that a shell would expand.
	advice := fmt.Sprintf("%s; to lift it anyway: %s --uncordon --node %s", verdict.Reason(), a.command, node.Ref().Name)
	switch {
	case a.named:
		return cleanup.Match("%s; named with --node", verdict.Reason())
	case verdict.IsKeep():
		return cleanup.Keep("%s", advice)
	case verdict.IsUnknown():
		return cleanup.Unknown("%s", advice)
	default:
		return verdict
	}
}

// namedNodes makes a misspelled name an error, where a Query would find nothing.
type namedNodes struct {
	cleanup.Query
	names []string
}

func (n namedNodes) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		missing := slices.Clone(n.names)
		for node, err := range n.Query.Select(ctx, pass) {
			missing = slices.DeleteFunc(missing, func(name string) bool { return err != nil || name == node.Ref().Name })
			if !yield(node, err) {
				return
			}
		}
		if len(missing) > 0 {
			yield(cleanup.Item{}, fmt.Errorf("there is no Node named %q", missing))
		}
	}
}
