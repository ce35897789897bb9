package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	warningPrefix  = "warning.kubesweep.io/"
	warningVersion = 1
	howToKeep      = "to keep it, add the label " + KeepMark + "=true"
)

// Warn is a Deleter that gives notice. At an object's first match it records an Event and the
// annotation warning.kubesweep.io/NAME, and the outcome is [Warned]. None of the pipeline's
// Deleters, inside the Warn or around it, acts unless the object still matches after the whole period.
//
// A run that finds the object kept or protected removes the annotation. So the pipeline must see
// such objects: it takes a label selector in its Predicate, not in its Selector. An annotation that
// was copied from another object does not count. A [Sequence] cannot warn.
type Warn struct {
	// Name tells this pipeline's warnings from others', such as "stale-previews". It is required.
	Name string
	// Revision stands for the pipeline's conditions. If it changes, objects are warned afresh.
	Revision string
	// Period and Deleter are required.
	Period  time.Duration
	Deleter Deleter

	// Notify, if set, is given the new warnings first, by owner and up to 100 at a time. Those for
	// which it fails are not recorded, so their period does not start. See [Webhook.Notify].
	Notify func(ctx context.Context, owner string, warnings []Entry) error
	// OwnerKey is the label or annotation whose value is an object's owner.
	OwnerKey string
}

// warning is the annotation's value.
type warning struct {
	Version  int       `json:"version"`
	UID      types.UID `json:"uid"`
	Revision string    `json:"revision,omitempty"`
	Warned   time.Time `json:"warned"`
	Due      time.Time `json:"due"`
	Note     string    `json:"note"`
}

// Needs implements [Stage].
func (w Warn) Needs() (Needs, error) {
	needs, err := NeedsOf(w.Deleter)
	switch {
	case err != nil:
	case w.Period <= 0 || needs.Warn != nil:
		err = errors.New("a Warn needs a positive Period, and cannot wrap another")
	case len(validation.IsQualifiedName(w.key())) > 0:
		err = fmt.Errorf("the warning's name %q: use 1 to 63 letters, digits and inner '-', '_' or '.'", w.Name)
	case w.OwnerKey != "":
		err = validateKey(w.OwnerKey)
	}
	needs.Warn = &w
	return needs, err
}

func (w Warn) key() string { return warningPrefix + w.Name }

// recorded returns the object's own warning, unless it is unreadable or of an unknown version.
func (w Warn) recorded(item Item) (found warning, ok bool) {
	text, ok := item.object.GetAnnotations()[w.key()]
	return found, ok && json.Unmarshal([]byte(text), &found) == nil && found.Version == warningVersion && found.UID == item.ref.UID
}

// due returns when a valid warning runs out, or zero. If the Period has changed since, the later time applies.
func (w Warn) due(item Item) time.Time {
	found, ok := w.recorded(item)
	if !ok || found.Revision != w.Revision || !kubeapi.IsSet(found.Warned) {
		return time.Time{}
	}
	return later(found.Due, found.Warned.Add(w.Period))
}

func (w Warn) ownerOf(item Item) string {
	return cmp.Or(item.object.GetLabels()[w.OwnerKey], item.object.GetAnnotations()[w.OwnerKey])
}

func describeDue(due time.Time) string {
	return "due at " + due.UTC().Format(time.RFC3339) + "; " + howToKeep
}

// Delete implements [Deleter]. The run calls it once the period has passed.
func (w Warn) Delete(ctx context.Context, target *Target) error {
	if target.pass.needs.Warn == nil {
		return errUndeclared("Warn")
	}
	return target.call(ctx, w.Deleter)
}

// give tells people first, so that the annotation proves that they were told.
func (w Warn) give(ctx context.Context, target *Target) (err error) {
	item, result, now := target.item, target.result, target.pass.liveNow()
	reason := joinNotes(target.verdict.Reason(), describeDue(now.Add(w.Period)))
	if w.Notify != nil && !result.notified && !target.dryRun {
		if err := w.Notify(ctx, w.ownerOf(item), []Entry{{Ref: item.ref, Outcome: Warned, Reason: reason}}); err != nil {
			return fmt.Errorf("%w: %w", errNotDelivered, err)
		}
		result.notified = true
	}
	if result.announced.IsZero() {
		if result.announced, err = target.pass.api.CreateEvent(ctx, warningEvent(item.ref, reason), target.dryRun); err != nil {
			return err
		}
	}
	now = target.pass.liveNow()
	if _, isReal := target.pass.clock.(clock.RealClock); isReal { // a slow clock must not shorten the period
		now = later(now, result.announced)
	}
	now = now.UTC().Truncate(time.Second).Add(time.Second)
	due := now.Add(w.Period)
	text, err := json.Marshal(warning{warningVersion, item.ref.UID, w.Revision, now, due, howToKeep})
	if err == nil {
		err = w.record(ctx, target, new(string(text)))
	}
	if err != nil || result.gone() {
		return err
	}
	if !target.dryRun {
		result.advance(warned)
	}
	return &notYet{after: due.Sub(target.pass.liveNow()), reason: describeDue(due)}
}

var errNotDelivered = errors.New("the warning was not delivered, so its period has not started")

// record sets the annotation, or with nil withdraws the warning.
func (w Warn) record(ctx context.Context, target *Target, text *string) error {
	return target.patch(ctx, Write{Patch: metadataPatch{Annotations: map[string]*string{w.key(): text}}.encode(), harmless: true})
}

func warningEvent(about Ref, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault), GenerateName: "kubesweep-"},
		InvolvedObject: about.objectReference(), Source: corev1.EventSource{Component: "kubesweep"},
		Type: corev1.EventTypeWarning, Reason: "CleanupScheduled", Message: eventNote(message),
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
}
