package references

import (
	"context"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

func isFurniture(item cleanup.Item) bool {
	object := item.Object()
	_, labelled := object.GetLabels()[cleanup.KeepMark]
	_, annotated := object.GetAnnotations()[cleanup.KeepMark]
	return !labelled && !annotated && evidence.IsInEveryNamespace(item.Resource(), item.Ref().Name)
}

// Content returns an object that someone put into a namespace, if the index has one.
func (x *Index) Content(namespace string) (cleanup.Ref, bool) {
	ref, found := x.leftovers.content[namespace]
	return ref, found
}

// LiveContent is [Index.Content] by a fresh list of every resource.
func LiveContent(ctx context.Context, pass *cleanup.Pass, namespace string) (cleanup.Ref, bool, error) {
	resources, err := pass.Resources()
	if err != nil {
		return cleanup.Ref{}, false, err
	}
	var reads []cleanup.Read
	for _, resource := range resources {
		if resource.Namespaced && resource.Stored {
			reads = append(reads, cleanup.Read{Resource: resource.Resource})
		}
	}
	for item, err := range (&view{namespace: namespace}).listAhead(ctx, pass, reads) {
		if err != nil || !isFurniture(item) {
			return item.Ref(), err == nil, err
		}
	}
	return cleanup.Ref{}, false, nil
}
