package cleanup

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// batchPause lets changes and due times that lie close together share a run.
const batchPause = 200 * time.Millisecond

// Schedule gives a [Watch] several rules, which share their watches and may be replaced while it runs.
// It remembers what the period has spent of their limits, also while no Watch runs, as between two
// terms of a leader. Set its rules before the first use. It is safe for concurrent use, by one Watch at a time.
type Schedule struct {
	mu       sync.Mutex
	group    Group
	replaced bool
	wake     chan struct{}
	// cancelRun ends the run in flight.
	cancelRun func()

	period period
	due    map[types.UID]*followed
	// dueByRule counts those that have a due time.
	dueByRule map[string]int
	// retries counts an object's failures since the last full run, and writes its changes.
	retries, writes map[types.UID]int
	// restUntil holds changes back after a run that was costly for what it did.
	restUntil time.Time

	selected   selectedKinds
	dependants map[string]*dependantsState // by rule
	lastRun    time.Time
	warned     warnedObjects
	// dismantling says since when an object's parts have been going.
	dismantling map[types.UID]time.Time
}

// followed is an object that has changed, or has a due time.
type followed struct {
	ref Ref
	// fields is the field selector that it was seen with.
	fields string
	// changed is its metadata since the last look, and packed that of the last look. Without either it is read again.
	changed *metav1.PartialObjectMetadata
	packed  []byte
	// urgent is true if it must be looked at, whatever its due time.
	urgent bool
	// modified is when it was last seen to change.
	modified time.Time
	at       time.Time
	rule     string
}

// Due is an object that a rule will look at again at a time: when it expires, its warning runs out or a window opens.
type Due struct {
	Ref
	Rule string
	At   time.Time
}

// Set replaces the rules, unless they are invalid. A running Watch starts no more writes by the old ones, and goes on with a full run.
func (s *Schedule) Set(group Group) error {
	if err := group.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.group, s.replaced = group, true; s.cancelRun != nil {
		s.cancelRun()
	}
	s.signal()
	return nil
}

func (s *Schedule) cancelIfReplaced(cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancelRun = cancel; s.replaced {
		cancel()
	}
}

// Upcoming lists the objects that have a due time, the first to come first.
func (s *Schedule) Upcoming() (upcoming []Due) {
	s.mu.Lock()
	for _, object := range s.due {
		if !object.at.IsZero() {
			upcoming = append(upcoming, Due{object.ref, object.rule, object.at})
		}
	}
	s.mu.Unlock()
	slices.SortFunc(upcoming, func(a, b Due) int { return a.At.Compare(b.At) })
	return upcoming
}

func (s *Schedule) rules() Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.group
}

func (s *Schedule) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// begin forgets all that a full run finds again, and starts a new period if the last has ended.
func (s *Schedule) begin(every time.Duration) Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !time.Now().Before(s.period.ends) {
		s.period = period{ends: time.Now().Add(wait.Jitter(every, periodicJitter)), spent: sets.New[types.UID](), spentBy: map[string]sets.Set[types.UID]{}}
	}
	if s.dismantling == nil {
		s.dismantling = map[types.UID]time.Time{}
	}
	if s.replaced || s.period.refused == nil { // new rules may fit into what is left
		s.period.refused = sets.New[string]()
	}
	s.replaced, s.wake, s.dependants = false, make(chan struct{}, 1), map[string]*dependantsState{}
	s.due, s.dueByRule, s.retries, s.writes = map[types.UID]*followed{}, map[string]int{}, map[types.UID]int{}, map[types.UID]int{}
	s.selected = selectedKinds{}
	s.warned.begin(s.group)
	return s.group
}

func (s *Schedule) follow(ref Ref) *followed {
	if s.due[ref.UID] == nil {
		s.due[ref.UID] = &followed{ref: ref}
	}
	return s.due[ref.UID]
}

