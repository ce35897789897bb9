// Package command defines predelete-hook, for its own binary and for kubesweep.
package command

import (
	"errors"
	"flag"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

// New returns the command, for one run.
func New() cli.Program {
	var hook hook
	return cli.Program{
		Name:     "predelete-hook",
		Summary:  "Deletes objects in waves, and waits for each wave to be gone.",
		Examples: []string{"--resource helmreleases.helm.toolkit.fluxcd.io -n shop --wave tier=app --wave tier=base # Delete the apps, and then what they stand on"},
		Timeout:  4*time.Minute + 30*time.Second, // to explain itself before Helm gives up, at five minutes
		Flags:    hook.declare,
		Build:    hook.sequence,
	}
}

type hook struct{ recipes.Waves }

func (h *hook) declare(flags *flag.FlagSet) {
	flags.Var(cli.List(&h.Resources), "resource", "what to delete, such as helmreleases.helm.toolkit.fluxcd.io")
	flags.Func("wave", "one wave's label `selector`, commas and all; repeats", func(selector string) error {
		h.LabelSelectors = append(h.LabelSelectors, selector)
		return nil
	})
	flags.BoolVar(&h.Rest, "all", false, "end with a wave of every object that is left")
	flags.BoolVar(&h.IncludeControlled, "include-controlled", false, "also delete objects that a live owner outside the waves manages, and may put back")

	h.Cascade = cleanup.Background
	flags.Func("cascade", "the `policy` for dependants: background (default), foreground or orphan", func(policy string) error {
		h.Cascade = cleanup.Cascade(strings.ToUpper(policy[:1]) + strings.ToLower(policy[1:]))
		return nil
	})
}

func (h *hook) sequence(options cli.Options) (cleanup.Task, error) {
	h.Labels, h.Rest = options.Labels, h.Rest || (len(h.LabelSelectors) == 0 && options.Labels != "")
	switch {
	case len(h.Resources) == 0:
		return nil, errors.New("say what to delete with --resource")
	case len(h.LabelSelectors) == 0 && !h.Rest:
		return nil, errors.New("say which objects to delete: --wave SELECTOR, or --all")
	}
	return h.Sequence(options.Scope), nil
}
