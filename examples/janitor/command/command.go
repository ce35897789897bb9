// Package command defines janitor, for its own binary and for kubesweep.
package command

import (
	"flag"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/ttl"
)

// New returns the command, for one run.
func New() cli.Program {
	kinds := cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}}
	expired := ttl.Marks{Dialects: []ttl.Dialect{ttl.Kubesweep, ttl.KubeJanitor, ttl.Kyverno, ttl.TTLController}}
	return cli.Program{
		Name: "janitor", Summary: "Deletes any object whose TTL label or annotation has expired.", CanWarn: true,
		Examples: []string{
			"-A --dry-run # See what has expired",
			"-n previews --warn 1d # Warn first, and delete on a run a day later",
		},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.List(&kinds.Resources), "resources", "the resources to look at, by any name that kubectl takes; * is all but CRDs, volumes, claims and Nodes, which must be named")
			flags.Var(cli.List(&kinds.Except), "exclude-resources", "resources to leave alone, or API groups as *.GROUP; always wins")
			flags.Var(cli.List(&expired.Dialects), "dialects", "the tools whose TTL labels and annotations are read")
			flags.StringVar(&expired.DeploymentTime, "deployment-time-annotation", "", "count a TTL from the time in the annotation with this `key`, if that is later than creation")
			flags.BoolVar(&expired.IncludeControlled, "include-controlled", false, "also delete expired objects whose controller exists, and may recreate them")
			flags.BoolVar(&expired.IncludeGitOps, "include-gitops", false, "also delete expired Jobs that Argo CD, Flux or Fleet tracks, and would run again")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			if options.Warn == 0 { // a warning is withdrawn from an object that has lost the labels
				kinds.Labels = options.Labels
			}
			expired.Controllers = kinds.Resources // these are listed anyway
			return cleanup.Pipeline{Scope: options.Scope, Selector: kinds, Predicate: expired, Deleter: cleanup.Delete{Cascade: cleanup.Background}}, nil
		},
	}
}
