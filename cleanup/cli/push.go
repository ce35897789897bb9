package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/metrics"
)

// pushFlags are --push-metrics and the flags that go with it.
type pushFlags struct {
	address secretAddress
	gateway metrics.Pushgateway
	period  time.Duration
}

func (f *pushFlags) declare(common *pflag.FlagSet, p Program) {
	flags := newFlagSet()
	f.period = 24 * time.Hour
	flags.StringVar(&f.gateway.Job, "push-metrics", "", "push metrics to the Pushgateway at $KUBESWEEP_PUSHGATEWAY_URL, under this `job` name; each command line needs its own")
	flags.Var(durationValue{&f.period}, "push-period", "the longest time between runs, from which alerts know that one is overdue; a printed CronJob gets that of its schedule")
	f.address.declare(flags, "Pushgateway")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = p.Serve })
	common.AddFlagSet(flags)
}

func (f *pushFlags) validate(common *commonFlags, p Program) error {
	switch others := f.address.given() || common.gave("push-period"); {
	case f.gateway.Job == "" && !others:
		return nil
	case p.Serve:
		return Usagef("a server does not push its metrics: have Prometheus scrape /metrics at the address of --listen")
	case f.gateway.Job == "":
		return Usagef("say under which job name to push: --push-metrics JOB")
	case f.period <= 0:
		return Usagef("--push-period must be positive")
	}
	return f.address.validate(common.manifest.requested())
}

func (f *pushFlags) loadAddress(ctx context.Context) (err error) {
	if f.gateway.Job == "" {
		return nil
	}
	f.gateway.URL, err = f.address.load(ctx, "--push-metrics")
	return cmp.Or(err, f.gateway.Validate())
}

// measuredTask keeps each cluster's metrics apart.
type measuredTask struct {
	cleanup.Task
	strict bool
	// clusters is in the order of their names, and empty if nothing is to be pushed.
	clusters []*measuredCluster
}

type measuredCluster struct {
	gateway   metrics.Pushgateway
	collector *metrics.Collector
	task      cleanup.Task
	succeeded bool
}

func (f *pushFlags) measure(common *commonFlags, task cleanup.Task, name string) measuredTask {
	measured := measuredTask{Task: task, strict: common.strict}
	if f.gateway.Job == "" {
		return measured
	}
	for _, cluster := range common.clusterNames() {
		each := &measuredCluster{gateway: f.gateway, collector: metrics.New()}
		each.gateway.Cluster = cluster
		each.collector.SetPeriod(f.period)
		observed := func(observers []cleanup.Observer) []cleanup.Observer {
			return append(slices.Clip(observers), each.collector.Observer(name))
		}
		switch task := task.(type) {
		case cleanup.Group:
			each.task = each.collector.ByRule(task)
		case cleanup.Pipeline:
			name = task.Name // which its volumes are held under
			task.Observers = observed(task.Observers)
			each.task = task
		case cleanup.Sequence:
			task.Observers = observed(task.Observers)
			each.task = task
		}
		measured.clusters = append(measured.clusters, each)
	}
	return measured
}

func (m measuredTask) Run(ctx context.Context, cluster *cleanup.Cluster) (*cleanup.Report, error) {
	for _, each := range m.clusters {
		if len(m.clusters) == 1 || each.gateway.Cluster == cluster.Name() {
			report, err := each.task.Run(ctx, cluster)
			each.succeeded = err == nil && (!m.strict || len(strictly(report)) == 0)
			return report, err
		}
	}
	return m.Task.Run(ctx, cluster)
}

// push also tells of a cluster that was never reached, and of a run that has timed out.
func (m measuredTask) push(ctx context.Context, report *cleanup.Report, allFailed bool) {
	for _, each := range m.clusters {
		if report.DryRun { // it must not pass for the real run
			report.Warnings = append(report.Warnings, "a dry run pushes no metrics")
			return
		}
		if err := each.gateway.Push(context.WithoutCancel(ctx), each.collector, each.succeeded && !allFailed); err != nil {
			report.Errors = append(report.Errors, fmt.Errorf("%sthe metrics were not pushed: %w", clusterPrefix(each.gateway.Cluster, len(m.clusters)), err))
		}
	}
}
