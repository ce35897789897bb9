package kubetest

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// Request is what a [Proxy] saw. Verb is as in RBAC; Resource is empty for discovery.
type Request struct {
	Verb, Resource, Namespace, Name string
	Query                           url.Values
	Accept                          string
}

// IsWrite reports whether the request was anything but a read.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

func parseRequest(r *http.Request) Request {
	request := Request{Query: r.URL.Query(), Accept: r.Header.Get("Accept")}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	parts = parts[min(len(parts), map[bool]int{true: 2, false: 3}[parts[0] == "api"]):]
	if len(parts) > 2 && parts[0] == "namespaces" {
		request.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	request.Resource, request.Name = parts[0], parts[1]

	request.Verb = map[string]string{http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}[r.Method]
	switch {
	case request.Query.Get("watch") == "true":
		request.Verb = "watch"
	case request.Verb == "get" && request.Resource != "" && request.Name == "":
		request.Verb = "list"
	}
	return request
}

// Intercept handles one request, concurrently with others. It passes it on by calling forward.
type Intercept func(request Request, w http.ResponseWriter, r *http.Request, forward http.Handler)

// Proxy stands between a client and the real API server.
type Proxy struct {
	// Config reaches the server through the proxy, as the user that the proxy was made with.
	Config *rest.Config

	mu       sync.Mutex
	requests []Request
}

// NewProxy starts a proxy on loopback. With a nil intercept it only records.
func NewProxy(t testing.TB, config *rest.Config, intercept Intercept) *Proxy {
	t.Helper()
	target, _, err := rest.DefaultServerUrlFor(config)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	forward.ErrorLog = log.New(io.Discard, "", 0)

	proxy := &Proxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := parseRequest(r)
		proxy.mu.Lock()
		proxy.requests = append(proxy.requests, request)
		proxy.mu.Unlock()
		r.Header.Del("Accept-Encoding") // so that an intercept sees plain bodies
		if intercept == nil {
			forward.ServeHTTP(w, r)
		} else {
			intercept(request, w, r, forward)
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	proxy.Config = &rest.Config{Host: server.URL}
	return proxy
}

// Requests returns what the proxy has seen, discovery aside.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return r.Resource == "" })
}

// Writes returns the requests that were not reads.
func (p *Proxy) Writes() []Request {
	return slices.DeleteFunc(p.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// Counts counts the requests by verb and resource, as in "list pods".
func (p *Proxy) Counts() map[string]int {
	counts := map[string]int{}
	for _, request := range p.Requests() {
		counts[request.Verb+" "+request.Resource]++
	}
	return counts
}

// WriteStatus answers as the API server would with that error.
func WriteStatus(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // the client may have gone
}
