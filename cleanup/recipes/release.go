package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// Releases removes Helm releases whose records are Secrets: first what each installed, as an [Uninstall]
// does, and last its records. The newest record stands for the release: it has the release's entry,
// keep marks and warning.
//
// It runs no hooks. A release is kept if it has a delete hook, if it is pending, or if something
// would install it again, as Flux, Fleet and k3s do.
type Releases struct {
	// IncludeClaims and IncludeForeign are those of an [Uninstall].
	IncludeClaims, IncludeForeign bool
	// NoHooks removes a release that has delete hooks.
	NoHooks bool
	// IncludeGitOps removes a release that something would install again.
	IncludeGitOps bool
	// Timeout bounds the removal of one release. If zero, it is 10 minutes in a Pipeline, and a
	// Sequence needs a deadline.
	Timeout time.Duration
}

// Pipeline removes the releases in a scope that a predicate matches, which sees each as a [*Release]
// of [HelmReleases]. One that has installed something outside the scope is protected.
func (r Releases) Pipeline(scope cleanup.Scope, predicate cleanup.Predicate) cleanup.Pipeline {
	r.Timeout = cmp.Or(r.Timeout, 10*time.Minute)
	return r.pipeline(scope, records{}, cleanup.All(predicate, cleanup.PredicateFunc(notRestored)))
}

// Sequence removes one release, wherever its objects are. It refuses if there is none of that name.
func (r Releases) Sequence(namespace, name string) (cleanup.Sequence, error) {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 || namespace == "" {
		return cleanup.Sequence{}, fmt.Errorf("%.64q in namespace %q does not name a release", name, namespace)
	}
	of := records{namespace, name}
	exists := of.precondition(func(history []revision) cleanup.Verdict {
		if len(history) == 0 {
			return cleanup.Keep("there is no Helm release %s in namespace %s", name, namespace)
		}
		return cleanup.Match("the release exists")
	})
	pipeline := r.pipeline(cleanup.WholeCluster().Including(kubeapi.SystemNamespaces()...), of, cleanup.PredicateFunc(isRelease))
	return cleanup.Sequence{Preconditions: []cleanup.Precondition{exists}, Steps: []cleanup.Step{{Name: "release", Pipeline: pipeline, Timeout: r.Timeout}}}, nil
}

func (r Releases) pipeline(scope cleanup.Scope, of records, predicate cleanup.Predicate) cleanup.Pipeline {
	const atOnce = 4 // each has workers for its own objects
	remover := releaseRemover{r, newUnpacking()}
	return cleanup.Pipeline{
		Scope: scope, Selector: of, Predicate: remover.view(of).Where(predicate), Workers: atOnce,
		Deleter: cleanup.Dismantle{Parts: remover.parts, Timeout: r.Timeout, Deleter: cleanup.Delete{Cascade: cleanup.Background}},
	}
}

func isRelease(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	return cleanup.Match("stands for Helm release %s", item.Ref().Name)
}

// notRestored covers what the pipeline's own hold does not: a restore that has not reached the newest
// record yet, and an upgrade since, in which Helm hands on a record's labels and not its annotations.
func notRestored(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	labels := item.Object().GetLabels()
	if labels["status"] == "superseded" {
		return cleanup.Protect("the newest record of Helm release %s is missing", item.Ref().Name)
	}
	if value, held := labels[undo.HeldLabel]; held && value != "false" && item.Object().GetAnnotations()[undo.RestoredKey] == "" {
		return cleanup.Protect("Helm release %s was restored, and is held until its label %s is removed", item.Ref().Name, undo.HeldLabel)
	}
	return isRelease(ctx, pass, item)
}

func (r records) precondition(check func([]revision) cleanup.Verdict) cleanup.Precondition {
	return cleanup.Precondition{
		Scope: cleanup.In(r.namespace), Needs: cleanup.Needs{Lists: []cleanup.Read{r.read()}},
		Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
			history, err := r.history(ctx, pass)
			if err != nil {
				return cleanup.Unknown("%v", err)
			}
			return check(history)
		},
	}
}

type releaseRemover struct {
	Releases
	unpacking
}

