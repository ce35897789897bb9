package cleanup

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// batchPause lets changes and due times that lie close together share a run.
const batchPause = 200 * time.Millisecond

// dueQueue is what a Watch has to look at, and when. It holds an object only until its next run.
type dueQueue struct {
	mu   sync.Mutex
	due  map[types.UID]dueItem
	wake chan struct{}
	// retries counts how often in a row an object was left unfinished.
	retries map[types.UID]int
}

type dueItem struct {
	Item
	at time.Time
}

func newDueQueue() *dueQueue {
	return &dueQueue{due: map[types.UID]dueItem{}, wake: make(chan struct{}, 1), retries: map[types.UID]int{}}
}

func (q *dueQueue) changed(item Item, left bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if left {
		delete(q.due, item.ref.UID)
		delete(q.retries, item.ref.UID)
		return
	}
	q.due[item.ref.UID] = dueItem{Item: item}
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// schedule never puts off an object that has changed meanwhile.
func (q *dueQueue) schedule(ref Ref, at time.Time) {
	if queued, found := q.due[ref.UID]; !found || at.Before(queued.at) {
		q.due[ref.UID] = dueItem{Item{ref: ref}, at}
	}
}

func (q *dueQueue) observe(_ context.Context, seen Observation) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !seen.due.IsZero() {
		q.schedule(seen.Ref, seen.due)
	}
}

// retry comes back to failed and undecided objects with a growing delay.
func (q *dueQueue) retry(report *Report) {
	const doublings = 8
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entry := range report.Entries {
		if entry.Outcome == Failed || entry.Outcome == Undecided {
			q.schedule(entry.Ref, time.Now().Add(retryAfter<<min(q.retries[entry.UID], doublings)))
			q.retries[entry.UID]++
		}
	}
}

// await returns the objects that are due, as soon as there are some, or nil when the context ends.
func (q *dueQueue) await(ctx context.Context) map[types.UID]Item {
	for kubeapi.Sleep(ctx, batchPause) {
		batch, pause := q.take()
		if len(batch) > 0 {
			return batch
		}
		select {
		case <-ctx.Done():
		case <-q.wake:
		case <-time.After(pause - batchPause):
		}
	}
	return nil
}

// take also says how long it is until the next object is due.
func (q *dueQueue) take() (batch map[types.UID]Item, next time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch, next = map[types.UID]Item{}, time.Hour
	now := time.Now()
	for uid, queued := range q.due {
		if queued.at.After(now) {
			next = min(next, queued.at.Sub(now))
		} else {
			batch[uid] = queued.Item
			delete(q.due, uid)
		}
	}
	return batch, next
}
