package cli

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/pflag"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// backupFlags are --backup and the flags that go with it.
type backupFlags struct {
	folder     string
	recipients []string
	keep       time.Duration
	backup     backup.Backup
}

func (b *backupFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&b.folder, "backup", "", "save each object in this `folder` before it is deleted or changed; kubesweep restore brings it back")
	flags.StringArrayVar(&b.recipients, "backup-recipient", nil, "encrypt saved Secrets to this public age `key`; repeats")
	flags.BoolVar(&b.backup.PlainSecrets, "backup-plain-secrets", false, "save Secrets unencrypted; without this or a recipient, they are not deleted")
	flags.Var(durationValue{&b.keep}, "backup-keep", "remove the folder's backups that are older than this (default: keep all)")
}

func (b *backupFlags) validate(manifest *manifestFlags) error {
	switch {
	case b.folder == "" && (len(b.recipients) > 0 || b.backup.PlainSecrets || b.keep != 0):
		return Usagef("say where to save: --backup FOLDER")
	case b.folder == "":
		return nil
	case len(b.recipients) > 0 && b.backup.PlainSecrets:
		return Usagef("give --backup-recipient or --backup-plain-secrets, not both")
	case manifest.requested() && !b.isOn(manifest.spec.Claims):
		return Usagef("the backup would be lost with the Pod: give --backup an absolute path, and --mount-claim CLAIM:PATH")
	}
	for _, key := range b.recipients {
		parsed, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(key)))
		if err != nil { // it may quote a private key
			return Usagef("--backup-recipient takes a public key, which starts with age1: age-keygen -y prints it")
		}
		b.backup.Recipients = append(b.backup.Recipients, parsed...)
	}
	b.backup.Store = backup.Dir(b.folder)
	return nil
}

func (b *backupFlags) isOn(claims map[string]string) bool {
	for mount := range claims {
		if strings.HasPrefix(path.Clean(b.folder)+"/", path.Clean(mount)+"/") {
			return true
		}
	}
	return false
}

// finish says how to undo the run.
func (b *backupFlags) finish(stderr io.Writer, name string, report *cleanup.Report, began time.Time) {
	if b.folder == "" || report.DryRun {
		return
	}
	run, err := b.backup.Close()
	if b.keep > 0 && exitCode(report.Err()) != exitUsage { // which promises that nothing was changed
		err = errors.Join(err, backup.Expire(b.backup.Store, began.Add(-b.keep)))
	}
	if err != nil {
		report.Errors = append(report.Errors, fmt.Errorf("backup: %w", err))
	}
	if run != "" {
		fmt.Fprintf(stderr, "%s: to undo this run: kubesweep restore %s --run %s\n", name, Escape(phrase.Shell(b.folder)), run)
	}
}
