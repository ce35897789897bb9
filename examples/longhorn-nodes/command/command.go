// Package command defines longhorn-nodes, for its own binary and for kubesweep.
package command

import (
	"flag"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

// New returns the command, for one run.
func New() cli.Program {
	minAge := 15 * time.Minute
	return cli.Program{
		Name: "longhorn-nodes", Summary: "Removes Longhorn Node objects whose Kubernetes Node is gone.",
		Examples: []string{"--dry-run # See which would be removed"},
		Home:     "longhorn-system", ListKept: true,
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&minAge), "min-age", "remove an object only if it has not been Ready for this long, however recently its Node went; 0 does not wait")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			return orphans.LonghornNodes(options.Scope, minAge), nil
		},
	}
}
