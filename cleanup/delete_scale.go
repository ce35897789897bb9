package cleanup

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	scaledKey     = "kubesweep.io/scaled"
	scaledVersion = 1
)

// Scale is the Deleter that sets the replicas of anything that has a scale subresource. An object
// that has that many already is kept.
type Scale struct {
	Replicas int32
	// Remember notes the replicas that it takes away in the annotation kubesweep.io/scaled, for
	// [ScaleBack]. It can only do so where they are at spec.replicas.
	Remember bool
}

// Needs implements [Stage].
func (s Scale) Needs() (Needs, error) {
	if s.Replicas < 0 {
		return Needs{}, fmt.Errorf("cannot scale to %d replicas", s.Replicas)
	}
	return Needs{
		Subresources: []string{"scale"}, Patches: s.Remember, Whole: []Resource{AnyResource},
		Applies: PredicateFunc(s.applies), scalesTo: &s.Replicas, rehearse: s.Delete,
	}, nil
}

func (s Scale) applies(_ context.Context, _ *Pass, item Item) Verdict {
	switch replicas, found := replicasOf(item); { // if none is found, the patch shows whether anything changed
	case !found && s.Remember:
		return Match("scale to %d, with no spec.replicas to note", s.Replicas)
	case !found:
		return Match("scale to %d", s.Replicas)
	case replicas == int64(s.Replicas):
		return Keep("is at %d replicas already", replicas)
	default:
		return Match("scale from %d to %d", replicas, s.Replicas)
	}
}

// Delete implements [Deleter].
func (s Scale) Delete(ctx context.Context, target *Target) error {
	replicas, found := replicasOf(target.item)
	if !s.Remember || !found || replicas <= int64(s.Replicas) {
		return setReplicas(ctx, target, int64(s.Replicas))
	}
	note := scaled{scaledVersion, target.item.ref.Kind, replicas, int64(s.Replicas)}
	if earlier, ok := scaledOf(target.item); ok && earlier.stands(target.item) { // a second step down
		note.From = earlier.From
	}
	text, _ := json.Marshal(note) // it holds only a string and numbers
	if isBuiltIn(target.item) {
		return target.Patch(ctx, scalePatch(new(string(text)), &note.To))
	}
	if err := target.Patch(ctx, scalePatch(new(string(text)), nil)); err != nil { // first, so that the number is never lost
		return err
	}
	return setReplicas(ctx, target, note.To)
}

// ScaleBack is the Deleter that gives back the replicas which a [Scale] has remembered. If someone
// has scaled the object since, it only removes the annotation. An object without one is kept.
type ScaleBack struct{}

// Needs implements [Stage].
func (s ScaleBack) Needs() (Needs, error) {
	return Needs{Subresources: []string{"scale"}, Patches: true, Whole: []Resource{AnyResource}, Applies: PredicateFunc(s.applies), rehearse: s.Delete}, nil
}

func (ScaleBack) applies(_ context.Context, _ *Pass, item Item) Verdict {
	_, annotated := item.object.GetAnnotations()[scaledKey]
	switch note, ok := scaledOf(item); {
	case annotated && !ok:
		return Unknown("its annotation %s is not one that this release can read", scaledKey)
	case note.Kind != item.ref.Kind:
		return Keep("has no previous replicas noted")
	case !note.stands(item):
		return Match("was scaled by someone else since, so it only loses its annotation %s", scaledKey)
	default:
		return Match("scale from %d back to %d", note.To, note.From)
	}
}

// Delete implements [Deleter].
func (s ScaleBack) Delete(ctx context.Context, target *Target) error {
	if !s.applies(ctx, target.pass, target.item).IsMatch() {
		return nil
	}
	if note, _ := scaledOf(target.item); note.stands(target.item) {
		if isBuiltIn(target.item) {
			return target.Patch(ctx, scalePatch(nil, &note.From))
		}
		if err := setReplicas(ctx, target, note.From); err != nil { // first, so that the number is never lost
			return err
		}
	}
	return target.Patch(ctx, scalePatch(nil, nil))
}

// scaled is the annotation's value. It has the kind, since a Deployment's annotations are copied to its ReplicaSets.
type scaled struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	From    int64  `json:"from"`
	To      int64  `json:"to"`
}

func scaledOf(item Item) (note scaled, readable bool) {
	err := json.Unmarshal([]byte(item.object.GetAnnotations()[scaledKey]), &note)
	return note, err == nil && note.Version == scaledVersion && note.Kind != "" && note.From > note.To
}

// stands reports whether nobody has scaled the object since. One who scaled it up and down again shows
// only in its managed fields: the note and the replicas were written together, and now have different managers.
func (s scaled) stands(item Item) bool {
	if replicas, found := replicasOf(item); !found || replicas != s.To || s.Kind != item.ref.Kind {
		return false
	}
	parted := false
	for _, manager := range item.object.GetManagedFields() {
		var owns struct {
			Metadata struct {
				Annotations map[string]struct{} `json:"f:annotations"`
			} `json:"f:metadata"`
			Spec struct {
				Replicas *struct{} `json:"f:replicas"`
			} `json:"f:spec"`
		}
		if manager.FieldsV1 == nil || json.Unmarshal(manager.FieldsV1.GetRawBytes(), &owns) != nil {
			continue
		}
		if _, noted := owns.Metadata.Annotations["f:"+scaledKey]; noted {
			if parted = owns.Spec.Replicas == nil; !parted {
				break
			}
		}
	}
	return !parted || !isBuiltIn(item)
}

// isBuiltIn is true where spec.replicas is surely what the scale subresource sets, so that one patch can hold it and the note.
func isBuiltIn(item Item) bool { return kubeapi.IsBuiltIn(item.resource.Group) }

// scalePatch sets or removes the note, and sets the replicas unless they are nil.
func scalePatch(note *string, replicas *int64) []byte {
	var patch struct {
		Metadata metadataPatch `json:"metadata"`
		Spec     struct {
			Replicas *int64 `json:"replicas"`
		} `json:"spec,omitzero"`
	}
	patch.Metadata.Annotations, patch.Spec.Replicas = map[string]*string{scaledKey: note}, replicas
	text, _ := json.Marshal(patch) // it holds only strings and a number
	return text
}

func setReplicas(ctx context.Context, target *Target, replicas int64) error {
	return target.PatchSubresource(ctx, "scale", fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
}
