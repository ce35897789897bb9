package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/kubesweep/kubesweep/cleanup"
)

// maxRecent bounds the entries on a server's page.
const maxRecent = 1000

// board is the observer of all of a server's runs. It keeps what the page shows, and ends each period
// with its backup and its summary.
type board struct {
	flags *commonFlags

	mu             sync.Mutex
	ready, standby bool
	brokenFiles    error
	rules          []*ruleState
	recent         []cleanup.Entry

	// sinceSummary adds up the runs, and summarized is when the last was posted.
	sinceSummary cleanup.Report
	summarized   time.Time
	logged       map[string]bool
}

// ruleState is a rule's last full run, and any failure since.
type ruleState struct {
	board    *board
	name     string
	ended    time.Time
	duration time.Duration
	counts   map[cleanup.Outcome]int
	err      error
}

// follow observes each rule, and returns the names that are gone.
func (b *board) follow(group cleanup.Group) (_ cleanup.Group, removed []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := map[string]*ruleState{}
	for _, state := range b.rules {
		before[state.name] = state
	}
	b.rules, group.Rules = nil, slices.Clone(group.Rules)
	for i, rule := range group.Rules {
		state := cmp.Or(before[rule.Name], &ruleState{board: b, name: rule.Name})
		delete(before, rule.Name)
		b.rules, group.Rules[i].Pipeline.Observers = append(b.rules, state), append(slices.Clip(rule.Pipeline.Observers), state)
	}
	return group, slices.Collect(maps.Keys(before))
}

func (*ruleState) Observe(context.Context, cleanup.Observation) {}

func (r *ruleState) Finish(_ context.Context, report *cleanup.Report) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	if !report.Partial {
		r.ended, r.duration, r.counts, r.err = time.Now(), report.Duration(), maps.Clone(report.Counts), nil
	}
	r.err = cmp.Or(report.Err(), r.err)
}

func (b *board) standBy() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready, b.standby = true, true
}

func (b *board) noteBrokenFiles(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.brokenFiles = err
}

func (b *board) isReady() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ready
}

func (b *board) Observe(_ context.Context, seen cleanup.Observation) {
	if !seen.Wrote && seen.Outcome != cleanup.Failed && (!seen.DryRun || seen.Outcome != cleanup.Planned) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = slices.DeleteFunc(b.recent, func(entry cleanup.Entry) bool { return entry.UID == seen.UID && entry.Rule == seen.Rule })
	b.recent = append(b.recent[max(0, len(b.recent)-maxRecent+1):], seen.Entry)
}

func (b *board) Finish(ctx context.Context, report *cleanup.Report) {
	if !report.Partial {
		clear(b.logged)
	}
	for _, warning := range report.Warnings {
		if !b.logged[warning] {
			b.logged[warning] = true
			logr.FromContextOrDiscard(ctx).Info("warning", "reason", warning)
		}
	}
	if !report.Partial {
		b.endBackup(ctx, expiryAfter(report, time.Now()))
		logr.FromContextOrDiscard(ctx).Info("a full run has ended", "summary", summarize(report.Counts), "errors", len(report.Errors), "seconds", report.Duration().Seconds())
	}
	b.summarize(ctx, report)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready, b.standby = true, false
}

// endBackup cuts the backup into a run, and removes those that have expired by a time, unless that is zero.
func (b *board) endBackup(ctx context.Context, expireBy time.Time) {
	if b.flags.backups.folder == "" || b.flags.dryRun != dryRunOff {
		return
	}
	run, err := b.flags.backups.end(expireBy)
	if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "the backup could not be closed or expired")
	}
	if run != "" {
		logr.FromContextOrDiscard(ctx).Info("a backup is complete", "folder", absolute(b.flags.backups.folder), "run", run)
	}
}

// summarize posts at most once in a period, and only if something has happened.
func (b *board) summarize(ctx context.Context, report *cleanup.Report) {
	const mostErrors = 10
	total := &b.sinceSummary
	if total.Counts == nil {
		total.Counts = map[cleanup.Outcome]int{}
	}
	for outcome, count := range report.Counts {
		if outcome != cleanup.Kept {
			total.Counts[outcome] += count
		}
	}
	for _, err := range report.Errors {
		if len(total.Errors) < mostErrors && !slices.ContainsFunc(total.Errors, func(told error) bool { return told.Error() == err.Error() }) {
			total.Errors = append(total.Errors, err)
		}
	}
	if (report.Partial && len(report.Errors) == 0) || len(total.Counts)+len(total.Errors) == 0 || time.Since(b.summarized) < b.flags.serving.every || ctx.Err() != nil {
		return
	}
	total.DryRun = report.DryRun
	if err := b.flags.notices.summarize(ctx, total); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "the summary is kept for the next period")
	} else {
		*total = cleanup.Report{}
	}
	b.summarized = time.Now()
}

// strict shows its observers each report with the errors of --strict, which a server has no exit code for.
type strict []cleanup.Observer

func (s strict) Observe(ctx context.Context, seen cleanup.Observation) {
	for _, observer := range s {
		observer.Observe(ctx, seen)
	}
}

func (s strict) Finish(ctx context.Context, report *cleanup.Report) {
	shown := *report
	shown.Errors = slices.Concat(report.Errors, strictly(report))
	for _, observer := range s {
		observer.Finish(ctx, &shown)
	}
}
