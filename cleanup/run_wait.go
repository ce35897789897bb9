package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	firstPoll   = 25 * time.Millisecond
	slowestPoll = time.Second
	explainTime = 5 * time.Second
)

// wait polls until the terminating objects are gone. It needs no watch.
func (s *sweep) wait(ctx context.Context) {
	polling, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	s.retryPostponed(polling)
	waiting := s.terminating()
	deadline, _ := polling.Deadline()
	// Looking into what is in the way takes requests, so it starts a little before the deadline.
	early, cancel := context.WithDeadline(polling, deadline.Add(-min(time.Until(deadline)/4, explainTime)))
	defer cancel()

	var obstacles map[types.UID]string
	if s.pollUntilGone(early, waiting, false); len(waiting) > 0 {
		obstacles = findObstacles(polling, s.pass, s.poll(polling, waiting, true))
	}
	if s.pollUntilGone(polling, waiting, true); len(waiting) == 0 {
		return
	}
	for uid, res := range waiting {
		if obstacle := obstacles[uid]; obstacle != "" {
			res.note += "; " + obstacle
		}
		if res.write.err != nil {
			res.note += "; since then it could not be checked: " + res.write.err.Error()
		}
	}
	s.record.fail(tagged{stillTerminatingError(waiting, errors.Is(ctx.Err(), context.Canceled)), cmp.Or(polling.Err(), context.DeadlineExceeded)})
}

func (s *sweep) terminating() map[types.UID]*result {
	waiting := map[types.UID]*result{}
	for _, res := range s.record.inState(Terminating) {
		waiting[res.ref.UID], res.write.err = res, nil
	}
	return waiting
}

func (s *sweep) pollUntilGone(ctx context.Context, waiting map[types.UID]*result, exact bool) {
	for pause := firstPoll; len(waiting) > 0 && kubeapi.Sleep(ctx, pause); pause = min(2*pause, slowestPoll) {
		s.poll(ctx, waiting, exact)
	}
}

// poll settles the objects that are gone, and returns those that it saw.
func (s *sweep) poll(ctx context.Context, waiting map[types.UID]*result, exact bool) (seen []Item) {
	byLabels := func(resource *kubeapi.Resource, refs []Ref) iter.Seq[lookup] {
		return s.pass.lookUpSelected(ctx, resource, refs, exact)
	}
	for found := range s.pass.lookUpByKind(ctx, refsIn(waiting), byLabels) {
		switch res := waiting[found.ref.UID]; {
		case found.gone():
			delete(waiting, found.ref.UID)
			s.record.settle(ctx, res, Deleted, "")
		case found.err == nil:
			res.note, res.write.err, seen = heldBy(found.item), nil, append(seen, found.item)
		case ctx.Err() == nil && !errors.Is(found.err, kubeapi.ErrNotSent): // a later poll may do better
			res.write.err = found.err
		}
	}
	return seen
}

func stillTerminatingError(waiting map[types.UID]*result, interrupted bool) error {
	refs := refsIn(waiting)
	slices.SortFunc(refs, Ref.compare)
	var details []string
	for _, ref := range refs {
		details = append(details, fmt.Sprintf("%s (%s)", ref, waiting[ref.UID].note))
	}
	ending := "ran out"
	if interrupted {
		ending = "was cut short"
	}
	return fmt.Errorf("the wait %s with %s %w: %s", ending, phrase.Count(len(refs), "object"), ErrStillTerminating, phrase.Some(details))
}
