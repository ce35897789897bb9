package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// servers tell where the time goes that a contender does not spend itself.
type servers struct{ apiServer, etcd server }

type server struct {
	name, url string
	client    *http.Client
}

func serversOf(cluster *testcluster.Cluster) (servers, error) {
	client, err := rest.HTTPClientFor(cluster.Config)
	return servers{
		apiServer: server{"apiserver", strings.TrimSuffix(cluster.Config.Host, "/"), client},
		etcd:      server{"etcd", cluster.EtcdURL, http.DefaultClient},
	}, err
}

func (s servers) cpuSeconds(ctx context.Context) (apiServer, etcd float64, err error) {
	if apiServer, err = s.apiServer.cpuSeconds(ctx); err == nil {
		etcd, err = s.etcd.cpuSeconds(ctx)
	}
	return apiServer, etcd, err
}

// settle waits for the work that a contender has left behind, such as a garbage collection, or the next would pay for it.
func (s servers) settle(ctx context.Context) error {
	const interval, mostTries = 250 * time.Millisecond, 40
	before, err := s.apiServer.cpuSeconds(ctx)
	for try := 0; err == nil && try < mostTries; try++ {
		time.Sleep(interval)
		var now float64
		if now, err = s.apiServer.cpuSeconds(ctx); math.IsNaN(now) || now-before < interval.Seconds()/2 {
			break
		}
		before = now
	}
	return err
}

// cpuSeconds is NaN on a system where the server does not tell.
func (s server) cpuSeconds(ctx context.Context) (seconds float64, err error) {
	metrics, err := s.get(ctx, "/metrics")
	_, value, found := strings.Cut(string(metrics), "\nprocess_cpu_seconds_total ")
	if err != nil || !found {
		return math.NaN(), err
	}
	_, err = fmt.Sscan(value, &seconds)
	return seconds, err
}

func (s server) saveProfile(ctx context.Context, file string, seconds float64) error {
	profile, err := s.get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", math.Ceil(seconds)))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(file), 0o750)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(file, profile, 0o600)
}

func (s server) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s of %s: %s", path, s.name, response.Status)
	}
	return io.ReadAll(response.Body)
}
