package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// RetainedVolume is a PersistentVolume whose data is kept for a backup.
type RetainedVolume struct {
	Name  string    `json:"name"`
	Bytes int64     `json:"bytes"`
	Until time.Time `json:"until"`
	// Freed is true if this run has put its reclaim policy back.
	Freed   bool   `json:"freed,omitempty"`
	Cluster string `json:"cluster,omitempty"`
}

func describeVolume(volume *corev1.PersistentVolume, mark undo.Retained, cluster *Cluster) RetainedVolume {
	return RetainedVolume{Name: volume.Name, Bytes: volume.Spec.Capacity.Storage().Value(), Until: mark.Until, Cluster: cluster.name}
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
	mark := undo.Retained{Policy: before.Policy, Until: later(until, before.Until), Run: retention.Run(), For: t.item.ref.UID}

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

// decideVolume keeps a deletion from ending a retention badly: without its object, a retained disk is never freed.
func (s *sweep) decideVolume(item Item, res *result) {
	if item.Resource() != PersistentVolumes || s.needs.cascade() == "" {
		return
	}
	volume, err := As[*corev1.PersistentVolume](item) // a Retention has it read whole
	switch mark, retained := undo.RetainedOf(item.object); {
	case mark.IsOverdue(s.pass.Now()):
		res.action, res.aside = freeVolume, fmt.Sprintf("its reclaim policy goes back to %s, which frees the disk", mark.Policy)
	case retained:
		res.outcome, res.note = Protected, "is "+mark.String()
	case s.needs.Retention != nil && err == nil && volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != "":
		res.outcome, res.note = Protected, "a backup can keep its data only while it exists, so it goes after its claim (--backup-volumes=false lets the data go)"
	}
}

// endRetention is the Deleter that puts a volume's policy back.
type endRetention struct{}

func (endRetention) Needs() (Needs, error) {
	return Needs{Patches: true, Whole: []Resource{PersistentVolumes}}, nil
}

func (endRetention) Delete(ctx context.Context, target *Target) error {
	mark, _ := undo.RetainedOf(target.item.object)
	return target.patch(ctx, Write{Patch: mark.EndPatch(), harmless: true})
}

// freeVolumes ends the retentions that are over, if a task has a Retention.
func freeVolumes(ctx context.Context, task Task, cluster *Cluster, report *Report) {
	if err := report.Err(); ctx.Err() != nil || errors.Is(err, ErrRefused) || errors.Is(err, ErrInvalid) {
		return
	}
	var retention *Retention
	var freed sync.Map // name → RetainedVolume
	freeing := Pipeline{Scope: WholeCluster(), Selector: Query{Resource: PersistentVolumes, Labels: undo.RetainedKey}, Deleter: endRetention{}}
	task.Wrap(func(p Pipeline) Pipeline {
		if needs, _ := NeedsOf(p.Deleter); needs.Retention != nil { // the run has checked them
			retention, freeing.Clock = needs.Retention, p.Clock
		}
		return p
	})
	if retention == nil {
		return
	}
	freeing.Predicate = PredicateFunc(func(_ context.Context, pass *Pass, item Item) Verdict {
		mark, _ := undo.RetainedOf(item.object)
		volume, err := As[*corev1.PersistentVolume](item)
		if err != nil || mark.Policy == "" || (!mark.IsOverdue(pass.Now()) && !retention.Expired(mark.Run)) {
			return Keep("is %s", mark)
		}
		freed.Store(volume.Name, describeVolume(volume, mark, cluster))
		return Match("was %s", mark)
	})

	result := sweep{Pipeline: freeing, cluster: cluster, dryRun: report.DryRun}.run(ctx)
	for _, entry := range result.Entries {
		described, _ := freed.Load(entry.Name)
		if volume, _ := described.(RetainedVolume); entry.Outcome == Patched || entry.Outcome == Planned {
			volume.Freed = true
			report.Volumes = append(report.Volumes, volume)
		} else if entry.Outcome == Protected {
			report.warn(fmt.Sprintf("%s is not freed: %s", entry.Ref, entry.Reason))
		}
	}
	// Who may not see volumes has retained none, and a teardown may have removed its own rights.
	if err := result.Err(); err != nil && (len(result.Entries) > 0 || (!apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err))) {
		report.Errors = append(report.Errors, fmt.Errorf("free the volumes of expired backups: %w", err))
	}
	slices.SortFunc(report.Volumes, func(a, b RetainedVolume) int { return cmp.Compare(a.Name, b.Name) })
}
