package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// round is one run of a Watch. Outside a Watch it is nil, and its methods leave all as it is.
type round struct {
	schedule *Schedule
	// batch is all that it looks at, or nil in a full run.
	batch map[types.UID]*followed
	// glimpsed has the Pods that have named a warned object.
	glimpsed map[types.UID][]Item
	// mayHaveMissedGlimpses is true if a rule that heeds them was refused, or did not see everything.
	mayHaveMissedGlimpses bool
}

func (r *round) isPartial() bool { return r != nil && r.batch != nil }

func (r *round) modifiedAt(uid types.UID) (modified time.Time) {
	if r.isPartial() && r.batch[uid] != nil {
		modified = r.batch[uid].modified
	}
	return modified
}

// dismantlingFor is how long an object's parts have been going. The first call starts that time.
func (r *round) dismantlingFor(uid types.UID) time.Duration {
	s := r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismantling[uid] = earliest(s.dismantling[uid], time.Now())
	return time.Since(s.dismantling[uid])
}

// discoverySince spares the small runs a discovery each, unless a verdict rests on every kind.
func (r *round) discoverySince(began time.Time, predicate Predicate) time.Time {
	if !r.isPartial() {
		return began
	}
	if needs, _ := predicate.Needs(); !slices.Contains(resourcesOf(needs.reads()), AnyResource) { // they have been checked
		return began.Add(-catalogMaxAge)
	}
	return began
}

// stateFor shares a rule's readings of dependants with the runs just before.
func (r *round) stateFor(rule string) *passState {
	state := newPassState()
	if r != nil {
		r.schedule.mu.Lock()
		defer r.schedule.mu.Unlock()
		if earlier := r.schedule.dependants[rule]; earlier != nil {
			state.dependants = earlier
		}
		r.schedule.dependants[rule] = state.dependants
	}
	return state
}

// selectedKinds has what each rule was last seen to select.
type selectedKinds map[string]sets.Set[schema.GroupKind]

func (s selectedKinds) mayHave(rule string, kinds sets.Set[schema.GroupKind]) bool {
	selected, known := s[rule]
	return !known || selected.Intersection(kinds).Len() > 0
}

// annotate says in a rule's report what only the Watch knows.
func (r *round) annotate(report *Report, rule string) *Report {
	if r != nil {
		r.schedule.mu.Lock()
		defer r.schedule.mu.Unlock()
		if report.Partial, report.Due = r.isPartial() || r.schedule.replaced, r.schedule.dueByRule[rule]; r.schedule.replaced { // which has ended the run
			report.Errors = slices.DeleteFunc(report.Errors, func(err error) bool { return errors.Is(err, context.Canceled) })
		}
	}
	return report
}

// observe schedules what a write has put off, such as an object that it has warned.
func (r *round) observe(_ context.Context, seen Observation) {
	s := r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	if !seen.due.IsZero() {
		s.expect(seen.Ref, seen.Rule, seen.due)
	}
	if object := s.due[seen.UID]; object != nil && seen.Wrote {
		object.packed = nil
	}
	if seen.Wrote && (seen.Outcome == Patched || seen.Outcome == Warned) {
		s.writes[seen.UID]++
	}
	if seen.Outcome == Warned {
		s.warned.add(seen.Ref)
	}
}
