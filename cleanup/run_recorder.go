package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/hashset"
)

const (
	// maxUndecidedEntries and maxErrors keep a report small when everything fails the same way.
	maxUndecidedEntries = 1000
	maxErrors           = 100
)

// origin is where in a task, or in a fleet, an entry comes from.
type origin struct{ step, rule, cluster string }

// recorder gathers a run's results from its workers and tells the observers.
type recorder struct {
	// started is how old a discovery may be.
	started time.Time
	// now is the time that due times go by.
	now func() time.Time
	origin
	dryRun  bool
	cascade Cascade // empty if nothing is deleted
	// rechecksPatched is true if the Deleter can tell when a patch is needed again.
	rechecksPatched bool
	onlyWaits       bool
	observers       []Observer
	log             logr.Logger
	tenancy         *tenancy // shared by the rules of a Group that share their evidence
	// decided is true once a candidate had a verdict, and incomplete once more than a write has failed.
	decided, incomplete atomic.Bool

	mu       *sync.Mutex // shared in a Group, whose observers must not be called concurrently either
	results  map[types.UID]*result
	departed []departed
	// gone has the UIDs of the departed.
	gone hashset.Set[types.UID]
	// sofar counts the objects that get no entry.
	sofar       *Report
	doubts, due int
	nextDue     time.Time
	failures    []*failure
	dropped     int
	warnings    []string
}

// failure is the first error of its cause, and how many more there were.
type failure struct {
	cause string
	err   error
	more  int
}

func newRecorder(ctx context.Context, origin origin, dryRun bool, observers []Observer) *recorder {
	log := logr.FromContextOrDiscard(ctx)
	if origin.rule != "" {
		log = log.WithValues("rule", origin.rule)
	}
	return &recorder{
		started: time.Now(), now: time.Now, origin: origin, mu: &sync.Mutex{}, dryRun: dryRun, observers: observers, log: log,
		results: map[types.UID]*result{}, sofar: newReport(dryRun), tenancy: &tenancy{},
	}
}

func (r *recorder) entryOf(res *result) Entry {
	entry := res.entry(r.origin)
	if res.outcome == Planned && !r.onlyWaits {
		entry.Action = res.actionFor(r.cascade)
	}
	return entry
}

func (r *recorder) tracks(uid types.UID) bool { return r.results[uid] != nil || r.gone.Has(uid) }

// track gives a result an entry. It reports false if the object has one, having been selected twice.
func (r *recorder) track(res *result) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tracks(res.ref.UID) {
		return false
	}
	r.results[res.ref.UID] = res
	return true
}

// recordNonMatch records an object that did not match.
func (r *recorder) recordNonMatch(ctx context.Context, res *result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.tracks(res.ref.UID):
		return
	case res.outcome == Undecided && r.doubts < maxUndecidedEntries:
		r.doubts++
		r.results[res.ref.UID] = new(*res)
	default:
		r.sofar.Counts[res.outcome]++
	}
	r.announce(ctx, res)
}

// settle sets a tracked object's outcome.
func (r *recorder) settle(ctx context.Context, res *result, outcome Outcome, note string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res.write.brokeOff(outcome) {
		r.addFailure(errBrokenOff.Error(), fmt.Errorf("%s: %w", res.ref, errBrokenOff), 1)
	}
	if res.outcome, res.note = res.write.amend(outcome, note); res.stays != "" && (res.outcome == Planned || res.outcome == Patched) {
		res.outcome = res.stays
	}
	r.announceParts(ctx, res)
	r.announce(ctx, res)
	r.retire(res)
}

func (r *recorder) announce(ctx context.Context, res *result) {
	due := r.dueTimeOf(res)
	if r.nextDue = earliest(r.nextDue, res.verdict.until); !due.IsZero() {
		r.due++
	}
	log := r.log
	if res.outcome == Kept || (res.outcome == Warned && !res.write.changed) {
		log = log.V(1)
	}
	if len(r.observers) == 0 && !log.Enabled() {
		return
	}
	entry := r.entryOf(res)
	if log.Enabled() {
		log.Info(string(entry.Outcome), "kind", entry.Kind, "namespace", entry.Namespace, "name", entry.Name, "reason", entry.Reason)
	}
	seen := Observation{Entry: entry, Verdict: res.verdict, DryRun: r.dryRun, Wrote: res.write.changed || res.outcome == Handled, due: due}
	if entry.Outcome == Planned {
		seen.Intent = res.intent(entry.Action)
	}
	r.observe(ctx, seen)
}

// dueTimeOf is when an object is worth another look, by this machine's real clock, or zero.
func (r *recorder) dueTimeOf(res *result) time.Time {
	if res.verdict.until.IsZero() {
		return res.write.retryAt
	}
	return time.Now().Add(res.verdict.until.Sub(r.now()))
}

func (r *recorder) observe(ctx context.Context, seen Observation) {
	for _, observer := range r.observers {
		if err := recovered("observer", func() { observer.Observe(ctx, seen) }); err != nil {
			r.addFailure(err.Error(), err, 0)
		}
	}
}

func (r *recorder) noteDue(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nextDue = earliest(r.nextDue, at)
}

// inState lists the tracked objects that have an outcome. The empty one means "not settled yet".
func (r *recorder) inState(outcome Outcome) []*result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.results)), func(res *result) bool { return res.outcome != outcome })
}

// fail records an error, once however often it happens.
func (r *recorder) fail(err error) {
	if !errors.Is(err, ErrNotServed) { // which has no objects to miss
		r.incomplete.Store(true)
	}
	r.failWith(err.Error(), err, 0)
}

// failWrite records a failed write. Those of one kind that fail for one reason make one error.
func (r *recorder) failWrite(ref Ref, err error) {
	r.failWith(fmt.Sprint(ref.APIVersion, ref.Kind, apierrors.ReasonForError(err)), err, 1)
}

func (r *recorder) failWith(cause string, err error, weight int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addFailure(cause, err, weight)
}

func (r *recorder) addFailure(cause string, err error, weight int) {
	switch i := slices.IndexFunc(r.failures, func(f *failure) bool { return f.cause == cause }); {
	case i >= 0:
		r.failures[i].more += weight
	case len(r.failures) < maxErrors:
		r.failures = append(r.failures, &failure{cause: cause, err: err})
	default:
		r.dropped++
	}
}

func (r *recorder) hasFailed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.failures) > 0
}

func (r *recorder) warn(warning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = appendNew(r.warnings, warning)
}
