// Released was written against the first release, and must go on working unchanged. It has stages
// of its own, and flags whose names the library has taken since or is likely to.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

type announcing struct{ inner cleanup.Delete }

func (a announcing) Needs() (cleanup.Needs, error) { return a.inner.Needs() }

func (a announcing) Delete(ctx context.Context, target *cleanup.Target) error {
	fmt.Fprintln(os.Stderr, "deleting", target.Item().Ref().Name)
	return target.Delete(ctx, a.inner)
}

func main() {
	after := time.Hour
	names := []string{"backup", "backup-recipient", "gentle", "ignore-api-group", "pod-label", "toleration", "version", "warn"}
	values := make([]string, len(names))
	cli.Main(cli.Program{
		Name: "released", Confirm: cli.Switch{Flag: "show-doubtful", Usage: "go ahead"},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&after), "after", "how long a Job stays")
			for i, name := range names {
				flags.StringVar(&values[i], name, "-", "the program's own")
			}
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			fmt.Fprintln(os.Stderr, values)
			serial := cleanup.Typed(cleanup.Jobs, func(_ context.Context, _ *cleanup.Pass, job *batchv1.Job) cleanup.Verdict {
				if *job.Spec.Parallelism > 1 {
					return cleanup.Keep("is parallel")
				}
				return cleanup.Match("is serial")
			})
			step := func(resource cleanup.Resource, predicate cleanup.Predicate) cleanup.Step {
				return cleanup.Step{Name: string(resource), Pipeline: cleanup.Pipeline{
					Scope: options.Scope, Selector: cleanup.Query{Resource: resource, Labels: options.Labels},
					Predicate: predicate, Deleter: announcing{cleanup.Delete{Cascade: cleanup.Background}},
				}}
			}
			return cleanup.Sequence{Steps: []cleanup.Step{
				step(cleanup.Jobs, cleanup.All(serial, ttl.Finished{Succeeded: after})),
				step(cleanup.ConfigMaps, cleanup.Any(ttl.Marks{}, orphans.Unreferenced{})),
			}}, nil
		},
	})
}
