package cleanup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Watch is [Periodic] for pipelines that must act on time. After each full run it watches the
// metadata of what they select, and judges only the objects that change or come due. While nothing
// does, it sends no list request. What it may not watch is logged, and its changes wait for a full run.
//
// A Limit holds for each period, whatever fails in it, and after a refusal nothing is written until the
// next one. Where a pipeline warns and reads Pods, a new Pod that names a warned object counts as
// evidence however briefly it lives, and so can end the warning.
type Watch struct {
	// Pipeline is what it runs, unless it has a Schedule.
	Pipeline Pipeline
	Schedule *Schedule
	Cluster  *Cluster
	// Every is the time between full runs, which notice changes to other objects than the selected ones. It is required.
	Every time.Duration
	// Timeout bounds one run: 30 minutes if zero.
	Timeout time.Duration
	// DryRun only plans.
	DryRun bool
}

// NeedLeaderElection implements controller-runtime's manager.LeaderElectionRunnable.
func (Watch) NeedLeaderElection() bool { return true }

func (w Watch) schedule() (*Schedule, error) {
	switch {
	case w.Schedule == nil:
		return &Schedule{group: Group{Rules: []Rule{{Pipeline: w.Pipeline}}}}, w.Pipeline.Validate()
	case w.Pipeline.Selector != nil:
		return nil, invalid(errors.New("a Watch takes a Pipeline or a Schedule, not both"))
	}
	return w.Schedule, w.Schedule.rules().Validate()
}

// Permissions are those of the pipelines, with the verb watch on what they select, and on Pods if a brief use counts.
func (w Watch) Permissions() (Permissions, error) {
	schedule, err := w.schedule()
	if err != nil {
		return Permissions{}, err
	}
	var all grants
	for _, rule := range schedule.rules().Rules {
		granted, err := rule.Pipeline.grants()
		if err != nil {
			return Permissions{}, err
		}
		for _, g := range granted {
			if all = append(all, g); g.verb == verbSelect {
				all = append(all, grant{verbWatch, g.resource, g.namespace, g.name})
			}
		}
		for _, namespace := range rule.Pipeline.podsToGlimpse() {
			all = append(all, grant{verbWatch, schema.GroupResource{Resource: string(Pods)}, namespace, ""})
		}
	}
	return all.permissions(), nil
}

// Start blocks until the context ends. Its only error is [ErrInvalid], for pipelines that can never run.
func (w Watch) Start(ctx context.Context) (err error) {
	if w.Cluster == nil || w.Every <= 0 || w.Timeout < 0 {
		return invalid(errors.New("a Watch needs a Cluster and a positive period"))
	}
	if w.Schedule, err = w.schedule(); err != nil {
		return err
	}
	pods := podWatches{Watch: w, running: map[string]func(){}}
	defer pods.follow(ctx, Group{})
	var broken, missed backoff
	for ctx.Err() == nil {
		group := w.Schedule.begin(w.Every)
		pods.follow(ctx, group)
		w.runAndWatch(ctx, group, &broken, &missed)
	}
	return nil
}

// backoff is the pause before the next full run. It doubles while one kind of trouble follows each.
type backoff struct{ last time.Duration }

// next takes how long all went well, and what a full run costs.
func (b *backoff) next(worked, cost time.Duration) time.Duration {
	const longest, timesTheCost = 5 * time.Minute, 10
	if worked > time.Minute {
		b.last = 0
	}
	b.last = min(max(2*b.last, time.Second, cost), max(longest, timesTheCost*cost))
	return b.last
}

// runAndWatch is one full run, and the small ones that follow it until the period ends. After a broken
// watch, or a run that may have missed objects, which only a full one mends, it goes on for just a backoff.
func (w Watch) runAndWatch(ctx context.Context, group Group, broken, missed *backoff) {
	watching, stop := context.WithCancel(ctx)
	var watches sync.WaitGroup
	defer watches.Wait()
	defer stop()
	began, once := time.Now(), sync.Once{}
	complete := w.startWatches(watching, group, &watches, func(err error) {
		if errors.Is(err, errNewKind) || watching.Err() != nil {
			stop()
			return
		}
		once.Do(func() {
			logr.FromContextOrDiscard(ctx).Info("a watch has ended, so a full run follows", "reason", err.Error())
			retryAt := began.Add(broken.next(time.Since(began), 0))
			watches.Go(func() { // the other watches go on until then, since that one may never work
				kubeapi.Sleep(watching, time.Until(retryAt))
				stop()
			})
		})
	})

	var fullEnded time.Time
	ends, isSound := w.Schedule.periodEnd(), true
	for next := w.Schedule.fullRound(); next != nil; {
		report := w.run(ctx, group, next)
		if w.Schedule.conclude(next, report); !next.isPartial() {
			fullEnded = time.Now()
		}
		if isSound && (report.incomplete || !complete || errors.Is(report.Err(), ErrNotServed)) {
			isSound, ends = false, earliest(ends, time.Now().Add(missed.next(time.Since(fullEnded), fullEnded.Sub(began))))
		}
		awaiting, cancel := context.WithDeadline(watching, ends)
		next = w.Schedule.await(awaiting)
		cancel()
	}
	if isSound {
		*missed = backoff{}
	}
}

// run runs the rules that have something to do, with what is left of their limits.
func (w Watch) run(ctx context.Context, group Group, this *round) *Report {
	group = this.narrow(group)
	if len(group.Rules) == 0 {
		return newReport(w.DryRun)
	}
	group.Observers = append(slices.Clip(group.Observers), ObserverFunc(this.observe))
	running, cancel := context.WithTimeout(ctx, cmp.Or(w.Timeout, defaultRunTimeout))
	defer cancel()
	w.Schedule.cancelIfReplaced(cancel)
	report, err := finish(running, group, w.Cluster, group.Observers, group.execute(running, w.Cluster, w.DryRun))
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "cleanup failed")
	}
	return report
}
