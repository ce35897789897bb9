package command

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

type lister struct {
	scan    scan
	private registry.Private
	files   []string
	output  string
}

func (l *lister) declare(flags *flag.FlagSet) {
	declareFiles(flags, &l.files, "the manifests, in YAML or JSON; - is standard input")
	declareRegistry(flags, &l.private)
	l.scan.declare(flags)
	flags.StringVar(&l.output, "output", "text", "or -o: the `format`: text, or json, which says where each image was found")
	flags.StringVar(&l.output, "o", "text", "")
}

func (l *lister) list(_ context.Context, call cli.Invocation) error {
	if len(l.files) == 0 {
		return cli.Usagef("say what to list: -f FILE, or -f - for standard input")
	}
	if l.output != "text" && l.output != "json" {
		return cli.Usagef("--output %q: use text or json", l.output)
	}
	if err := l.scan.Validate(); err != nil {
		return cli.Usagef("%w", err)
	}
	var uses []registry.ImageUse
	err := readFiles(l.files, call.In, func(name string, input io.Reader) error {
		manifest, err := l.scan.read(call, name, input)
		if err == nil {
			uses = append(uses, manifest.Uses...)
		}
		return err
	})
	if err != nil {
		return cli.Usagef("%w", err)
	}
	images, err := l.private.List(uses)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	l.scan.warnOfUnmatched(call)
	warnOfCollisions(call, images)
	if l.output == "json" {
		encoder := json.NewEncoder(call.Out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(images)
	}
	for _, image := range images {
		if image.Guess {
			warn(call, "%s is a guess: %s (%s)", image.Image, image.Uses[0].Doubt, image.Uses[0])
		}
		if _, err := fmt.Fprintln(call.Out, strings.TrimSpace(image.Image+" "+image.Destination)); err != nil {
			return err
		}
	}
	return nil
}

func warnOfCollisions(call cli.Invocation, images []registry.ListedImage) {
	for _, image := range images {
		if image.CollidesWith != "" {
			warn(call, "%s and %s both become %s; if they differ, use --layout keep-host", image.CollidesWith, image.Image, image.Destination)
		}
	}
}
