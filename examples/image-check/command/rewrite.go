package command

import (
	"context"
	"flag"
	"io"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

type rewriter struct {
	options registry.RewriteOptions
	files   []string
}

func (r *rewriter) declare(flags *flag.FlagSet) {
	declareFiles(flags, &r.files, "the manifest, in YAML or JSON (default: standard input)")
	declareRegistry(flags, &r.options.Registry)
	flags.Var(cli.List(&r.options.PullSecrets), "pull-secret", "the names of pull secrets to add to every Pod")
	flags.BoolVar(&r.options.IncludeGuesses, "include-guesses", false, "also move the values that only look like images")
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
	if err := r.options.Validate(); err != nil {
		return cli.Usagef("%w", err)
	}
	var result []byte
	err := readFiles(r.files, call.In, func(name string, input io.Reader) error {
		manifest, err := readManifest(call, name, input)
		if err != nil {
			return err
		}
		if result, err = manifest.Rewrite(r.options); err != nil {
			return err
		}
		return r.warn(call, manifest.Uses)
	})
	if err != nil {
		return cli.Usagef("%w", err)
	}
	_, err = call.Out.Write(result)
	return err
}

// warn names the guesses that stay, and the images that now share a name.
func (r *rewriter) warn(call cli.Invocation, uses []registry.ImageUse) error {
	moved := slices.DeleteFunc(uses, func(use registry.ImageUse) bool {
		stays := use.Guess && !r.options.IncludeGuesses
		if name, _ := r.options.Registry.Resolve(use.Image); stays && name != use.Image {
			warn(call, "%s: %s only looks like an image and is not moved; --include-guesses moves it", use, use.Image)
		}
		return stays
	})
	images, err := r.options.Registry.List(moved)
	warnOfCollisions(call, images)
	return err
}
