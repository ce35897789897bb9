package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
)

const notifyWarnings, notifySummary = "warnings", "summary"

// noticeFlags are --warn and the webhook's. No error repeats their values, among which someone may
// have put the address.
type noticeFlags struct {
	period                        time.Duration
	ahead                         bool
	notify                        []string
	format, ownerKey, clusterName string
	address                       secretAddress
	webhook                       cleanup.Webhook
}

func (n *noticeFlags) declare(flags *pflag.FlagSet, p Program) {
	if p.CanWarn {
		flags.Var(durationValue{&n.period}, "warn", "first warn with an Event and an annotation, and delete only this much later")
		flags.BoolVar(&n.ahead, "warn-ahead", false, "give the warning of --warn that long before an object expires, so that it still goes on time")
	}
	flags.Var(&listValue[string]{into: &n.notify}, "notify", "what to post to the webhook at $KUBESWEEP_WEBHOOK_URL: warnings, summary or both")
	flags.StringVar(&n.format, "webhook-format", "", "the `form` of the webhook's messages: json (default) or slack")
	n.address.declare(flags, "webhook")
	flags.StringVar(&n.ownerKey, "owner-key", "", "the `key` of the label or annotation that names an owner, on the object or else on its namespace; warnings are posted by owner")
	flags.StringVar(&n.clusterName, "cluster-name", "", "the cluster's `name` in messages and pushed metrics (default: the context's; a Pod has none)")
}

func (n *noticeFlags) validate(f *commonFlags) error {
	switch {
	case n.ahead && n.period == 0:
		return Usagef("--warn-ahead needs the period of --warn")
	case n.ownerKey != "" && len(validation.IsQualifiedName(n.ownerKey)) > 0:
		return Usagef("--owner-key takes the key of a label or annotation")
	case n.clusterName != "" && len(f.contextNames()) > 1:
		return Usagef("--cluster-name is for one cluster: several go by the names of their contexts")
	case len(n.notify) == 0 && (n.format != "" || n.address.given()):
		return Usagef("say what to post to the webhook: --notify warnings, summary or both")
	case len(n.notify) == 0:
		return nil
	case slices.ContainsFunc(n.notify, func(what string) bool { return what != notifyWarnings && what != notifySummary }):
		return Usagef("--notify takes warnings, summary or both; the address goes in %s", n.address.places())
	case !slices.Contains([]string{"", "json", "slack"}, n.format):
		return Usagef("--webhook-format takes json or slack")
	}
	return n.address.validate(f.manifest.requested())
}

// clusterNames has a name for each of contextNames. In a Pod it is empty, unless one was given.
func (f *commonFlags) clusterNames() []string {
	if names := f.contextNames(); len(names) > 1 {
		return names
	}
	return []string{cmp.Or(f.notices.clusterName, f.onlyContext())}
}

func (n *noticeFlags) loadAddress(ctx context.Context, f *commonFlags) error {
	if len(n.notify) == 0 {
		return nil
	}
	address, err := n.address.load(ctx, "--notify")
	n.webhook = cleanup.Webhook{URL: address, Slack: n.format == "slack", Cluster: strings.Join(f.clusterNames(), ", ")}
	return cmp.Or(err, n.webhook.Validate())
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
