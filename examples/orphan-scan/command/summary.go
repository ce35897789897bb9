package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

// sizes remembers the storage of the claims and volumes that were found, since a report holds no objects.
type sizes struct {
	mu    sync.Mutex
	byUID map[types.UID]resource.Quantity
}

// measuring fills in sizes as its predicate judges.
type measuring struct {
	cleanup.Predicate
	sizes *sizes
}

func (m measuring) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := m.Predicate.Judge(ctx, pass, item)
	if size, found := storageOf(item); found && verdict.Grade() != "" {
		m.sizes.mu.Lock()
		defer m.sizes.mu.Unlock()
		if m.sizes.byUID == nil {
			m.sizes.byUID = map[types.UID]resource.Quantity{}
		}
		m.sizes.byUID[item.Ref().UID] = size
	}
	return verdict
}

func storageOf(item cleanup.Item) (size resource.Quantity, found bool) {
	switch object := item.Object().(type) {
	case *corev1.PersistentVolume:
		size, found = object.Spec.Capacity[corev1.ResourceStorage]
	case *corev1.PersistentVolumeClaim:
		if size, found = object.Status.Capacity[corev1.ResourceStorage]; !found && object.Spec.VolumeName != "" {
			size, found = object.Spec.Resources.Requests[corev1.ResourceStorage]
		}
	}
	return size, found
}

func (s *settings) print(_ context.Context, call cli.Invocation, report *cleanup.Report) error {
	ranked := *report
	ranked.Entries = slices.SortedStableFunc(slices.Values(report.Entries), byRank)
	if call.Structured {
		return call.Print(&ranked)
	}
	for i := range ranked.Entries {
		showRank(&ranked.Entries[i])
	}
	return errors.Join(call.Print(&ranked), s.summarize(call, report))
}

// summarize says what was or would be freed, and which flags would settle some doubts.
func (s *settings) summarize(call cli.Invocation, report *cleanup.Report) error {
	var idle resource.Quantity
	counts, storage, hints := map[string]int{}, map[string]resource.Quantity{}, map[string]bool{}
	for _, entry := range report.Entries {
		switch outcome := entry.Outcome; {
		case outcome == cleanup.Deleted, outcome == cleanup.Terminating, outcome == cleanup.Planned && report.DryRun:
			counts[entry.Kind]++
			total := storage[entry.Kind]
			total.Add(s.sizes.byUID[entry.UID])
			storage[entry.Kind] = total
		case outcome == cleanup.Kept && (entry.Grade == cleanup.Unreferenced || entry.Grade == cleanup.Proven):
			idle.Add(s.sizes.byUID[entry.UID])
			if entry.Grade == cleanup.Unreferenced && s.scan.MinGrade == cleanup.Proven {
				hints["--min-grade unreferenced lets unreferenced objects match, although a program may read them."] = true
			}
		case hintsByReader[entry.Reader] != "":
			hints[hintsByReader[entry.Reader]] = true
		}
	}
	if !idle.IsZero() && !s.scan.IncludeBoundClaims {
		hints["--include-bound-claims lets unused claims match, although they hold data: "+describeSize(idle)+" of storage."] = true
	}
	lines := slices.Sorted(maps.Keys(hints))
	if len(counts) > 0 {
		lines = slices.Insert(lines, 0, describeFreed(counts, storage, report.DryRun))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(call.Out, cli.Escape(line)); err != nil {
			return err
		}
	}
	return nil
}

var hintsByReader = map[string]string{
	orphans.ReaderOfData:     "--include-volumes lets volumes match, although they hold data.",
	orphans.ReaderOfHistory:  "--helm-history N lets all but the newest N revisions of a release match.",
	orphans.ReaderOutOfSight: "--trust-namespace lets objects match if nothing that you may list in their namespace uses them.",
}

func describeFreed(counts map[string]int, storage map[string]resource.Quantity, dryRun bool) string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprint(kind, " ", counts[kind]))
	}
	text := "Freed: "
	if dryRun {
		text = "Would free: "
	}
	text += strings.Join(kinds, ", ")
	if claimed := storage["PersistentVolumeClaim"]; !claimed.IsZero() {
		text += "; " + describeSize(claimed) + " of storage in claims"
	}
	if released := storage["PersistentVolume"]; !released.IsZero() {
		text += "; " + describeSize(released) + " of storage in volumes, whose disks you must remove yourself"
	}
	return text
}

// describeSize rounds, since a sum of Gi and G would be printed in bytes.
func describeSize(size resource.Quantity) string {
	value, units := size.AsApproximateFloat64()/1024, []string{"Ki", "Mi", "Gi", "Ti", "Pi"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[0]
}
