package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
)

func restoreBackup() cli.Tool {
	var restore backup.Restore
	var keyFiles []string
	return cli.Tool{
		Name: "kubesweep restore", Summary: "Brings back what --backup saved, from a folder or one file of it. Never overwrites an object.",
		Arguments: "PATH [KIND/NAME ...]", Takes: cli.NamespaceFlag | cli.SelectorFlag | cli.DryRunFlag | cli.OutputFlag,
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&restore.RunName, "run", "", "only the run of this `name`, or latest (default: all runs)")
			flags.StringVar(&restore.ClusterName, "cluster", "", "of a backup of several contexts, the one of this `name`")
			flags.Var(cli.List(&keyFiles), "identity", "the `file` with the private age key that decrypts the Secrets; repeats")
		},
		Do: func(ctx context.Context, call cli.Invocation) error {
			if len(call.Args) == 0 {
				return cli.Usagef("give the backup's folder")
			}
			if call.ServerDryRun {
				return cli.Usagef("--dry-run=server cannot rehearse objects that depend on each other: use --dry-run")
			}
			for _, path := range keyFiles {
				identities, err := readIdentities(path)
				if err != nil {
					return err
				}
				restore.Identities = append(restore.Identities, identities...)
			}
			folder := call.Args[0]
			if info, err := os.Stat(folder); err != nil {
				return cli.Usagef("%w", err)
			} else if !info.IsDir() {
				folder, restore.File = filepath.Dir(folder), filepath.Base(folder)
			}
			restore.From, restore.Objects, restore.Namespaces, restore.Labels = os.DirFS(folder), call.Args[1:], call.Namespaces, call.Labels
			config, err := call.Config(ctx)
			if err != nil {
				return err
			}
			execute := restore.Run
			if call.DryRun {
				execute = restore.Plan
			}
			report, _ := execute(ctx, config) // it has the errors
			return call.Print(report)
		},
	}
}

// aroundLines is the space that a pasted key picks up.
var aroundLines = regexp.MustCompile(`(?m)^[ \t]+|[ \t\r]+$`)

// readIdentities repeats neither the path nor the content in an error, since either may be a key.
func readIdentities(path string) ([]age.Identity, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, cli.Usagef("--identity takes a key file, and this cannot be opened: %w", errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 1<<20))
	if err != nil {
		return nil, cli.Usagef("--identity: the file cannot be read: %w", errors.Unwrap(err))
	}
	identities, err := age.ParseIdentities(bytes.NewReader(aroundLines.ReplaceAll(text, nil)))
	if err != nil {
		return nil, cli.Usagef("--identity: the file is not as age-keygen writes it, with a line that starts with AGE-SECRET-KEY-")
	}
	return identities, nil
}
