package cleanup

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownerOf is the value of a label or annotation on the object, or else on its Namespace.
func (p *Pass) ownerOf(ctx context.Context, item Item, key string) string {
	type ownerKey struct{ namespace, key string }
	valueOn := func(object metav1.Object) string {
		return cmp.Or(object.GetLabels()[key], object.GetAnnotations()[key])
	}
	if own := valueOn(item.object); key == "" || own != "" || item.ref.Namespace == "" {
		return own
	}
	owner, _ := Evidence(ctx, p, ownerKey{item.ref.Namespace, key}, func(ctx context.Context) (string, error) {
		namespaces, err := p.resolve(Namespaces)
		if err != nil {
			return "", err
		}
		namespace, found, err := p.api.Get(ctx, namespaces, "", item.ref.Namespace, false)
		if found {
			return valueOn(namespace), nil
		}
		if err != nil && ctx.Err() == nil {
			p.problems.warn(fmt.Sprintf("the owner of a namespace is not known: %v", err))
		}
		return "", err
	})
	return owner
}

// storageOf is the capacity of a claim or a volume that was read with spec and status, or zero.
func storageOf(item Item) int64 {
	switch object := item.object.(type) {
	case *corev1.PersistentVolumeClaim:
		if object.Spec.VolumeName != "" {
			return cmp.Or(object.Status.Capacity.Storage().Value(), object.Spec.Resources.Requests.Storage().Value())
		}
	case *corev1.PersistentVolume:
		return object.Spec.Capacity.Storage().Value()
	}
	return 0
}
