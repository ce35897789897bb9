package backup

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Restored is the outcome of an object that was created again. One that was mended in place is
// [cleanup.Patched], and one that exists or is left out is [cleanup.Kept].
const Restored cleanup.Outcome = "restored"

// The values of RunName that name no single run.
const (
	// LatestRun is the last run that changed something.
	LatestRun = "latest"
	AllRuns   = "all"
)

// Restore brings back what a [Backup] saved. If it returns no error, all of that is there, and each
// entry names what differs. It never overwrites an object, and can be run again after it was killed.
// An object is held from the rule or program that took it, so that it is not taken again.
type Restore struct {
	// From holds the files, and File names the only one to read, if it is set.
	From fs.FS
	File string
	// Identities decrypt the objects. If they cannot, nothing is written.
	Identities []age.Identity

	// RunName is a run's name, [LatestRun] or [AllRuns]. Of several runs, it or Objects must choose.
	RunName string
	// ClusterName chooses among the clusters of a backup that a [cleanup.Fleet] made.
	ClusterName string
	// OtherCluster allows a cluster that the backup was not made in.
	OtherCluster bool
	// Namespaces narrows the restore to these namespaces and their contents.
	Namespaces []string
	// Labels and Objects, each of them as KIND/NAME, narrow it to some objects, with what went with them.
	Labels  string
	Objects []string
}

// Plan reports what would be restored. It only reads.
func (r Restore) Plan(ctx context.Context, config *rest.Config) (*cleanup.Report, error) {
	return r.execute(ctx, config, true)
}

// Run restores. A damaged record or an object that fails is an error, and the rest goes on.
func (r Restore) Run(ctx context.Context, config *rest.Config) (*cleanup.Report, error) {
	return r.execute(ctx, config, false)
}

func (r Restore) execute(ctx context.Context, config *rest.Config, dryRun bool) (*cleanup.Report, error) {
	report := &cleanup.Report{Counts: map[cleanup.Outcome]int{}, DryRun: dryRun}
	to, err := connect(ctx, config)
	if err != nil {
		report.Errors = []error{err}
		return report, err
	}
	selection, errs := r.choose(&to.origin)
	if report.Errors = errs; selection == nil {
		return report, report.Err()
	}
	run := &restorer{server: to, selection: selection, dryRun: dryRun}
	levels := inLevels(selection)
	run.restore(ctx, levels)

	var failed []*saved
	for _, s := range slices.Concat(levels...) {
		entry := cleanup.Entry{Ref: s.Ref, Outcome: s.outcome, Reason: strings.Join(s.notes, "; ")}
		if s.err = cmp.Or(s.err, s.flaw); s.err != nil {
			entry.Outcome, entry.Reason, failed = cleanup.Failed, s.err.Error(), append(failed, s)
		} else if dryRun && s.outcome != cleanup.Kept {
			entry.Outcome = cleanup.Planned
		}
		report.Entries = append(report.Entries, entry)
		report.Counts[entry.Outcome]++
	}
	if report.Warnings = selection.warnings; len(failed) > 0 {
		report.Errors = append(report.Errors, fmt.Errorf("%s not restored, first %s: %w", phrase.Count(len(failed), "object"), failed[0].Ref, failed[0].err))
	}
	return report, report.Err()
}

// restorer is one execution of a Restore.
type restorer struct {
	*server
	*selection
	dryRun bool

	// successors maps a saved UID to that of the object which has its place now, or to "".
	successors sync.Map
	// unsettled is true once a write may have raced with the garbage collector or a controller.
	unsettled atomic.Bool
}

// restore goes round again if an object is gone at the end: the collector may have been about to take it.
func (r *restorer) restore(ctx context.Context, levels [][]*saved) {
	const rounds, settling = 3, 2 * time.Second
	all := slices.Concat(levels...)
	r.survey(ctx, all)
	for round := 1; ; round++ {
		r.successors.Clear()
		for _, s := range all {
			s.reached.Store(s.err != nil)
		}
		r.each(all, func(s *saved) error { return r.rescue(ctx, s) })
		for _, level := range levels {
			if level[0].level >= admissionLevel {
				r.linkWaiting(ctx, all)
			}
			r.eachObject(level, func(s *saved, object *unstructured.Unstructured) error { return r.bringBack(ctx, s, object) })
			r.holdBackOwners(level)
		}
		if r.linkWaiting(ctx, all); r.dryRun {
			return
		}
		if r.unsettled.Swap(false) {
			kubeapi.Sleep(ctx, settling)
		}
		if r.survey(ctx, all); round == rounds || !slices.ContainsFunc(all, (*saved).hasVanished) {
			break
		}
	}
	r.each(all, func(s *saved) error { return r.verify(ctx, s) })
	r.each(all, func(s *saved) error { return r.endRetention(ctx, s) })
}

// each works on the objects that have not failed.
func (r *restorer) each(objects []*saved, work func(*saved) error) {
	workers.ForEach(parallel, slices.Values(objects), func(s *saved) {
		if s.err == nil {
			s.fail(work(s))
		}
	})
}

// eachObject is each with the objects as they were saved, before any patch.
func (r *restorer) eachObject(objects []*saved, work func(*saved, *unstructured.Unstructured) error) {
	var entries []*entry
	for _, s := range objects {
		if s.err == nil {
			entries = append(entries, s.entry)
		} else {
			s.reached.Store(true)
		}
	}
	r.eachContent(entries, r.keys, func(e *entry, c content, err error) {
		s := r.byUID[e.UID]
		if err == nil {
			reverse(s.edits, c.Object)
			err = work(s, c.Object)
		}
		s.fail(err)
		s.reached.Store(true)
	})
}
