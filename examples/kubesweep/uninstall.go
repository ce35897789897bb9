package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func uninstall() cli.Program {
	var recipe recipes.Uninstall
	var release string
	var noHooks bool
	return cli.Program{
		Name: "kubesweep uninstall", Summary: "Removes what a manifest or a Helm release installed, in a safe order.",
		Examples: []string{
			"-f install.yaml --dry-run --tree # See what removing a manifest would take",
			"--release shop -n team-a --backup backups # Remove a Helm release, and keep a way back",
		},
		ClusterWide: true, NamespaceUsage: "the namespace of the release, or of the objects that name none",
		Input: cli.Input{Usage: "the manifest", Many: true, Optional: true, MaxBytes: 64 << 20, Reduce: func() []cli.File {
			if release != "" {
				return nil
			}
			return []cli.File{{Name: "manifest.json", Content: recipe.Manifest.Outline()}}
		}},
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&release, "release", "", "remove the Helm release of this `name` and its records, in place of -f")
			flags.BoolVar(&noHooks, "no-hooks", false, "remove a release that has delete hooks, without running them")
			flags.BoolVar(&recipe.IncludeClaims, "include-claims", false, "also delete the claims that its StatefulSets made")
			flags.BoolVar(&recipe.IncludeForeign, "include-foreign", false, "let the manifest's CRDs and Namespaces take along objects that it has not installed")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			if len(options.Namespaces) > 1 || options.Labels != "" {
				return nil, errors.New("the manifest says what to remove: give no --selector, and at most one -n")
			}
			recipe.Namespace = strings.Join(options.Namespaces, "")
			switch {
			case (release == "") == (len(options.Files) == 0):
				return nil, errors.New("give the manifest: -f FILE, or -f - for standard input; or else give --release NAME")
			case release == "" && noHooks:
				return nil, errors.New("--no-hooks needs --release")
			case release != "" && recipe.Namespace == "":
				return nil, errors.New("give the namespace of the release: -n NAMESPACE")
			case release != "":
				releases := recipes.Releases{IncludeClaims: recipe.IncludeClaims, IncludeForeign: recipe.IncludeForeign, NoHooks: noHooks}
				return releases.Sequence(recipe.Namespace, release)
			}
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
			if slices.ContainsFunc(report.Entries, isReleaseThatStays) {
				report.Errors = append(report.Errors, fmt.Errorf("release %s stays, for the reason in its entry: see also --no-hooks and --include-foreign", release))
			}
			return call.Print(report)
		},
	}
}

func isReleaseThatStays(entry cleanup.Entry) bool {
	return entry.Step == "release" && (entry.Outcome == cleanup.Kept || entry.Outcome == cleanup.Protected)
}
