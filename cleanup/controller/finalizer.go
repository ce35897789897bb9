package controller

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesweep/kubesweep/cleanup"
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
// A child whose step has a SideEffect gets a finalizer too, so that a Foreground deletion waits for it.
// The operator needs the verb patch on the object, and on its status for the Condition.
func (f Finalizer) Reconcile(ctx context.Context, object client.Object, teardown cleanup.Sequence) (result reconcile.Result, stop bool, err error) {
	if f.Name == "" || f.Client == nil || f.Cluster == nil {
		return result, true, fmt.Errorf("%w: a Finalizer needs a Name, a Client and a Cluster", cleanup.ErrInvalid)
	}
	kind, err := f.Client.GroupVersionKindFor(object)
	if err != nil {
		return result, true, err
	}
	if object.GetDeletionTimestamp() == nil {
		// Checked now, since a teardown that can never run would hold the object for ever.
		if err = confine(teardown, object, kind.GroupKind(), true).Validate(); err == nil {
			err = f.addFinalizer(ctx, object, kind.GroupVersion().String())
		}
		if err == nil && object.GetUID() != "" {
			err = f.holdChildren(ctx, object, teardown)
		}
		return result, err != nil, terminalIfInvalid(client.IgnoreNotFound(err))
	}
	if controllerutil.ContainsFinalizer(object, f.Name) {
		result, err = f.finalize(ctx, object, kind.GroupKind(), teardown)
	}
	return result, true, err
}

func (f Finalizer) finalize(ctx context.Context, object client.Object, kind schema.GroupKind, teardown cleanup.Sequence) (none reconcile.Result, _ error) {
	orphans, known, err := f.orphans(ctx, object)
	if err != nil {
		return none, client.IgnoreNotFound(err)
	}
	teardown, held, err := f.withReleases(ctx, object, teardown, orphans)
	if err != nil {
		return none, err
	}
	if !orphans {
		teardown = confine(teardown, object, kind, known)
		if report, err := teardown.Advance(ctx, f.Cluster); !report.Done() {
			return Result(report, errors.Join(err, f.unblock(ctx, holdOf(object), teardown, report, held), f.explain(ctx, object, report)))
		}
	}
	if err := f.release(ctx, held, cleanup.Everything(), holdOf(object).release()); err != nil {
		return none, err
	}
	_, err = f.patch(ctx, object, func(o client.Object) bool { return controllerutil.RemoveFinalizer(o, f.Name) })
	return none, client.IgnoreNotFound(err)
}

func (f Finalizer) addFinalizer(ctx context.Context, object client.Object, apiVersion string) error {
	// A cache may have dropped the managedFields. The reply to a patch has them.
	mayBeTrimmed := controllerutil.ContainsFinalizer(object, f.Name) && len(object.GetManagedFields()) == 0
	live, err := f.patch(ctx, object, func(o client.Object) bool { return controllerutil.AddFinalizer(o, f.Name) })
	if err == nil && !mayBeTrimmed {
		live, err = f.patch(ctx, live, func(o client.Object) bool { return addWitness(o, apiVersion) })
	}
	if err == nil {
		object.SetResourceVersion(live.GetResourceVersion())
		object.SetManagedFields(live.GetManagedFields())
	}
	return err
}

// readLive reads past the client's cache, by the dry run of an empty patch.
func (f Finalizer) readLive(ctx context.Context, object client.Object) (client.Object, error) {
	live, _ := object.DeepCopyObject().(client.Object)
	return live, f.Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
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
