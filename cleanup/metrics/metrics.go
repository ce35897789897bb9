// Package metrics exposes cleanup runs to Prometheus.
//
// # Series
//
// No label holds a name from the cluster, so the number of series is bounded. Dry runs are not counted.
//
//	kubesweep_objects_total{task,outcome}           objects, by how they ended a run
//	kubesweep_runs_total{task,result}               runs; the result is "success" or "failure"
//	kubesweep_run_duration_seconds{task}            a histogram of the runs
//	kubesweep_last_success_timestamp_seconds{task}  zero until a run has ended without an error
package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubesweep/kubesweep/cleanup"
)

const success, failure = "success", "failure"

// Collector is a prometheus.Collector. Register it once, and take an observer for each task.
type Collector struct {
	objects, runs *prometheus.CounterVec
	lastSuccess   *prometheus.GaugeVec
	duration      *prometheus.HistogramVec
}

// New returns a Collector with no series yet.
func New() *Collector {
	return &Collector{
		objects: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kubesweep_objects_total", Help: "Objects that cleanup runs have judged, by outcome.",
		}, []string{"task", "outcome"}),
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kubesweep_runs_total", Help: "Cleanup runs, by result.",
		}, []string{"task", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kubesweep_run_duration_seconds", Help: "How long cleanup runs take.", Buckets: prometheus.ExponentialBuckets(0.025, 4, 9),
		}, []string{"task"}),
		lastSuccess: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "kubesweep_last_success_timestamp_seconds", Help: "When a cleanup run last ended without an error; zero if none has.",
		}, []string{"task"}),
	}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descriptions chan<- *prometheus.Desc) {
	c.objects.Describe(descriptions)
	c.runs.Describe(descriptions)
	c.duration.Describe(descriptions)
	c.lastSuccess.Describe(descriptions)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	c.objects.Collect(metrics)
	c.runs.Collect(metrics)
	c.duration.Collect(metrics)
	c.lastSuccess.Collect(metrics)
}

// Observer counts the runs of one task, whose name should be a constant. Its series exist from now
// on, so that an alert also fires for a task that has never succeeded.
func (c *Collector) Observer(task string) cleanup.Observer {
	return observer{
		objects:   c.objects.MustCurryWith(prometheus.Labels{"task": task}),
		successes: c.runs.WithLabelValues(task, success), failures: c.runs.WithLabelValues(task, failure),
		lastSuccess: c.lastSuccess.WithLabelValues(task), duration: c.duration.WithLabelValues(task),
	}
}

type observer struct {
	objects             *prometheus.CounterVec
	successes, failures prometheus.Counter
	lastSuccess         prometheus.Gauge
	duration            prometheus.Observer
}

// Observe counts nothing, since it sees an awaited object twice.
func (observer) Observe(context.Context, cleanup.Observation) {}

func (o observer) Finish(_ context.Context, report *cleanup.Report) {
	if report.DryRun {
		return
	}
	for outcome, count := range report.Counts {
		o.objects.WithLabelValues(string(outcome)).Add(float64(count))
	}
	o.duration.Observe(report.Duration().Seconds())
	if len(report.Errors) > 0 {
		o.failures.Inc()
		return
	}
	o.successes.Inc()
	o.lastSuccess.SetToCurrentTime()
}
