package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func uninstall() cli.Program {
	var recipe recipes.Uninstall
	return cli.Program{
		Name: "kubesweep uninstall", Summary: "Removes what a manifest installed, in a safe order.",
		ClusterWide: true, NamespaceUsage: "the namespace of the objects that name none",
		Input: cli.Input{Usage: "the manifest", Many: true, MaxBytes: 64 << 20, Reduce: func() []cli.File {
			return []cli.File{{Name: "manifest.json", Content: recipe.Manifest.Outline()}}
		}},
		Flags: func(flags *flag.FlagSet) {
			flags.BoolVar(&recipe.IncludeForeign, "include-foreign", false, "let the manifest's CRDs and Namespaces take along objects that it has not installed")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			if len(options.Namespaces) > 1 || options.Labels != "" {
				return nil, errors.New("the manifest says what to remove: give no --selector, and at most one -n")
			}
			recipe.Namespace = strings.Join(options.Namespaces, "")
			for _, file := range options.Files {
				if err := recipe.Manifest.Add(bytes.NewReader(file.Content)); err != nil {
					return nil, fmt.Errorf("%s: %w", file.Name, err)
				}
			}
			return recipe.Sequence()
		},
		Print: func(_ context.Context, call cli.Invocation, report *cleanup.Report) error {
			if errors.Is(report.Err(), recipes.ErrForeign) {
				return errors.Join(call.Print(report), errors.New("delete or move those, or add --include-foreign to delete them too"))
			}
			if report.Counts[cleanup.Undecided] > 0 {
				report.Errors = append(report.Errors, errors.New("the uninstall is not complete: see the objects that are unknown"))
			}
			return call.Print(report)
		},
	}
}
