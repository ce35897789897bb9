package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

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
		if !slices.Contains([]cleanup.Outcome{cleanup.Deleted, cleanup.AlreadyGone, cleanup.Patched, cleanup.Handled, cleanup.Kept}, entry.Outcome) {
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
