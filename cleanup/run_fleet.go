package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
)

// Fleet runs one task on many clusters, and merges the reports in the order of the clusters' names.
// A cluster that fails stops no other. Observers are called from several clusters at once.
type Fleet struct {
	// Clusters are keyed by the name that their entries, errors and warnings get.
	Clusters map[string]*Cluster
	// Parallel is how many clusters are worked on at once: 4 if zero.
	Parallel int
	// Timeout, if set, bounds each cluster's run, so that a silent one does not hold up the rest.
	Timeout time.Duration
	// Together makes one run of them: the task's limit counts the objects of all clusters, and a
	// refusal in one stops all before the first write. Otherwise each has the limit to itself.
	Together bool
}

// Name is the cluster's key while a [Fleet] works on it, and otherwise empty.
func (c *Cluster) Name() string { return c.name }

// Plan is the task's Plan on every cluster.
func (f Fleet) Plan(ctx context.Context, task Task) (*Report, error) {
	if err := f.validate(task); err != nil {
		return failedReport(true, err), err
	}
	plan := f.plan(ctx, task, withoutError(task.Plan))
	return plan, plan.Err()
}

// Run is the task's Run on every cluster.
func (f Fleet) Run(ctx context.Context, task Task) (*Report, error) {
	if err := f.validate(task); err != nil {
		return failedReport(false, err), err
	}
	var shared *allowance
	if f.Together {
		if plan := f.plan(ctx, task, task.lookAhead); errors.Is(plan.Err(), ErrRefused) {
			plan.DryRun = false
			return plan, plan.Err()
		}
		shared = &allowance{limit: task.limit(), spent: sets.New[string]()}
	}
	report, _ := f.each(ctx, shared, withoutError(task.Run))
	return report, report.Err()
}

// withoutError drops an error that the report has too.
func withoutError(run func(context.Context, *Cluster) (*Report, error)) func(context.Context, *Cluster) *Report {
	return func(ctx context.Context, cluster *Cluster) *Report {
		report, _ := run(ctx, cluster)
		return report
	}
}

func (f Fleet) plan(ctx context.Context, task Task, plan func(context.Context, *Cluster) *Report) *Report {
	merged, toWrite := f.each(ctx, nil, plan)
	if err := task.limit().check(toWrite); err != nil && f.Together {
		merged.Errors = append(merged.Errors, refused(fmt.Errorf("in all clusters together, %w", err)))
	}
	return merged
}

// each also adds up the objects that plans would write. Clones of a cluster have the same UIDs.
func (f Fleet) each(ctx context.Context, shared *allowance, run func(context.Context, *Cluster) *Report) (merged *Report, toWrite int) {
	names := slices.Sorted(maps.Keys(f.Clusters))
	reports := make([]*Report, len(names))
	workers.ForEach(cmp.Or(f.Parallel, 4), slices.Values(names), func(name string) {
		ctx, cancel := withTimeout(ctx, f.Timeout)
		defer cancel()
		named := *f.Clusters[name]
		named.name, named.allowance = name, shared
		i, _ := slices.BinarySearch(names, name)
		reports[i] = run(ctx, &named)
	})
	merged = newReport(slices.ContainsFunc(reports, func(report *Report) bool { return report.DryRun }))
	for i, report := range reports {
		prefix := fmt.Sprintf("cluster %q", names[i])
		for i, warning := range report.Warnings {
			report.Warnings[i] = prefix + ": " + warning
		}
		merged.append(report, prefix)
		toWrite += len(report.toWrite)
	}
	merged.ended = time.Now()
	return merged, toWrite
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
