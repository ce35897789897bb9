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
func Connect(config *rest.Config) (*Cluster, error) {
	if config == nil {
		return nil, errors.New("connect: no config")
	}
	api, err := kubeapi.New(config)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	return &Cluster{api: api, identity: self.IdentityOf(config)}, nil
}