// parts is the removal of all but a release's newest record.
func (r releaseRemover) parts(ctx context.Context, pass *cleanup.Pass, newest cleanup.Item) (sequence cleanup.Sequence, _ cleanup.Verdict) {
	record, _ := managed.AsHelmRecord(newest.Object()) // the Selector yields no others
	of := records{newest.Ref().Namespace, record.Release}
	unchanged := func(history []revision) cleanup.Verdict {
		if len(history) == 0 || history[0].Ref() != newest.Ref() {
			return cleanup.Keep("the release has changed since it was judged")
		}
		return cleanup.Match("the release is as it was judged")
	}
	history, err := of.history(ctx, pass)
	if err != nil {
		return sequence, cleanup.Unknown("%v", err)
	}
	if verdict := unchanged(history); !verdict.IsMatch() {
		return sequence, verdict
	}
	uninstall := Uninstall{Namespace: of.namespace, Release: of.release, IncludeClaims: r.IncludeClaims, IncludeForeign: r.IncludeForeign}
	if verdict := r.gather(ctx, pass, history, &uninstall.Manifest); !verdict.IsMatch() {
		return sequence, verdict
	}
	if len(uninstall.Manifest.members) > 0 {
		if sequence, err = uninstall.Sequence(); err != nil {
			return sequence, cleanup.Unknown("%v", err)
		}
		sequence = narrowed(sequence, pass, uninstall)
	}
	sequence.Preconditions = append(sequence.Preconditions, of.precondition(unchanged))
	sequence.Steps = append(sequence.Steps, of.olderThan(record.Revision))
	return sequence, cleanup.Match("can be removed")
}

// gather reads the manifests back to the last one that was deployed, whose objects a failed upgrade leaves in place.
func (r releaseRemover) gather(ctx context.Context, pass *cleanup.Pass, history []revision, into *Manifest) cleanup.Verdict {
	verdict, budget := cleanup.Match(""), maxRecordBytes
	for i, record := range history {
		if record.Status == "uninstalled" { // with --keep-history: what is left was meant to stay
			break
		}
		if i > 0 && record.Status == "superseded" {
			continue
		}
		err := r.read(ctx, pass, record.Ref(), budget, func(body *recordBody) error {
			if budget -= body.size; i == 0 {
				verdict = r.mayRemove(ctx, pass, record, body)
			}
			if verdict.IsMatch() && into.Add(strings.NewReader(body.Manifest)) != nil {
				return errors.New("has a manifest that is malformed, or past the limits")
			}
			return nil
		})
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		if !verdict.IsMatch() || record.Status == "deployed" {
			break
		}
	}
	return verdict
}

func (r releaseRemover) mayRemove(ctx context.Context, pass *cleanup.Pass, newest revision, body *recordBody) cleanup.Verdict {
	if strings.HasPrefix(newest.Status, "pending") {
		return cleanup.Keep("it is %s, so Helm may be at work on it", newest.Status)
	}
	if hooks := body.deleteHooks(); len(hooks) > 0 && !r.NoHooks {
		return cleanup.Keep("it has a delete hook, which only Helm runs: %s", phrase.Some(hooks))
	}
	if r.IncludeGitOps {
		return cleanup.Match("")
	}
	chart, err := helmChartOf(ctx, pass, types.NamespacedName{Namespace: newest.Ref().Namespace, Name: newest.Release})
	if manager := cmp.Or(chart, body.manager()); manager != "" {
		return cleanup.Keep("%s would install it again", manager)
	} else if err != nil {
		return cleanup.Unknown("cannot tell whether a HelmChart would install it again: %v", err)
	}
	return cleanup.Match("")
}

// olderThan is the step that deletes the earlier records. A keep mark on one keeps the release.
func (r records) olderThan(newest int) cleanup.Step {
	isOlder := cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if record, ok := managed.AsHelmRecord(item.Object()); ok && record.Revision < newest {
			return cleanup.Match("is an earlier record of Helm release %s", r.release)
		}
		return cleanup.Keep("is no earlier record")
	})
	read := r.read()
	return cleanup.Step{Name: "history", Pipeline: cleanup.Pipeline{
		Scope: cleanup.In(r.namespace), Selector: cleanup.Query{Resource: read.Resource, Labels: read.Labels, Fields: read.Fields},
		Predicate: isOlder, Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}}
}

// narrowed confines an uninstall to its manifest's namespaces if the cluster says that all its kinds are
// namespaced. So a custom resource does not make a release need cluster-wide rights.
func narrowed(sequence cleanup.Sequence, pass *cleanup.Pass, uninstall Uninstall) cleanup.Sequence {
	var namespaces []string
	for _, object := range uninstall.Manifest.members {
		served, err := pass.ResolveKind(object.groupKind().WithVersion(""))
		if !served.Namespaced && !errors.Is(err, cleanup.ErrNotServed) {
			return sequence
		}
		namespaces = append(namespaces, cmp.Or(object.Metadata.Namespace, uninstall.Namespace))
	}
	scope := cleanup.In(slices.Compact(namespaces)...)
	for i := range sequence.Steps {
		sequence.Steps[i].Pipeline.Scope = scope
	}
	for i := range sequence.Preconditions {
		sequence.Preconditions[i].Scope = scope
	}
	return sequence
}
