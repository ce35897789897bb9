package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// backupFlags are --backup and the flags that go with it.
type backupFlags struct {
	folder     string
	recipients []string
	volumes    bool
	backup     backup.Backup
}

func (b *backupFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&b.folder, "backup", "", "save each object in this `folder` before it is deleted or changed; kubesweep restore brings it back")
	flags.StringArrayVar(&b.recipients, "backup-recipient", nil, "encrypt the saved objects to this public age `key`; repeats")
	flags.BoolVar(&b.backup.PlainSecrets, "backup-plain-secrets", false, "save Secrets unencrypted; without this or a recipient, they are not deleted")
	flags.Var(durationValue{&b.backup.Keep}, "backup-keep", "remove the folder's backups that are older than this, and free their volumes (default: keep all files, and volumes for 7d)")
	flags.BoolVar(&b.volumes, "backup-volumes", true, "set a volume that the deletion would destroy to Retain for a while; if that fails, its claim is not deleted")
}

func (b *backupFlags) validate(manifest *manifestFlags) error {
	switch {
	case b.folder == "" && (len(b.recipients) > 0 || b.backup.PlainSecrets || b.backup.Keep != 0 || !b.volumes):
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
			return Usagef("--backup-recipient takes a public key as age-keygen -y prints it, classic (age1…) or post-quantum (age1pq1…); SSH keys and those of plugins do not work")
		}
		b.backup.Recipients = append(b.backup.Recipients, parsed...)
	}
	b.backup.Store, b.backup.SkipVolumes = backup.Dir(b.folder), !b.volumes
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

// end closes the backup's run, and removes the earlier ones that had expired by a time, unless that is zero.
func (b *backupFlags) end(by time.Time) (run string, err error) {
	if run, err = b.backup.Close(); b.backup.Keep > 0 && !by.IsZero() {
		err = errors.Join(err, backup.Expire(b.backup.Store, by.Add(-b.backup.Keep)))
	}
	return run, err
}

// expiryAfter is zero after a refusal, which promises that nothing was changed.
func expiryAfter(report *cleanup.Report, by time.Time) time.Time {
	if exitCode(report.Err()) == exitUsage {
		return time.Time{}
	}
	return by
}

// finish says how to undo the run.
func (b *backupFlags) finish(stderr io.Writer, at route, to *commonFlags, report *cleanup.Report, began time.Time) {
	if b.folder == "" || report.DryRun {
		return
	}
	run, err := b.end(expiryAfter(report, began))
	if err != nil {
		report.Errors = append(report.Errors, fmt.Errorf("backup: %w", err))
	}
	if run == "" {
		return
	}
	var repeated []setting
	var leftOut []string
	for _, given := range to.given {
		switch {
		case given.isCredential():
			leftOut = append(leftOut, "the --"+given.name+" of this run")
		case given.kubectls && given.name == clientcmd.FlagClusterName: // restore has its own
			leftOut = append(leftOut, "a --context that has this run's cluster")
		default:
			repeated = append(repeated, given)
		}
	}
	for _, name := range to.contextNames() {
		words := append([]string{"restore", absolute(b.folder), "--run", run}, to.hintArgs(repeated, cmp.Or(name, b.backup.Context))...)
		if len(to.contextNames()) == 1 || slices.ContainsFunc(report.Entries, func(entry cleanup.Entry) bool { return entry.Cluster == name }) {
			fmt.Fprintf(stderr, "%s: to undo this run: %s %s\n", at.name, at.product(), Escape(phrase.Shell(words...)))
		}
	}
	if len(leftOut) > 0 {
		fmt.Fprintf(stderr, "%s: give it %s\n", at.name, strings.Join(leftOut, " and "))
	}
	if len(b.recipients) > 0 {
		fmt.Fprintf(stderr, "%s: the backup is encrypted, so add --identity KEY_FILE, or set %s to that file\n", at.name, IdentityVariable)
	}
}

// IdentityVariable names the key file of a restore that has no --identity.
const IdentityVariable = "KUBESWEEP_IDENTITY"

// describeVolumes has a line each for the volumes that a run has retained and freed.
func describeVolumes(report *cleanup.Report) (lines []string) {
	for _, freed := range []bool{false, true} {
		var names []string
		var size int64
		var until time.Time
		for _, volume := range report.Volumes {
			if volume.Freed == freed {
				names, size, until = append(names, volume.Name), size+volume.Bytes, evidence.Latest(until, volume.Until)
			}
		}
		storage := fmt.Sprintf("%s in %s (%s)", resource.NewQuantity(size, resource.BinarySI), phrase.Count(len(names), "volume"), Escape(phrase.Some(names)))
		switch {
		case len(names) == 0:
		case !freed:
			lines = append(lines, "The backup holds "+storage+" until "+until.UTC().Format(time.RFC3339)+".")
		case report.DryRun:
			lines = append(lines, "Earlier backups have expired, so the run would free "+storage+".")
		default:
			lines = append(lines, "Earlier backups have expired, which frees "+storage+".")
		}
	}
	return lines
}
