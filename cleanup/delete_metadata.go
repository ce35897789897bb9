package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Strip is the Deleter that removes named labels, annotations and finalizers from an object's
// metadata, in one patch, and leaves everyone else's. An object that has none of them is kept.
type Strip struct {
	Labels, Annotations, Finalizers []string
	// AllFinalizers removes every finalizer, and with them whatever cleanup their owners still
	// had to do. It does not touch a Namespace's spec.finalizers.
	AllFinalizers bool
	// TerminatingFor, if set, holds the whole patch back until the object has been terminating
	// for that long. Without it, live objects are stripped too.
	TerminatingFor time.Duration
}

// Needs implements [Stage].
func (s Strip) Needs() (Needs, error) {
	keys := slices.Concat(s.Labels, s.Annotations, s.Finalizers)
	switch {
	case len(keys) == 0 && !s.AllFinalizers:
		return Needs{}, errors.New("a Strip names nothing to remove")
	case len(s.Finalizers) > 0 && s.AllFinalizers:
		return Needs{}, errors.New("a Strip both names finalizers and removes all of them")
	case s.TerminatingFor < 0:
		return Needs{}, fmt.Errorf("the terminating time %s is negative", s.TerminatingFor)
	}
	for _, key := range keys {
		if err := validateKey(key); err != nil {
			return Needs{}, err
		}
	}
	return Needs{Patches: true, RemovesFinalizers: len(s.Finalizers) > 0 || s.AllFinalizers, Applies: PredicateFunc(s.applies), rehearse: s.Delete}, nil
}

func (s Strip) applies(_ context.Context, pass *Pass, item Item) Verdict {
	_, found := s.patch(item.object)
	switch {
	case len(found) == 0:
		return Keep("has nothing to strip")
	case s.TerminatingFor > 0 && !item.terminating():
		return Keep("is not terminating")
	case s.TerminatingFor > 0:
		// For a Pod this is the end of its grace period, which is when its finalizers come due.
		if verdict := Elapsed(pass, "deleted", item.object.GetDeletionTimestamp().Time, s.TerminatingFor); !verdict.IsMatch() {
			return verdict
		}
	}
	return Match("strip %s", strings.Join(found, ", "))
}

// Delete implements [Deleter].
func (s Strip) Delete(ctx context.Context, target *Target) error {
	if !s.applies(ctx, target.pass, target.item).IsMatch() {
		return nil
	}
	metadata, _ := s.patch(target.item.object)
	return metadata.send(ctx, target)
}

func (m metadataPatch) send(ctx context.Context, target *Target) error {
	return target.Patch(ctx, m.encode())
}

func (m metadataPatch) encode() []byte {
	patch, _ := json.Marshal(map[string]metadataPatch{"metadata": m}) // it holds only strings and switches
	return patch
}

// metadataPatch is a merge patch, in which a null value removes its key.
type metadataPatch struct {
	Labels      map[string]*string      `json:"labels,omitempty"`
	Annotations map[string]*string      `json:"annotations,omitempty"`
	Finalizers  []string                `json:"finalizers,omitzero"`
	Owners      []metav1.OwnerReference `json:"ownerReferences,omitzero"`
}

func (s Strip) patch(object Object) (patch metadataPatch, found []string) {
	nulls := func(what string, keys []string, present map[string]string) map[string]*string {
		removed := map[string]*string{}
		for _, key := range keys {
			if _, ok := present[key]; ok {
				removed[key], found = nil, append(found, what+" "+key)
			}
		}
		return removed
	}
	patch.Labels = nulls("label", s.Labels, object.GetLabels())
	patch.Annotations = nulls("annotation", s.Annotations, object.GetAnnotations())

	others := []string{}
	for _, finalizer := range object.GetFinalizers() {
		if s.AllFinalizers || slices.Contains(s.Finalizers, finalizer) {
			found = append(found, "finalizer "+finalizer)
		} else {
			others = append(others, finalizer)
		}
	}
	if len(others) < len(object.GetFinalizers()) {
		patch.Finalizers = others
	}
	return patch, found
}

// Set is the Deleter that sets labels and annotations, in one patch. An object that has them all is kept.
type Set struct{ Labels, Annotations map[string]string }

// Needs implements [Stage].
func (s Set) Needs() (Needs, error) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(s.Labels)), maps.Keys(s.Annotations))
	err := validateEach("a Set", keys, validateKey)
	if _, invalidLabels := labels.ValidatedSelectorFromSet(s.Labels); err == nil {
		err = invalidLabels
	}
	return Needs{Patches: true, rehearse: s.Delete, Applies: metadataRule(nil, func(object Object) Verdict {
		if _, changed := s.patch(object); len(changed) > 0 {
			return Match("set %s", strings.Join(changed, ", "))
		}
		return Keep("has these labels and annotations already")
	})}, err
}

// Delete implements [Deleter].
func (s Set) Delete(ctx context.Context, target *Target) error {
	if patch, changed := s.patch(target.item.object); len(changed) > 0 {
		return patch.send(ctx, target)
	}
	return nil
}

func (s Set) patch(object Object) (patch metadataPatch, changed []string) {
	differing := func(what string, wanted, present map[string]string) map[string]*string {
		values := map[string]*string{}
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			if value, ok := present[key]; !ok || value != wanted[key] {
				values[key], changed = new(wanted[key]), append(changed, what+" "+key)
			}
		}
		return values
	}
	patch.Labels = differing("label", s.Labels, object.GetLabels())
	patch.Annotations = differing("annotation", s.Annotations, object.GetAnnotations())
	return patch, changed
}

// dropOwner removes the object's references to one owner.
func dropOwner(ctx context.Context, target *Target, owner types.UID) error {
	others := append([]metav1.OwnerReference{}, target.item.object.GetOwnerReferences()...)
	others = slices.DeleteFunc(others, func(reference metav1.OwnerReference) bool { return reference.UID == owner })
	return metadataPatch{Owners: others}.send(ctx, target)
}
