package cleanup

import "context"

// Task is a [Pipeline], a [Sequence] or a [Group].
type Task interface {
	// Validate finds the mistakes that show without a cluster. Its error is [ErrInvalid].
	Validate() error
	// Permissions returns the RBAC rules that the task needs. It contacts no cluster.
	Permissions() (Permissions, error)
	// Plan reports what would happen, and writes nothing.
	Plan(context.Context, *Cluster) (*Report, error)
	// Run does it.
	Run(context.Context, *Cluster) (*Report, error)
	// Wrap returns a copy of the task in which a function has changed every pipeline.
	Wrap(func(Pipeline) Pipeline) Task

	// limit is that of the whole task.
	limit() Limit
	// lookAhead plans without telling an observer, as far as it takes to know whether Run would be refused.
	lookAhead(context.Context, *Cluster) *Report
}

func finish(ctx context.Context, task Task, cluster *Cluster, observers []Observer, report *Report) (*Report, error) {
	freeVolumes(ctx, task, cluster, report)
	if panics := notifyFinish(ctx, observers, report); len(panics) > 0 { // an observer may have kept the report
		report.Errors = append(report.Errors, panics...)
	}
	return report, report.Err()
}
