package cleanup

import (
	"context"
	"encoding/json"
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// MergePatch is the Deleter that applies this JSON merge patch. An object that it would not change is kept.
type MergePatch string

// Cordon is the Deleter that marks Nodes as unschedulable.
func Cordon() Deleter { return cordon{`{"spec":{"unschedulable":true}}`} }

type cordon struct{ MergePatch }

func (c cordon) Needs() (Needs, error) {
	needs, err := c.MergePatch.Needs()
	needs.Applies = All(Is(Nodes), needs.Applies)
	return needs, err
}

// Needs implements [Stage].
func (m MergePatch) Needs() (Needs, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(m), &fields); err != nil || len(fields) == 0 {
		return Needs{}, errors.Join(errors.New("a MergePatch is a JSON object with at least one field"), err)
	}
	reach := reachOf([]byte(m))
	return Needs{
		Patches: true, RemovesFinalizers: reach.Metadata.Finalizers != nil, scalesTo: reach.Spec.Replicas,
		Whole: []Resource{AnyResource}, Applies: PredicateFunc(m.applies), rehearse: m.Delete,
	}, nil
}

func (m MergePatch) applies(_ context.Context, _ *Pass, item Item) Verdict {
	before, err := json.Marshal(item.object)
	var after []byte
	if err == nil {
		after, err = jsonpatch.MergePatch(before, []byte(m))
	}
	switch {
	case err != nil:
		return Unknown("the patch does not fit it: %v", err)
	case jsonpatch.Equal(before, after):
		return Keep("is patched already")
	}
	return Match("")
}

// Delete implements [Deleter].
func (m MergePatch) Delete(ctx context.Context, target *Target) error {
	return target.Patch(ctx, []byte(m))
}
