package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
)

var errNotReady = errors.New("the API server is not ready, so its list of resources may be incomplete")

// Catalog returns the last discovery if it is younger than maxAge, and otherwise a new one.
// A broken API group is no error here; see Catalog.Broken.
func (c *Client) Catalog(ctx context.Context, maxAge time.Duration) (*Catalog, error) {
	if catalog := c.catalog.Load(); catalog != nil && time.Since(catalog.taken) < maxAge {
		return catalog, nil
	}
	return c.discover(ctx)
}

// CompleteCatalog returns a discovery that began no earlier than since, for a caller that relies
// on what it lacks. A server that is starting leaves out its CRDs for a moment, so the result is
// compared with the list of CRDs, and taken again for a few seconds while it falls short.
func (c *Client) CompleteCatalog(ctx context.Context, since time.Time) (*Catalog, error) {
	asked := time.Now()
	select {
	case c.discovering <- struct{}{}: // the workers that wait here share one result
		defer func() { <-c.discovering }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	catalog := c.catalog.Load()
	if catalog != nil && catalog.incomplete != nil {
		since = asked // the server may have become ready
	}
	if catalog != nil && catalog.checked && !catalog.taken.Before(since) {
		return catalog, nil
	}
	for retries := (wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 7}); ; catalog = nil {
		if catalog == nil || catalog.taken.Before(since) {
			var err error
			if catalog, err = c.discover(ctx); err != nil {
				return nil, err
			}
		}
		checked := *catalog
		checked.checked = true
		if checked.incomplete == nil {
			checked.incomplete = c.findMissingCRD(ctx, catalog)
		}
		// An older server still names a group for a moment after its last CRD has gone.
		vanishing := retries.Duration < time.Second/2 && slices.ContainsFunc(slices.Collect(maps.Values(catalog.broken)), apierrors.IsNotFound)
		if (checked.incomplete == nil && !vanishing) || retries.Steps == 0 || !Sleep(ctx, retries.Step()) {
			c.catalog.Store(&checked)
			return &checked, nil
		}
	}
}

func (c *Client) discover(ctx context.Context) (*Catalog, error) {
	catalog := &Catalog{taken: time.Now()}
	before := c.readiness(ctx)
	if err := c.readResources(ctx, catalog); err != nil {
		return nil, fmt.Errorf("discover the cluster's resources: %w", err)
	}
	// Asking twice catches a server that became ready meanwhile, and one that restarted.
	if after := c.readiness(ctx); after == notReady || after != before {
		catalog.incomplete = errNotReady
	}
	c.catalog.Store(catalog)
	return catalog, nil
}

type readiness int

const (
	notReady readiness = iota
	ready
	readinessHidden // by RBAC or a proxy
)

func (c *Client) readiness(ctx context.Context) readiness {
	switch err := c.rest.Get().AbsPath(readinessPath).MaxRetries(0).Do(ctx).Error(); {
	case err == nil:
		return ready
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		return readinessHidden
	}
	return notReady
}

func (c *Client) readResources(ctx context.Context, catalog *Catalog) error {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, &http.Client{Transport: boundTransport{ctx, c.transport}})
	if err != nil {
		return err
	}
	groups, lists, err := discovery.ServerGroupsAndResources(client)
	broken, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return err
	}
	catalog.broken = broken

	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	if len(byVersion["v1"]) == 0 {
		// client-go reads a 404 on the core group as "no resources".
		return cmp.Or(err, errors.New("the server lists no core resources"))
	}
	for _, group := range groups {
		for _, version := range slices.Concat([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions) {
			catalog.add(group.Name, version.Version, byVersion[version.GroupVersion])
			delete(byVersion, version.GroupVersion)
		}
	}
	return nil
}

// findMissingCRD returns an error if a CRD is in service and not in the catalog. An identity that
// may not list CRDs has only the server's readiness to go by.
func (c *Client) findMissingCRD(ctx context.Context, catalog *Catalog) error {
	known := sets.New[string]()
	for _, resource := range catalog.resources {
		known.Insert(resource.String())
	}
	definitions := Listing{Resource: &Resource{Group: "apiextensions.k8s.io", Version: "v1", Plural: "customresourcedefinitions", Kind: "CustomResourceDefinition"}}
	for page, err := range c.pages(ctx, definitions) {
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("discovery cannot be compared with the list of CRDs: %w", err)
		}
		for _, crd := range page.Objects {
			if name := crd.GetName(); !known.Has(name) && !catalog.isBroken(schema.ParseGroupResource(name).Group) {
				if err := c.checkOutOfService(ctx, Listing{Resource: definitions.Resource, Name: name, Whole: true}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *Client) checkOutOfService(ctx context.Context, crd Listing) error {
	for page, err := range c.pages(ctx, crd) {
		if err != nil {
			return fmt.Errorf("discovery lacks the CRD %s, which cannot be read: %w", crd.Name, err)
		}
		if slices.ContainsFunc(page.Objects, inService) {
			return fmt.Errorf("discovery lacks the CRD %s, as it does while the API server is starting", crd.Name)
		}
	}
	return nil
}

func inService(object Object) bool {
	// It is typed if the program has added CRDs to client-go's scheme.
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return true
	}
	crd := &unstructured.Unstructured{Object: content}
	established, _ := ConditionOf(crd, "Established")
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	return established.Status == string(metav1.ConditionTrue) && slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		return fields["served"] == true
	})
}

// boundTransport gives a context to client-go's discovery, which takes none.
type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(request.WithContext(t.ctx))
}

// Sleep reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
