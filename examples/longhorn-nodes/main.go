// Command longhorn-nodes removes the Longhorn Node objects that stay behind when a Kubernetes Node
// goes, as after an autoscaler's scale-down.
//
//	longhorn-nodes --min-age 1h --dry-run
package main

import (
	"flag"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

func main() { cli.Main(program()) }

func program() cli.Program {
	minAge := 15 * time.Minute
	return cli.Program{
		Name: "longhorn-nodes", Summary: "Removes Longhorn Node objects whose Kubernetes Node is gone.",
		Home: "longhorn-system", ListKept: true,
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&minAge), "min-age", "remove an object only if it has not been Ready for this long, however recently its Node went; 0 does not wait")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			return orphans.LonghornNodes(options.Scope, minAge), nil
		},
	}
}
