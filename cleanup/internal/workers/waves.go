package workers

import "sync"

// InWaves holds callers back while enough others are at work, and then lets them all start at once.
func InWaves[T any](enough func() int, work func(T)) func(T) {
	w := &waves{enough: enough, next: make(chan struct{})}
	return func(value T) {
		if next := w.enter(); next != nil {
			<-next
		}
		defer w.leave()
		work(value)
	}
}

type waves struct {
	enough func() int

	mu            sync.Mutex
	busy, waiting int
	next          chan struct{}
}

// enter returns what to wait for, if anything.
func (w *waves) enter() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy < w.enough() {
		w.busy++
		return nil
	}
	w.waiting++
	return w.next
}

func (w *waves) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy--; w.waiting > 0 && w.busy < w.enough() {
		close(w.next)
		w.busy, w.waiting, w.next = w.busy+w.waiting, 0, make(chan struct{})
	}
}
