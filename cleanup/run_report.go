package cleanup

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func (r *recorder) add(res *result) {
	report, uid, entry := r.sofar, res.ref.UID, r.entryOf(res)
	report.Entries = append(report.Entries, entry)
	report.Counts[res.outcome]++
	report.addVolumes(res.write.retained)
	if res.write.changed || res.write.uncertain || res.outcome == Handled {
		report.written.Insert(uid)
	}
	if cascade := r.cascadeOf(res); cascade != "" && r.step != "" {
		report.cascades[uid] = cascade
	}
	if (res.outcome == Planned && res.goesWith == "" && !r.onlyWaits) || res.stays != "" {
		report.toWrite.Insert(uid)
	}
	if r.step != "" && (res.verdict.IsMatch() || res.outcome == Protected) {
		report.handled[stepObject{r.step, uid}] = ""
		if r.rechecksPatched && res.outcome == Patched {
			report.handled[stepObject{r.step, uid}] = res.write.version
		}
	}
	report.active = report.active || res.write.changed || res.outcome == Deleted || res.outcome == AlreadyGone
	if res.isPostponed() {
		report.postponed++
		if report.nextDue = sooner(report.nextDue, max(time.Until(res.write.retryAt), time.Millisecond)); res.outcome == Planned {
			report.postponedPlanned++
		}
	}
	if res.spared {
		report.spared = append(report.spared, entry)
	}
}

// cascadeOf is empty unless the run deletes the object, or plans to.
func (r *recorder) cascadeOf(res *result) Cascade {
	goes := res.outcome == Terminating || res.outcome == Deleted || (res.outcome == Planned && !res.isPostponed())
	if r.cascade == "" || !goes || res.goesWith != "" || res.action != callDeleter {
		return ""
	}
	return r.cascade.narrowedBy(res.verdict.cascade)
}

// eachGoing visits what the run deletes or plans to, with its cascade.
func (r *recorder) eachGoing(visit func(Entry, Cascade)) {
	for res := range r.all() {
		if cascade := r.cascadeOf(res); cascade != "" {
			visit(r.entryOf(res), cascade)
		}
		if parts := res.partsReport(); parts != nil {
			parts.eachGoing(visit)
		}
	}
}

func (r *Report) eachGoing(visit func(Entry, Cascade)) {
	for _, entry := range r.Entries {
		if cascade := r.cascades[entry.UID]; cascade != "" {
			visit(entry, cascade)
		}
	}
}

// report is called once, when the workers have ended.
func (r *recorder) report() *Report {
	report := r.sofar
	report.Due, report.incomplete, report.Warnings = r.due, r.incomplete.Load(), slices.Clone(r.warnings)
	const many = 10_000
	if len(r.departed) >= many { // their entries are most of the run's memory, and need not come on top of its garbage
		runtime.GC()
	}
	report.Entries = slices.Grow(report.Entries, len(r.results)+len(r.departed))
	report.written = make(sets.Set[types.UID], len(r.departed))
	for res := range r.all() {
		r.add(res)
	}
	slices.SortFunc(report.Entries, func(a, b Entry) int { return a.compare(b.Ref) })
	r.addParts(report)
	for _, f := range r.failures {
		if f.more > 0 {
			report.Errors = append(report.Errors, fmt.Errorf("%w (and %d more like it)", f.err, f.more))
		} else {
			report.Errors = append(report.Errors, f.err)
		}
	}
	if r.dropped > 0 {
		report.Errors = append(report.Errors, fmt.Errorf("%d more errors", r.dropped))
	}
	if !r.nextDue.IsZero() {
		report.nextDue = sooner(report.nextDue, max(r.nextDue.Sub(r.now()), time.Millisecond)) // zero would mean never
	}
	return report
}