func (s *Schedule) forget(uid types.UID) {
	if object := s.due[uid]; object != nil && !object.at.IsZero() {
		s.dueByRule[object.rule]--
	}
	delete(s.due, uid)
}

// expect never puts an object off.
func (s *Schedule) expect(ref Ref, rule string, at time.Time) *followed {
	object := s.follow(ref)
	if object.at.IsZero() || at.Before(object.at) {
		if !object.at.IsZero() {
			s.dueByRule[object.rule]--
		}
		object.at, object.rule = at, rule
		s.dueByRule[rule]++
	}
	return object
}

// changed takes nil for the metadata of an object that must be read again.
func (s *Schedule) changed(ref Ref, fields string, metadata *metav1.PartialObjectMetadata, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.follow(ref)
	if object.changed, object.packed, object.fields = metadata, nil, fields; !isNew {
		object.modified = time.Now()
	}
	const writesAtOnce = 6 // beyond which two rules, or a rule and a controller, are undoing each other's work
	if beyond := s.writes[ref.UID] - writesAtOnce; beyond >= 0 {
		s.expect(ref, object.rule, afterBackoff(beyond))
	} else {
		object.urgent = true
	}
	s.signal()
}

func afterBackoff(tries int) time.Time {
	const doublings = 8
	return time.Now().Add(retryAfter << min(tries, doublings))
}

func (s *Schedule) left(ref Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(ref.UID)
	delete(s.retries, ref.UID)
	delete(s.writes, ref.UID)
	delete(s.dismantling, ref.UID)
	delete(s.warned.glimpses, ref.UID)
	s.warned.remove(ref)
}

// conclude comes back to failed objects with a growing delay. An undecided one waits for its next change, or for the
// full run that follows a failed read.
func (s *Schedule) conclude(ended *round, report *Report) {
	const restFactor, longestRest = 3, 30 * time.Second
	s.mu.Lock()
	defer s.mu.Unlock()
	unfinished := sets.New[types.UID]()
	for _, entry := range report.Entries {
		if entry.Outcome == Failed && !unfinished.Has(entry.UID) {
			s.expect(entry.Ref, entry.Rule, afterBackoff(s.retries[entry.UID])).packed = nil
			s.retries[entry.UID]++
			unfinished.Insert(entry.UID)
		}
	}
	if !ended.mayHaveMissedGlimpses {
		s.warned.conclude(ended, unfinished)
	}
	if s.lastRun = time.Now(); ended.isPartial() && len(report.written) == 0 {
		s.restUntil = s.lastRun.Add(min(restFactor*report.Duration(), longestRest))
	}
}

// await returns the objects that are due, as soon as there are some, or nil when the context ends or the rules are replaced.
func (s *Schedule) await(ctx context.Context) *round {
	for kubeapi.Sleep(ctx, batchPause) {
		next, pause, replaced := s.take()
		if next != nil || replaced {
			return next
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(pause - batchPause):
		}
	}
	return nil
}

// take also says how long it is until the next object is due.
func (s *Schedule) take() (_ *round, pause time.Duration, replaced bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replaced {
		return nil, 0, true
	}
	now, batch := time.Now(), map[types.UID]*followed{}
	pause = time.Hour
	if now.Sub(s.lastRun) > dependantsLifetime {
		clear(s.dependants) // their readings are too old to be used
	} else if len(s.dependants) > 0 {
		pause = dependantsLifetime
	}
	for uid, object := range s.due {
		at := object.at
		if object.urgent {
			at = earliest(at, later(s.restUntil, now))
		}
		if at.After(now) {
			pause = min(pause, at.Sub(now))
		} else {
			batch[uid] = object
			s.forget(uid)
		}
	}
	if len(batch) == 0 {
		return nil, pause, false
	}
	return &round{schedule: s, batch: batch, glimpsed: s.warned.glimpsesOf(batch)}, 0, false
}

func (s *Schedule) fullRound() *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &round{schedule: s, glimpsed: s.warned.glimpsesOf(nil)}
}
