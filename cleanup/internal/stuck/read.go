package stuck

import (
	"context"
	"errors"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// ReadNamespace adds one Namespace to the graph.
func (q *Inquiry) ReadNamespace(ctx context.Context, name string) {
	if namespace, found := get[kubeapi.Object](ctx, q, "namespaces", "", name); found {
		q.node("namespaces", namespace)
	}
}

func (q *Inquiry) noteFailure(resource *kubeapi.Resource, err error) {
	if err != nil && !errors.Is(err, kubeapi.ErrNotServed) {
		q.Unread[resource] = err
	}
}

const apiServices, crds = "apiservices.apiregistration.k8s.io", "customresourcedefinitions.apiextensions.k8s.io"

type listed struct {
	byName map[string]kubeapi.Object
	all    []kubeapi.Object
	// complete is false if the list failed, and so proves no absence.
	complete bool
}

// builtIn is nil on a server that is still starting.
func (q *Inquiry) builtIn(name string) *kubeapi.Resource {
	parsed, _ := kubeapi.ParseName(name)
	resource, _ := q.Catalog.Find(parsed)
	return resource
}

func (q *Inquiry) node(resource string, object kubeapi.Object) *owners.Node {
	return q.Graph.Add(q.builtIn(resource), object)
}

func (q *Inquiry) list(ctx context.Context, listing kubeapi.Listing) listed {
	result, known := q.lists[listing]
	if known || listing.Resource == nil {
		return result
	}
	result = listed{byName: map[string]kubeapi.Object{}, complete: true}
	for page, err := range q.API.Pages(ctx, listing) {
		q.noteFailure(listing.Resource, err)
		result.all, result.complete = append(result.all, page.Objects...), err == nil
		for _, object := range page.Objects {
			result.byName[object.GetName()] = object
		}
	}
	if q.lists == nil {
		q.lists = map[kubeapi.Listing]listed{}
	}
	q.lists[listing] = result
	return result
}

// all lists a built-in resource with spec and status.
func (q *Inquiry) all(ctx context.Context, resource, namespace string) listed {
	return q.list(ctx, kubeapi.Listing{Resource: q.builtIn(resource), Namespace: namespace, Whole: true, Unstructured: hasNoGoType(resource)})
}

func (q *Inquiry) one(ctx context.Context, resource, namespace, name string) listed {
	return q.list(ctx, kubeapi.Listing{Resource: q.builtIn(resource), Namespace: namespace, Name: name, Whole: true, Unstructured: hasNoGoType(resource)})
}

// hasNoGoType is true of the built-in resources that client-go only knows if the program has registered them.
func hasNoGoType(resource string) bool { return resource == apiServices || resource == crds }

func (l listed) isAbsent() bool { return l.complete && len(l.all) == 0 }

func get[T kubeapi.Object](ctx context.Context, q *Inquiry, resource, namespace, name string) (T, bool) {
	object, found := q.one(ctx, resource, namespace, name).byName[name].(T)
	return object, found
}
