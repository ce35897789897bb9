package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/fakeapi"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// ConnectFake returns a Cluster whose objects are those of controller-runtime's fake client, for
// unit tests. It checks preconditions and honours finalizers, but has no garbage collector,
// admission or RBAC. An owner needs a UID, which the fake client does not assign.
//
// It serves the built-in resources and the custom kinds in the client's scheme. Their plurals and
// scopes come from the client's RESTMapper or, failing that, from their names and objects.
func ConnectFake(fake client.Client) (*cleanup.Cluster, error) {
	store, resources := fakeStore{fake}, fakeapi.BuiltIns()
	for kind := range fake.Scheme().AllKnownTypes() {
		if kubeapi.IsBuiltIn(kind.Group) || kind.Version == runtime.APIVersionInternal || strings.HasSuffix(kind.Kind, "List") ||
			!fake.Scheme().Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) {
			continue
		}
		guessed, _ := meta.UnsafeGuessKindToResource(kind)
		resource := &kubeapi.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: guessed.Resource}
		if mapping, err := fake.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err == nil {
			resource.Plural, resource.Namespaced = mapping.Resource.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace
		} else if objects, err := store.List(context.Background(), resource); err == nil {
			resource.Namespaced = !slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetNamespace() == "" })
		} else {
			return nil, fmt.Errorf("list %s in the fake client: %w", resource, err)
		}
		resources = append(resources, resource)
	}
	return cleanup.Connect((&fakeapi.Server{Resources: resources, Store: store}).Config())
}

// fakeUID stands in for the UID that the fake client leaves empty. No server would accept it.
func fakeUID(resource cleanup.Resource, object client.Object) types.UID {
	return types.UID(fmt.Sprint(resource, "/", object.GetNamespace(), "/", object.GetName()))
}

type fakeStore struct{ client client.Client }

func (s fakeStore) List(ctx context.Context, resource *kubeapi.Resource) (objects []*unstructured.Unstructured, _ error) {
	if !s.client.Scheme().Recognizes(resource.GroupVersionKind()) {
		return nil, nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(resource.GroupVersionKind().GroupVersion().WithKind(resource.Kind + "List"))
	err := s.client.List(ctx, &list)
	for _, object := range list.Items {
		if object.SetGroupVersionKind(resource.GroupVersionKind()); object.GetUID() == "" {
			object.SetUID(fakeUID(cleanup.Resource(resource.String()), &object))
		}
		objects = append(objects, &object)
	}
	return objects, err
}

func (s fakeStore) Update(ctx context.Context, _ *kubeapi.Resource, object *unstructured.Unstructured) error {
	stored := object.DeepCopy()
	err := s.client.Update(ctx, stored)
	object.SetResourceVersion(stored.GetResourceVersion())
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		return client.IgnoreNotFound(err)
	}
	return err
}

func (s fakeStore) Delete(ctx context.Context, _ *kubeapi.Resource, object *unstructured.Unstructured, sent *metav1.DeleteOptions) error {
	options := &client.DeleteOptions{PropagationPolicy: sent.PropagationPolicy, GracePeriodSeconds: sent.GracePeriodSeconds}
	if err := s.client.Delete(ctx, object.DeepCopy(), options); err != nil || len(object.GetFinalizers()) == 0 {
		return err
	}
	held := object.DeepCopy()
	err := s.client.Get(ctx, client.ObjectKeyFromObject(object), held)
	object.SetResourceVersion(held.GetResourceVersion())
	object.SetDeletionTimestamp(held.GetDeletionTimestamp())
	return err
}
