package cleanup

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// EventRecorder is client-go's events.EventRecorder, which a controller-runtime manager's
// GetEventRecorder returns.
type EventRecorder interface {
	Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any)
}

// Events is an [Observer] that records a Kubernetes Event for each object that a run changed, or
// failed to. A dry run records none. The recorder's permissions are not part of the task's.
type Events struct {
	Recorder EventRecorder
	// Regarding is the object that the Events appear under, such as an operator's custom
	// resource. If nil, each appears under the object that it is about.
	Regarding Object
}

// maxEventNote is the API server's limit, in bytes.
const maxEventNote = 1024

// Observe implements [Observer].
func (e Events) Observe(_ context.Context, seen Observation) {
	reason := map[Outcome]string{Deleted: "Deleted", Terminating: "Deleting", Patched: "Patched"}[seen.Outcome]
	eventType := corev1.EventTypeNormal
	switch {
	case seen.DryRun:
		return
	case seen.Outcome == Failed:
		reason, eventType = "CleanupFailed", corev1.EventTypeWarning
	case reason == "" || !seen.Wrote:
		return
	}

	var regarding, related runtime.Object = &corev1.ObjectReference{
		APIVersion: seen.APIVersion, Kind: seen.Kind, Namespace: seen.Namespace, Name: seen.Name, UID: seen.UID,
	}, nil
	if e.Regarding != nil {
		regarding, related = e.Regarding, regarding
	}
	note := phrase.Printable(seen.String() + ": " + seen.Reason)
	e.Recorder.Eventf(regarding, related, eventType, reason, "Cleanup", "%s", strings.ToValidUTF8(note[:min(len(note), maxEventNote)], ""))
}

// Finish implements [Observer].
func (Events) Finish(context.Context, *Report) {}
