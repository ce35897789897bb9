package cleanup

import (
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
	waiting := map[types.UID]*result{}
	for _, res := range s.record.inState(Terminating) {
		waiting[res.ref.UID], res.write.err = res, nil
	}
	polling, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	deadline, _ := polling.Deadline()
	// Looking into what is in the way takes requests, so it starts a little before the deadline.
	early, cancel := context.WithDeadline(polling, deadline.Add(-min(time.Until(deadline)/4, explainTime)))
	defer cancel()

	var obstacles map[types.UID]string
	if s.pollUntilGone(early, waiting, false); len(waiting) > 0 {
		obstacles = explain(polling, s.pass, s.poll(polling, waiting, true))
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
	s.record.fail(stragglersError(waiting, errors.Is(ctx.Err(), context.Canceled)))
}

func (s *sweep) pollUntilGone(ctx context.Context, waiting map[types.UID]*result, exact bool) {
	for pause := firstPoll; len(waiting) > 0 && kubeapi.Sleep(ctx, pause); pause = min(2*pause, slowestPoll) {
		s.poll(ctx, waiting, exact)
	}
}

// poll settles the objects that are gone, and returns those that it saw.
func (s *sweep) poll(ctx context.Context, waiting map[types.UID]*result, exact bool) (seen []Item) {
	byLabels := func(resource *kubeapi.Resource, refs []Ref) iter.Seq[sighting] {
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

// lookUpSelected is lookUp with the Selector's labels, which spares the server the rest of the
// collection. An object that such a list lacks may only have lost a label, so it is looked up
// without. Unless exact is set, a large batch of those is left for when no other object remains.
func (p *Pass) lookUpSelected(ctx context.Context, resource *kubeapi.Resource, refs []Ref, exact bool) iter.Seq[sighting] {
	unlabelled, labels := kubeapi.Listing{Resource: resource}, p.selectedLabels(resource)
	if labels == "" || len(refs) <= lookUpsByName {
		return p.lookUp(ctx, unlabelled, refs)
	}
	return func(yield func(sighting) bool) {
		var missing []Ref
		for found := range p.lookUp(ctx, kubeapi.Listing{Resource: resource, Labels: labels}, refs) {
			if found.gone() {
				missing = append(missing, found.ref)
			} else if !yield(found) {
				return
			}
		}
		batch := 1
		if len(missing) > fewRefs {
			if batch = len(missing); !exact && len(missing) < len(refs) {
				return
			}
		}
		for refs := range slices.Chunk(missing, batch) {
			for found := range p.lookUp(ctx, unlabelled, refs) {
				if !yield(found) {
					return
				}
			}
		}
	}
}

// selectedLabels returns the label selector that all of a resource's candidates had, if there is one.
func (p *Pass) selectedLabels(resource *kubeapi.Resource) string {
	var selectors []string
	for _, read := range p.needs.Selects {
		if p.is(read.Resource, resource) {
			selectors = appendNew(selectors, read.Labels)
		}
	}
	if len(selectors) != 1 {
		return ""
	}
	return selectors[0]
}

func stragglersError(waiting map[types.UID]*result, interrupted bool) error {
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
