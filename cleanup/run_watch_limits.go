package cleanup

import (
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// narrow leaves the rules that may select an object of the batch and are not refused, with what is left of the limits.
func (r *round) narrow(group Group) Group {
	s, kinds := r.schedule, sets.New[schema.GroupKind]()
	for _, object := range r.batch {
		kinds.Insert(object.ref.groupKind())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all, bounded := group.Rules, r.isPartial()
	group.Rules, group.round = nil, r
	for _, rule := range all {
		if s.period.refused.Has(rule.Name) {
			r.noteIncomplete(rule)
		} else if !r.isPartial() || s.selected.mayHave(rule.Name, kinds) {
			needs, _ := rule.Pipeline.Deleter.Needs() // they have been checked
			group.Rules, bounded = append(group.Rules, rule), bounded && needs.planParts == nil && onlyLists(rule.Pipeline.Selector)
		}
	}
	left := func(limit Limit, spent int) Limit {
		if !limit.set || (bounded && len(r.batch) <= limit.objects-spent) { // a limit costs a second look at each match
			return Limit{}
		}
		return AtMost(max(0, limit.objects-spent))
	}
	for i, rule := range group.Rules {
		group.Rules[i].Pipeline.Limit = left(rule.Pipeline.Limit, len(s.period.spentBy[rule.Name]))
	}
	group.Limit = left(group.Limit, len(s.period.spent))
	return group
}

// counted are the objects that a rule's limits have already allowed in this period.
func (r *round) counted(rule string) sets.Set[types.UID] {
	if r == nil {
		return nil
	}
	return r.schedule.period.spentBy[rule] // only the Watch's own goroutine changes it
}

// spend counts a rule's writes against the limits.
func (r *round) spend(rule Rule, report *Report) {
	if r == nil {
		return
	}
	r.schedule.mu.Lock()
	defer r.schedule.mu.Unlock()
	period, isRefused := r.schedule.period, errors.Is(report.Err(), ErrRefused)
	if period.spentBy[rule.Name] == nil {
		period.spentBy[rule.Name] = sets.New[types.UID]()
	}
	maps.Copy(period.spentBy[rule.Name], report.written)
	if maps.Copy(period.spent, report.written); isRefused {
		period.refused.Insert(rule.Name)
	}
	if isRefused || report.incomplete {
		r.noteIncomplete(rule)
	}
}

// refuseAll follows a refusal by the limit of the whole group.
func (r *round) refuseAll() {
	if r != nil {
		r.schedule.mu.Lock()
		defer r.schedule.mu.Unlock()
		for _, rule := range r.schedule.group.Rules {
			r.schedule.period.refused.Insert(rule.Name)
		}
	}
}

// period is the time for which the limits hold. An object counts once, however often it is written.
type period struct {
	ends    time.Time
	spent   sets.Set[types.UID]
	spentBy map[string]sets.Set[types.UID]
	refused sets.Set[string]
}

func (s *Schedule) periodEnd() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.period.ends
}
