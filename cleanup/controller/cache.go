package controller

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/internal/kubeapi"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
)

// FromCache selects what the reader, such as the manager's client, lists into a copy of the list.
// The options may use the cache's indexes. The cache needs the verb watch as well.
//
// A stale object does no harm, as with [cleanup.FromStore], and the cache must not drop labels or
// annotations. A cache can lack a new object, so select from the server in a teardown.
// As a pipeline's Cache, it gives evidence.
func FromCache(reader client.Reader, resource cleanup.Resource, list client.ObjectList, options ...client.ListOption) cleanup.Selector {
	return cached{reader, resource, list, options}
}

type cached struct {
	reader   client.Reader
	resource cleanup.Resource
	list     client.ObjectList
	options  []client.ListOption
}

func (c cached) Needs() (cleanup.Needs, error) {
	if c.reader == nil || c.list == nil {
		return cleanup.Needs{}, errors.New("FromCache needs a reader and a list")
	}
	return cleanup.Query{Resource: c.resource}.Needs()
}

func (c cached) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		list, _ := c.list.DeepCopyObject().(client.ObjectList)
		err := c.reader.List(ctx, list, c.options...)
		objects, extractErr := meta.ExtractList(list)
		if err = errors.Join(err, extractErr); err != nil {
			yield(cleanup.Item{}, fmt.Errorf("list %s from the cache: %w", c.resource, err))
			return
		}
		served, _ := pass.Resolve(c.resource) // Item reports a failure
		for _, listed := range objects {
			object, _ := listed.(client.Object)
			if typer, ok := c.reader.(interface{ Scheme() *runtime.Scheme }); ok { // so that a namesake of another API group is refused
				if kind, typed := kubeapi.KindOf(object, typer.Scheme()); typed {
					object.GetObjectKind().SetGroupVersionKind(kind)
				}
			}
			if object.GetUID() == "" {
				object.SetUID(fakeUID(served.Resource, object))
			}
			if !yield(pass.Item(c.resource, object)) {
				return
			}
		}
	}
}
