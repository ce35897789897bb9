package cleanuptest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/fakeapi"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// server holds a Cluster's resources and objects.
type server struct {
	resources      []*kubeapi.Resource
	objects        map[*kubeapi.Resource][]*unstructured.Unstructured
	resourceOfLast *kubeapi.Resource
	// places has each object's index, until the first write.
	places map[place]int
}

type place struct {
	resource        *kubeapi.Resource
	namespace, name string
}

func newServer(c Cluster) (*server, error) {
	s := &server{objects: map[*kubeapi.Resource][]*unstructured.Unstructured{}, resources: fakeapi.BuiltIns(), places: map[place]int{}}
	builtIns := len(s.resources)
	for _, custom := range c.Resources {
		name := schema.ParseGroupResource(string(custom.Resource))
		if name.Resource == "" || custom.Kind.Kind == "" || custom.Kind.Version == "" {
			return nil, fmt.Errorf("resource %q needs a name, a kind and a version", custom.Resource)
		}
		if i := slices.IndexFunc(s.resources[:builtIns], func(r *kubeapi.Resource) bool { return r.GroupResource() == name }); i >= 0 {
			s.resources[i].Version = custom.Kind.Version
			continue
		}
		s.resources = append(s.resources, &kubeapi.Resource{
			Group: custom.Kind.Group, Version: custom.Kind.Version, Kind: custom.Kind.Kind, Plural: name.Resource, Namespaced: custom.Namespaced,
			Aliases: c.ShortNames[custom.Resource],
		})
	}
	for _, object := range c.Objects {
		if err := s.add(object, c.Scheme); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// add stores a copy of an object, in place of an earlier one of the same name.
func (s *server) add(object cleanup.Object, customTypes *runtime.Scheme) error {
	if object == nil || object.GetName() == "" {
		return errors.New("an object is nil or has no name")
	}
	kind, err := kindOf(object, customTypes)
	if err != nil {
		return err
	}
	resource := s.resourceFor(kind, object.GetNamespace() != "")
	if resource.Namespaced != (object.GetNamespace() != "") {
		return fmt.Errorf("%s %s: an object has a namespace exactly if its resource is namespaced", kind.Kind, object.GetName())
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind.Kind, object.GetName(), err)
	}
	stored := &unstructured.Unstructured{Object: content}
	stored.SetGroupVersionKind(kind)
	stored.SetResourceVersion("1")
	if stored.GetUID() == "" {
		stored.SetUID(types.UID(fmt.Sprint(resource, "/", stored.GetNamespace(), "/", stored.GetName())))
	}
	at := place{resource, stored.GetNamespace(), stored.GetName()}
	if i, exists := s.places[at]; exists {
		s.objects[resource][i] = stored
	} else {
		s.places[at], s.objects[resource] = len(s.objects[resource]), append(s.objects[resource], stored)
	}
	s.resourceOfLast = resource
	return nil
}

func kindOf(object cleanup.Object, customTypes *runtime.Scheme) (schema.GroupVersionKind, error) {
	if kind := object.GetObjectKind().GroupVersionKind(); kind.Kind != "" && kind.Version != "" {
		return kind, nil
	}
	for _, known := range []*runtime.Scheme{scheme.Scheme, customTypes} {
		if known == nil {
			continue
		}
		if kinds, _, err := known.ObjectKinds(object); err == nil {
			return kinds[0], nil
		}
	}
	return schema.GroupVersionKind{}, fmt.Errorf("the kind of %T %s is unknown: set its TypeMeta, or the cluster's Scheme", object, object.GetName())
}

func (s *server) resourceFor(kind schema.GroupVersionKind, namespaced bool) *kubeapi.Resource {
	if i := slices.IndexFunc(s.resources, func(r *kubeapi.Resource) bool { return r.GroupVersionKind() == kind }); i >= 0 {
		return s.resources[i]
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	resource := &kubeapi.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: plural.Resource, Namespaced: namespaced}
	s.resources = append(s.resources, resource)
	return resource
}

func (s *server) List(_ context.Context, resource *kubeapi.Resource) ([]*unstructured.Unstructured, error) {
	return s.objects[resource], nil
}

func (s *server) Update(_ context.Context, resource *kubeapi.Resource, next *unstructured.Unstructured) error {
	next.SetResourceVersion(next.GetResourceVersion() + "1")
	stored := s.objects[resource]
	i := slices.IndexFunc(stored, func(old *unstructured.Unstructured) bool {
		return old.GetName() == next.GetName() && old.GetNamespace() == next.GetNamespace()
	})
	if stored[i] = next; next.GetDeletionTimestamp() != nil && len(next.GetFinalizers()) == 0 {
		s.objects[resource] = slices.Delete(stored, i, i+1)
	}
	return nil
}

func (s *server) Delete(ctx context.Context, resource *kubeapi.Resource, object *unstructured.Unstructured, _ *metav1.DeleteOptions) error {
	return s.Update(ctx, resource, object)
}
