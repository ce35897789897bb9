package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Launcher runs Jobs in one cluster. It must itself hold the permissions that it grants.
type Launcher struct {
	// Config is the cluster's.
	Config *rest.Config
	// Prober, if set, checks the image before anything is created.
	Prober Prober
	// Patience is how long a Pod may stay refused, unschedulable or unable to pull before the
	// launch is given up. It is 5 seconds if zero. Raise it where nodes are added on demand.
	Patience time.Duration
	// Warn, if set, is told of doubts that do not stop the launch.
	Warn func(message string)
	// Log, if set, receives the program's log when [Launcher.Run] has seen it end.
	Log io.Writer
	// Report, if set, is given the program's report before Run returns, also after a failure. It is
	// read from the log, so the Job's Args must have --output=json. Its errors are only text.
	Report func(*cleanup.Report)
}

// Start checks the Job, creates it in place of any earlier attempt, and returns once its program
// has started. From then on the Job needs no launcher, and removes itself.
//
// A Job that cannot start is an [*Error]. It is stopped and loses its permissions, so it will not
// run later, and stays for its TTL to be read.
func (l Launcher) Start(ctx context.Context, spec Spec) error {
	_, err := l.start(ctx, spec)
	return err
}

// Run is [Launcher.Start], and then follows the Job to its end. After a success nothing is left;
// after a failure, only the Job and its Pods. If the context ends or the connection is lost
// ([ErrContactLost]), the Job goes on. A Pod that is evicted is replaced.
func (l Launcher) Run(ctx context.Context, spec Spec) error {
	a, err := l.start(ctx, spec)
	if err != nil {
		return err
	}
	err = a.await(ctx, succeeded)
	if failure, ok := errors.AsType[*Error](err); ok {
		return a.abandon(ctx, failure)
	} else if err != nil {
		return fmt.Errorf("%s has started and goes on, but its result is not known: %w", refOf(a.job), err)
	}
	a.deliverLog(ctx)
	return a.removeCreated(ctx, a.created)
}

// Remove stops a launched Job and removes all that belongs to it. It is no error if there is none.
func (l Launcher) Remove(ctx context.Context, spec Spec) error {
	a, err := l.newAttempt(spec)
	if err != nil {
		return err
	}
	return a.removeEarlier(ctx)
}

func (l Launcher) start(ctx context.Context, spec Spec) (*attempt, error) {
	a, err := l.newAttempt(spec)
	if err != nil {
		return nil, err
	}
	if err := a.check(ctx); err != nil {
		return nil, err
	}
	if err := a.removeEarlier(ctx); err != nil {
		return nil, err
	}
	if err := a.create(ctx); err != nil {
		return nil, errors.Join(err, a.removeCreated(ctx, a.created))
	}
	if err := a.await(ctx, started); err != nil {
		return nil, a.abandon(ctx, err)
	}
	return a, nil
}

func (l Launcher) patience() time.Duration { return cmp.Or(l.Patience, 5*time.Second) }

func (l Launcher) warn(format string, args ...any) {
	if l.Warn != nil {
		l.Warn(fmt.Sprintf(format, args...))
	}
}
