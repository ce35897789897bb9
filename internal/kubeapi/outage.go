package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// longestOutage is how long requests wait that have no deadline.
	longestOutage = 2 * time.Minute
	checkTimeout  = 5 * time.Second
)

// availability holds requests back while the API server is away. A failed request only raises the
// question; the server's readiness answers it, so a broken webhook or API group is no outage.
type availability struct {
	// isReady returns nil unless the server is surely not in service.
	isReady func(context.Context) error
	// reached is false until the first answer, so that a wrong address fails at once.
	reached atomic.Bool
	current atomic.Pointer[outage]
	count   atomic.Int64

	checking chan struct{} // a lock, which guards checked
	checked  time.Time
}

type outage struct {
	began time.Time
	cause error
}

func (o *outage) Error() string {
	return fmt.Sprintf("the API server has been unavailable for %s: %v", time.Since(o.began).Round(time.Second), o.cause)
}

// isDown goes by a check that began after that time. Callers share one.
func (a *availability) isDown(ctx context.Context, since time.Time) bool {
	select {
	case a.checking <- struct{}{}:
		defer func() { <-a.checking }()
	case <-ctx.Done():
		return a.current.Load() != nil
	}
	if a.checked.Before(since) {
		began := time.Now()
		switch err, known := a.isReady(ctx), a.current.Load(); {
		case ctx.Err() != nil:
			return known != nil
		case err == nil:
			a.current.Store(nil)
		case known == nil:
			a.count.Add(1)
			a.current.Store(&outage{began, err})
		default:
			a.current.Store(&outage{known.began, err})
		}
		a.checked = began
	}
	return a.current.Load() != nil
}

type impatientKey struct{}

// Impatient returns a context whose requests fail at once during an outage.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

// await returns nil once there is no outage.
func (a *availability) await(ctx context.Context) error {
	_, hasDeadline := ctx.Deadline()
	for known := a.current.Load(); known != nil; known = a.current.Load() {
		lasted := time.Since(known.began)
		pause := min(max(lasted/4, 100*time.Millisecond), 5*time.Second)
		if !a.isDown(ctx, time.Now().Add(-pause)) {
			break
		}
		if ctx.Value(impatientKey{}) != nil || (!hasDeadline && lasted > longestOutage) {
			return known
		}
		if !Sleep(ctx, pause) {
			return fmt.Errorf("%w: %w", ctx.Err(), known)
		}
	}
	return nil
}

// readinessCheck takes a server that hides its readiness for ready, as long as it answers.
func readinessCheck(transport http.RoundTripper, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode >= http.StatusInternalServerError {
			return errors.New("its readiness check answers " + response.Status)
		}
		return nil
	}
}

// Outages counts the outages so far. What was read before the last one is no longer evidence.
func (c *Client) Outages() int64 { return c.transport.server.count.Load() }

// Outage describes the present outage, or is nil.
func (c *Client) Outage() error {
	if known := c.transport.server.current.Load(); known != nil {
		return known
	}
	return nil
}
