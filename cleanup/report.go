package cleanup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Report says what a run did, or what a plan found. A run always returns one, with or without an error.
type Report struct {
	// Entries has every object that matched, and the first 1,000 undecided ones, ordered by step,
	// kind, namespace and name.
	Entries []Entry
	// Counts counts every object, with or without an entry.
	Counts map[Outcome]int
	// Errors holds the failed reads and writes and any refusal. Failures with one cause are
	// folded into one.
	Errors []error
	// Warnings holds what deserves a look but is no failure.
	Warnings []string
	// Volumes are those that the run has retained for its backup, or freed after an earlier one.
	Volumes []RetainedVolume
	// Held are all the volumes that are retained for backups, if the run has a [Retention] and is not Partial.
	Held []RetainedVolume
	// Due counts the objects with a due time ahead: not expired yet, warned, or waiting for a window.
	Due int
	// Partial is true between a [Watch]'s full runs, when it looks only at the objects that change or come due.
	Partial bool
	// Clusters are those that a saved plan was made on. A program fills them in, and checks them.
	Clusters []Origin
	// DryRun is true for a plan, and after a [ServerDryRun].
	DryRun bool

	began, ended time.Time
	// incomplete is true if more than a write has failed, so that objects may have been missed.
	incomplete bool
	// retained has the cluster and name of each of the Volumes.
	retained map[[2]string]bool
	// nextDue is how long until the first kept object comes due, or zero.
	nextDue time.Duration
	// spared holds the protected objects that the program itself runs on.
	spared []Entry
	// excused is how many protected objects do not count as left.
	excused int
	// written holds the objects that the run changed, and toWrite those that a plan would.
	written, toWrite sets.Set[types.UID]
	// cascades holds the objects that a sequence deletes or plans to.
	cascades map[types.UID]Cascade
	// handled holds what a step need not do again: for good, or while it has that resourceVersion.
	handled map[stepObject]string
	// active is true if the run changed an object or saw one go.
	active bool
	// postponed counts the objects that wait for a NotYet, and postponedPlanned those that are Planned.
	postponed, postponedPlanned int
}

type stepObject struct {
	step string
	uid  types.UID
}

// retryAfter is how soon a run that is not done is worth repeating.
const retryAfter = 5 * time.Second

// recheckProtectedAfter is longer, since only a person takes a keep mark off.
const recheckProtectedAfter = 10 * time.Minute

// Done reports whether nothing is left: no object is planned, warned, terminating, protected,
// undecided or failed, and nothing went unread.
func (r *Report) Done() bool { return r.unfinished() == r.excused && len(r.Errors) == 0 }

func (r *Report) unfinished() int {
	return r.Counts[Planned] + r.Counts[Warned] + r.Counts[Terminating] + r.Counts[Protected] + r.Counts[Undecided] + r.Counts[Failed]
}

// RequeueAfter is when to run again, counted from the end of the run: when the first kept object
// comes due or a [NotYet] ends, within ten minutes if an object is protected, and within seconds if
// anything else is left. Zero means that time alone changes nothing.
func (r *Report) RequeueAfter() time.Duration {
	switch {
	case r.unfinished() > r.Counts[Protected]+r.postponed || slices.ContainsFunc(r.Errors, func(err error) bool { return !errors.Is(err, errStepNotDone) }):
		return sooner(r.nextDue, retryAfter)
	case r.Counts[Protected] > 0:
		return sooner(r.nextDue, recheckProtectedAfter)
	}
	return r.nextDue
}

// sooner returns the shorter of two delays, where zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// Duration is how long the run took.
func (r *Report) Duration() time.Duration { return max(r.ended.Sub(r.began), 0) }

// Err joins the report's errors. It is the error that the run returned.
func (r *Report) Err() error { return errors.Join(r.Errors...) }

