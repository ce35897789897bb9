// Package fakeapi answers a task's requests from objects that a unit test holds, without a network.
package fakeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Store holds the objects. It is never called concurrently.
type Store interface {
	// List returns all of a resource's objects, each with a UID and a resourceVersion.
	List(context.Context, *kubeapi.Resource) ([]*unstructured.Unstructured, error)
	// Update stores an object, and gives it a new resourceVersion.
	Update(context.Context, *kubeapi.Resource, *unstructured.Unstructured) error
	// Delete is given the object with a deletionTimestamp. Its finalizers hold it.
	Delete(context.Context, *kubeapi.Resource, *unstructured.Unstructured, *metav1.DeleteOptions) error
}

// Server checks preconditions, and has no garbage collector, admission or RBAC.
type Server struct {
	Resources []*kubeapi.Resource
	Store     Store
	mu        sync.Mutex
}

// Config reaches the server.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://fake.invalid", Transport: s}
}

// BuiltIns returns Kubernetes' own resources, each in its newest version.
func BuiltIns() (resources []*kubeapi.Resource) {
	for _, builtIn := range kubeapi.BuiltIns() {
		resource := *builtIn
		resource.Version = kubeapi.NewestVersion(schema.GroupKind{Group: resource.Group, Kind: resource.Kind})
		resources = append(resources, &resource)
	}
	return resources
}

// RoundTrip answers the requests that a task sends.
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	code := http.StatusOK
	reply, failure := s.answer(request)
	if failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		reply, code = &status, int(status.Code)
	}
	body, err := json.Marshal(reply)
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(bytes.NewReader(body)),
	}, err
}

func (s *Server) answer(request *http.Request) (runtime.Object, *apierrors.StatusError) {
	target := request.URL
	parts := strings.Split(strings.Trim(target.Path, "/"), "/")
	switch {
	case strings.HasSuffix(target.Path, "/selfsubjectaccessreviews"):
		review := &authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}
		review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
		return review, nil
	case request.Method == http.MethodPost && strings.HasSuffix(target.Path, "/events"):
		return &corev1.Event{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}}, nil
	case parts[0] == "openapi":
		return s.schemas(request.Context())
	case target.Path == "/readyz":
		return &metav1.Status{Status: metav1.StatusSuccess}, nil
	case len(parts) == 1 && parts[0] == "api":
		return &metav1.APIVersions{Versions: []string{"v1"}}, nil
	case len(parts) == 1:
		return s.groups(), nil
	case parts[0] == "api":
		parts = slices.Insert(parts, 1, "")
	}
	version, parts := schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	if len(parts) == 0 {
		return s.resourceList(version), nil
	}
	namespace := ""
	if len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1], parts[2:]
	}
	i := slices.IndexFunc(s.Resources, func(r *kubeapi.Resource) bool {
		return r.Plural == parts[0] && r.GroupVersionKind().GroupVersion() == version
	})
	if i < 0 {
		return nil, apierrors.NewBadRequest("no such resource")
	}
	resource := s.Resources[i]
	objects, err := s.Store.List(request.Context(), resource)
	if err != nil {
		return nil, statusOf(err)
	}
	if len(parts) == 1 {
		return list(resource, objects, namespace, target.Query())
	}
	for _, object := range objects {
		if object.GetNamespace() == namespace && object.GetName() == parts[1] {
			if request.Method == http.MethodGet {
				return object, nil
			}
			return s.write(request, resource, object)
		}
	}
	return nil, apierrors.NewNotFound(resource.GroupResource(), parts[1])
}

func (s *Server) groups() *metav1.APIGroupList {
	list := &metav1.APIGroupList{}
	for _, resource := range s.Resources {
		if resource.Group == "" {
			continue
		}
		version := metav1.GroupVersionForDiscovery{GroupVersion: resource.Group + "/" + resource.Version, Version: resource.Version}
		i := slices.IndexFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
		if i < 0 {
			i, list.Groups = len(list.Groups), append(list.Groups, metav1.APIGroup{Name: resource.Group, PreferredVersion: version})
		}
		if group := &list.Groups[i]; !slices.Contains(group.Versions, version) {
			group.Versions = append(group.Versions, version)
		}
	}
	return list
}

func (s *Server) resourceList(version schema.GroupVersion) *metav1.APIResourceList {
	list := &metav1.APIResourceList{GroupVersion: version.String()}
	for _, r := range s.Resources {
		if r.GroupVersionKind().GroupVersion() == version {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.Plural, Kind: r.Kind, Namespaced: r.Namespaced, ShortNames: r.Aliases, Verbs: []string{"delete", "get", "list", "patch", "watch"},
			})
		}
	}
	return list
}

func list(resource *kubeapi.Resource, objects []*unstructured.Unstructured, namespace string, query url.Values) (runtime.Object, *apierrors.StatusError) {
	byLabels, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byFields, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(resource.GroupVersionKind().GroupVersion().WithKind(resource.Kind + "List"))
	for _, object := range objects {
		if (namespace == "" || object.GetNamespace() == namespace) &&
			byLabels.Matches(labels.Set(object.GetLabels())) && byFields.Matches(fieldsOf(object, byFields)) {
			list.Items = append(list.Items, *object)
		}
	}
	return list, nil
}

func fieldsOf(object *unstructured.Unstructured, selector fields.Selector) fields.Set {
	set := fields.Set{}
	for _, term := range selector.Requirements() {
		value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(term.Field, ".")...)
		switch {
		case found:
			set[term.Field] = fmt.Sprint(value)
		case term.Value == "false" || term.Value == "0": // JSON leaves zero values out
			set[term.Field] = term.Value
		}
	}
	return set
}
