package backup

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/internal/undo"
)

const uidLength = 36

var quotedUID = regexp.MustCompile(`"[0-9a-f-]{36}"`)

// replaceUIDs changes a UID that is a whole value, or one in JSON within a string. As part of a
// name or a path, as in pvc-UID, it names something that has not moved.
func replaceUIDs(key string, value any, replace func(types.UID) types.UID) any {
	text, isText := value.(string)
	switch {
	case !isText || len(text) < uidLength || key == undo.RestoredKey || strings.HasSuffix(strings.ToLower(key), "name"):
		return value
	case len(text) == uidLength:
		return string(replace(types.UID(text)))
	}
	return quotedUID.ReplaceAllStringFunc(text, func(quoted string) string { return `"` + string(replace(types.UID(quoted[1:uidLength+1]))) + `"` })
}

// eachPart rewrites all of an object that can name another, but for its own owner references.
func eachPart(object *unstructured.Unstructured, change func(part, key string, value any) any) {
	for part, value := range object.Object {
		inPart := func(key string, value any) any { return change(part, key, value) }
		if metadata, _ := value.(fields.Map); part == "metadata" {
			fields.Rewrite("", metadata["labels"], inPart)
			fields.Rewrite("", metadata["annotations"], inPart)
		} else {
			object.Object[part] = fields.Rewrite(part, value, inPart)
		}
	}
}

// mentionsIn finds the saved UIDs in an object.
func (sel *selection) mentionsIn(e *entry, object *unstructured.Unstructured) (mentions, needs []types.UID) {
	if e.Resource == cleanup.PersistentVolumes { // its claim binds it
		return nil, nil
	}
	eachPart(object, func(part, key string, value any) any {
		replaceUIDs(key, value, func(uid types.UID) types.UID {
			if sel.byUID[uid] != nil && uid != e.UID {
				if mentions = append(mentions, uid); part == "spec" {
					needs = append(needs, uid)
				}
			}
			return uid
		})
		return value
	})
	return slices.Compact(slices.Sorted(slices.Values(mentions))), slices.Compact(slices.Sorted(slices.Values(needs)))
}

// isToCome reports whether an object has yet to get its turn.
func (r *restorer) isToCome(uid types.UID) bool {
	s := r.byUID[uid]
	return s != nil && s.chosen && !s.reached.Load()
}

// waits reports whether an object names one that is yet to come.
func (r *restorer) waits(s *saved) bool {
	return slices.ContainsFunc(s.mentions, r.isToCome) || slices.ContainsFunc(s.owners, func(owner metav1.OwnerReference) bool { return r.isToCome(owner.UID) })
}

// successor returns the UID of what has an object's place, or "" if it is gone.
func (r *restorer) successor(ctx context.Context, namespace string, old metav1.OwnerReference) (types.UID, error) {
	if known, found := r.successors.Load(old.UID); found {
		uid, _ := known.(types.UID)
		return uid, nil
	}
	live, err := r.lookUpOwner(ctx, namespace, old)
	if err != nil {
		return "", err
	}
	var uid types.UID
	// A namesake is no successor of an object that the backup knows nothing of.
	if live != nil && !live.terminating && (live.uid == old.UID || live.was == old.UID || r.byUID[old.UID] != nil) {
		uid = live.uid
	}
	r.successors.LoadOrStore(old.UID, uid)
	return uid, nil
}

// mapUIDs puts today's UIDs in place of the saved ones, as far as they are known. It removes the owner
// references of templates whose owner is gone, since all that is made from them would be collected.
func (r *restorer) mapUIDs(ctx context.Context, s *saved, object *unstructured.Unstructured) (err error) {
	if s.Resource == cleanup.PersistentVolumes {
		return nil
	}
	current := func(namespace string, old metav1.OwnerReference) types.UID {
		if r.isToCome(old.UID) {
			return old.UID
		}
		uid, lookErr := r.successor(ctx, namespace, old)
		err = cmp.Or(err, lookErr)
		return uid
	}
	isGone := func(value any) bool {
		var owner metav1.OwnerReference
		reference, _ := value.(fields.Map)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(reference, &owner) != nil || owner.UID == "" || owner.Kind == "" || owner.Name == "" {
			return false
		}
		if reference["uid"] = string(current(s.Namespace, owner)); reference["uid"] == "" {
			s.note("its template is without the owner %s %s, which is gone", owner.Kind, owner.Name)
		}
		return reference["uid"] == ""
	}
	eachPart(object, func(part, key string, value any) any {
		if references, isList := value.([]any); isList && key == "ownerReferences" && part == "spec" && object.GetUID() == "" {
			return slices.DeleteFunc(references, isGone)
		}
		return replaceUIDs(key, value, func(uid types.UID) types.UID {
			old := r.byUID[uid]
			if old == nil {
				return uid
			}
			now := cmp.Or(current(old.Namespace, metav1.OwnerReference{APIVersion: old.APIVersion, Kind: old.Kind, Name: old.Name, UID: uid}), uid)
			if now != uid && old != s && part != "status" {
				s.note("it has the new UID of %s %s in place of the old", old.Kind, old.Name)
			}
			return now
		})
	})
	return err
}

// link adds the saved owner references that an object lacks, with today's UIDs, unless it has found another controller.
func (r *restorer) link(ctx context.Context, s *saved, object *unstructured.Unstructured) (changed bool, _ error) {
	for _, reference := range s.owners {
		if r.isToCome(reference.UID) {
			continue
		}
		uid, err := r.successor(ctx, s.Namespace, reference)
		if err != nil {
			return false, err
		}
		owners, controller := object.GetOwnerReferences(), metav1.GetControllerOf(object)
		switch {
		case slices.ContainsFunc(owners, func(other metav1.OwnerReference) bool { return other.UID == uid }):
		case uid == reference.UID && object.GetUID() == s.UID: // neither was deleted, so someone has removed it
		case uid == "":
			s.note("without its owner %s %s, which is not there", reference.Kind, reference.Name)
		case controller != nil && reference.Controller != nil && *reference.Controller:
			s.note("its controller is now %s %s", controller.Kind, controller.Name)
		default:
			reference.UID, changed = uid, true
			object.SetOwnerReferences(append(owners, reference))
		}
	}
	return changed, nil
}
