package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/secreturl"
)

// Pushgateway takes the metrics of a program that runs once. Neither its errors nor its printed form
// show the address, which may hold credentials.
type Pushgateway struct {
	URL string
	// Job and Cluster are the labels of the group that a push replaces. Cluster may be empty.
	Job, Cluster string
}

// Format hides the address.
func (Pushgateway) Format(state fmt.State, _ rune) { fmt.Fprint(state, "a Pushgateway") }

// Validate checks the address.
func (g Pushgateway) Validate() error {
	if !secreturl.IsValid(g.URL) || strings.ContainsAny(g.URL, "?#") {
		return fmt.Errorf("%w: the Pushgateway's address is not an http or https URL without a query", cleanup.ErrInvalid)
	}
	return nil
}

// Push sends what was collected in one run. After a failure it leaves the times of the last success
// as they are: those of all tasks, since a Pushgateway replaces a metric as a whole.
func (g Pushgateway) Push(ctx context.Context, collector *Collector, succeeded bool) error {
	if err := g.Validate(); err != nil {
		return err
	}
	var exchange gatewayExchange
	pusher := push.New(strings.TrimSuffix(strings.TrimRight(g.URL, "/"), "/metrics"), g.Job).Client(&exchange)
	if g.Cluster != "" {
		pusher.Grouping("cluster", g.Cluster)
	}
	result := prometheus.NewGauge(prometheus.GaugeOpts{Name: "kubesweep_last_run_successful", Help: "1 if the run that pushed last ended without an error."})
	send := pusher.Collector(result).AddContext
	if succeeded {
		result.Set(1)
		send = pusher.PushContext // which also drops the tasks that are no more
	}
	for _, vector := range collector.vectors() {
		if succeeded || vector != collector.lastSuccess.MetricVec {
			pusher.Collector(vector)
		}
	}
	if err := send(ctx); err == nil || exchange.err != nil {
		return exchange.err
	}
	return errors.New("the Pushgateway did not take the metrics") // the client's own words have the address
}

// gatewayExchange remembers the error that is safe to show.
type gatewayExchange struct{ err error }

func (e *gatewayExchange) Do(request *http.Request) (response *http.Response, _ error) {
	response, e.err = secreturl.Client("the Pushgateway").Do(request)
	return response, e.err
}
