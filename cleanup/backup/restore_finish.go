package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// linkWaiting finishes the objects that came back before their owners.
func (r *restorer) linkWaiting(ctx context.Context, all []*saved) {
	ready := slices.DeleteFunc(slices.Clone(all), func(s *saved) bool { return !s.waiting || r.waits(s) })
	r.eachObject(ready, func(s *saved, object *unstructured.Unstructured) error {
		if s.waiting = false; r.dryRun && s.outcome == Restored {
			_, err := r.link(ctx, s, object)
			return err
		}
		r.unsettled.Store(true)
		live, err := r.get(ctx, s.header)
		if err != nil || live == nil || live.GetUID() != s.live.uid {
			return err // the last survey finds that it has vanished
		}
		return r.finish(ctx, s, object, live)
	})
}

// finish gives the object that has a saved one's place all that it still lacks, and names what differs.
func (r *restorer) finish(ctx context.Context, s *saved, saved, live *unstructured.Unstructured) (err error) {
	mark := undo.RestoredOf(s.Kind, live)
	survived := live.GetUID() == s.UID
	if err := r.mapUIDs(ctx, s, saved); err != nil {
		return err
	}
	if !survived && mark.UID != s.UID {
		return r.acceptNamesake(ctx, s, saved, live)
	}
	mark.Unfinished = mark.Unfinished && !survived

	var reversed bool
	if s.outcome != Restored && len(s.edits) > 0 {
		if live, reversed, err = r.reversePatches(ctx, s, live); err != nil {
			return err
		}
	}
	if survived && s.Action == Deleted { // its run stopped short of it, and the next would go on
		live, err = r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
			if mark := undo.RestoredOf(s.Kind, object); slices.ContainsFunc(s.takenBy(), func(task string) bool { return !mark.Holds(task) }) {
				s.mended()
				hold(s, mark, object)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if live, err = r.rewire(ctx, s, saved, live, mark.Unfinished); err != nil {
		return err
	}
	if mark.Unfinished || reversed {
		// A write of its own: a field that changed in the same one would be ours.
		live, err = r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
			if mark := undo.RestoredOf(s.Kind, object); mark.Unfinished {
				mark.Unfinished = false
				mark.Mark(s.Kind, object)
			}
			return r.restoreManagers(s, saved, object)
		})
		if err != nil {
			return err
		}
	}

	differences := differencesOf(s, saved, live)
	switch {
	case s.outcome == Restored:
	case survived && len(s.notes) == 0:
		s.note("it still exists")
	case !survived && s.holdsData() && s.flaw == nil && len(inContent(s, saved, differences)) > 0:
		return fmt.Errorf("it was restored before, and now differs in %s; %s", phrase.Some(differences), r.howToRead(s))
	case !survived:
		s.note("it was restored before")
	}
	if len(differences) > 0 && !s.wasOnlyPatched() {
		s.note("it differs in %s", strings.Join(differences, ", "))
	}
	if s.holdsData() && !survived {
		s.live.version, s.live.digest = live.GetResourceVersion(), digestOf(saved)
		if digestOf(live) != s.live.digest {
			return fmt.Errorf("something has changed its data, in %s; %s", phrase.Some(differences), r.howToRead(s))
		}
	}
	return nil
}

