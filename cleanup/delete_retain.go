package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// Retention sets each PersistentVolume that a write would destroy to Retain first. Every run that has
// one also puts back the policies of the volumes whose time is over. Package backup declares it.
type Retention struct {
	Period time.Duration
	// Run names the backup that is being written, and Expired reports whether one is no longer kept.
	Run     func() string
	Expired func(run string) bool
}

func describeVolume(volume *corev1.PersistentVolume, mark undo.Retained, cluster *Cluster) RetainedVolume {
	return RetainedVolume{Name: volume.Name, Bytes: volume.Spec.Capacity.Storage().Value(), Until: mark.Until, Cluster: cluster.name, Task: mark.Task}
}

func patchVolumes() grant {
	return grant{verbPatch, schema.GroupResource{Resource: string(PersistentVolumes)}, "", ""}
}

func retentionFailed(cause error) error {
	// Not wrapped: what became of a volume's patch says nothing of the object's write.
	return errors.New("not touched, since its volume cannot be retained for the backup (--backup-volumes=false lets the data go): " + cause.Error())
}

func (t *Target) retainVolumes(ctx context.Context, taken *takings) error {
	if t.pass.needs.Retention == nil {
		return nil
	}
	for _, n := range taken.Taken {
		if nameOf(n.Resource) != PersistentVolumes || slices.ContainsFunc(t.result.retained, func(v RetainedVolume) bool { return v.Name == n.Name }) {
			continue
		}
		err := kubeapi.ErrChanged
		for round := 0; round < maxRounds && errors.Is(err, kubeapi.ErrChanged); round++ {
			err = t.retain(ctx, n.Node)
		}
		if err != nil {
			return retentionFailed(err)
		}
	}
	return nil
}

// retain always changes the annotation, so that another write which needs the same volume cannot take it back unseen.
func (t *Target) retain(ctx context.Context, n *owners.Node) error {
	found := slices.Collect(t.pass.lookUp(ctx, kubeapi.Listing{Resource: n.Resource, Whole: true}, []Ref{Ref(n.Ref)}))[0]
	if found.err != nil || found.gone() {
		return found.err
	}
	volume, err := As[*corev1.PersistentVolume](found.item)
	if err != nil {
		return err
	}
	before, wasRetained := undo.RetainedOf(volume)
	retention, policy := t.pass.needs.Retention, volume.Spec.PersistentVolumeReclaimPolicy
	if policy != corev1.PersistentVolumeReclaimRetain {
		before, wasRetained = undo.Retained{Policy: policy}, false
	} else if before.Policy == "" {
		return nil
	}
	until := t.pass.liveNow().Add(retention.Period).UTC().Truncate(time.Second)
	mark := undo.Retained{Policy: before.Policy, Until: later(until, before.Until), Run: retention.Run(), For: t.item.ref.UID, Task: t.task}

	own := &Target{pass: t.pass, item: found.item, dryRun: t.dryRun, result: &writeResult{}}
	if err := own.patch(ctx, Write{Patch: mark.Patch(), harmless: true}); err != nil || t.dryRun {
		return err
	}
	t.result.retained = append(t.result.retained, describeVolume(volume, mark, t.cluster))
	t.takeBack = append(t.takeBack, func() {
		patch := before.EndPatch()
		if wasRetained {
			patch = before.Patch()
		}
		if own.patch(ctx, Write{Patch: patch, harmless: true}) == nil { // otherwise the deadline ends it
			t.result.retained = slices.DeleteFunc(t.result.retained, func(v RetainedVolume) bool { return v.Name == n.Name })
		}
	})
	return nil
}
