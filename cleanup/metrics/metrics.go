// Package metrics exposes cleanup runs to Prometheus.
//
// # Series
//
// No label holds a name from the cluster, so the number of series is bounded.
//
//	kubesweep_objects_total{task,outcome}           objects, by how they ended a run
//	kubesweep_runs_total{task,result}               runs; the result is "success" or "failure"
//	kubesweep_last_success_timestamp_seconds{task}  zero until a full run has ended without an error
//	kubesweep_run_duration_seconds{task}            a histogram of the full runs
//	kubesweep_objects_due{task}                     objects with a due time ahead
//	kubesweep_storage_held_bytes{task}              volumes that are retained for a backup
//	kubesweep_period_seconds                        the time between full runs, once it is set
package metrics

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubesweep/kubesweep/cleanup"
)

const success, failure = "success", "failure"

// Collector is a prometheus.Collector. Register it once, and take an observer for each task.
type Collector struct {
	// DryRuns counts those too, for a program that does nothing else.
	DryRuns bool

	objects, runs          *prometheus.CounterVec
	lastSuccess, due, held *prometheus.GaugeVec
	period                 *prometheus.GaugeVec
	duration               *prometheus.HistogramVec
}

// New returns a Collector with no series yet.
func New() *Collector {
	gauge := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"task"})
	}
	return &Collector{
		objects: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kubesweep_objects_total", Help: "Objects that cleanup runs have judged, by outcome.",
		}, []string{"task", "outcome"}),
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kubesweep_runs_total", Help: "Cleanup runs, by result.",
		}, []string{"task", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kubesweep_run_duration_seconds", Help: "How long full cleanup runs take.", Buckets: prometheus.ExponentialBuckets(0.025, 4, 9),
		}, []string{"task"}),
		lastSuccess: gauge("kubesweep_last_success_timestamp_seconds", "When a cleanup run last ended without an error; zero if none has."),
		due:         gauge("kubesweep_objects_due", "Objects with a due time ahead: not expired yet, warned, or waiting for a time window."),
		held:        gauge("kubesweep_storage_held_bytes", "The capacity of the volumes that are retained for a backup."),
		period:      prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "kubesweep_period_seconds", Help: "The time between full runs."}, nil),
	}
}

func (c *Collector) vectors() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{c.objects.MetricVec, c.runs.MetricVec, c.duration.MetricVec, c.lastSuccess.MetricVec, c.due.MetricVec, c.held.MetricVec, c.period.MetricVec}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, vector := range c.vectors() {
		vector.Describe(descriptions)
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	for _, vector := range c.vectors() {
		vector.Collect(metrics)
	}
}

// SetPeriod gives the time between full runs, from which an alert knows that one is overdue.
func (c *Collector) SetPeriod(period time.Duration) { c.period.WithLabelValues().Set(period.Seconds()) }

// Observer counts the runs of one task, whose name should be a constant, and its pipelines' Name. Its series exist from now
// on, so that an alert also fires for a task that has never succeeded.
func (c *Collector) Observer(task string) cleanup.Observer {
	return both{c.runsOf(task), storage{c, []string{task}}}
}

// ByRule returns a copy of the group whose rules are each counted as a task of their name.
func (c *Collector) ByRule(group cleanup.Group) cleanup.Group {
	held := storage{collector: c}
	group.Rules = slices.Clone(group.Rules)
	for i, rule := range group.Rules {
		group.Rules[i].Pipeline.Observers = append(slices.Clip(rule.Pipeline.Observers), c.runsOf(rule.Name))
		held.tasks = append(held.tasks, rule.Name)
	}
	group.Observers = append(slices.Clip(group.Observers), held)
	return group
}

// Forget removes the series of a task that has ended for good, so that no alert waits for its success.
func (c *Collector) Forget(task string) {
	for _, vector := range c.vectors() {
		vector.DeletePartialMatch(prometheus.Labels{"task": task})
	}
}

func (c *Collector) runsOf(task string) runs {
	c.objects.WithLabelValues(task, string(cleanup.Failed)) // so that a push replaces the last run's counts, even if it has none
	return runs{
		collector: c, objects: c.objects.MustCurryWith(prometheus.Labels{"task": task}),
		successes: c.runs.WithLabelValues(task, success), failures: c.runs.WithLabelValues(task, failure),
		lastSuccess: c.lastSuccess.WithLabelValues(task), due: c.due.WithLabelValues(task), duration: c.duration.WithLabelValues(task),
	}
}

type runs struct {
	collector           *Collector
	objects             *prometheus.CounterVec
	successes, failures prometheus.Counter
	lastSuccess, due    prometheus.Gauge
	duration            prometheus.Observer
}

// Observe counts nothing, since it sees an awaited object twice.
func (runs) Observe(context.Context, cleanup.Observation) {}

func (r runs) Finish(_ context.Context, report *cleanup.Report) {
	if report.DryRun && !r.collector.DryRuns {
		return
	}
	for outcome, count := range report.Counts {
		r.objects.WithLabelValues(string(outcome)).Add(float64(count))
	}
	if r.due.Set(float64(report.Due)); !report.Partial {
		r.duration.Observe(report.Duration().Seconds())
	}
	if len(report.Errors) > 0 {
		r.failures.Inc()
		return
	}
	if r.successes.Inc(); !report.Partial { // or a small run would hide that the full ones fail
		r.lastSuccess.SetToCurrentTime()
	}
}

// storage follows the volumes that tasks hold, which only the report of the whole run has.
type storage struct {
	collector *Collector
	tasks     []string
}

func (storage) Observe(context.Context, cleanup.Observation) {}

func (s storage) Finish(_ context.Context, report *cleanup.Report) {
	if report.DryRun && !s.collector.DryRuns {
		return
	}
	bytes, volumes := map[string]float64{}, report.Held
	// A run that is partial or has failed may not have looked at all of them.
	complete := !report.Partial && (len(report.Errors) == 0 || len(report.Held) > 0)
	if !complete {
		volumes = report.Volumes
	}
	for _, volume := range volumes {
		if !volume.Freed {
			bytes[volume.Task] += float64(volume.Bytes)
		}
	}
	for _, task := range s.tasks {
		if gauge := s.collector.held.WithLabelValues(task); complete {
			gauge.Set(bytes[task])
		} else {
			gauge.Add(bytes[task])
		}
	}
}

type both struct {
	runs
	storage storage
}

func (b both) Finish(ctx context.Context, report *cleanup.Report) {
	b.runs.Finish(ctx, report)
	b.storage.Finish(ctx, report)
}
