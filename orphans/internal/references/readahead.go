package references

import (
	"context"
	"iter"
	"sync"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	// listsAhead is how many lists are requested at once. Most kinds are empty or small, so their
	// time is that of the round trip.
	listsAhead = 24
	// itemsAhead is how many objects of a list are buffered, beside its current page.
	itemsAhead = 8
)

type listResult struct {
	item cleanup.Item
	err  error
}

// listAhead yields the objects of each read in order, so that reasons name the same user in every
// run, while the next few lists are already under way. A list ends at its first error.
func (v *view) listAhead(ctx context.Context, pass *cleanup.Pass, reads []cleanup.Read) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()

		var lists []chan listResult
		for i := range reads {
			for len(lists) < min(i+listsAhead, len(reads)) {
				read, list := reads[len(lists)], make(chan listResult, itemsAhead)
				lists = append(lists, list)
				running.Go(func() { buffer(ctx, list, v.list(ctx, pass, read)) })
			}
			for result := range lists[i] {
				if !yield(result.item, result.err) {
					return
				}
			}
			if err := ctx.Err(); err != nil { // the list may have been cut short
				yield(cleanup.Item{}, err)
				return
			}
		}
	}
}

func buffer(ctx context.Context, list chan<- listResult, items iter.Seq2[cleanup.Item, error]) {
	defer close(list)
	for item, err := range items {
		select {
		case list <- listResult{item, err}:
		case <-ctx.Done():
			return
		}
	}
}
