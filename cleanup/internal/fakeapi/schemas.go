package fakeapi

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// schemas is one OpenAPI document for all API groups. A kind allows any field, unless its CRD is among the objects.
func (s *Server) schemas(ctx context.Context) (runtime.Object, *apierrors.StatusError) {
	declared := map[string]map[string]any{}
	for _, resource := range s.Resources {
		if resource.String() != "customresourcedefinitions.apiextensions.k8s.io" {
			continue
		}
		definitions, err := s.Store.List(ctx, resource)
		if err != nil {
			return nil, statusOf(err)
		}
		for _, definition := range definitions {
			versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
			for _, version := range versions {
				fields, _ := version.(map[string]any)
				name, _ := fields["name"].(string)
				declared[definition.GetName()+"/"+name], _, _ = unstructured.NestedMap(fields, "schema", "openAPIV3Schema")
			}
		}
	}
	schemas := map[string]any{}
	for _, r := range s.Resources {
		name := r.String() + "/" + r.Version
		root := declared[name]
		if root == nil {
			root = map[string]any{}
		}
		root["x-kubernetes-group-version-kind"] = []map[string]string{{"group": r.Group, "version": r.Version, "kind": r.Kind}}
		schemas[name] = root
	}
	return &unstructured.Unstructured{Object: map[string]any{"components": map[string]any{"schemas": schemas}}}, nil
}
