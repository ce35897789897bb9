package cleanup

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup/internal/self"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Cluster is a connection to one API server. Share it: it is safe for concurrent use, and holds
// the rate limiter and a short-lived discovery cache.
type Cluster struct {
	api      *kubeapi.Client
	identity self.Identity
	// name is set while a Fleet runs.
	name string
}

// Connect prepares a connection. It sends no request.
//
// The config's QPS or RateLimiter is respected. With neither, there is no client-side rate:
// a pipeline's workers bound the load, and writes slow down when the server answers 429.
//
// Once the server has answered, a run waits out its outages: until the context's deadline, or for
// two minutes without one.
func Connect(config *rest.Config) (*Cluster, error) { return connect(config, false) }

// ConnectGently is [Connect] for runs that other clients should hardly notice. Their writes go only
// as fast as the server's latency stays near its best.
func ConnectGently(config *rest.Config) (*Cluster, error) { return connect(config, true) }

func connect(config *rest.Config, gentle bool) (*Cluster, error) {
	if config == nil {
		return nil, errors.New("connect: no config")
	}
	api, err := kubeapi.New(config, gentle)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	return &Cluster{api: api, identity: self.IdentityOf(config)}, nil
}
