// Command predelete-hook is a Helm pre-delete hook. It deletes objects in waves, and starts a wave
// only when the one before is gone.
package main

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
)

func main() { cli.Main(program()) }

func program() cli.Program {
	var hook hook
	return cli.Program{
		Name:    "predelete-hook",
		Summary: "Deletes objects in waves, and waits for each wave to be gone.",
		Timeout: 4*time.Minute + 30*time.Second, // to explain itself before Helm gives up, at five minutes
		Flags:   hook.declare,
		Build:   hook.sequence,
	}
}

type hook struct {
	resources              []cleanup.Resource
	waves                  []string
	all, includeControlled bool
	cascade                cleanup.Cascade
}

func (h *hook) declare(flags *flag.FlagSet) {
	flags.Var(cli.List(&h.resources), "resource", "what to delete, such as helmreleases.helm.toolkit.fluxcd.io")
	flags.Func("wave", "one wave's label `selector`, commas and all; repeats", func(selector string) error {
		h.waves = append(h.waves, selector)
		return nil
	})
	flags.BoolVar(&h.all, "all", false, "end with a wave of every object that is left")
	flags.BoolVar(&h.includeControlled, "include-controlled", false, "also delete objects that a live owner outside the waves manages, and may put back")

	h.cascade = cleanup.Background
	flags.Func("cascade", "the `policy` for dependants: background (default), foreground or orphan", func(policy string) error {
		h.cascade = cleanup.Cascade(strings.ToUpper(policy[:1]) + strings.ToLower(policy[1:]))
		return nil
	})
}

func (h *hook) sequence(options cli.Options) (cleanup.Task, error) {
	if len(h.resources) == 0 {
		return nil, errors.New("say what to delete with --resource")
	}
	waves := h.waves
	if h.all || (len(waves) == 0 && options.Labels != "") {
		waves = append(waves, options.Labels)
	}
	if len(waves) == 0 {
		return nil, errors.New("say which objects to delete: --wave SELECTOR, or --all")
	}

	predicate := cleanup.Everything()
	if !h.includeControlled {
		predicate = cleanup.All(predicate, cleanup.Unmanaged(h.inWaves(waves, options.Labels)))
	}

	var sequence cleanup.Sequence
	for i, wave := range waves {
		sequence.Steps = append(sequence.Steps, cleanup.Step{Name: fmt.Sprint("wave ", i+1), Pipeline: cleanup.Pipeline{
			Scope:     options.Scope,
			Selector:  cleanup.Kinds{Resources: h.resources, Labels: wave},
			Predicate: predicate,
			Deleter:   cleanup.Delete{Cascade: h.cascade},
		}})
	}
	return sequence, nil
}

// inWaves matches the owners that this hook deletes too.
func (h *hook) inWaves(waves []string, always string) cleanup.Predicate {
	byLabels := func(selector string) cleanup.Predicate {
		if selector == "" {
			return cleanup.Everything()
		}
		return cleanup.Labels(selector)
	}
	var inWave []cleanup.Predicate
	for _, wave := range waves {
		inWave = append(inWave, byLabels(wave))
	}
	ofResource := cleanup.ByResource{}
	for _, resource := range h.resources {
		ofResource[resource] = cleanup.Everything()
	}
	return cleanup.All(ofResource, byLabels(always), cleanup.Any(inWave...))
}
