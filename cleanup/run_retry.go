package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// revisit selects and judges some objects afresh, and acts on those that still match.
func (s *sweep) revisit(ctx context.Context, pending []*result) error {
	if err := s.nextPass(ctx); err != nil {
		return err
	}
	var mu sync.Mutex
	unseen := map[types.UID]*result{}
	for _, res := range pending {
		unseen[res.ref.UID] = res
	}
	selection := func() iter.Seq2[Item, error] { return reselect(ctx, s.pass, s.Selector, refsIn(unseen)) }
	if slices.ContainsFunc(pending, func(res *result) bool {
		return (!res.expires.IsZero() || (res.impact != impact{} && !s.SkipCascadeGuard)) && errors.Is(res.write.err, kubeapi.ErrChanged)
	}) {
		// Evidence takes time to gather, in which a busy object changes again. So it is gathered first.
		s.each(ctx, selection, func(item Item) {
			if unseen[item.ref.UID] != nil {
				s.decide(ctx, item)
			}
		})
	}
	complete := s.each(ctx, selection, func(item Item) {
		mu.Lock()
		res := unseen[item.ref.UID]
		delete(unseen, item.ref.UID)
		mu.Unlock()
		if res != nil {
			fresh := s.decide(ctx, item)
			res.write.retryAt = fresh.write.retryAt
			if fresh.write = res.write; fresh.parts != nil && res.parts != nil {
				fresh.parts.limit = res.parts.limit
			}
			if s.mayHaveDeleted(res) && item.terminating() && fresh.outcome != "" {
				fresh.outcome, fresh.note = Terminating, heldBy(item)
			}
			*res = fresh
			s.act(ctx, item, res, false)
		}
	})

	for found := range s.pass.lookUpAll(ctx, refsIn(unseen)) {
		switch res := unseen[found.ref.UID]; {
		case ctx.Err() != nil:
			return nil
		case found.gone():
			s.record.settle(ctx, res, AlreadyGone, "")
		case found.err != nil:
			s.failWrite(ctx, res, found.err)
		case s.mayHaveDeleted(res) && found.item.terminating():
			s.record.settle(ctx, res, Terminating, heldBy(found.item))
		case !complete:
			s.failWrite(ctx, res, errors.New(res.ref.String()+" could not be selected again"))
		default:
			s.record.settle(ctx, res, Kept, "but it is no longer selected")
		}
	}
	return nil
}

func (s *sweep) mayHaveDeleted(res *result) bool {
	return res.write.uncertain && s.needs.cascade() != ""
}

func refsIn(results map[types.UID]*result) (refs []Ref) {
	for _, res := range results {
		refs = append(refs, res.ref)
	}
	return refs
}

func (s *sweep) settlePending(ctx context.Context) error {
	for round := 0; round < maxRounds && !s.dryRun && ctx.Err() == nil; round++ {
		pending := s.record.inState("")
		if len(pending) == 0 || (round > 0 && !kubeapi.Sleep(ctx, firstBackoff<<round)) {
			break
		}
		if err := s.revisit(ctx, pending); err != nil {
			return err
		}
	}
	return nil
}

// settleRest settles the matches that were never written, or never with success.
func (s *sweep) settleRest(ctx context.Context) {
	for _, res := range s.record.inState("") {
		if res.write.err != nil {
			s.failWrite(ctx, res, res.write.err)
		} else {
			s.record.settle(ctx, res, Planned, "")
		}
	}
}

// retryPostponed comes back to the objects that a Deleter answered with NotYet, while there is time.
func (s *sweep) retryPostponed(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	for ctx.Err() == nil {
		postponed := slices.DeleteFunc(slices.Concat(s.record.inState(Planned), s.record.inState(Terminating)), func(res *result) bool {
			return !res.isPostponed() || res.write.retryAt.After(deadline)
		})
		if len(postponed) == 0 {
			break
		}
		next := slices.MinFunc(postponed, func(a, b *result) int { return a.write.retryAt.Compare(b.write.retryAt) }).write.retryAt
		if left := time.Until(next); left > 0 { // a terminating one may go by itself meanwhile
			if kubeapi.Sleep(ctx, min(left, slowestPoll)) {
				s.poll(ctx, s.terminating(), true)
			}
			continue
		}
		for _, res := range postponed {
			if time.Until(res.write.retryAt) <= 0 {
				res.outcome, res.write = "", res.write.nextAttempt()
			}
		}
		if err := s.settlePending(ctx); err != nil {
			s.record.fail(err)
		}
		s.settleRest(ctx)
	}
	var names []string
	for _, res := range s.record.inState(Planned) {
		if res.write.effect != untouched && !res.isPostponed() { // a server dry run
			continue
		}
		names = append(names, fmt.Sprintf("%s (%s)", res.ref, cmp.Or(joinNotes(slices.Clone(res.write.notes)...), "not attempted")))
	}
	if slices.Sort(names); len(names) > 0 {
		s.record.fail(fmt.Errorf("the wait is too short for %s", phrase.Some(names)))
	}
}
