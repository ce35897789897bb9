package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/ttl"
)

// listCounter counts the list requests that pass through it.
type listCounter struct {
	http.RoundTripper
	lists *atomic.Int64
}

func (c listCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Has("limit") {
		c.lists.Add(1)
	}
	return c.RoundTripper.RoundTrip(request)
}

// watching runs the watch in this process, since no example program has one.
func watching(ctx context.Context, a arena) error {
	const n, due, idle = 20000, 20, 10 * time.Second
	if err := a.configMaps(ctx, namespace, n, 256, map[string]string{"kubesweep.io/ttl": "1d"}); err != nil {
		return err
	}
	var lists atomic.Int64
	config := rest.CopyConfig(a.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listCounter{next, &lists} })
	cluster, err := cleanup.Connect(config)
	if err != nil {
		return err
	}
	deleted := make(chan string, due)
	watch := cleanup.Watch{Cluster: cluster, Every: time.Hour, Pipeline: cleanup.Pipeline{
		Scope: cleanup.In(namespace), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: ttl.Marks{}, Deleter: cleanup.Delete{Cascade: cleanup.Background},
		Observers: []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
			if seen.Outcome == cleanup.Deleted {
				deleted <- seen.Name
			}
		})},
	}}
	ctx, stop := context.WithTimeout(ctx, 2*time.Minute)
	defer stop()
	go func() { _ = watch.Start(ctx) }() // a watch that cannot run deletes nothing, which is reported below

	dueAt := map[string]time.Time{}
	for i := range due {
		name := fmt.Sprint("due-", i)
		dueAt[name] = time.Now().Truncate(time.Second).Add(time.Duration(5+i) * time.Second)
		expires := map[string]string{"kubesweep.io/expires": dueAt[name].UTC().Format(time.RFC3339)}
		if err := a.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: expires}}); err != nil {
			return err
		}
	}
	var delays []float64
	for range due {
		select {
		case name := <-deleted:
			delays = append(delays, time.Since(dueAt[name]).Seconds())
		case <-ctx.Done():
			return fmt.Errorf("only %d of %d were deleted", len(delays), due)
		}
	}
	busy := lists.Swap(0)
	time.Sleep(idle)
	fmt.Printf("  deleted %.2f s after the due time, at worst %.2f s; %d list requests until then, and %d in %s of idling\n",
		median(delays), slices.Max(delays), busy, lists.Load(), idle)
	return a.expect(ctx, "v1", "ConfigMap", namespace, n)
}
