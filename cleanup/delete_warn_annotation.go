package cleanup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	warningPrefix  = "warning.kubesweep.io/"
	warningVersion = 1
	// warningManager is the field manager that writes the annotation.
	warningManager = "kubesweep-warning"
)

// warning is the annotation's value. The zero warning is none.
type warning struct {
	Version  int       `json:"version"`
	UID      types.UID `json:"uid"`
	Revision string    `json:"revision,omitempty"`
	Selector string    `json:"selector,omitempty"`
	// Warned is unset once the warning is withdrawn.
	Warned time.Time `json:"warned,omitzero"`
	// Due is text, since people edit it.
	Due  string `json:"due"`
	Note string `json:"note"`
	// Check tells the times that a run wrote from edited ones.
	Check string `json:"check,omitempty"`
}

func (w Warn) key() string { return warningPrefix + w.Name }

// checksum has one half for each of the two times.
func (w warning) checksum() string {
	return w.checksumOfWarned() + fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(w.Due)))
}

func (w warning) checksumOfWarned() string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, w.UID, w.Warned.Unix())))
}

// recorded returns the object's own warning. One that an edit has broken has no due time.
func (w Warn) recorded(item Item) (found warning) {
	text, present := item.object.GetAnnotations()[w.key()]
	if !present || !strings.Contains(text, string(item.ref.UID)) {
		return warning{}
	}
	if err := json.Unmarshal([]byte(text), &found); err != nil && (found.Version == 0 || found.Version == warningVersion) {
		return warning{Version: warningVersion, UID: item.ref.UID}
	}
	if found.Version != warningVersion || found.UID != item.ref.UID {
		return warning{}
	}
	return found
}

// isEndless is true if someone has made the due time "never", or anything else that is no time.
func (w warning) isEndless() bool {
	_, err := kubeapi.ParseEnd(w.Due)
	return err != nil
}

// postponedTo is the due time if someone has put it off and it is still to come, and otherwise zero.
func (w warning) postponedTo(period time.Duration, now time.Time) time.Time {
	if due, err := kubeapi.ParseEnd(w.Due); err == nil && w.Check != w.checksum() && due.After(later(now, w.Warned.Add(period))) {
		return due
	}
	return time.Time{}
}

// due returns when a valid warning runs out, or zero. If the Period has changed since, the later time applies.
//
// An annotation can come back from a copy after its withdrawal, as by "kubectl rollout undo" from a
// ReplicaSet. That shows by times that nobody has edited, and that another program was the last to set.
// kubectl names its field manager for every command that edits. A postponed one may be either, so it has a whole period more.
func (w Warn) due(item Item, found warning) time.Time {
	due, err := kubeapi.ParseEnd(found.Due)
	if err != nil || found.Revision != w.Revision || !kubeapi.IsSet(found.Warned) {
		return time.Time{}
	}
	due = later(due, found.Warned.Add(w.Period))
	for _, entry := range w.otherManagers(item) {
		if found.Check == found.checksum() || entry.Manager == "kubectl" || entry.Manager == "kubectl-rollout" {
			return time.Time{}
		}
		if entry.Time != nil && strings.HasPrefix(found.Check, found.checksumOfWarned()) {
			due = later(due, entry.Time.Add(w.Period))
		}
	}
	return due
}

// otherManagers are those that have set the annotation, unless a run has.
func (w Warn) otherManagers(item Item) (others []metav1.ManagedFieldsEntry) {
	field := []byte(`"f:` + w.key() + `"`)
	for _, entry := range item.object.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), field) {
			if entry.Manager == warningManager || entry.Manager == "ancient-changes" { // into which the server merges the oldest
				return nil
			}
			others = append(others, entry)
		}
	}
	return others
}

// isAnothersShare reports whether the object is outside this run's Labels, and its warning still
// belongs to the run that gave it. One with neither a selector nor a check does not say whose it is.
func (w Warn) isAnothersShare(item Item, found warning) bool {
	selects := func(text string) bool {
		selector, err := labels.Parse(text)
		return err == nil && selector.Matches(labels.Set(item.object.GetLabels()))
	}
	return !selects(w.Labels) && selects(found.Selector) && found.Selector+found.Check != ""
}
