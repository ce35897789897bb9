package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// bindingAnnotations are those that Kubernetes gives a claim on its way to a volume.
var bindingAnnotations = []string{
	"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
	"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner",
}

func (s *saved) volumeHeader() header {
	return header{Ref: cleanup.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: s.volume}, Resource: cleanup.PersistentVolumes}
}

// adaptClaim lets a claim ask for a new volume if it cannot have its own.
func (r *restorer) adaptClaim(ctx context.Context, s *saved, claim *unstructured.Unstructured) error {
	if drop(claim, "metadata annotations", bindingAnnotations...); s.volume == "" {
		return nil
	}
	volume, err := r.get(ctx, s.volumeHeader())
	record, why := r.byName[s.volumeHeader().key()], "is gone, is being deleted or serves another claim"
	wasRetained := record != nil && record.Retained
	switch {
	case apierrors.IsForbidden(err) && !wasRetained:
		why = "cannot be read, for lack of permission"
	case err != nil:
		return err
	case isFreeFor(volume, s), r.dryRun && record != nil && record.outcome == Restored:
		s.note("it has its volume %s again", s.volume)
		return nil
	}
	drop(claim, "spec", "volumeName")
	lost := fmt.Errorf("it is back without its data: volume %s %s", s.volume, why)
	if s.note("%v", lost); wasRetained {
		s.flaw = lost
	}
	return nil
}

// isFreeFor is false for a volume that is bound by UID and not retained, since it is about to be destroyed.
func isFreeFor(volume *unstructured.Unstructured, claim *saved) bool {
	if volume == nil || volume.GetDeletionTimestamp() != nil {
		return false
	}
	name, namespace, uid := text(volume, "spec", "claimRef", "name"), text(volume, "spec", "claimRef", "namespace"), text(volume, "spec", "claimRef", "uid")
	retained := text(volume, "spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimRetain)
	return name == "" || (name == claim.Name && namespace == claim.Namespace && (uid == "" || retained))
}

// volumeOf returns nil unless a claim asks for its saved volume, and that can be read.
func (r *restorer) volumeOf(ctx context.Context, s *saved, claim *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if s.volume == "" || claim == nil || text(claim, "spec", "volumeName") != s.volume {
		return nil, nil
	}
	volume, err := r.get(ctx, s.volumeHeader())
	if apierrors.IsForbidden(err) && text(claim, "status", "phase") == string(corev1.ClaimBound) {
		return nil, nil
	}
	return volume, err
}

// bindVolume points a volume at the new claim. It is never without a claim's UID, and so is freed in the end if this is killed.
func (r *restorer) bindVolume(ctx context.Context, s *saved, claim *unstructured.Unstructured) error {
	volume, err := r.volumeOf(ctx, s, claim)
	if volume == nil {
		return err
	}
	_, err = r.edit(ctx, s.volumeHeader(), volume, func(volume *unstructured.Unstructured) error {
		if uid := types.UID(text(volume, "spec", "claimRef", "uid")); uid == "" || uid == claim.GetUID() {
			return nil
		} else if !isFreeFor(volume, s) {
			return fmt.Errorf("its volume %s is being deleted or serves another claim", s.volume)
		}
		drop(volume, "spec claimRef", "resourceVersion")
		return unstructured.SetNestedField(volume.Object, string(claim.GetUID()), "spec", "claimRef", "uid")
	})
	return err
}

// endRetention puts the reclaim policy of a claim's volume back. Until both are bound, that would destroy it.
func (r *restorer) endRetention(ctx context.Context, s *saved) error {
	mayStillGo := s.live.uid == s.UID && slices.ContainsFunc(s.causes(), func(uid types.UID) bool {
		cause := r.byUID[uid]
		return cause == nil || !cause.chosen || cause.live.uid == ""
	})
	if s.volume == "" || s.live.uid == "" || mayStillGo {
		return nil
	}
	var volume *unstructured.Unstructured
	var mark undo.Retained
	bound, err := await(ctx, time.Now().Add(patience), func() (bool, error) {
		claim, err := r.get(ctx, s.header)
		if err == nil {
			volume, err = r.volumeOf(ctx, s, claim)
		}
		if mark = (undo.Retained{}); volume == nil {
			return true, err
		}
		if mark, _ = undo.RetainedOf(volume); s.live.uid == s.UID && r.byUID[mark.For] == nil { // another run is about to delete it
			mark = undo.Retained{}
		}
		return mark.Policy == "" || (claim.GetDeletionTimestamp() == nil && text(claim, "status", "phase") == string(corev1.ClaimBound) &&
			text(volume, "status", "phase") == string(corev1.VolumeBound) && text(volume, "spec", "claimRef", "uid") == string(claim.GetUID())), nil
	})
	if err != nil || mark.Policy == "" {
		return err
	} else if !bound {
		return fmt.Errorf("it is not bound to its volume %s yet, which is %s: restore it again", s.volume, mark)
	}
	_, err = r.api.Patch(ctx, kubeapi.Write{
		Resource: &kubeapi.Resource{Version: "v1", Plural: string(cleanup.PersistentVolumes), Kind: "PersistentVolume"},
		Name:     s.volume, UID: volume.GetUID(), ResourceVersion: volume.GetResourceVersion(),
	}, mark.EndPatch())
	if errors.Is(err, kubeapi.ErrChanged) {
		return r.endRetention(ctx, s)
	} else if err != nil {
		return fmt.Errorf("put back the reclaim policy of its volume %s: %w", s.volume, err)
	}
	s.mended()
	s.note("its volume has the reclaim policy %s again", mark.Policy)
	return nil
}
