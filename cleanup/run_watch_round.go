package cleanup

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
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

// counted are the objects that a rule's limits have already allowed in this period.
func (r *round) counted(rule string) sets.Set[types.UID] {
	if r == nil {
		return nil
	}
	return r.schedule.period.spentBy[rule] // only the Watch's own goroutine changes it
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

// selectedKinds has what each rule was last seen to select.
type selectedKinds map[string]sets.Set[schema.GroupKind]

func (s selectedKinds) mayHave(rule string, kinds sets.Set[schema.GroupKind]) bool {
	selected, known := s[rule]
	return !known || selected.Intersection(kinds).Len() > 0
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

func (r *round) noteIncomplete(rule Rule) {
	r.mayHaveMissedGlimpses = r.mayHaveMissedGlimpses || len(rule.Pipeline.podsToGlimpse()) > 0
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

// remember schedules a judged object. If it comes due in this period, its metadata is kept, which saves a read then.
func (r *round) remember(item Item, from kubeapi.Listing, rule string, due time.Time) {
	if r == nil || due.IsZero() {
		return
	}
	s := r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.expect(item.ref, rule, due)
	object.modified = later(object.modified, r.modifiedAt(item.ref.UID))
	if metadata, partial := item.object.(*metav1.PartialObjectMetadata); partial && !object.urgent && due.Before(s.period.ends) {
		object.packed, _ = metadata.Marshal() // without it, the object is read again
		object.fields = from.Fields
	}
}

func (f *followed) metadata() *metav1.PartialObjectMetadata {
	if f.changed != nil || f.packed == nil {
		return f.changed.DeepCopy() // each list gives it its own version
	}
	var metadata metav1.PartialObjectMetadata
	if metadata.Unmarshal(f.packed) != nil {
		return nil
	}
	return &metadata
}

// readChanged takes the place of a list. What is remembered is judged as it is, since a stale object's write conflicts.
func (r *round) readChanged(ctx context.Context, list *sharedList) iter.Seq2[listedItem, error] {
	const worthAList = kubeapi.PageSize / 2
	listing, kind := list.listing, list.listing.Resource.GroupVersionKind()
	return func(yield func(listedItem, error) bool) {
		var unread []Ref
		for _, object := range r.batch {
			ref := object.ref
			if ref.groupKind() != kind.GroupKind() || (listing.Namespace != "" && listing.Namespace != ref.Namespace) || (listing.Name != "" && listing.Name != ref.Name) {
				continue
			}
			switch metadata := object.metadata(); {
			case metadata == nil || (listing.Fields != "" && listing.Fields != object.fields) ||
				slices.ContainsFunc(list.readers, func(reader listReader) bool {
					return reader.selects(metadata) && reader.pass.wantsFull(listing.Resource)
				}):
				unread = append(unread, ref)
			default:
				metadata.SetGroupVersionKind(kind)
				item := newItem(listing.Resource, metadata)
				if item.watched = true; !yield(listedItem{item, list}, nil) {
					return
				}
			}
		}
		read := workers.Merge(ctx, unread, func(ctx context.Context, ref Ref) iter.Seq2[listedItem, error] {
			return func(yield func(listedItem, error) bool) {
				if item, exists := list.reread(ctx, ref); exists {
					yield(listedItem{item, list}, nil)
				}
			}
		})
		if len(unread) > worthAList {
			read = readShared(ctx, list)
		}
		wanted := groupBy(unread, func(ref Ref) types.UID { return ref.UID })
		for next := range read {
			if wanted[next.ref.UID] != nil && !yield(next, nil) {
				return
			}
		}
	}
}

// reread reports false if the list no longer has the object, or fails, of which it tells each reader.
func (l *sharedList) reread(ctx context.Context, ref Ref) (Item, bool) {
	listing := l.listing
	listing.Namespace, listing.Name = ref.Namespace, ref.Name
	for item, err := range listItems(ctx, l.readers[0].cluster.api, listing) {
		if err != nil {
			l.fail(ctx, err)
		}
		return item, err == nil && item.ref.UID == ref.UID
	}
	return Item{}, false
}
