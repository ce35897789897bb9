package cleanup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Watch is [Periodic] for one pipeline that must act on time. After each full run it watches the
// metadata of what the pipeline selects, and judges only the objects that change or come due.
// While nothing does, it sends no list request.
//
// If it may not watch, it logs that and runs as a Periodic. The pipeline's Limit holds for each
// period, whatever fails in it, and after a refusal nothing is written until the next one.
type Watch struct {
	// Pipeline selects with [Query], [Kinds] or a [Union] of those.
	Pipeline Pipeline
	Cluster  *Cluster
	// Every is the time between full runs, which notice new kinds and changes to other objects
	// than the selected ones. It is required.
	Every time.Duration
	// Timeout bounds one run: 30 minutes if zero.
	Timeout time.Duration
}

// NeedLeaderElection implements controller-runtime's manager.LeaderElectionRunnable.
func (Watch) NeedLeaderElection() bool { return true }

// Permissions are the pipeline's, with the verb watch on what it selects.
func (w Watch) Permissions() (Permissions, error) {
	granted, err := w.Pipeline.grants()
	if err != nil {
		return Permissions{}, err
	}
	for _, g := range granted {
		if g.verb == verbSelect {
			g.verb = verbWatch
			granted = append(granted, g)
		}
	}
	return granted.permissions(), nil
}

func (w Watch) periodic(pipeline Pipeline) Periodic {
	return Periodic{Task: pipeline, Cluster: w.Cluster, Every: w.Every, Timeout: w.Timeout}
}

// Start blocks until the context ends. Its only error is [ErrInvalid], for a pipeline that can never run.
func (w Watch) Start(ctx context.Context) error {
	if err := w.periodic(w.Pipeline).validate(); err != nil {
		return err
	}
	log := logr.FromContextOrDiscard(ctx)
	var current period
	for backoff := time.Second; ; {
		if !time.Now().Before(current.ends) {
			current = period{time.Now().Add(wait.Jitter(w.Every, periodicJitter)), w.Pipeline.Limit}
		}
		began := time.Now()
		missed, err := w.runAndWatch(ctx, &current, backoff)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // being stopped is how a watch ends
		case errors.Is(err, errCannotWatch):
			log.Info("cannot watch, so objects are only noticed by the periodic run", "every", w.Every.String(), "reason", err.Error())
			if current.left != w.Pipeline.Limit { // it has written in this period
				kubeapi.Sleep(ctx, time.Until(current.ends))
			}
			return w.periodic(w.Pipeline).Start(ctx)
		case err != nil:
			log.Error(err, "cleanup failed")
			if !missed && time.Since(began) > time.Minute { // the watch has worked for a while
				backoff = time.Second
			}
			kubeapi.Sleep(ctx, min(backoff, w.Every))
		}
		if backoff = min(2*backoff, w.Every); err == nil && !missed {
			backoff = time.Second
		}
	}
}

// period is the time for which a limit holds, and what is left of that limit.
type period struct {
	ends time.Time
	left Limit
}

var errCannotWatch = errors.New("the selector does more than list")

// runAndWatch is one full run, and the small ones that follow it until the period or a watch ends.
// If a run may have missed objects, which only a full one mends, it goes on for just the backoff.
func (w Watch) runAndWatch(ctx context.Context, current *period, backoff time.Duration) (missed bool, _ error) {
	watching, stop := context.WithCancelCause(ctx)
	var watches sync.WaitGroup
	defer watches.Wait()
	defer stop(nil)
	queue := newDueQueue()
	if err := w.startWatches(watching, &watches, stop, queue); err != nil {
		return true, err
	}

	pipeline, ends := w.Pipeline, current.ends
	pipeline.Observers = append(slices.Clone(pipeline.Observers), ObserverFunc(queue.observe))
	for {
		pipeline.Limit = current.left
		report, err := w.periodic(pipeline).runOnce(ctx)
		if current.left.set {
			current.left.objects = max(0, current.left.objects-len(report.written))
		}
		if err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "cleanup failed")
		}
		if errors.Is(err, ErrRefused) {
			stop(nil)
			kubeapi.Sleep(ctx, time.Until(current.ends))
			return false, nil
		}
		if err != nil && report.Counts[Failed] == 0 && !missed {
			missed, ends = true, earliest(ends, time.Now().Add(backoff))
		}
		queue.retry(report)
		awaiting, cancel := context.WithDeadline(watching, ends)
		batch := queue.await(awaiting)
		if cancel(); batch == nil {
			return missed, context.Cause(watching)
		}
		pipeline.Selector = narrowed{w.Pipeline.Selector, batch}
	}
}

// startWatches comes before the full run, so that no change falls between the two.
func (w Watch) startWatches(ctx context.Context, watches *sync.WaitGroup, stop func(error), queue *dueQueue) error {
	s := sweep{Pipeline: w.Pipeline, cluster: w.Cluster}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if err := s.nextPass(ctx); err != nil {
		return err
	}
	listings, _, plain := selectedListings(s.pass, s.Selector) // the run reports what cannot be listed
	if !plain {
		return errCannotWatch
	}
	for _, listing := range listings {
		if !listing.Resource.Supports(verbWatch) {
			continue
		}
		version, err := w.Cluster.api.Version(ctx, listing)
		if apierrors.IsForbidden(err) {
			return tagged{err, errCannotWatch}
		} else if err != nil {
			return err
		}
		watches.Go(func() {
			err := w.Cluster.api.Watch(ctx, listing, version, func(object kubeapi.Object, left bool) {
				if item := newItem(listing.Resource, object); s.Scope.covers(item) {
					queue.changed(item, left)
				}
			})
			if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
				err = tagged{err, errCannotWatch}
			}
			stop(err)
		})
	}
	return nil
}
