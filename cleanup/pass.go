package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Pass is one read-only look at a cluster. It refuses reads that no stage declared, and puts
// every read that fails into the report. It is safe for concurrent use.
type Pass struct {
	api     *kubeapi.Client
	catalog *kubeapi.Catalog
	scope   Scope
	needs   Needs
	grants  grants
	clock   clock.PassiveClock
	now     time.Time
	record  *recorder

	resolved sync.Map // Resource → *kubeapi.Resource
	evidence sync.Map // the caller's key → *evidence[T]
}

// openPass starts a pass, and finds the mistakes in a pipeline that take a cluster to show.
func openPass(ctx context.Context, cluster *Cluster, pipeline Pipeline, needs Needs, record *recorder) (*Pass, error) {
	pass := &Pass{
		api: cluster.api, scope: pipeline.Scope, needs: needs, record: record,
		clock: pipeline.clock(), now: pipeline.clock().Now(),
	}
	if err := pass.discover(ctx); err != nil {
		return nil, err
	}
	return pass, invalid(checkSelector(pass, pipeline.Selector))
}

// Discover is [Pass.Resources] after a new discovery. Evidence that must cover every kind starts
// with it, so that a kind which was installed during the run is not missed.
func (p *Pass) Discover(context.Context) ([]APIResource, error) { return p.Resources() }

// Now is the time at which the pass began. Predicates use it in place of time.Now.
func (p *Pass) Now() time.Time { return p.now }

// List reads evidence, page by page. Keep marks and exclusions do not narrow it. It ends at its
// first error, and what came before an error proves no absence.
func (p *Pass) List(ctx context.Context, read Read) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		resource, err := p.resolveRead(read)
		if err != nil {
			yield(Item{}, p.noted(ctx, err))
			return
		}
		for listing := range p.listings(read, resource) {
			for item, err := range p.list(ctx, listing) {
				if !yield(item, p.noted(ctx, err)) || err != nil {
					return
				}
			}
		}
	}
}

// Get reads one object live. It reports false only if the server says that this object does not
// exist; a missing resource is an error. A cluster-scoped resource ignores the namespace.
func (p *Pass) Get(ctx context.Context, read Read, namespace, name string) (Item, bool, error) {
	resource, err := p.resolveRead(read)
	if err != nil {
		return Item{}, false, p.noted(ctx, err)
	}
	if !resource.Namespaced {
		namespace = ""
	} else if err := validateNamespace(namespace); err != nil {
		return Item{}, false, err
	}
	if err := validateName(name); err != nil {
		return Item{}, false, err
	}
	if err := p.permit(grant{verbGet, resource.GroupResource(), namespace, name}); err != nil {
		return Item{}, false, p.noted(ctx, err)
	}
	object, found, err := p.api.Get(ctx, resource, namespace, name, read.Whole)
	if !found {
		return Item{}, false, p.noted(ctx, err)
	}
	return newItem(resource, object), true, nil
}

func (p *Pass) permit(wanted grant) error {
	if !p.grants.allow(wanted) {
		return fmt.Errorf("no stage declares in its Needs that it will %s %s there", wanted.verb, wanted.resource)
	}
	return nil
}

// listings splits a read into its list requests.
func (p *Pass) listings(read Read, resource *kubeapi.Resource) iter.Seq[kubeapi.Listing] {
	return func(yield func(kubeapi.Listing) bool) {
		for _, namespace := range read.namespaces(p.scope, resource.Namespaced) {
			for _, name := range read.Names.each() {
				if !yield(kubeapi.Listing{Resource: resource, Namespace: namespace, Name: name, Labels: read.Labels, Fields: read.Fields, Whole: read.Whole}) {
					return
				}
			}
		}
	}
}

func (p *Pass) list(ctx context.Context, listing kubeapi.Listing) iter.Seq2[Item, error] {
	if err := p.permit(grant{verbList, listing.Resource.GroupResource(), listing.Namespace, listing.Name}); err != nil {
		return only(err)
	}
	return listItems(ctx, p.api, listing)
}

// noted reports a failed read. Whether a resource that is not served matters is for the stage to say.
func (p *Pass) noted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotServed) {
		p.record.fail(err)
	}
	return err
}

func listItems(ctx context.Context, api *kubeapi.Client, listing kubeapi.Listing) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for page, err := range api.Pages(ctx, listing) {
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, object := range page.Objects {
				if !yield(newItem(listing.Resource, object), nil) {
					return
				}
			}
		}
	}
}

// only is a selection that consists of one error.
func only(err error) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) { yield(Item{}, err) }
}
