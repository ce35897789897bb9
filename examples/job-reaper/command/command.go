// Package command defines job-reaper, for its own binary and for kubesweep.
package command

import (
	"errors"
	"flag"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

type settings struct {
	recipes.FinishedJobs
	legacyMode bool
}

// New returns the command, for one run.
func New() cli.Program {
	s := &settings{FinishedJobs: recipes.FinishedJobs{Succeeded: 15 * time.Minute, OrphanedPods: time.Hour, EvictedPods: 15 * time.Minute}}
	return cli.Program{
		Name: "job-reaper", Summary: "Deletes finished Jobs and Pods. A period of 0 means never.", CanWarn: true, Flags: s.declare, Build: s.build,
		Examples: []string{"-n ci --delete-failed-after 1d --keep-last 3 --dry-run # See which Jobs would be deleted"},
	}
}

func (s *settings) declare(flags *flag.FlagSet) {
	flags.Var(cli.Duration(&s.Succeeded), "delete-successful-after", "delete a Job, with its Pods, this long after it succeeded")
	flags.Var(cli.Duration(&s.Failed), "delete-failed-after", "delete a Job, with its Pods, this long after it failed")
	flags.Var(cli.Duration(&s.OrphanedPods), "delete-orphaned-pods-after", "delete a Pod that has no owner, or whose Job is gone, this long after it finished")
	flags.Var(cli.Duration(&s.EvictedPods), "delete-evicted-pods-after", "delete a Pod this long after it was evicted")
	flags.Var(cli.Duration(&s.FailedPods), "delete-failed-pods-after", "delete a Pod of a ReplicaSet, StatefulSet or DaemonSet this long after it failed")
	flags.Var(cli.Duration(&s.PendingPods), "delete-pending-pods-after", "delete a Pod that has been unschedulable for this long")
	flags.BoolVar(&s.IgnoreCronJobs, "ignore-owned-by-cronjobs", false, "leave a CronJob's Jobs to its own history limits")
	flags.IntVar(&s.KeepLast, "keep-last", 0, "keep the newest `N` finished Jobs of each controller, and of each namespace's other Jobs, however old")
	flags.BoolVar(&s.IncludeGitOps, "include-gitops", false, "also delete Jobs that Argo CD, Flux or Fleet tracks, and would run again")
	flags.BoolVar(&s.IncludeControlled, "include-controlled", false, "also delete Jobs that a live owner other than a CronJob manages, and may run again")
	s.declareInherited(flags)
}

func (s *settings) build(options cli.Options) (cleanup.Task, error) {
	switch {
	case s.legacyMode:
		return nil, errors.New("--legacy-mode is not supported: use --delete-successful-after, --delete-failed-after and --delete-pending-pods-after")
	case s.KeepLast < 0:
		return nil, errors.New("--keep-last must not be negative")
	}
	s.Labels = options.Labels
	pipeline := s.Pipeline(options.Scope)
	if options.Warn > 0 { // a warning is withdrawn from a Pod that has started, or has lost the labels
		pipeline.Selector = cleanup.Union(cleanup.Query{Resource: cleanup.Pods}, cleanup.Query{Resource: cleanup.Jobs})
	}
	return pipeline, nil
}
