package cleanup

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// kindsIn lists the resources that a deletion can take in these namespaces, Events included.
func (p *Pass) kindsIn(namespaces []string) []*kubeapi.Resource {
	return slices.DeleteFunc(p.catalog().Preferred(), func(r *kubeapi.Resource) bool {
		return !r.Supports(verbList, verbDelete) || (!r.Namespaced && !slices.Contains(namespaces, ""))
	})
}

func storedOnly(resources []*kubeapi.Resource) []*kubeapi.Resource {
	return slices.DeleteFunc(resources, func(r *kubeapi.Resource) bool { return !r.IsStored() })
}

// listEveryKind is [Pass.List] for [AnyResource].
func (p *Pass) listEveryKind(ctx context.Context, read Read) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if _, err := p.Discover(ctx); err != nil {
			yield(Item{}, err)
			return
		}
		for item, err := range workers.Merge(ctx, storedOnly(p.kindsIn(read.namespaces(p.scope, true))), func(ctx context.Context, resource *kubeapi.Resource) iter.Seq2[Item, error] {
			return p.listEach(ctx, slices.Collect(p.listings(read, resource)))
		}) {
			if !errors.Is(err, ErrNotServed) && (!yield(item, p.reportFailure(ctx, err)) || err != nil) {
				return
			}
		}
	}
}

// listError is a list that failed.
type listError struct {
	error
	listing kubeapi.Listing
}

func (e listError) Unwrap() error { return e.error }

// survey lists resources in some namespaces on the run's own account, so that no stage need declare
// it. It goes on after an error, which is a listError.
func (p *Pass) survey(ctx context.Context, templates []kubeapi.Listing, namespaces []string) iter.Seq2[Item, error] {
	return workers.Merge(ctx, templates, func(ctx context.Context, template kubeapi.Listing) iter.Seq2[Item, error] {
		var listings []kubeapi.Listing
		for _, template.Namespace = range namespaces {
			listings = append(listings, template)
		}
		return p.listTogether(ctx, listings, true, p.listUndeclared)
	})
}

func listingsOf(resources []*kubeapi.Resource) (listings []kubeapi.Listing) {
	for _, resource := range resources {
		listings = append(listings, kubeapi.Listing{Resource: resource})
	}
	return listings
}

func (p *Pass) listUndeclared(ctx context.Context, listing kubeapi.Listing) iter.Seq2[Item, error] {
	if refusal, known := p.dependants.forbidden.Load(listGrant(listing)); known {
		err, _ := refusal.(error)
		return onlyError(listError{err, listing})
	}
	return func(yield func(Item, error) bool) {
		// Of so many lists, one is likely to meet a passing failure.
		const tries = 3
		var failure error
		worthRepeating := func(began time.Time) bool {
			return failure != nil && !apierrors.IsForbidden(failure) && !errors.Is(failure, ErrNotServed) && time.Since(began) < dependantsLifetime
		}
		for try, began := 0, time.Now(); try == 0 || (try < tries && worthRepeating(began) && kubeapi.Sleep(ctx, firstBackoff)); try++ {
			failure = nil
			for item, err := range listItems(ctx, p.api, listing) {
				if failure = err; err == nil && !yield(item, nil) {
					return
				}
			}
		}
		if apierrors.IsForbidden(failure) {
			p.dependants.forbidden.Store(listGrant(listing), failure)
		}
		if failure != nil && !errors.Is(failure, ErrNotServed) {
			yield(Item{}, listError{failure, listing})
		}
	}
}

// isDown recognises the list of a resource whose own backend does not answer: an aggregated API
// server, or a conversion webhook, whose failure has no reason or code of its own.
func isDown(err error) bool {
	return err != nil && (apierrors.IsServiceUnavailable(err) || strings.Contains(err.Error(), "conversion webhook for"))
}

// listTogether runs one resource's listings. If it may widen them, it first tries to see all their
// namespaces in one page, as it can for most kinds.
func (p *Pass) listTogether(ctx context.Context, listings []kubeapi.Listing, mayWiden bool, list func(context.Context, kubeapi.Listing) iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if objects, complete := p.listAtOnce(ctx, listings, mayWiden); complete {
			for _, object := range objects {
				if !yield(newItem(listings[0].Resource, object), nil) {
					return
				}
			}
			return
		}
		for _, listing := range listings {
			for item, err := range list(ctx, listing) {
				if !yield(item, err) {
					return
				}
			}
		}
	}
}

func (p *Pass) listAtOnce(ctx context.Context, listings []kubeapi.Listing, mayWiden bool) (objects []kubeapi.Object, complete bool) {
	if !mayWiden || len(listings) < 2 || p.confined.Load() || listings[0].Whole || listings[0].Name != "" {
		return nil, false
	}
	wide, namespaces := listings[0], groupBy(listings, func(listing kubeapi.Listing) string { return listing.Namespace })
	wide.Namespace = ""
	for page, err := range p.api.Pages(ctx, wide) {
		if apierrors.IsForbidden(err) {
			p.confined.Store(true)
		}
		if err != nil || !page.IsLast() {
			break
		}
		for namespace := range namespaces {
			p.tenancy.noteListed(namespace)
		}
		return slices.DeleteFunc(page.Objects, func(object kubeapi.Object) bool { return namespaces[object.GetNamespace()] == nil }), true
	}
	return nil, false
}
