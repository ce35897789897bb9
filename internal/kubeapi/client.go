// Package kubeapi is the thin layer between the pipeline and an API server: discovery, paged
// reads, conditional writes and pacing.
//
// It speaks raw REST because client-go's typed, dynamic and metadata clients drop the reply to a
// DELETE, and only that reply tells "gone" from "accepted" without a second request.
package kubeapi

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Client talks to one API server. It is safe for concurrent use.
type Client struct {
	config    *rest.Config
	transport *pacedTransport
	rest      *rest.RESTClient

	catalog     atomic.Pointer[Catalog]
	discovering chan struct{}
}

// New builds a Client. It sends no request and leaves config unchanged.
// A gentle one paces its writes by the server's latency.
func New(config *rest.Config, gentle bool) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = "kubesweep"
	}
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		// Reading every kind draws deprecation warnings that the caller cannot act on.
		config.WarningHandlerWithContext = rest.NoWarnings{}
	}
	base, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport := newPacedTransport(base, config, server.JoinPath(readinessPath).String())
	transport.writes.gentle = gentle

	// The transport now owns pacing and time-outs.
	config.QPS, config.RateLimiter, config.Timeout = -1, nil, 0
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		GroupVersion:         &schema.GroupVersion{Version: "v1"},
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
	}
	client, err := rest.RESTClientForConfigAndClient(config, &http.Client{Transport: transport})
	if err != nil {
		return nil, err
	}
	return &Client{config: config, transport: transport, rest: client, discovering: make(chan struct{}, 1)}, nil
}

// Close ends the connections that no request is using.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.transport.next) }

// QPS is the config's rate limit. It is not positive if there is none, or a RateLimiter has it.
func (c *Client) QPS() float32 { return c.transport.qps }

// Allowed asks the server whether this client may do something.
func (c *Client) Allowed(ctx context.Context, access authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &access}}
	request, err := runtime.Encode(scheme.Codecs.LegacyCodec(authorizationv1.SchemeGroupVersion), review)
	if err != nil {
		return false, err
	}
	err = c.rest.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(request).Do(ctx).Into(review)
	if err != nil {
		return false, fmt.Errorf("review access to %s %s: %w", access.Verb, access.Resource, err)
	}
	return review.Status.Allowed, nil
}

// OpenAPI returns a group version's OpenAPI v3 document.
func (c *Client) OpenAPI(ctx context.Context, version schema.GroupVersion) ([]byte, error) {
	root := "apis"
	if version.Group == "" {
		root = "api"
	}
	document, err := send(ctx, c.rest.Get().AbsPath("/openapi/v3", root, version.String()).SetHeader("Accept", runtime.ContentTypeJSON))
	if err != nil {
		return nil, fmt.Errorf("read the schemas of %s: %w", version, err)
	}
	return document, nil
}

// CreateEvent returns the server's time.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event, dryRun bool) (time.Time, error) {
	request := c.rest.Post().AbsPath("/api/v1").Namespace(event.Namespace).Resource("events").Body(event)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	var created corev1.Event
	if err := request.Do(ctx).Into(&created); err != nil {
		return time.Time{}, fmt.Errorf("create an Event in namespace %s: %w", event.Namespace, err)
	}
	return created.CreationTimestamp.Time, nil
}

func (c *Client) request(verb string, resource *Resource, namespace string) *rest.Request {
	prefix := []string{"/apis", resource.Group, resource.Version}
	if resource.Group == "" {
		prefix = []string{"/api", resource.Version}
	}
	return c.rest.Verb(verb).AbsPath(prefix...).
		NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Plural)
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	// Unlike Raw, Error decodes the server's Status, which carries the reason.
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}
