package cleanup

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// sharedLists is the first pass of those rules of a Group whose selectors only list.
type sharedLists []*sharedList

// sharedList is one list request, and the rules that want some of its objects, in their order.
type sharedList struct {
	listing kubeapi.Listing
	readers []listReader
}

type listReader struct {
	*sweep
	namespace string
	labels    labels.Selector
}

// add takes over a rule's first pass, if it can.
func (l *sharedLists) add(ctx context.Context, s *sweep) bool {
	listings, errs, plain := selectedListings(s.pass, s.Selector)
	for _, err := range errs {
		s.excuses(ctx, err)
	}
	for _, listing := range listings {
		selector, _ := labels.Parse(listing.Labels) // Needs has checked it
		reader := listReader{s, listing.Namespace, selector}
		listing.Whole, listing.Resume = s.pass.wantsFull(listing.Resource), true
		i := slices.IndexFunc(*l, func(list *sharedList) bool { return list.canWidenTo(listing) })
		if i < 0 {
			*l = append(*l, &sharedList{listing, []listReader{reader}})
			continue
		}
		list := (*l)[i]
		list.readers, list.listing.Whole = append(list.readers, reader), list.listing.Whole || listing.Whole
		if list.listing.Labels != listing.Labels {
			list.listing.Labels = ""
		}
		list.listing.Namespace = min(list.listing.Namespace, listing.Namespace)
	}
	return plain
}

// canWidenTo is false where the wider list is one that neither rule may send.
func (l *sharedList) canWidenTo(other kubeapi.Listing) bool {
	own := l.listing
	return pinned(own.Resource) == pinned(other.Resource) && own.Name == other.Name && own.Fields == other.Fields &&
		(own.Namespace == other.Namespace || own.Namespace == "" || other.Namespace == "")
}

func (l sharedLists) run(ctx context.Context) {
	if len(l) == 0 {
		return
	}
	type work struct {
		list *sharedList
		item Item
	}
	queue := make(chan work, parallelKinds)
	go func() {
		defer close(queue)
		workers.ForEach(parallelKinds, slices.Values(l), func(list *sharedList) {
			for item, err := range listItems(ctx, list.readers[0].cluster.api, list.listing) {
				if err == nil {
					queue <- work{list, item}
					continue
				}
				for _, reader := range list.readers {
					if err := reader.pass.listFailed(ctx, list.listing, err); err != nil {
						reader.excuses(ctx, err)
					}
				}
				return
			}
			for _, reader := range list.readers {
				reader.pass.tenancy.noteListed(reader.namespace)
			}
		})
	}()
	var readers []listReader
	for _, list := range l {
		readers = append(readers, list.readers...)
	}
	fewest := slices.MinFunc(readers, func(a, b listReader) int { return a.workers() - b.workers() })
	workers.Growing(fewest.workers, func(yield func(work) bool) {
		for next := range queue {
			yield(next)
		}
	}, func(next work) { next.list.judge(ctx, next.item) })
}

// judge shows an object to each rule that selects it. Of the plain Keeps only one is recorded: that
// which comes due first, and only if no rule had anything else to say.
func (l *sharedList) judge(ctx context.Context, item Item) {
	var keeper, last *sweep
	var kept result
	reported := false
	item.hasNoKeepMark = keepMarkOn(item.object, nil) == ""
	for _, reader := range l.readers {
		if ctx.Err() != nil {
			return
		}
		if reader.sweep == last || (reader.namespace != "" && reader.namespace != item.ref.Namespace) ||
			!reader.labels.Matches(labels.Set(item.object.GetLabels())) {
			continue
		}
		last = reader.sweep
		res := reader.decide(ctx, item)
		if res.verdict.IsKeep() && !res.verdict.isNotableKeep() {
			if keeper == nil || !earliest(kept.verdict.until, res.verdict.until).Equal(kept.verdict.until) {
				keeper, kept = reader.sweep, res
			}
			continue
		}
		reported = true
		reader.accept(ctx, item, res)
		onlyDeletes := reader.needs.Deletes != "" && !reader.needs.Patches && res.instead == nil && !res.unwarned
		if (onlyDeletes && (res.outcome == "" || res.outcome == Terminating)) || reader.pass.Deleting(item.ref.UID) {
			return
		}
	}
	if keeper != nil && reported {
		keeper.record.noteDue(kept.verdict.until)
	} else if keeper != nil {
		keeper.accept(ctx, item, kept)
	}
}
