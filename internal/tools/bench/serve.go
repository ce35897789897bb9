package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	bystanders = 20000
	serveRules = `{apiVersion: kubesweep.io/v1, kind: Rules, rules: [
  {name: expired, resources: [configmaps], ttl: [kubesweep]}, {name: stale, resources: [configmaps], selector: stale, warn: 20s}]}`
)

// replica is one process of "kubesweep serve".
type replica struct {
	*exec.Cmd
	metrics server
	logged  sync.WaitGroup
}

// deletions has the times at which the replicas logged each.
type deletions struct{ sync.Map }

func (a arena) serve(ctx context.Context, deleted *deletions, flags ...string) (*replica, error) {
	rules := filepath.Join(a.programs, "serve.yaml")
	if err := os.WriteFile(rules, []byte(serveRules), 0o600); err != nil {
		return nil, err
	}
	r := &replica{Cmd: exec.CommandContext(ctx, filepath.Join(a.programs, "kubesweep"), append([]string{"serve", "-A", "-f", rules, "--listen=127.0.0.1:0"}, flags...)...)}
	r.Env = append(os.Environ(), "KUBECONFIG="+a.Kubeconfig)
	log, err := r.StderrPipe()
	if err = errors.Join(err, r.Start()); err != nil {
		return nil, err
	}
	address := make(chan string, 1)
	r.logged.Go(func() {
		defer close(address)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			var line struct {
				Time               time.Time
				Msg, Name, Address string
			}
			switch {
			case json.Unmarshal(lines.Bytes(), &line) != nil:
				fmt.Fprintln(os.Stderr, lines.Text())
			case line.Msg == "listening":
				address <- line.Address
			case line.Msg == "deleted":
				deleted.Store(line.Name, line.Time)
			}
		}
	})
	r.metrics = server{"serve", "http://" + <-address, http.DefaultClient}
	return r, wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, unready := r.metrics.get(ctx, "/readyz")
		return unready == nil, nil
	})
}

func (r *replica) stop() error {
	err := r.Process.Signal(syscall.SIGTERM)
	r.logged.Wait()
	return errors.Join(err, r.Wait())
}

func (r *replica) gauge(ctx context.Context, name string) (value float64) {
	metrics, _ := r.metrics.get(ctx, "/metrics") // a replica that has ended shows as zero
	_, text, _ := strings.Cut(string(metrics), "\n"+name+" ")
	_, _ = fmt.Sscan(text, &value)
	return value
}

func expiring(namespace, name string, at time.Time) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, Annotations: map[string]string{"kubesweep.io/expires": at.UTC().Format(time.RFC3339)},
	}}
}

// lateness lists how long after its due time each object went, and fails for one that went before.
func (d *deletions) lateness(due map[string]time.Time) (seconds []float64, _ error) {
	for name, at := range due {
		stored, _ := d.Load(name)
		if deleted, went := stored.(time.Time); went && deleted.Before(at) {
			return nil, fmt.Errorf("%s went before its time", name)
		} else if went {
			seconds = append(seconds, deleted.Sub(at).Seconds())
		}
	}
	if len(seconds) == 0 {
		return nil, errors.New("nothing was deleted")
	}
	return seconds, nil
}

func (a arena) populate(ctx context.Context) error {
	return errors.Join(a.namespace(ctx, "other"), a.configMaps(ctx, namespace, bystanders, 256, map[string]string{"kubesweep.io/ttl": "30d"}))
}

func servingBusily(ctx context.Context, a arena) error {
	const perSecond, seconds, idle = 10, 60, 15 * time.Second
	if err := errors.Join(a.installHundredCRDs(), a.populate(ctx)); err != nil {
		return err
	}
	due, first := map[string]time.Time{}, time.Now().Truncate(time.Second).Add(20*time.Second)
	for i := range perSecond * seconds {
		name := fmt.Sprint("due-", i)
		due[name] = first.Add(time.Duration(i/perSecond) * time.Second)
		if err := a.client.Create(ctx, expiring([]string{namespace, "other"}[i%2], name, due[name])); err != nil {
			return err
		}
	}
	var requests atomic.Int64
	through, err := a.proxy(ctx, "counted", func(http.ResponseWriter) bool { requests.Add(1); return true })
	if err != nil {
		return err
	}
	var deleted deletions
	r, err := a.serve(ctx, &deleted, through)
	if err != nil {
		return err
	}
	requests.Store(0)
	time.Sleep(time.Until(first.Add((seconds + 5) * time.Second)))
	busy, megabytes := requests.Swap(0), r.gauge(ctx, "process_resident_memory_bytes")/1e6
	time.Sleep(idle)
	idling := requests.Load()
	late, err := deleted.lateness(due)
	if err = errors.Join(err, r.stop()); err != nil {
		return err
	}
	fmt.Printf("  %d deletions, %.1f requests each; %.2f s after the due time, at worst %.2f s; %.0f MB; %d requests in %s of idling\n",
		len(late), float64(busy)/float64(len(late)), median(late), slices.Max(late), megabytes, idling, idle)
	return a.expect(ctx, "v1", "ConfigMap", namespace, bystanders)
}

// persistently repeats a write through a restart of the API server.
func persistently(ctx context.Context, write func() error) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, 2*time.Minute, true, func(context.Context) (bool, error) {
		return client.IgnoreAlreadyExists(write()) == nil, nil
	})
}
