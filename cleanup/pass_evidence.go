package cleanup

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// evidenceMaxAge bounds the time from the first read of some evidence to a write that rests on it.
const evidenceMaxAge = time.Minute

// Evidence gathers something once and shares it between the items of a pass, such as an index of
// Nodes. Callers with the same key wait for one gathering and get its result, failure included.
//
// A result never outlives the pass, and no write rests on it later than a minute after the
// gathering began: it is gathered again, and the object judged again. If gathering alone takes
// about that long, the result lasts for a tenth of the time that it took. An outage of the API
// server ends it at once.
//
// As with a context's values, the key should be of an unexported type. The result is read
// concurrently, so it must not be changed.
func Evidence[K comparable, T any](ctx context.Context, pass *Pass, key K, gather func(context.Context) (T, error)) (T, error) {
	return evidenceIn(ctx, pass, &pass.evidence, key, evidenceMaxAge, time.Time{}, gather)
}

// evidenceIn is [Evidence] that lasts no longer than a lifetime from the end of its gathering, and was begun after a time.
func evidenceIn[K comparable, T any](ctx context.Context, pass *Pass, store *sync.Map, key K, lifetime time.Duration, after time.Time, gather func(context.Context) (T, error)) (T, error) {
	stored, found := store.Load(key)
	if !found {
		stored, _ = store.LoadOrStore(key, new(evidence[T]))
	}
	e, ok := stored.(*evidence[T])
	if !ok {
		var none T
		return none, fmt.Errorf("the evidence key %T is in use for another type", key)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.expires.IsZero() || !pass.clock.Now().Before(e.renewAt) || e.outages != pass.api.Outages() || e.began.Before(after) {
		e.renew(ctx, pass, lifetime, gather)
	}
	if expireBy(ctx, e.expires); e.failed {
		noteFailedRead(ctx)
	}
	return e.value, e.err
}

type evidence[T any] struct {
	mu               sync.Mutex
	renewAt, expires time.Time
	outages          int64
	// began is by the real clock, as a watch's events are.
	began  time.Time
	failed bool
	value  T
	err    error
}

func (e *evidence[T]) renew(ctx context.Context, pass *Pass, lifetime time.Duration, gather func(context.Context) (T, error)) {
	began := pass.clock.Now()
	e.outages, e.began = pass.api.Outages(), time.Now()
	ctx, deadline := trackExpiry(context.WithValue(ctx, judgementKey{}, nil)) // what a gathering judges is no part of an explanation
	deadline.noLaterThan(began.Add(evidenceMaxAge))

	var none T
	if e.value, e.err = none, nil; !e.expires.IsZero() {
		e.err = pass.keepDiscoveryCurrent(ctx)
	}
	if e.err == nil {
		e.value, e.err = gather(ctx)
	}
	if e.failed = deadline.failed.Load(); e.err != nil {
		e.value = none // partial evidence is no evidence
	}

	ended := pass.clock.Now()
	took := ended.Sub(began)
	if took > evidenceMaxAge {
		pass.problems.warn("reading the other objects that a verdict depends on took over a minute, so a reference made meanwhile may have been missed")
	}
	life := max(min(deadline.time().Sub(ended), lifetime), took/10)
	// Renewing a little early leaves the objects that were just judged time to be written.
	e.renewAt, e.expires = ended.Add(life-life/6), ended.Add(life)
}

// expiry is a context that knows when the oldest evidence behind a verdict gets too old.
type expiry struct {
	context.Context
	mu sync.Mutex
	at time.Time
	// failed is true if some of that evidence could not be read.
	failed atomic.Bool
}

type (
	expiryKey struct{}
	// judgementKey carries the Judgement that an explanation is filling in.
	judgementKey struct{}
)

func trackExpiry(ctx context.Context) (context.Context, *expiry) {
	deadline := &expiry{Context: ctx}
	return deadline, deadline
}

func (e *expiry) Value(key any) any {
	if key == (expiryKey{}) {
		return e
	}
	return e.Context.Value(key)
}

func expireBy(ctx context.Context, at time.Time) {
	if deadline, ok := ctx.Value(expiryKey{}).(*expiry); ok {
		deadline.noLaterThan(at)
	}
}

func noteFailedRead(ctx context.Context) {
	if deadline, ok := ctx.Value(expiryKey{}).(*expiry); ok {
		deadline.failed.Store(true)
	}
}

func (e *expiry) noLaterThan(at time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.at = earliest(e.at, at)
}

// time is zero if no evidence was used.
func (e *expiry) time() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.at
}
