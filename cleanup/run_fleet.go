package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
)

// Fleet runs one task on many clusters, and merges the reports in the order of the clusters' names.
// A cluster that fails stops no other. A limit holds for each cluster by itself, and observers are
// called from several clusters at once.
type Fleet struct {
	// Clusters are keyed by the name that their entries, errors and warnings get.
	Clusters map[string]*Cluster
	// Parallel is how many clusters are worked on at once: 4 if zero.
	Parallel int
	// Timeout, if set, bounds each cluster's run, so that a silent one does not hold up the rest.
	Timeout time.Duration
}

// Plan is the task's Plan on every cluster.
func (f Fleet) Plan(ctx context.Context, task Task) (*Report, error) { return f.each(ctx, task, true) }

// Run is the task's Run on every cluster.
func (f Fleet) Run(ctx context.Context, task Task) (*Report, error) { return f.each(ctx, task, false) }

func (f Fleet) each(ctx context.Context, task Task, dryRun bool) (*Report, error) {
	if err := f.validate(task); err != nil {
		return failedReport(dryRun, err), err
	}
	run := task.Run
	if dryRun {
		run = task.Plan
	}
	names := slices.Sorted(maps.Keys(f.Clusters))
	reports := make([]*Report, len(names))
	workers.ForEach(cmp.Or(f.Parallel, 4), slices.Values(names), func(name string) {
		ctx, cancel := withTimeout(ctx, f.Timeout)
		defer cancel()
		named := *f.Clusters[name]
		named.name = name
		i, _ := slices.BinarySearch(names, name)
		reports[i], _ = run(ctx, &named) // the report has the errors
	})
	merged := newReport(dryRun)
	for i, report := range reports {
		prefix := fmt.Sprintf("cluster %q", names[i])
		for i, warning := range report.Warnings {
			report.Warnings[i] = prefix + ": " + warning
		}
		merged.append(report, prefix)
	}
	return merged, merged.Err()
}

func (f Fleet) validate(task Task) error {
	if task == nil || len(f.Clusters) == 0 || f.Parallel < 0 || f.Timeout < 0 {
		return invalid(errors.New("a Fleet needs a task and clusters, and takes no negative Parallel or Timeout"))
	}
	for name, cluster := range f.Clusters {
		if name == "" || cluster == nil {
			return invalid(fmt.Errorf("cluster %q has no name or no connection", name))
		}
	}
	return task.Validate()
}

// withTimeout takes zero for no timeout.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}
