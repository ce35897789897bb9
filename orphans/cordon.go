package orphans

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// StrandedCordon matches a Node that system-upgrade-controller cordoned and never uncordoned.
// Kubernetes does not record who set a cordon, so it asks for all of this:
//
//   - an upgrade Job for the Node is Complete, and had a cordon or drain step;
//   - the cordon began during that Job's run, and not before that step;
//   - the Node lacks that Job's hash, which the controller writes once it has uncordoned;
//   - the Node is Ready, and no upgrade of it is under way or has failed since;
//   - no annotation or taint shows that kured, an autoscaler or a maintenance tool holds the cordon.
//
// A Node whose upgrade has stalled is Unknown, since it may be half upgraded. Any other is kept.
// The reason says since when it is cordoned, what speaks for or against an upgrade, and which
// Pending Pods no other Node admits by affinity and taints.
type StrandedCordon struct {
	// Namespaces are those whose Jobs can prove an upgrade, since anyone can label a Job like one.
	// Nil stands for system-upgrade and cattle-system.
	Namespaces []string
}

// Needs implements [cleanup.Stage].
func (s StrandedCordon) Needs() (cleanup.Needs, error) {
	if s.Namespaces != nil && len(s.Namespaces) == 0 {
		return cleanup.Needs{}, errors.New("the list of upgrade namespaces is empty")
	}
	return cleanup.Needs{
		Whole: []cleanup.Resource{cleanup.Nodes},
		Lists: []cleanup.Read{everywhere(cleanup.Nodes), everywhere(cleanup.Pods), everywhere(cleanup.Jobs), everywhere(upgradePlans)},
	}, nil
}

func everywhere(resource cleanup.Resource) cleanup.Read {
	return cleanup.Read{Resource: resource, Whole: true, ClusterWide: true}
}

// Judge implements [cleanup.Predicate].
func (s StrandedCordon) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	node, isNode := item.Object().(*corev1.Node)
	if !isNode {
		return cleanup.Unknown("is a %s, and only Nodes are cordoned", item.Ref().Kind)
	}
	if !node.Spec.Unschedulable {
		return cleanup.Keep("is not cordoned")
	}
	since, dated := cordonedSince(node)
	report := describeCordon(pass.Now(), since, dated)

	waiting, err := cleanup.Evidence(ctx, pass, waitingKey{}, func(ctx context.Context) (map[string]sample, error) { return waitingPods(ctx, pass) })
	if err != nil {
		return cleanup.Unknown("%s; cannot tell which Pods wait for it: %v", report, err)
	}
	if pods := waiting[node.Name]; pods.count > 0 {
		report += fmt.Sprintf("; Pending with nowhere else to go: %s", pods)
	} else {
		report += "; no Pending Pod depends on it"
	}

	if program, sign := cordonHolder(node); program != "" {
		return cleanup.Keep("%s; %s holds the cordon, as the %s shows", report, program, sign)
	}

	upgrades, err := cleanup.Evidence(ctx, pass, upgradesKey{}, func(ctx context.Context) (upgradeIndex, error) { return indexUpgrades(ctx, pass) })
	if err != nil {
		return cleanup.Unknown("%s; cannot read its upgrades: %v", report, err)
	}
	history := upgrades.of(node)
	if stall := history.stall(pass.Now(), since); stall != "" {
		return cleanup.Unknown("%s; %s", report, stall)
	}
	trusted := s.Namespaces
	if trusted == nil {
		trusted = []string{"system-upgrade", "cattle-system"}
	}
	if !dated {
		since = time.Time{}
	}
	switch blame := history.blame(node, since, trusted); {
	case !blame.IsMatch():
		return cleanup.Keep("%s; %s", report, blame.Reason())
	case !kubeapi.IsReady(node):
		return cleanup.Keep("%s; %s, but the Node is not Ready", report, blame.Reason())
	default:
		return cleanup.Match("%s; %s", report, blame.Reason())
	}
}

// cordonedSince dates a cordon by its taint. The last write of whoever owns spec.unschedulable is
// only an upper bound, but it shows up a taint that was removed and came back with a new time.
func cordonedSince(node *corev1.Node) (since time.Time, dated bool) {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && kubeapi.IsSet(taint.TimeAdded.Time) {
			since, dated = taint.TimeAdded.Time, true
		}
	}
	for _, entry := range node.ManagedFields {
		if entry.Time == nil || entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			continue
		}
		if since.IsZero() || entry.Time.Time.Before(since) {
			since = entry.Time.Time
		}
	}
	return since, dated
}

func describeCordon(now, since time.Time, dated bool) string {
	if since.IsZero() {
		return "cordoned at an unrecorded time"
	}
	text := "cordoned since " + describeTime(now, since)
	if !dated {
		text += " or earlier"
	}
	return text
}

// Uncordon is the Deleter that makes a Node schedulable. It changes nothing but spec.unschedulable:
// Kubernetes then removes the taint. A Node that is not cordoned is kept.
func Uncordon() cleanup.Deleter { return cleanup.DryRunSafe(uncordon{}) }

type uncordon struct{}

func (uncordon) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Whole: []cleanup.Resource{cleanup.Nodes}, Patches: true, Applies: cleanup.Typed(cleanup.Nodes, func(_ context.Context, _ *cleanup.Pass, node *corev1.Node) cleanup.Verdict {
		if node.Spec.Unschedulable {
			return cleanup.Match("is unschedulable")
		}
		return cleanup.Keep("is not cordoned")
	})}, nil
}

func (uncordon) Delete(ctx context.Context, target *cleanup.Target) error {
	// In a chain with other Deleters, it is also handed what only they apply to.
	if node, isNode := target.Item().Object().(*corev1.Node); !isNode || !node.Spec.Unschedulable {
		return nil
	}
	return target.Patch(ctx, []byte(`{"spec":{"unschedulable":null}}`))
}
