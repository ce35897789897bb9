package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
)

// receiver counts how often each object's warning was posted.
type receiver struct {
	mu     sync.Mutex
	posted map[string]int
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var message struct{ Entries []cleanup.Entry }
	if err := json.NewDecoder(request.Body).Decode(&message); err != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range message.Entries {
		r.posted[entry.Name]++
	}
}

// churn is one second's work: an object that will expire, one that is to be warned of, and a change to a bystander.
func (a arena) churn(ctx context.Context, second int, due map[string]time.Time) error {
	name := fmt.Sprint("due-", second)
	due[name] = time.Now().Truncate(time.Second).Add(30 * time.Second)
	stale := metav1.ObjectMeta{Namespace: "other", Name: fmt.Sprint("stale-", second), Labels: map[string]string{"stale": "true"}}
	bystander := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("cm-%06d", second%bystanders)}}
	return errors.Join(
		persistently(ctx, func() error { return a.client.Create(ctx, expiring(namespace, name, due[name])) }),
		persistently(ctx, func() error { return a.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: stale}) }),
		persistently(ctx, func() error {
			return a.client.Patch(ctx, bystander, client.RawPatch(types.MergePatchType, []byte(`{"data":{"changed":"yes"}}`)))
		}),
	)
}

func soaking(ctx context.Context, a arena) (err error) {
	const stages = 12
	webhook := &receiver{posted: map[string]int{}}
	listener, address := httptest.NewServer(webhook), filepath.Join(a.programs, "webhook")
	defer listener.Close()
	if err := errors.Join(a.populate(ctx), os.WriteFile(address, []byte(listener.URL), 0o600)); err != nil {
		return err
	}
	var deleted deletions
	var replicas []*replica
	start := func() error {
		r, err := a.serve(ctx, &deleted, "--leader-elect", "--every", (a.soak / 4).String(), "--notify=warnings", "--webhook-url-file", address)
		replicas = append(replicas, r)
		return err
	}
	if err := errors.Join(start(), start()); err != nil {
		return err
	}
	leader := func() int {
		return max(0, slices.IndexFunc(replicas, func(r *replica) bool { return r.gauge(ctx, "kubesweep_leader") == 1 }))
	}

	due := map[string]time.Time{}
	for stage := range stages {
		var peak, goroutines float64
		for ends := time.Now().Add(a.soak / stages); time.Now().Before(ends) && err == nil; time.Sleep(time.Second) {
			err = a.churn(ctx, len(due), due)
			r := replicas[leader()]
			peak, goroutines = max(peak, r.gauge(ctx, "process_resident_memory_bytes")), r.gauge(ctx, "go_goroutines")
		}
		fmt.Printf("  after %s: the leader took up to %.0f MB, and has %.0f goroutines\n", a.soak*time.Duration(stage+1)/stages, peak/1e6, goroutines)
		switch i := leader(); stage {
		case 1, 4, 9:
			err = errors.Join(err, a.RestartAPIServer())
		case 6:
			err = errors.Join(err, replicas[i].stop())
			replicas = slices.Delete(replicas, i, i+1)
			err = errors.Join(err, start())
		}
		if err != nil {
			return err
		}
	}

	time.Sleep(45 * time.Second) // for the last to come due
	late, err := deleted.lateness(due)
	if err = errors.Join(err, replicas[0].stop(), replicas[1].stop()); err != nil {
		return err
	}
	twice := 0
	for _, times := range webhook.posted {
		twice += min(times-1, 1)
	}
	fmt.Printf("  %d expired, %.2f s after their time, 95%% within %.2f s, at worst after %.0f s; %d of %d were warned, %d more than once\n",
		len(due), median(late), quantile(late, 0.95), slices.Max(late), len(webhook.posted), len(due), twice)
	return errors.Join(a.expect(ctx, "v1", "ConfigMap", namespace, bystanders), a.expect(ctx, "v1", "ConfigMap", "other", 0))
}
