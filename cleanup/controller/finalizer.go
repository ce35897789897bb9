package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Finalizer holds a deleted object until its teardown is done.
type Finalizer struct {
	// Name is the finalizer, such as "example.com/teardown".
	Name    string
	Client  client.Client
	Cluster *cleanup.Cluster
	// Condition, if set, is the type of a status condition, such as "Finalizing", that says what
	// the teardown waits for. The object needs a status subresource with status.conditions.
	Condition string
}

// Reconcile adds the finalizer to a live object. For a deleted one it advances the teardown, and
// removes the finalizer when that is done. If stop is true, return the result and the error.
//
// An object that is deleted with the Orphan policy keeps its children, and so does another controller.
// A step whose Override has Leave takes the object for its Parent.
// The operator needs the verb patch on the object, and on its status for the Condition.
func (f Finalizer) Reconcile(ctx context.Context, object client.Object, teardown cleanup.Sequence) (result reconcile.Result, stop bool, err error) {
	if f.Name == "" || f.Client == nil || f.Cluster == nil {
		return result, true, fmt.Errorf("%w: a Finalizer needs a Name, a Client and a Cluster", cleanup.ErrInvalid)
	}
	if object.GetDeletionTimestamp() == nil {
		// Checked now, since a teardown that can never run would hold the object for ever.
		if err = teardown.Validate(); err == nil {
			err = f.addFinalizer(ctx, object)
		}
		return result, err != nil, terminalIfInvalid(client.IgnoreNotFound(err))
	}
	if !controllerutil.ContainsFinalizer(object, f.Name) {
		return result, true, nil
	}
	orphans, known, err := f.orphans(ctx, object)
	if err != nil {
		return result, true, client.IgnoreNotFound(err)
	}
	if !orphans {
		if report, err := confine(teardown, object, known).Advance(ctx, f.Cluster); !report.Done() {
			result, err = Result(report, errors.Join(err, f.explain(ctx, object, report)))
			return result, true, err
		}
	}
	_, err = f.patch(ctx, object, func(o client.Object) bool { return controllerutil.RemoveFinalizer(o, f.Name) })
	return result, true, client.IgnoreNotFound(err)
}

func (f Finalizer) addFinalizer(ctx context.Context, object client.Object) error {
	kind, err := f.Client.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	// A cache may have dropped the managedFields. The reply to a patch has them.
	mayBeTrimmed := controllerutil.ContainsFinalizer(object, f.Name) && len(object.GetManagedFields()) == 0
	live, err := f.patch(ctx, object, func(o client.Object) bool { return controllerutil.AddFinalizer(o, f.Name) })
	if err == nil && !mayBeTrimmed {
		live, err = f.patch(ctx, live, func(o client.Object) bool { return addWitness(o, kind.GroupVersion().String()) })
	}
	if err == nil {
		object.SetResourceVersion(live.GetResourceVersion())
		object.SetManagedFields(live.GetManagedFields())
	}
	return err
}

// Result turns what a task's Run returns into what a reconciler returns. After an error the
// controller's own backoff takes over, unless the task is invalid, which no retry mends.
func Result(report *cleanup.Report, err error) (reconcile.Result, error) {
	if err != nil {
		return reconcile.Result{}, terminalIfInvalid(err)
	}
	return reconcile.Result{RequeueAfter: report.RequeueAfter()}, nil
}

func terminalIfInvalid(err error) error {
	if errors.Is(err, cleanup.ErrInvalid) {
		return reconcile.TerminalError(err)
	}
	return err
}

// patch works on a copy, since the reply would overwrite what the caller has changed and not yet saved.
func (f Finalizer) patch(ctx context.Context, object client.Object, change func(client.Object) bool) (client.Object, error) {
	changed, _ := object.DeepCopyObject().(client.Object)
	if !change(changed) {
		return changed, nil
	}
	err := f.Client.Patch(ctx, changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		object.SetFinalizers(changed.GetFinalizers())
		object.SetResourceVersion(changed.GetResourceVersion())
	}
	return changed, err
}

// withConditions is the part of any object that explain reads and writes.
type withConditions struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		// Raw, so that other conditions keep the fields that metav1.Condition lacks.
		Conditions []json.RawMessage `json:"conditions"`
	} `json:"status"`
}

func (f Finalizer) explain(ctx context.Context, object client.Object, report *cleanup.Report) error {
	if f.Condition == "" {
		return nil
	}
	var patch withConditions
	document, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(document, &patch)
	}
	if err != nil {
		return err
	}
	var own []metav1.Condition
	patch.Status.Conditions = slices.DeleteFunc(patch.Status.Conditions, func(raw json.RawMessage) bool {
		var condition metav1.Condition
		if json.Unmarshal(raw, &condition) != nil || condition.Type != f.Condition {
			return false
		}
		own = append(own, condition)
		return true
	})
	reason, message := waitingFor(report)
	if !meta.SetStatusCondition(&own, metav1.Condition{
		Type: f.Condition, Status: metav1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: object.GetGeneration(),
	}) {
		return nil
	}
	if document, err = json.Marshal(own[0]); err == nil {
		patch.Status.Conditions = append(patch.Status.Conditions, document)
		document, err = json.Marshal(patch)
	}
	if err == nil {
		err = f.Client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, document))
	}
	if err != nil && !apierrors.IsConflict(err) { // the newer object gets a reconcile of its own
		return fmt.Errorf("set condition %s: %w", f.Condition, err)
	}
	return nil
}

// waitingFor leaves out the entries' reasons. They hold ages, so each reconcile would change the
// status and cause the next.
func waitingFor(report *cleanup.Report) (reason, message string) {
	const longest = 1024
	var left []string
	for _, entry := range report.Entries {
		if !slices.Contains([]cleanup.Outcome{cleanup.Deleted, cleanup.AlreadyGone, cleanup.Patched, cleanup.Kept}, entry.Outcome) {
			left = append(left, fmt.Sprintf("%s (%s in step %s)", entry.Ref, entry.Outcome, entry.Step))
		}
	}
	reason, message = "Waiting", "waiting for "+phrase.Some(left)
	switch {
	case len(left) == 0 && len(report.Errors) > 0:
		reason, message = "Failed", report.Errors[0].Error()
	case report.Counts[cleanup.Failed] > 0:
		reason = "Failed"
	case report.Counts[cleanup.Protected] > 0:
		reason = "Protected"
	}
	message = phrase.Printable(message)
	return reason, strings.ToValidUTF8(message[:min(len(message), longest)], "")
}
