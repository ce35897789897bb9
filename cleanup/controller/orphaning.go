package controller

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// An Orphan deletion shows only by the finalizer "orphan", which the garbage collector may remove
// before any reconcile sees it. So a field manager claims that finalizer beforehand. The server drops
// a claim when its field is removed, and a second claim keeps the entry, which then tells of it.
const (
	witness       = "kubesweep-orphan-witness-v1"
	orphanClaim   = `"v:\"` + metav1.FinalizerOrphanDependents + `\"":{}`
	witnessClaims = `{"f:metadata":{"f:finalizers":{"v:\"kubesweep.io/witness\"":{},` + orphanClaim + `}}}`
)

func isWitness(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == witness }

// addWitness needs the live entries, since it writes them all.
func addWitness(object client.Object, apiVersion string) bool {
	entries := object.GetManagedFields()
	if isFake(object) || slices.ContainsFunc(entries, isWitness) {
		return false
	}
	object.SetManagedFields(append(entries, metav1.ManagedFieldsEntry{
		Manager: witness, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(witnessClaims),
	}))
	return true
}

// isFake is true of a fake client's object, which no collector acts on.
func isFake(object client.Object) bool { return object.GetCreationTimestamp().Time.IsZero() }

// orphans reports whether an object was deleted with the Orphan policy, if that can be known.
func (f Finalizer) orphans(ctx context.Context, object client.Object) (orphans, known bool, _ error) {
	if len(object.GetManagedFields()) == 0 { // a cache may drop them
		var err error
		if object, err = f.readLive(ctx, object); err != nil {
			return false, false, err
		}
	}
	entries := object.GetManagedFields()
	switch i := slices.IndexFunc(entries, isWitness); {
	case controllerutil.ContainsFinalizer(object, metav1.FinalizerOrphanDependents):
		return true, true, nil
	case i >= 0:
		return !bytes.Contains(entries[i].FieldsV1.GetRawBytes(), []byte(orphanClaim)), true, nil
	default:
		return false, isFake(object), nil
	}
}
