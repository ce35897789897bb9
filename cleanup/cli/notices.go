package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
)

const (
	webhookVariable               = "KUBESWEEP_WEBHOOK_URL"
	notifyWarnings, notifySummary = "warnings", "summary"
)

// noticeFlags are --warn and the webhook's. No error repeats their values, among which someone may
// have put the address.
type noticeFlags struct {
	period                            time.Duration
	ahead                             bool
	notify                            []string
	format, urlFile, secret, ownerKey string
	webhook                           cleanup.Webhook
}

func (n *noticeFlags) declare(flags *pflag.FlagSet, p Program) {
	if p.CanWarn {
		flags.Var(durationValue{&n.period}, "warn", "first warn with an Event and an annotation, and delete only this much later")
		flags.BoolVar(&n.ahead, "warn-ahead", false, "give the warning of --warn that long before an object expires, so that it still goes on time")
	}
	flags.Var(&listValue[string]{into: &n.notify}, "notify", "what to post to the webhook at $"+webhookVariable+": warnings, summary or both")
	flags.StringVar(&n.format, "webhook-format", "", "the `form` of the webhook's messages: json (default) or slack")
	flags.StringVar(&n.urlFile, "webhook-url-file", "", "a `file` that holds the webhook's address")
	flags.StringVar(&n.secret, "webhook-secret", "", "for --print-manifest, the Secret that holds the address, as `name[:key]`; the key is url by default")
	flags.StringVar(&n.ownerKey, "owner-key", "", "the `key` of the label or annotation that names an owner, on the object or else on its namespace; warnings are posted by owner")
}

func (n *noticeFlags) validate(forManifest bool) error {
	name, key := n.secretKey()
	switch {
	case n.ahead && n.period == 0:
		return Usagef("--warn-ahead needs the period of --warn")
	case n.ownerKey != "" && len(validation.IsQualifiedName(n.ownerKey)) > 0:
		return Usagef("--owner-key takes the key of a label or annotation")
	case len(n.notify) == 0 && n.format+n.urlFile+n.secret != "":
		return Usagef("say what to post to the webhook: --notify warnings, summary or both")
	case len(n.notify) == 0:
	case slices.ContainsFunc(n.notify, func(what string) bool { return what != notifyWarnings && what != notifySummary }):
		return Usagef("--notify takes warnings, summary or both; the address goes in $%s or --webhook-url-file", webhookVariable)
	case !slices.Contains([]string{"", "json", "slack"}, n.format):
		return Usagef("--webhook-format takes json or slack")
	case !forManifest && n.secret != "":
		return Usagef("--webhook-secret goes with --print-manifest")
	case forManifest && (n.urlFile != "" || len(validation.IsDNS1123Subdomain(name))+len(validation.IsConfigMapKey(key)) > 0):
		return Usagef("a manifest takes the webhook's address from a Secret: give --webhook-secret NAME[:KEY], and no --webhook-url-file")
	}
	return nil
}

func (n *noticeFlags) secretKey() (name, key string) {
	name, key, _ = strings.Cut(n.secret, ":")
	return name, cmp.Or(key, "url")
}

// loadAddress is for a run. Printing its roles or manifest needs no address.
func (n *noticeFlags) loadAddress(ctx context.Context) error {
	if len(n.notify) == 0 {
		return nil
	}
	address := os.Getenv(webhookVariable)
	if n.urlFile != "" {
		file, err := untilDone(ctx, "--webhook-url-file", func() (File, error) {
			file, err := readFile(n.urlFile, nil, 1<<16)
			if withPath, ok := errors.AsType[*fs.PathError](err); ok {
				err = withPath.Err
			}
			return file, err
		})
		if err != nil {
			return err
		}
		address = string(file.Content)
	}
	n.webhook = cleanup.Webhook{URL: strings.TrimSpace(address), Slack: n.format == "slack"}
	if n.webhook.URL == "" {
		return Usagef("--notify needs the webhook's address, in $%s or --webhook-url-file", webhookVariable)
	}
	return n.webhook.Validate()
}

// applyNotices gives a task its warning period, and sends any warnings to the webhook.
func (f *commonFlags) applyNotices(task cleanup.Task, name string) (cleanup.Task, error) {
	notices, warns := &f.notices, false
	notify := slices.Contains(notices.notify, notifyWarnings)
	task = task.Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
		if notices.period > 0 {
			p.Deleter = f.warning(name, p.Deleter)
		}
		if needs, _ := p.Deleter.Needs(); needs.Warn != nil { // the task is validated afterwards
			p.Deleter, warns = flagged{p.Deleter, f}, true
		}
		return p
	})
	if notify && !warns {
		return nil, Usagef("--notify warnings: nothing has a warning period")
	}
	return task, nil
}

// flagged puts -l and the webhook into the Warn of the Deleter that it wraps.
type flagged struct {
	cleanup.Deleter
	flags *commonFlags
}

func (f flagged) Needs() (cleanup.Needs, error) {
	needs, err := f.Deleter.Needs()
	if err != nil {
		return needs, err
	}
	warn, notices := *needs.Warn, &f.flags.notices
	if notices.period == 0 {
		warn.Labels = cmp.Or(strings.Join(f.flags.selectors, ","), warn.Labels)
	}
	if slices.Contains(notices.notify, notifyWarnings) {
		warn.Notify = func(ctx context.Context, owner string, warnings []cleanup.Entry) error {
			return notices.webhook.Notify(ctx, owner, warnings) // whose address is loaded later
		}
	}
	needs.Warn = &warn
	return needs, nil
}

// warning is void if the program's own flags change. Each label selector has its own annotation,
// since a run withdraws its warnings from the objects that it does not select.
func (f *commonFlags) warning(name string, deleter cleanup.Deleter) cleanup.Warn {
	digest := func(words []string) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(words))))
		return fmt.Sprintf("%x", sum[:4])
	}
	var own []string
	for _, given := range f.given {
		if given.own {
			own = append(own, given.arg())
		}
	}
	if len(f.selectors) > 0 {
		name += "-" + digest(f.selectors)
	}
	return cleanup.Warn{Name: name, Revision: digest(own), Period: f.notices.period, Ahead: f.notices.ahead, Deleter: deleter}
}

// summarize also tells of a run that has timed out.
func (n *noticeFlags) summarize(ctx context.Context, report *cleanup.Report) error {
	if !slices.Contains(n.notify, notifySummary) || report.DryRun {
		return nil
	}
	if err := n.webhook.Summarize(context.WithoutCancel(ctx), report); err != nil {
		return fmt.Errorf("the summary was not delivered: %w", err)
	}
	return nil
}

// addSecret has a Job's Pod take the address from the Secret.
func (n *noticeFlags) addSecret(spec *job.Spec) {
	if n.secret == "" {
		return
	}
	name, key := n.secretKey()
	customize(spec, func(pod *corev1.PodSpec) {
		pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: webhookVariable, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key},
		}})
	})
}