func newReport(dryRun bool) *Report {
	return &Report{
		Counts: map[Outcome]int{}, DryRun: dryRun, began: time.Now(), retained: map[[2]string]bool{},
		written: sets.New[types.UID](), toWrite: sets.New[types.UID](), cascades: map[types.UID]Cascade{}, handled: map[stepObject]string{},
	}
}

func (r *Report) warn(warning string) { r.Warnings = appendNew(r.Warnings, warning) }

// absorb adds a later report, whose entries replace those of the same step and object.
func (r *Report) absorb(later *Report) {
	replaced := sets.New[stepObject]()
	for _, entry := range later.Entries {
		replaced.Insert(stepObject{entry.Step, entry.UID})
	}
	steps := map[string]int{}
	r.Entries = slices.DeleteFunc(r.Entries, func(entry Entry) bool {
		steps[entry.Step] = cmp.Or(steps[entry.Step], len(steps)+1)
		if !replaced.Has(stepObject{entry.Step, entry.UID}) {
			return false
		}
		r.Counts[entry.Outcome]--
		return true
	})
	for _, entry := range later.Entries {
		steps[entry.Step] = cmp.Or(steps[entry.Step], len(steps)+1)
	}
	r.Entries = append(r.Entries, later.Entries...)
	slices.SortStableFunc(r.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(steps[a.Step], steps[b.Step]), a.compare(b.Ref))
	})
	r.addTotals(later)
}

// append adds the report of another rule or cluster, whose errors get that prefix.
func (r *Report) append(other *Report, prefix string) {
	for i, err := range other.Errors {
		if prefix != "" {
			other.Errors[i] = fmt.Errorf("%s: %w", prefix, err)
		}
	}
	r.Entries = append(r.Entries, other.Entries...)
	if r.addTotals(other); len(r.written) > 0 {
		dropRefusals(r.Errors)
	}
}

func (r *Report) addTotals(later *Report) {
	for outcome, count := range later.Counts {
		r.Counts[outcome] += count
	}
	maps.DeleteFunc(r.Counts, func(_ Outcome, count int) bool { return count == 0 })

	r.Errors = append(r.Errors, later.Errors...)
	r.addVolumes(later.Volumes)
	r.began, r.Due, r.Held, r.incomplete = earliest(r.began, later.began), r.Due+later.Due, append(r.Held, later.Held...), r.incomplete || later.incomplete
	for _, warning := range later.Warnings {
		r.warn(warning)
	}
	r.nextDue, r.active = sooner(r.nextDue, later.nextDue), r.active || later.active
	r.postponed, r.postponedPlanned = r.postponed+later.postponed, r.postponedPlanned+later.postponedPlanned
	r.spared = append(r.spared, later.spared...)
	maps.Copy(r.written, later.written)
	maps.Copy(r.toWrite, later.toWrite)
	maps.Copy(r.cascades, later.cascades)
	maps.Copy(r.handled, later.handled)
}

// addVolumes counts a volume once, although both its claim and that claim's Namespace were deleted.
func (r *Report) addVolumes(volumes []RetainedVolume) {
	for _, volume := range volumes {
		if key := [2]string{volume.Cluster, volume.Name}; !r.retained[key] {
			r.retained[key], r.Volumes = true, append(r.Volumes, volume)
		}
	}
}

func appendNew(reasons []string, reason string) []string {
	if slices.Contains(reasons, reason) {
		return reasons
	}
	return append(reasons, reason)
}

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func failedReport(dryRun bool, err error) *Report {
	report := newReport(dryRun)
	report.Errors, report.incomplete = []error{err}, true
	return report
}

// RetainedVolume is a PersistentVolume whose data is kept for a backup.
type RetainedVolume struct {
	Name  string    `json:"name"`
	Bytes int64     `json:"bytes"`
	Until time.Time `json:"until"`
	// Freed is true if this run has put its reclaim policy back.
	Freed   bool   `json:"freed,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Task is the rule or program whose write has retained it.
	Task string `json:"task,omitempty"`
}