// rewire links an object to its owners, and to all else that it names by UID.
func (r *restorer) rewire(ctx context.Context, s *saved, saved, live *unstructured.Unstructured, unfinished bool) (*unstructured.Unstructured, error) {
	linked, err := r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
		if unfinished {
			resumeJob(s, saved, object)
		}
		changed, err := r.link(ctx, s, object)
		if changed && s.outcome != Restored {
			s.mended()
			s.note("it has its owners again")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	mapped := linked.DeepCopy()
	if err := r.mapUIDs(ctx, s, mapped); err != nil || len(fields.Differences(linked.Object, mapped.Object)) == 0 {
		return linked, err
	}
	s.mended()
	change := func(object *unstructured.Unstructured) error { return r.mapUIDs(ctx, s, object) }
	if linked, err = r.edit(ctx, s.header, linked, change); apierrors.IsInvalid(err) {
		return nil, fmt.Errorf("it names an old UID in a field that cannot be changed: delete it with --cascade=orphan, and restore it again: %w", err)
	} else if err != nil || !needsStatus(s, saved) {
		return linked, err
	}
	if apart, err := r.hasStatus(ctx, s); err != nil || !apart {
		return linked, err
	}
	return r.edit(ctx, s.header, linked, change, "status")
}

// restoreManagers gives the fields back to their managers, so that server-side apply goes on as before.
// A manager that has written since knows better.
func (r *restorer) restoreManagers(s *saved, saved, object *unstructured.Unstructured) error {
	text, err := json.Marshal(saved.GetManagedFields())
	if err != nil {
		return err
	}
	for _, owner := range s.owners {
		known, _ := r.successors.Load(owner.UID)
		if uid, _ := known.(types.UID); uid != "" {
			text = bytes.ReplaceAll(text, []byte(owner.UID), []byte(uid))
		}
	}
	var managers []metav1.ManagedFieldsEntry
	if err := json.Unmarshal(text, &managers); err != nil || len(managers) == 0 {
		return err
	}
	for _, current := range object.GetManagedFields() {
		switch i := slices.IndexFunc(managers, func(m metav1.ManagedFieldsEntry) bool {
			return m.Manager == current.Manager && m.Operation == current.Operation && m.Subresource == current.Subresource
		}); {
		case current.Manager == fieldManager:
		case i < 0:
			managers = append(managers, current)
		case !current.Time.Equal(managers[i].Time):
			managers[i] = current
		}
	}
	object.SetManagedFields(managers)
	return nil
}

// acceptNamesake fails unless another object of the saved one's name is as good.
func (r *restorer) acceptNamesake(ctx context.Context, s *saved, saved, live *unstructured.Unstructured) error {
	if s.wasOnlyPatched() {
		s.note("not restored: it was only patched, and something else has replaced it since")
		return nil
	}
	controller, former := metav1.GetControllerOf(live), metav1.GetControllerOf(saved)
	remade := evidence.IsInEveryNamespace(s.Resource, s.Name) || s.Resource == leases || s.isToken ||
		(!s.holdsData() && controller != nil && former != nil && controller.Kind == former.Kind && controller.Name == former.Name)
	if other := inContent(s, saved, differencesOf(s, saved, live)); len(other) > 0 && !remade {
		return fmt.Errorf("another object has its name, and differs in %s; it is not overwritten: stop what made it, delete it and restore again, or %s",
			phrase.Some(other), r.howToRead(s))
	}
	live, err := r.edit(ctx, s.header, live, func(object *unstructured.Unstructured) error {
		if fillDefaultAccount(s, saved, object) {
			s.mended()
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.note("it has been made anew")
	if differences := differencesOf(s, saved, live); len(differences) > 0 {
		s.note("it differs in %s", strings.Join(differences, ", "))
	}
	return nil
}

// differencesOf leaves out the status, and the metadata that the server and the restore assign.
func differencesOf(s *saved, saved, live *unstructured.Unstructured) []string {
	if s.Resource == cleanup.PersistentVolumes && live.GetUID() == s.UID { // its claim's entry tells what becomes of it
		return nil
	}
	comparable := func(object *unstructured.Unstructured) fields.Map {
		object = withoutServerFields(object)
		drop(object, "", "status")
		drop(object, "metadata", "ownerReferences")
		drop(object, "metadata annotations", bindingAnnotations...)
		return object.Object
	}
	return fields.Differences(comparable(saved), comparable(live))
}

// inContent keeps the differences that make an object another one.
func inContent(s *saved, saved *unstructured.Unstructured, differences []string) []string {
	return slices.DeleteFunc(slices.Clone(differences), func(path string) bool {
		switch {
		case s.Resource == cleanup.PersistentVolumeClaims && text(saved, "spec", "volumeName") != "":
			return path != "spec.volumeName"
		case s.Resource == cleanup.PersistentVolumeClaims && path == "spec.volumeName",
			s.Resource == cleanup.Services && (strings.HasPrefix(path, "spec.clusterIP") || strings.HasSuffix(strings.ToLower(path), "nodeport")):
			return true
		}
		return strings.HasPrefix(path, "metadata.")
	})
}

func digestOf(object *unstructured.Unstructured) string {
	data, _ := json.Marshal([]any{object.Object["data"], object.Object["binaryData"]}) // it came from JSON
	return checksum(data)
}

// howToRead gives a command that prints the saved object, and so does not print it.
func (r *restorer) howToRead(s *saved) string {
	file := s.file
	if dir, onDisk := r.FS.(Dir); onDisk {
		file = filepath.Join(string(dir), file)
	}
	line := fmt.Sprintf("sed -n %dp %s | ", s.line, phrase.Shell(file))
	decrypted := func(field string) string { return line + "jq -r .record." + field + " | base64 -d | age -d" }
	switch get := "get the saved one with: "; s.encryption {
	case byPassphrase:
		return "get its passphrase with: " + decrypted("passphrase") + " -i KEY_FILE; then " + get + decrypted("encrypted") + " | jq .object"
	case toRecipients:
		return get + decrypted("encrypted") + " -i KEY_FILE | jq .object"
	default:
		return get + line + "jq .record.object"
	}
}
