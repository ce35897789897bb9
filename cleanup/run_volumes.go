package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/phrase"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/internal/undo"
)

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
	if err := report.Err(); ctx.Err() != nil || report.Partial || errors.Is(err, ErrRefused) || errors.Is(err, ErrInvalid) {
		return
	}
	var retention *Retention
	var retained sync.Map // name → RetainedVolume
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
		if err == nil {
			retained.Store(volume.Name, describeVolume(volume, mark, cluster))
		}
		if err != nil || mark.Policy == "" || (!mark.IsOverdue(pass.Now()) && !retention.Expired(mark.Run)) {
			return Keep("is %s", mark)
		}
		return Match("was %s", mark)
	})

	result := sweep{Pipeline: freeing, cluster: cluster, dryRun: report.DryRun}.run(ctx)
	for _, entry := range result.Entries {
		described, _ := retained.Load(entry.Name)
		if volume, _ := described.(RetainedVolume); entry.Outcome == Patched || entry.Outcome == Planned {
			volume.Freed = true
			retained.Delete(entry.Name)
			report.Volumes = append(report.Volumes, volume)
		} else if entry.Outcome == Protected {
			report.warn(fmt.Sprintf("%s is not freed: %s", entry.Ref, entry.Reason))
		}
	}
	for _, described := range retained.Range {
		volume, _ := described.(RetainedVolume)
		report.Held = append(report.Held, volume)
	}
	// Who may not see volumes has retained none, and a teardown may have removed its own rights.
	if err := result.Err(); err != nil && (len(result.Entries) > 0 || (!apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err))) {
		report.Errors = append(report.Errors, fmt.Errorf("free the volumes of expired backups: %w", err))
	}
	slices.SortFunc(report.Volumes, func(a, b RetainedVolume) int { return cmp.Compare(a.Name, b.Name) })
}

// fateOfData names the volumes and snapshots in a cascade.
func (t *takings) fateOfData() string {
	var lost, kept []string
	retention := t.pass.needs.Retention
	for _, n := range t.Taken {
		if retention != nil && nameOf(n.Resource) == PersistentVolumes {
			kept = append(kept, n.String())
		} else if owners.HoldsData(n.Resource) {
			lost = append(lost, n.String())
		}
	}
	var notes []string
	if len(kept) > 0 {
		notes = append(notes, "the data of "+phrase.Some(sortedSet(kept))+" is kept for "+phrase.Duration(retention.Period))
	}
	if len(lost) > 0 {
		notes = append(notes, "the data of "+phrase.Some(sortedSet(lost))+" goes with it")
	}
	return joinNotes(notes...)
}
