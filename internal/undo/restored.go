// Package undo defines the marks that a backup leaves on a volume, and a restore on an object.
package undo

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// RestoredKey is the annotation that holds a [Restored].
	RestoredKey = "kubesweep.io/restored"
	// HeldLabel makes the annotation's HeldFrom count. Removing it lifts the hold.
	HeldLabel = "kubesweep.io/held"
	// AnyTask stands for the task of a backup that does not name it.
	AnyTask = "*"

	markVersion = 1
)

// Restored is what an object remembers of its restore.
type Restored struct {
	Version int `json:"version"`
	// Of is KIND/NAME, since controllers copy annotations to the objects that they make.
	Of string `json:"of"`
	// UID and Created are those of the object that was saved.
	UID     types.UID `json:"uid"`
	Created time.Time `json:"created,omitzero"`
	// HeldFrom names the rules and programs that must not take it again.
	HeldFrom []string `json:"heldFrom,omitempty"`
	// Unfinished is true until its status, owners and field managers are back.
	Unfinished bool `json:"unfinished,omitempty"`
}

// RestoredOf returns the zero value for an object that was never restored. Its hold is left out once lifted.
func RestoredOf(kind string, object metav1.Object) Restored {
	var mark Restored
	text := object.GetAnnotations()[RestoredKey]
	if text == "" || json.Unmarshal([]byte(text), &mark) != nil || mark.Of != kind+"/"+object.GetName() {
		return Restored{}
	}
	if value, held := object.GetLabels()[HeldLabel]; !held || value == "false" {
		mark.HeldFrom = nil
	}
	return mark
}

// Holds reports whether a task must leave the object alone.
func (r Restored) Holds(task string) bool {
	return slices.Contains(r.HeldFrom, task) || slices.Contains(r.HeldFrom, AnyTask)
}

// Mark writes the annotation and, for a hold, the label.
func (r Restored) Mark(kind string, object metav1.Object) {
	r.Version, r.Of = markVersion, kind+"/"+object.GetName()
	text, _ := json.Marshal(r) // it has only plain fields
	if object.SetAnnotations(with(object.GetAnnotations(), RestoredKey, string(text))); len(r.HeldFrom) > 0 {
		object.SetLabels(with(object.GetLabels(), HeldLabel, "true"))
	}
}

func with(metadata map[string]string, key, value string) map[string]string {
	if metadata == nil {
		metadata = map[string]string{}
	}
	metadata[key] = value
	return metadata
}

// FirstCreated is when an object was created, before any restore.
func FirstCreated(kind string, object metav1.Object) time.Time {
	created := object.GetCreationTimestamp().Time
	if first := RestoredOf(kind, object).Created; !first.IsZero() && first.Before(created) {
		return first
	}
	return created
}
