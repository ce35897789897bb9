package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Write describes a request that a [Target] is about to send.
type Write struct {
	// Cascade is set for a deletion or an eviction, and Patch for a JSON merge patch.
	Cascade     Cascade
	Patch       []byte
	Subresource string
	// Cluster is the name that a [Fleet] knows the cluster by. A [Saver] also gets its Origin.
	Cluster string
	Origin  Origin
	// Task is the rule's name, or else the pipeline's. Step is set in a [Sequence], and Reason is the verdict's.
	Task, Step, Reason string
	// PartOf is the object whose [Dismantle] makes the write, if any.
	PartOf types.UID

	// harmless is true for the run's own notes on an object: a warning, and a volume's retention.
	harmless bool
	// manager, if set, is the patch's field manager.
	manager string
}

// maxRounds bounds how often a write that does not go through is prepared, or its object judged, afresh.
const maxRounds = 5

// write is the only function that changes an object. Its order is fixed: protect, rehearse, save,
// retain, write. A warning comes before the saving, since the run calls no Deleter until that has run out.
//
// send returns the object, or nil if the object is gone.
func (t *Target) write(ctx context.Context, verb string, intent Write, send func(kubeapi.Write) (Object, error)) error {
	if t.result.err != nil || t.result.gone() {
		return t.result.err
	}
	ref, resource, subresource := t.item.ref, t.item.resource, intent.Subresource
	if t.result.err = t.pass.permit(grant{verb, subresourceOf(resource, subresource), ref.Namespace, ref.Name}); t.result.err != nil {
		return t.result.err
	}
	var object Object
	var err error
	for range maxRounds {
		var dependantsExpire time.Time
		if dependantsExpire, err = t.prepare(ctx, intent); err != nil {
			break
		}
		object, err = send(kubeapi.Write{
			Resource: resource, Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID, ResourceVersion: t.item.resourceVersion,
			Subresource: subresource, Whole: verb == verbPatch && subresource == "" && t.pass.wantsFull(resource), DryRun: t.dryRun,
			Manager: intent.manager, AnyVersion: t.pass.needs.byUID && t.result.conflicted,
			Expired: func() bool { return t.isPast(earliest(t.expires, dependantsExpire)) },
		})
		// If only the dependants got too old while the write waited, the verdict stands.
		if !errors.Is(err, kubeapi.ErrExpired) || errors.Is(err, kubeapi.ErrUncertain) || t.isPast(t.expires) || t.outages != t.pass.api.Outages() {
			break
		}
	}
	defer func() { t.takeBack = nil }()
	switch {
	case errors.Is(err, kubeapi.ErrAbsent):
		t.result.advance(foundGone)
	case err != nil:
		if t.result.err = err; len(t.takeBack) > 0 && t.surelyUnwritten(ctx, intent, err) {
			for _, takeBack := range slices.Backward(t.takeBack) {
				takeBack()
			}
		}
	case t.dryRun:
		t.result.advance(accepted)
	case object == nil:
		t.result.advance(removed)
	default:
		t.item = newItem(resource, object)
		t.result.version = t.item.resourceVersion
	}
	return t.result.err
}

// surelyUnwritten looks at the object too, since a proxy may have sent a write twice and shown only the second answer.
func (t *Target) surelyUnwritten(ctx context.Context, intent Write, err error) bool {
	if errors.Is(err, kubeapi.ErrUncertain) || t.result.uncertain {
		return false
	}
	live := t.reread(ctx)
	return live.err == nil && !live.gone() && (live.item.resourceVersion == t.item.resourceVersion || (intent.Cascade != "" && !live.item.terminating()))
}

// isPast reports whether evidence with that expiry, if there is any, has got too old.
func (t *Target) isPast(expires time.Time) bool {
	return !expires.IsZero() && (t.pass.clock.Now().After(expires) || t.outages != t.pass.api.Outages())
}

// prepare protects and saves what a write would take. It returns how long its look at the dependants lasts.
func (t *Target) prepare(ctx context.Context, intent Write) (expires time.Time, _ error) {
	if intent.harmless || (intent.Cascade != "" && t.item.terminating()) { // the second is not sent
		return expires, nil
	}
	how, err := t.pass.impactOf(ctx, t.item, intent)
	if err != nil {
		return expires, err
	}
	taken, verdict := t.pass.protect(ctx, t.item, how)
	if !verdict.IsMatch() {
		return expires, &guardError{verdict}
	}
	if t.dryRun {
		return taken.expires, t.retainVolumes(ctx, taken)
	}
	intent.Cluster, intent.Task, intent.Step, intent.Reason = t.cluster.name, t.task, t.step, t.verdict.Reason()
	if err := t.save(ctx, intent, taken, how); err != nil {
		return expires, err
	}
	if err := t.retainVolumes(ctx, taken); err != nil {
		return expires, err
	}
	for _, hook := range slices.Backward(t.before) {
		if err := hook(ctx, intent); err != nil {
			return expires, err
		}
	}
	return taken.expires, nil
}

// protect asks the guard about a write, both when the run decides and just before it writes.
func (p *Pass) protect(ctx context.Context, item Item, how impact) (*takings, Verdict) {
	if how == (impact{}) || (p.unguarded && len(p.needs.Savers) == 0) {
		return p.newTakings(ctx, plainGuard, item), Verdict{decision: match}
	}
	taken := p.takingsOf(ctx, plainGuard, item, how)
	if p.unguarded {
		return taken, Verdict{decision: match}
	}
	return taken, taken.guarded(false)
}

// guardError ends a Deleter whose write the guard has stopped. It is no failure.
type guardError struct{ verdict Verdict }

func (e *guardError) Error() string { return e.verdict.Reason() }
