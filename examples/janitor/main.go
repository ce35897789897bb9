// Command janitor deletes any object whose TTL mark has run out. It reads kubesweep's own marks
// and those of kube-janitor, Kyverno and k8s-ttl-controller.
//
//	kubectl annotate namespace preview-42 kubesweep.io/ttl=3d
//	janitor -A --dry-run
package main

import (
	"flag"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/ttl"
)

func main() { cli.Main(program()) }

func program() cli.Program {
	kinds := cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}}
	marks := ttl.Marks{Dialects: []ttl.Dialect{ttl.Kubesweep, ttl.KubeJanitor, ttl.Kyverno, ttl.TTLController}}
	return cli.Program{
		Name: "janitor", Summary: "Deletes any object whose TTL mark has run out.",
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.List(&kinds.Resources), "resources", "what to look at, as kubectl spells it; * is all but CRDs, volumes, claims and Nodes, which must be named")
			flags.Var(cli.List(&kinds.Except), "exclude-resources", "resources to leave alone, or API groups as *.GROUP; always wins")
			flags.Var(cli.List(&marks.Dialects), "dialects", "whose marks to read")
			flags.BoolVar(&marks.IncludeControlled, "include-controlled", false, "also delete marked objects whose controller lives, and may recreate them")
			flags.BoolVar(&marks.IncludeGitOps, "include-gitops", false, "also delete marked Jobs that Argo CD, Flux or Fleet tracks, and would run again")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			kinds.Labels = options.Labels
			marks.Controllers = kinds.Resources // these are listed anyway
			return cleanup.Pipeline{Scope: options.Scope, Selector: kinds, Predicate: marks, Deleter: cleanup.Delete{Cascade: cleanup.Background}}, nil
		},
	}
}
