package command

import (
	"cmp"
	"context"
	"flag"
	"io"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

type rewriter struct {
	scan    scan
	options registry.RewriteOptions
	files   []string
}

func (r *rewriter) declare(flags *flag.FlagSet) {
	declareFiles(flags, &r.files, "the manifest, in YAML or JSON (default: standard input)")
	declareRegistry(flags, &r.options.Registry)
	r.scan.declare(flags)
	flags.Var(cli.List(&r.options.PullSecrets), "pull-secret", "the names of pull secrets to add to every Pod")
	flags.BoolVar(&r.options.IncludeGuesses, "include-guesses", false, "also move the values that are not certainly whole image names")
}

func (r *rewriter) rewrite(_ context.Context, call cli.Invocation) error {
	switch {
	case strings.TrimSpace(r.options.Registry.Address) == "" && len(r.options.PullSecrets) == 0:
		return cli.Usagef("say what to change: --registry, --pull-secret or both")
	case len(r.files) > 1:
		return cli.Usagef("give one file")
	case len(r.files) == 0:
		r.files = []string{"-"}
	}
	if err := cmp.Or(r.options.Validate(), r.scan.Validate()); err != nil {
		return cli.Usagef("%w", err)
	}
	err := readFiles(r.files, call.In, func(name string, input io.Reader) error {
		manifest, err := r.scan.read(call, name, input)
		if err == nil {
			err = r.warn(call, manifest.Uses)
		}
		if err != nil {
			return err
		}
		return manifest.RewriteTo(call.Out, r.options)
	})
	if err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

// warn names the listed images that stay, and those that now share a name.
func (r *rewriter) warn(call cli.Invocation, uses []registry.ImageUse) error {
	r.scan.warnOfUnmatched(call)
	moved := slices.DeleteFunc(uses, func(use registry.ImageUse) bool {
		if !use.Added && (!use.Guess || r.options.IncludeGuesses) {
			return false
		}
		switch name, _ := r.options.Registry.Resolve(use.Image); {
		case name == use.Image:
		case use.Added:
			warn(call, "%s is not in the manifest, so it is not moved; point the product at %s, or give --field", use.Image, name)
		default:
			warn(call, "%s: %s is not moved: %s; --image, --field or --include-guesses moves it", use, use.Image, use.Doubt)
		}
		return true
	})
	images, err := r.options.Registry.List(moved)
	warnOfCollisions(call, images)
	return err
}
