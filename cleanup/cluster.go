package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup/internal/self"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// catalogMaxAge lets a reconciler run often without a discovery each time. A miss, or a stage
// that reads all kinds, always gets a new one.
const catalogMaxAge = time.Minute

// Cluster is a connection to one API server. Share it: it is safe for concurrent use, and holds
// the rate limiter and a short-lived discovery cache.
type Cluster struct {
	api      *kubeapi.Client
	identity self.Identity
	origin   *knownOrigin
	// name and allowance are set while a Fleet runs.
	name      string
	allowance *allowance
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
	return &Cluster{api: api, identity: self.IdentityOf(config), origin: &knownOrigin{}}, nil
}

// Close frees the connections of a Cluster whose runs have ended. That matters where each has a Dial of its own, as a tunnel does.
func (c *Cluster) Close() { c.api.Close() }

// Resolve looks a resource up. The error is [ErrNotServed] only if the cluster surely lacks it,
// and [ErrInvalid] if the name is malformed or fits several resources.
func (c *Cluster) Resolve(ctx context.Context, resource Resource) (APIResource, error) {
	name, err := resource.parse()
	if err != nil {
		return APIResource{}, invalid(err)
	}
	catalog, err := c.api.Catalog(ctx, catalogMaxAge)
	if err == nil && len(catalog.Matching(name)) == 0 {
		catalog, err = c.api.CompleteCatalog(ctx, time.Now())
	}
	if err != nil {
		return APIResource{}, err
	}
	found, err := catalog.Find(name)
	if errors.Is(err, kubeapi.ErrAmbiguous) {
		err = invalid(err)
	}
	return describeFound(found, err)
}

// OpenAPI returns the schemas of one version of an API group, as an OpenAPI v3 document in JSON.
func (c *Cluster) OpenAPI(ctx context.Context, version schema.GroupVersion) ([]byte, error) {
	return c.api.OpenAPI(ctx, version)
}
