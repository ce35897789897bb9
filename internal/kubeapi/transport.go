package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

const (
	// requestTimeout outlasts the API server's own 60 s, so it ends only requests that got no answer.
	requestTimeout = 70 * time.Second
	// writeGrace is how long a write in flight may take to learn its outcome after a cancellation.
	writeGrace    = 2 * time.Second
	readinessPath = "/readyz"
	// A server that has answered within nearby is on a network where compressing a list takes longer than sending it.
	nearby = 3 * time.Millisecond
)

// ErrNotSent is the error of a request that was given up before it reached the network.
var ErrNotSent = errors.New("request not sent")

// attempts travels in a write's context, since client-go may send it several times.
type attempts struct {
	sent    int
	expired func() bool
}

type attemptsKey struct{}

// pacedTransport sits below client-go's retry loop, so it sees and paces every single attempt.
type pacedTransport struct {
	next    http.RoundTripper
	limiter flowcontrol.RateLimiter // nil unless the caller asked for one
	qps     float32
	writes  window
	server  availability
	clock   clockLead
	isNear  atomic.Bool
	timeout time.Duration
}

func newPacedTransport(next http.RoundTripper, config *rest.Config, readinessURL string) *pacedTransport {
	limiter, qps := config.RateLimiter, float32(0)
	if limiter == nil && config.QPS > 0 {
		burst := cmp.Or(max(config.Burst, 0), int(min(math.Ceil(float64(config.QPS)), float64(rest.DefaultBurst))))
		limiter, qps = flowcontrol.NewTokenBucketRateLimiter(config.QPS, burst), config.QPS
	}
	return &pacedTransport{
		next: next, limiter: limiter, qps: qps, timeout: cmp.Or(config.Timeout, requestTimeout),
		server: availability{isReady: readinessCheck(next, readinessURL), checking: make(chan struct{}, 1)},
	}
}

// RoundTrip rides out an outage. A read is then sent again. A write is not: it may have been
// applied, and its object must be judged afresh.
func (t *pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for attempt := 0; ; attempt++ {
		if err := t.server.await(ctx); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		response, err := t.pace(request)
		switch {
		case err == nil && response.StatusCode < http.StatusInternalServerError:
			if response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
				response.Header.Set("Retry-After", "1") // client-go retries only with one
			}
			t.server.reached.Store(true)
			return response, nil
		case ctx.Err() != nil || !t.server.reached.Load() || errors.Is(err, ErrNotSent) || errors.Is(err, ErrExpired):
			return response, err
		case err == nil && strings.HasSuffix(request.URL.Path, readinessPath):
			return response, nil
		}
		// One broken connection, such as to a server that a load balancer has just left, gets a second try.
		again := t.server.isDown(ctx, time.Now()) || (attempt == 0 && err != nil && !errors.Is(err, context.DeadlineExceeded))
		if !again || request.Method != http.MethodGet {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close() // it is asked for again
		}
	}
}

func (t *pacedTransport) pace(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if t.limiter != nil {
		if err := t.limiter.Wait(ctx); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
	}
	if request.Method == http.MethodGet && request.URL.Query().Has("watch") { // it brings its own deadline
		return t.send(request, func() {})
	}
	if request.Method == http.MethodGet {
		ctx, cancel := context.WithTimeout(ctx, t.timeout)
		if request = request.WithContext(ctx); t.isNear.Load() {
			request.Header = request.Header.Clone()
			request.Header.Set("Accept-Encoding", "identity")
		}
		return t.send(request, cancel)
	}

	leave, err := t.writes.enter(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	if attempts, ok := ctx.Value(attemptsKey{}).(*attempts); ok {
		if attempts.expired != nil && attempts.expired() {
			leave(false)
			return nil, ErrExpired
		}
		attempts.sent++
	}
	ctx, cancel := outlastCancel(ctx, t.timeout)
	response, err := t.send(request.WithContext(ctx), cancel)
	leave(err == nil && response.StatusCode == http.StatusTooManyRequests)
	return response, err
}

func (t *pacedTransport) send(request *http.Request, cancel context.CancelFunc) (*http.Response, error) {
	sent := time.Now()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		cancel()
		return nil, err
	}
	if t.clock.observe(sent, time.Now(), response.Header); time.Since(sent) < nearby {
		t.isNear.Store(true)
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

// outlastCancel derives a context that keeps the parent's deadline but outlives its cancellation
// by writeGrace. Without it, an interrupted run could not report the writes it had just sent.
func outlastCancel(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := parent.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(writeGrace):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() { stop(); cancel() }
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
