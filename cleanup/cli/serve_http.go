package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (s *server) register() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string) prometheus.Gauge {
		gauge := prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
		registry.MustRegister(gauge)
		return gauge
	}
	s.leader = gauge("kubesweep_leader", "1 if this replica acts, and 0 if it stands by.")
	s.reloaded = gauge("kubesweep_rules_last_reload_successful", "0 while the rules files are broken, and the last good rules go on.")
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kubesweep_permissions_missing", Help: "1 while rights are missing that the rules lacked when they were loaded. The log names them.",
	}, func() float64 {
		if s.lacking.Load() != nil {
			return 1
		}
		return 0
	}))
	s.collector.SetPeriod(s.flags.serving.every)
	registry.MustRegister(s.collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (s *server) listen(ctx context.Context, registry *prometheus.Registry) (stop func(), _ error) {
	if s.flags.serving.listen == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.flags.serving.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.board.isReady() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "no run has ended yet, and no other replica leads", http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if !isLocal(r) {
			http.Error(w, "this page is only for localhost: use kubectl port-forward", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Frame-Options", "DENY")
		_ = s.writePage(w) // the client has gone
	})
	log := logr.FromContextOrDiscard(ctx)
	log.Info("listening", "address", listener.Addr().String())
	web := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := web.Serve(listener); ctx.Err() == nil {
			log.Error(err, "no longer listening")
		}
	})
	return func() { _ = web.Close(); serving.Wait() }, nil
}

// isLocal checks the host too, which a web page can point at this machine. A mesh's sidecar hands on
// other Pods' requests from such an address as 127.0.0.6, and a proxy adds a header.
func isLocal(r *http.Request) bool {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	address, _ := netip.ParseAddr(host) // the zero address is no loopback
	return err == nil && slices.Contains([]string{"127.0.0.1", "::1"}, client.Addr().Unmap().String()) &&
		(host == "localhost" || address.IsLoopback()) && r.Header.Get("X-Forwarded-For")+r.Header.Get("Forwarded") == ""
}
