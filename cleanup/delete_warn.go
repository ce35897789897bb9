package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/phrase"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
)

// Warn is a Deleter that gives notice. At an object's first match it records an Event and the
// annotation warning.kubesweep.io/NAME, and the outcome is [Warned]. None of the pipeline's
// Deleters, inside the Warn or around it, acts unless the object still matches after the whole period.
//
// A run that finds that the object no longer matches, or is protected, removes the annotation. So the pipeline
// must see such objects: it takes a label selector in its Predicate, not in its Selector. An annotation
// that was copied from another object, or put back after its removal, does not count. A [Sequence] cannot warn.
type Warn struct {
	// Name tells this pipeline's warnings from others', such as "stale-previews". It is required.
	Name string
	// Revision stands for the pipeline's conditions. If it changes, objects are warned afresh.
	Revision string
	// Period and Deleter are required.
	Period  time.Duration
	Deleter Deleter
	// Ahead warns of a fixed expiry one Period before it, so that the object still goes on time.
	// Otherwise the period starts when the object matches.
	Ahead bool
	// Labels is the label selector by which the Predicate takes a share of the objects, if other runs
	// with this Name take the rest. Their warnings are then left alone.
	Labels string

	// Notify, if set, is given the new warnings first, by [Entry.Owner] and up to 100 at a time. Those for
	// which it fails are not recorded, so their period does not start. See [Webhook.Notify] and [UndeliveredError].
	Notify func(ctx context.Context, owner string, warnings []Entry) error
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
	case w.Labels != "":
		_, err = parseLabels(w.Labels)
	}
	needs.Warn = &w
	return needs, err
}

func describeDue(due time.Time) string { return "due at " + due.UTC().Format(time.RFC3339) }

// howToPostpone is a command that the object's owners may run. A Namespace's tenants may not label
// it, but the guard lets a mark on anything in it count.
func howToPostpone(ref Ref, due time.Time, guarded bool) string {
	const aWeek = 7
	kind := ref.groupKind()
	object, namespace := strings.ToLower(kind.String())+"/"+ref.Name, ref.Namespace
	if guarded && owners.Ref(ref).IsNamespace() {
		object, namespace = "serviceaccount/default", ref.Name
	}
	words := []string{"label", "--overwrite", object, KeepUntilMark + "=" + due.UTC().AddDate(0, 0, aWeek).Format(time.DateOnly)}
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	return "to keep it for another week, run: kubectl " + phrase.Shell(words...)
}

func howToKeep(ref Ref, guarded bool) string {
	if guarded && owners.Ref(ref).IsNamespace() {
		return "to keep it, give anything in it the label " + KeepMark + "=true"
	}
	return "to keep it, add the label " + KeepMark + "=true"
}

// notice is what owners are told. The due time leads, since an Event's text may be cut.
func (p *Pass) notice(ref Ref, verdict Verdict, due time.Time) string {
	return joinNotes(describeDue(due), howToPostpone(ref, due, !p.unguarded), verdict.Reason())
}

// Delete implements [Deleter]. The run calls it once the period has passed.
func (w Warn) Delete(ctx context.Context, target *Target) error {
	if target.pass.needs.Warn == nil {
		return errUndeclared("Warn")
	}
	return target.call(ctx, w.Deleter)
}

// give tells people first, so that the annotation proves that they were told.
func (w Warn) give(ctx context.Context, target *Target, notice Entry, notBefore time.Time) (err error) {
	item, result := target.item, target.result
	if w.Notify != nil && !result.notified && !target.dryRun {
		if err := w.Notify(ctx, notice.Owner, []Entry{notice}); err != nil {
			return fmt.Errorf("%w: %w", errNotDelivered, err)
		}
		result.notified = true
	}
	if result.announced.IsZero() {
		if result.announced, err = target.pass.api.CreateEvent(ctx, warningEvent(item.ref, notice.Reason), target.dryRun); err != nil {
			return err
		}
	}
	now := target.pass.liveNow()
	if _, isReal := target.pass.clock.(clock.RealClock); isReal { // a slow clock must not shorten the period
		now = later(now, result.announced)
	}
	now = now.UTC().Truncate(time.Second).Add(time.Second)
	due := later(now.Add(w.Period), notBefore)
	given := warning{
		Version: warningVersion, UID: item.ref.UID, Revision: w.Revision, Selector: w.Labels, Warned: now, Due: due.UTC().Format(time.RFC3339Nano),
		Note: howToPostpone(item.ref, due, !target.pass.unguarded),
	}
	if given.Check = given.checksumOfWarned(); !w.recorded(item).postponedTo(w.Period, now).Equal(due) { // someone's postponement stays theirs
		given.Check = given.checksum()
	}
	if err = w.record(ctx, target, &given); err != nil || result.gone() {
		return err
	}
	if !target.dryRun {
		result.advance(warned)
	}
	return &notYet{after: due.Sub(target.pass.liveNow()), reason: joinNotes(describeDue(due), howToKeep(item.ref, !target.pass.unguarded))}
}

var errNotDelivered = errors.New("the warning was not delivered, so its period has not started")

// withdraw removes a warning. A due time that someone has put off stays, for the next one.
func (w Warn) withdraw(ctx context.Context, target *Target) error {
	found := w.recorded(target.item)
	if found.postponedTo(w.Period, target.pass.liveNow()).IsZero() {
		return w.record(ctx, target, nil)
	}
	return w.record(ctx, target, &warning{Version: warningVersion, UID: found.UID, Selector: found.Selector, Due: found.Due, Note: "withdrawn"})
}

func (w Warn) record(ctx context.Context, target *Target, given *warning) error {
	var text *string
	if given != nil {
		document, err := json.Marshal(given)
		if err != nil {
			return err
		}
		text = new(string(document))
	}
	return target.patch(ctx, Write{Patch: metadataPatch{Annotations: map[string]*string{w.key(): text}}.encode(), harmless: true, manager: warningManager})
}

// warningEvent puts a Namespace's Event inside it, where its tenants can see it.
func warningEvent(about Ref, message string) *corev1.Event {
	if owners.Ref(about).IsNamespace() {
		about.Namespace = about.Name
	}
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault), GenerateName: "kubesweep-"},
		InvolvedObject: about.objectReference(), Source: corev1.EventSource{Component: "kubesweep"},
		Type: corev1.EventTypeWarning, Reason: "CleanupScheduled", Message: eventNote(message),
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
}
