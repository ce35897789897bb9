package undo

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RetainedKey is the annotation that holds a [Retained], and the label that finds its volume.
const RetainedKey = "kubesweep.io/retained"

// Retained says why a PersistentVolume has the reclaim policy Retain for a while.
type Retained struct {
	Version int `json:"version"`
	// Policy is the one to put back, at the latest after Until.
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy"`
	Until  time.Time                            `json:"until"`
	// Run is the backup that needs it, and For the object whose write would have destroyed it.
	Run string    `json:"run"`
	For types.UID `json:"for"`
	// Task is the rule or program that made that write.
	Task string `json:"task,omitempty"`
}

// RetainedOf reports whether a volume has the annotation. One that cannot be read gives the zero value.
func RetainedOf(volume metav1.Object) (mark Retained, retained bool) {
	text, retained := volume.GetAnnotations()[RetainedKey]
	if !retained || json.Unmarshal([]byte(text), &mark) != nil || mark.Version != markVersion || mark.Policy == "" || mark.Until.IsZero() {
		return Retained{}, retained
	}
	return mark, true
}

// IsOverdue is never true of a mark that cannot be read.
func (r Retained) IsOverdue(now time.Time) bool { return r.Policy != "" && now.After(r.Until) }

// String continues "the volume is".
func (r Retained) String() string {
	if r.Policy == "" {
		return "retained for a backup, by an annotation " + RetainedKey + " that cannot be read"
	}
	return "retained for backup " + r.Run + " until " + r.Until.UTC().Format(time.RFC3339)
}

// Patch is the merge patch that retains a volume.
func (r Retained) Patch() []byte {
	r.Version = markVersion
	text, _ := json.Marshal(r) // it has only plain fields
	return policyPatch(corev1.PersistentVolumeReclaimRetain, new("true"), new(string(text)))
}

// EndPatch is the merge patch that puts the policy back.
func (r Retained) EndPatch() []byte { return policyPatch(r.Policy, nil, nil) }

func policyPatch(policy corev1.PersistentVolumeReclaimPolicy, label, annotation *string) []byte {
	var patch struct {
		Metadata map[string]map[string]*string `json:"metadata"`
		Spec     corev1.PersistentVolumeSpec   `json:"spec"`
	}
	patch.Metadata = map[string]map[string]*string{"labels": {RetainedKey: label}, "annotations": {RetainedKey: annotation}}
	patch.Spec.PersistentVolumeReclaimPolicy = policy
	text, _ := json.Marshal(patch) // it has only plain fields
	return text
}
