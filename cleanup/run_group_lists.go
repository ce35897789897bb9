package cleanup

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// quickTests come from its predicate, and warningKey is set if it warns.
	quickTests []quickTest
	warningKey string
}

// add takes over a rule's first pass, if it can.
func (l *sharedLists) add(ctx context.Context, s *sweep) bool {
	listings, errs, plain := selectedListings(s.pass, s.Selector)
	for _, err := range errs {
		s.excuses(ctx, err)
	}
	for _, listing := range listings {
		selector, _ := labels.Parse(listing.Labels) // Needs has checked it
		reader := listReader{sweep: s, namespace: listing.Namespace, labels: selector, quickTests: quickTests(s.Predicate)}
		if s.needs.Warn != nil {
			reader.warningKey = s.needs.Warn.key()
		}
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

// after leaves the readers that follow a rule.
func (l sharedLists) after(rule *sweep) (rest sharedLists) {
	for _, list := range l {
		i := slices.IndexFunc(list.readers, func(reader listReader) bool { return reader.sweep == rule })
		if later := slices.DeleteFunc(slices.Clone(list.readers[i+1:]), func(reader listReader) bool { return reader.sweep == rule }); i >= 0 && len(later) > 0 {
			rest = append(rest, &sharedList{list.listing, later})
		}
	}
	return rest
}

// run shows the objects to their readers: all of them, or only some that an earlier rule has counted.
func (l sharedLists) run(ctx context.Context, only sets.Set[types.UID]) {
	if len(l) == 0 || (only != nil && len(only) == 0) {
		return
	}
	var readers []listReader
	for _, list := range l {
		readers = append(readers, list.readers...)
	}
	read := readShared
	if round := readers[0].round; round.isPartial() {
		read = round.readChanged
	}
	fewest := slices.MinFunc(readers, func(a, b listReader) int { return a.workers() - b.workers() })
	workOn(fewest.sweep, func(yield func(listedItem) bool) {
		for next := range workers.Merge(ctx, l, read) {
			if only == nil || only.Has(next.ref.UID) {
				yield(next)
			}
		}
	}, func(next listedItem) { next.list.judge(ctx, next.Item, only != nil) })
}

type listedItem struct {
	Item
	list *sharedList
}

// readShared yields no errors: it tells each reader.
func readShared(ctx context.Context, list *sharedList) iter.Seq2[listedItem, error] {
	return func(yield func(listedItem, error) bool) {
		for item, err := range listItems(ctx, list.readers[0].cluster.api, list.listing) {
			if err != nil {
				list.fail(ctx, err)
			}
			if err != nil || !yield(listedItem{item, list}, nil) {
				return
			}
		}
		for _, reader := range list.readers {
			reader.pass.tenancy.noteListed(reader.namespace)
		}
	}
}

func (l *sharedList) fail(ctx context.Context, err error) {
	for _, reader := range l.readers {
		if err := reader.pass.listFailed(ctx, l.listing, err); err != nil {
			reader.excuses(ctx, err)
		}
	}
}

func (r *listReader) selects(object Object) bool {
	return (r.namespace == "" || r.namespace == object.GetNamespace()) && r.labels.Matches(labels.Set(object.GetLabels()))
}

// skips reports whether the rule would plainly keep an object, and has no warning to take off it.
func (r *listReader) skips(at *glance) bool {
	for i := range r.quickTests {
		if r.quickTests[i].fails(at) {
			return r.warningKey == "" || at.object.GetAnnotations()[r.warningKey] == ""
		}
	}
	return false
}

// judge shows an object to each rule that selects it. Of the plain Keeps only one is recorded: that
// which comes due first, and only if no rule had anything else to say.
func (l *sharedList) judge(ctx context.Context, item Item, reported bool) {
	var keeper, last *sweep
	var kept result
	at := glanceAt(item.object)
	item.hasNoKeepMark = !mayBeKept(item.object)
	l.readers[0].round.noteWarnings(item)
	for i := range l.readers {
		reader := &l.readers[i]
		if reader.sweep == last || ((keeper != nil || reported) && reader.skips(&at)) || !reader.selects(item.object) {
			continue
		}
		if ctx.Err() != nil {
			return
		}
		last = reader.sweep
		res := reader.decide(ctx, item)
		if item.watched && res.action == giveWarning { // it may have one by now, and a message cannot be taken back
			if live, exists := l.reread(ctx, item.ref); exists {
				l.judge(ctx, live, reported)
			}
			return
		}
		reader.round.remember(item, l.listing, reader.rule, reader.record.dueTimeOf(&res))
		if res.verdict.IsKeep() && !res.verdict.isNotableKeep() {
			if keeper == nil || !earliest(kept.verdict.until, res.verdict.until).Equal(kept.verdict.until) {
				keeper, kept = reader.sweep, res
			}
			continue
		}
		reported = true
		reader.accept(ctx, item, &res)
		onlyDeletes := reader.needs.Deletes != "" && !reader.needs.Patches && res.action == callDeleter
		if (onlyDeletes && (res.outcome == "" || res.outcome == Terminating)) || reader.pass.Deleting(item.ref.UID) {
			if reader.Limit.set {
				reader.record.mu.Lock()
				reader.claimed.Insert(item.ref.UID)
				reader.record.mu.Unlock()
			}
			return
		}
	}
	if keeper != nil && reported {
		keeper.record.noteDue(kept.verdict.until)
	} else if keeper != nil {
		keeper.accept(ctx, item, &kept)
	}
}
