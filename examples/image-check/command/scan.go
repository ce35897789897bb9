package command

import (
	"flag"
	"io"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

// scan reads manifests in the same way for list and rewrite.
type scan struct {
	registry.Corrections
	unmatched [][]string // for each file
}

func (s *scan) declare(flags *flag.FlagSet) {
	flags.Var(cli.List(&s.Exclude), "exclude", "globs of images to neither list nor move, such as 'quay.io/acme/*'")
	flags.Var(cli.List(&s.Images), "image", "images that the scan misses or only guesses, with their tags")
	flags.Var(cli.List(&s.Fields), "field", "globs of places that hold an image: [KIND:]PATH, or the name of a key, variable or flag")
}

func (s *scan) read(call cli.Invocation, name string, input io.Reader) (*registry.Manifest, error) {
	manifest, err := s.ReadManifest(input)
	if err != nil {
		return nil, err
	}
	for i := range manifest.Uses {
		if !manifest.Uses[i].Added {
			manifest.Uses[i].File = name
		}
	}
	for _, warning := range manifest.Warnings {
		warn(call, "%s", warning)
	}
	s.unmatched = append(s.unmatched, manifest.Unmatched)
	return manifest, nil
}

// warnOfUnmatched names the globs that matched in no file, which may be mistyped.
func (s *scan) warnOfUnmatched(call cli.Invocation) {
	for _, glob := range s.unmatched[0] {
		if !slices.ContainsFunc(s.unmatched, func(inFile []string) bool { return !slices.Contains(inFile, glob) }) {
			warn(call, "%q matches nothing", glob)
		}
	}
}
