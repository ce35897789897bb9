package backup

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// fields is a JSON object.
type fields = map[string]any

// reversePatches undoes the saved patches in an object, last first. The replicas that a patch of
// the scale subresource set are taken to be at spec.replicas.
func (r restorer) reversePatches(ctx context.Context, s *saved, object *unstructured.Unstructured) error {
	var reversed, changedSince []string
	for _, patch := range slices.Backward(s.patches) {
		var changes fields
		if patch.Object == nil || json.Unmarshal(patch.Patch, &changes) != nil {
			return errors.New("one of its patches cannot be read")
		}
		if _, found, _ := unstructured.NestedInt64(patch.Object.Object, "spec", "replicas"); patch.Subresource == "scale" && !found {
			s.note("its replicas are not at spec.replicas, so scale it back by hand")
			continue
		}
		before := len(reversed)
		eachLeaf(changes, nil, func(path []string, set any) {
			old, had, _ := unstructured.NestedFieldCopy(patch.Object.Object, path...)
			now, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
			if list, ok := set.([]any); ok && len(list) == 0 && now == nil { // the server drops an empty list
				set = nil
			}
			switch name := strings.Join(path, "."); {
			case equality.Semantic.DeepEqual(now, old):
			case !equality.Semantic.DeepEqual(now, set) || (name == "metadata.finalizers" && object.GetDeletionTimestamp() != nil):
				changedSince = append(changedSince, name)
			case !had:
				unstructured.RemoveNestedField(object.Object, path...)
				reversed = append(reversed, name)
			case unstructured.SetNestedField(object.Object, old, path...) == nil:
				reversed = append(reversed, name)
			}
		})
		if patch.Subresource == "status" && len(reversed) > before && !r.dryRun {
			updated, err := r.api(s).UpdateStatus(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
			if err != nil {
				return err
			}
			object.SetResourceVersion(updated.GetResourceVersion())
		}
	}
	if len(changedSince) > 0 {
		s.note("changed since, and left so: %s", phrase.Some(slices.Compact(slices.Sorted(slices.Values(changedSince)))))
	}
	if len(reversed) > 0 {
		s.outcome = cleanup.Patched
		s.note("put back %s", phrase.Some(slices.Sorted(slices.Values(reversed))))
		keepFromNowOn(s, object)
	}
	return nil
}

func eachLeaf(patch fields, path []string, visit func(path []string, value any)) {
	for key, value := range patch {
		if inner, ok := value.(fields); ok {
			eachLeaf(inner, append(slices.Clone(path), key), visit)
		} else {
			visit(append(slices.Clone(path), key), value)
		}
	}
}
