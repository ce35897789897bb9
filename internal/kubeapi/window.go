package kubeapi

import (
	"context"
	"sync"
	"time"
)

const (
	// widenEvery is slow enough that probing for room leaves few workers asleep on a Retry-After.
	widenEvery = 250 * time.Millisecond
	// Each refusal adds to the strain, and each other reply takes one off. So it only builds up
	// while over a quarter of the writes are refused: fewer say nothing of our own load.
	refusalStrain, tooMuchStrain = 3, 24
	// calmAfter is how long a cut keeps a run from taking on more objects.
	calmAfter = time.Minute
)

// window bounds the writes in flight. It is unbounded until the server answers 429; then many
// refusals halve it, and it widens by one while they are few. A gentle one follows the latency too.
type window struct {
	gentle bool

	mu                   sync.Mutex
	size, inFlight, peak int
	strain               int
	cut, resized         time.Time
	latency              latency
	freed                chan struct{} // closed when a slot frees; nil while nobody waits
}

// enter waits for a slot. Its result gives the slot back and says whether the server refused.
func (w *window) enter(ctx context.Context) (leave func(refused bool), err error) {
	for ctx.Err() == nil {
		w.mu.Lock()
		if w.inFlight < max(w.size, 1) || (w.size == 0 && !w.gentle) {
			w.inFlight++
			w.peak = max(w.peak, w.inFlight)
			w.mu.Unlock()
			entered := time.Now()
			return func(refused bool) {
				if rest := w.adapt(entered, refused); rest > 0 {
					Sleep(ctx, rest)
				}
				w.free()
			}, nil
		}
		if w.freed == nil {
			w.freed = make(chan struct{})
		}
		freed := w.freed
		w.mu.Unlock()

		select {
		case <-freed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// adapt takes in one reply, and returns how long its slot should stay empty.
func (w *window) adapt(entered time.Time, refused bool) (rest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if refused {
		if w.size == 0 {
			w.size, w.resized = w.peak, time.Now()
		}
		if entered.After(w.cut) { // one burst of refusals is one cut
			w.strain += refusalStrain
		}
		if w.strain >= tooMuchStrain {
			w.size, w.strain, w.cut, w.resized = max(1, min(w.size, w.peak)/2), 0, time.Now(), time.Now()
		}
		return 0
	}
	switch w.strain = max(0, w.strain-1); {
	case w.gentle:
		w.size, rest = w.latency.follow(max(w.size, 1), time.Since(entered))
	case w.size > 0 && time.Since(w.resized) >= widenEvery:
		w.size, w.resized = w.size+1, time.Now()
	}
	return rest
}

func (w *window) free() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inFlight--; w.freed != nil {
		close(w.freed)
		w.freed = nil
	}
}

// Throttled reports whether the server refuses some writes, though not for our own load. Workers
// that sleep on its Retry-After can then be stood in for, since the window bounds the load.
func (c *Client) Throttled() bool {
	w := &c.transport.writes
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size > 0 && !w.gentle && time.Since(w.cut) > calmAfter
}

// latency compares the writes' recent latency with the best. What is added to that is time spent in
// the server's queues, where other clients wait too.
type latency struct {
	best, sum time.Duration
	replies   int
	rest      time.Duration
}

// follow returns the next size of a window, and how long a lone writer should rest after each write.
func (l *latency) follow(size int, took time.Duration) (next int, rest time.Duration) {
	const round, largest = 16, 48
	if l.sum, l.replies = l.sum+took, l.replies+1; l.replies < max(round, size) {
		return size, l.rest
	}
	mean := l.sum / time.Duration(l.replies)
	if l.sum, l.replies, l.rest = 0, 0, 0; l.best == 0 || mean < l.best {
		l.best = mean
	}
	switch {
	case mean <= l.best*5/4:
		return min(size+1, largest), 0
	case size > 1:
		return size * 2 / 3, 0
	}
	l.best += (mean - l.best) / 16 // the writes may simply have become dearer
	l.rest = min(mean-l.best, time.Second)
	return 1, l.rest
}
