package cleanup

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Observer follows a run as it happens. Logs, Events, metrics and progress are observers.
// Within one run its methods are never called concurrently, and the run waits for them. A panic
// makes the run's error non-nil, and the run goes on.
type Observer interface {
	// Observe sees every object's outcome, Kept included. An object that is waited for is seen
	// twice: as Terminating, then as Deleted.
	Observe(context.Context, Observation)
	// Finish sees the final report.
	Finish(context.Context, *Report)
}

// Observation is one object's outcome, with the verdict that led to it.
type Observation struct {
	Entry
	Verdict Verdict
	// DryRun is true while planning, when an observer must not write to the cluster either.
	DryRun bool
	// Wrote is true if this run changed the object, rather than finding it so.
	Wrote bool
	// Intent is what a run would make of an object that is [Planned]: Deleted, Patched or Warned, or
	// Kept if it only withdraws a warning.
	Intent Outcome

	// due is when the object is worth another look, by this machine's real clock, or zero.
	due time.Time
}

// ObserverFunc makes an [Observer] of a function.
type ObserverFunc func(context.Context, Observation)

// Observe implements [Observer].
func (f ObserverFunc) Observe(ctx context.Context, observation Observation) { f(ctx, observation) }

// Finish implements [Observer].
func (ObserverFunc) Finish(context.Context, *Report) {}

// notifyFinish returns the observers' panics.
func notifyFinish(ctx context.Context, observers []Observer, report *Report) (errs []error) {
	report.ended = time.Now()
	for _, observer := range observers {
		if observer == nil { // the run that a nil observer made invalid ends here too
			continue
		}
		if err := recovered("observer", func() { observer.Finish(ctx, report) }); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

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
	reason := map[Outcome]string{Deleted: "Deleted", Terminating: "Deleting", Patched: "Patched", Handled: "Handled"}[seen.Outcome]
	eventType := corev1.EventTypeNormal
	switch {
	case seen.DryRun:
		return
	case seen.Outcome == Failed:
		reason, eventType = "CleanupFailed", corev1.EventTypeWarning
	case reason == "" || !seen.Wrote:
		return
	}

	var regarding, related runtime.Object = new(seen.objectReference()), nil
	if e.Regarding != nil {
		regarding, related = e.Regarding, regarding
	}
	e.Recorder.Eventf(regarding, related, eventType, reason, "Cleanup", "%s", eventNote(seen.String()+": "+seen.Reason))
}

func eventNote(text string) string {
	text = phrase.Printable(text)
	return strings.ToValidUTF8(text[:min(len(text), maxEventNote)], "")
}

func (r Ref) objectReference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, UID: r.UID}
}

// Finish implements [Observer].
func (Events) Finish(context.Context, *Report) {}
