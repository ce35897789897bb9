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
	var printRBAC bool
	return cli.Tool{
		Name: "kubesweep restore", Summary: "Brings back what --backup saved, from a folder or one file of it. Never overwrites an object.",
		Examples: []string{
			"backups --run latest --dry-run # See what the last run's undoing would bring back",
			"backups configmap/settings -n shop --identity key.txt # Bring back one object of an encrypted backup",
		},
		Arguments: "PATH [KIND/NAME ...]", Takes: cli.NamespaceFlag | cli.SelectorFlag | cli.DryRunFlag | cli.HTMLFlag,
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&restore.RunName, "run", "", "the run of this `name`, latest or all; needed if the folder has several and no object is named")
			flags.StringVar(&restore.ClusterName, "cluster", "", "of a backup of several contexts, the one of this `name`")
			flags.Var(cli.List(&keyFiles), "identity", "the `file` with the private age key that decrypts the backup; repeats (default: $"+cli.IdentityVariable+")")
			flags.BoolVar(&restore.OtherCluster, "other-cluster", false, "restore although the backup was made in another cluster")
			flags.BoolVar(&printRBAC, "print-rbac", false, "print the roles that restoring these objects needs, and contact no cluster")
		},
		Do: func(ctx context.Context, call cli.Invocation) error {
			var err error
			if restore.From, restore.File, err = openBackup(call.Args); err != nil {
				return err
			}
			if fromVariable := os.Getenv(cli.IdentityVariable); len(keyFiles) == 0 && fromVariable != "" {
				keyFiles = []string{fromVariable}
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
			if restore.Objects, restore.Namespaces, restore.Labels = call.Args[1:], call.Namespaces, call.Labels; printRBAC {
				permissions, err := restore.Permissions()
				roles, encodeErr := permissions.YAML("kubesweep-restore")
				_, writeErr := io.WriteString(call.Out, roles)
				return errors.Join(err, encodeErr, writeErr)
			}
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

// openBackup takes the first argument, which is a folder or one file of it.
func openBackup(args []string) (folder backup.Dir, file string, _ error) {
	if len(args) == 0 {
		return "", "", cli.Usagef("give the backup's folder")
	}
	switch info, err := os.Stat(args[0]); {
	case err != nil:
		return "", "", cli.Usagef("%w", err)
	case info.IsDir():
		return backup.Dir(args[0]), "", nil
	}
	return backup.Dir(filepath.Dir(args[0])), filepath.Base(args[0]), nil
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
