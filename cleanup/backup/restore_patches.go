package backup

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// edit is one field that a saved patch has set.
type edit struct {
	path     []string
	old, set any
	// unknown is true for replicas that were set through the scale subresource, and are not at spec.replicas.
	unknown bool
}

func editsOf(e *entry, c content) (edits []edit, _ error) {
	if e.Action != Patched {
		return nil, nil
	}
	var changes fields.Map
	if json.Unmarshal(c.Patch, &changes) != nil {
		return nil, errors.New("one of its patches cannot be read")
	}
	fields.EachLeaf(changes, nil, func(path []string, set any) {
		old, had, _ := unstructured.NestedFieldCopy(c.Object.Object, path...)
		edits = append(edits, edit{path, old, set, e.Subresource == "scale" && !had})
	})
	return edits, nil
}

// reverse undoes edits in an object, last first, and names the fields that it did and did not put back.
func reverse(edits []edit, object *unstructured.Unstructured) (reversed, changedSince []string) {
	for _, e := range slices.Backward(edits) {
		now, _, _ := unstructured.NestedFieldNoCopy(object.Object, e.path...)
		if list, ok := e.set.([]any); ok && len(list) == 0 && now == nil { // the server drops an empty list
			e.set = nil
		}
		switch name := strings.Join(e.path, "."); {
		case e.unknown || equality.Semantic.DeepEqual(now, e.old):
		case !equality.Semantic.DeepEqual(now, e.set) || (name == "metadata.finalizers" && object.GetDeletionTimestamp() != nil):
			changedSince = append(changedSince, name)
		case e.old == nil:
			unstructured.RemoveNestedField(object.Object, e.path...)
			reversed = append(reversed, name)
		case unstructured.SetNestedField(object.Object, e.old, e.path...) == nil:
			reversed = append(reversed, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(reversed))), slices.Compact(slices.Sorted(slices.Values(changedSince)))
}

// reversePatches undoes the saved patches in a live object.
func (r *restorer) reversePatches(ctx context.Context, s *saved, live *unstructured.Unstructured) (_ *unstructured.Unstructured, changed bool, err error) {
	if slices.ContainsFunc(s.edits, func(e edit) bool { return e.unknown }) {
		s.flaw = errors.New("its replicas are not at spec.replicas, so scale it back by hand")
	}
	var reversed, changedSince, inStatus []string
	if slices.ContainsFunc(s.records, func(e *entry) bool { return e.Subresource == "status" }) {
		live, err = r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
			inStatus, _ = reverse(slices.DeleteFunc(slices.Clone(s.edits), func(e edit) bool { return e.path[0] != "status" }), object)
			return nil
		}, "status")
		if err != nil {
			return nil, false, err
		}
	}
	live, err = r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
		if reversed, changedSince = reverse(s.edits, object); len(reversed)+len(inStatus) > 0 {
			hold(s, undo.RestoredOf(s.Kind, object), object)
		}
		return nil
	})
	if reversed = append(reversed, inStatus...); len(reversed) > 0 {
		s.mended()
		s.notes = slices.Insert(s.notes, 0, "put back "+phrase.Some(reversed))
	}
	if len(changedSince) > 0 {
		s.notes = slices.Insert(s.notes, 0, "changed since, and left so: "+phrase.Some(changedSince))
	}
	return live, len(reversed) > 0, err
}
