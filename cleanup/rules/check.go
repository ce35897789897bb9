package rules

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
)

// fieldRead is a field that a value in the file reads of some resources.
type fieldRead struct {
	field
	value     *string
	resources []cleanup.Resource
}

// read checks a field of the metadata, which all resources share, and leaves any other to [File.Check].
func (c compiler) read(value *string, resources []cleanup.Resource, f field) {
	switch {
	case f.inMetadata():
		if err := (definitions{}).confirm(metadataShape(), f); err != nil {
			c.at(value, "%v", err)
		}
	case slices.Contains(resources, cleanup.AnyResource):
		c.at(value, `with the resource "*", only apiVersion, kind and metadata can be read: name the resources`)
	default:
		c.reads = append(c.reads, fieldRead{f, value, resources})
	}
}

// Check compares the rules with what a cluster serves: each resource must exist, unless its rule
// has ignoreMissing, and have every field that is read of it. Mistakes are reported as by [Parse].
// Any other error means that the cluster could not be asked.
func (f *File) Check(ctx context.Context, cluster *cleanup.Cluster) error {
	p, fetched := &problems{source: f.source}, map[schema.GroupVersion]definitions{}
	served := map[cleanup.Resource]schema.GroupVersionKind{}
	for _, r := range f.rules {
		var names []*cleanup.Resource
		for i := range r.Resources {
			names = append(names, &r.Resources[i])
		}
		for i := range r.Unless {
			names = append(names, &r.Unless[i].Resource)
		}
		for _, name := range names {
			if *name == cleanup.AnyResource {
				continue
			}
			switch found, err := cluster.Resolve(ctx, *name); {
			case err == nil:
				served[*name] = found.Kind
			case errors.Is(err, cleanup.ErrNotServed) && r.IgnoreMissing:
			case errors.Is(err, cleanup.ErrNotServed) || errors.Is(err, cleanup.ErrInvalid):
				p.at(name, "%v", err)
			default:
				return err
			}
		}
		for _, read := range r.reads {
			for _, resource := range read.resources {
				kind, isServed := served[resource]
				if !isServed {
					continue
				}
				known, root, err := schemaOf(ctx, cluster, kind, fetched)
				if err != nil {
					return fmt.Errorf("cannot check rule %q: %w", r.Name, err)
				}
				if err := known.confirm(root, read.field); err != nil {
					p.at(read.value, "in a %s, %v", kind.Kind, err)
				}
			}
		}
	}
	return p.err()
}

func schemaOf(ctx context.Context, cluster *cleanup.Cluster, kind schema.GroupVersionKind, fetched map[schema.GroupVersion]definitions) (definitions, *shape, error) {
	version := kind.GroupVersion()
	if fetched[version] == nil {
		var document struct{ Components struct{ Schemas definitions } }
		text, err := cluster.OpenAPI(ctx, version)
		if err == nil {
			err = json.Unmarshal(text, &document)
		}
		if err != nil {
			return nil, nil, err
		}
		fetched[version] = document.Components.Schemas
	}
	for _, root := range fetched[version] {
		if root != nil && slices.Contains(root.Kinds, kind) {
			return fetched[version], root, nil
		}
	}
	return nil, nil, fmt.Errorf("the server publishes no schema for %s of %s", kind.Kind, version)
}

// shape is the part of an OpenAPI schema that says which fields exist.
type shape struct {
	Ref                  string `json:"$ref"`
	AllOf                []*shape
	Type                 string
	Enum                 []any
	Items                *shape
	Properties           map[string]*shape
	AdditionalProperties *valueShape
	Open                 bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	Kinds                []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// valueShape describes a map's values. It may be written as true, for any.
type valueShape struct{ *shape }

func (v *valueShape) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return nil
	}
	return json.Unmarshal(text, &v.shape)
}

type definitions map[string]*shape

func (d definitions) resolve(s *shape) *shape {
	if s != nil && len(s.AllOf) == 1 && s.Type == "" {
		s = s.AllOf[0]
	}
	if s != nil && s.Ref != "" {
		return d[path.Base(s.Ref)]
	}
	return s
}

// confirm returns an error if the schema rules a field out. What it leaves open passes.
func (d definitions) confirm(s *shape, f field) error {
	where := "the object"
	for i, step := range f.steps {
		switch {
		case s == nil || s.Type == "":
			return nil
		case s.Type == "array" && (step == element || (f.sought && i == len(f.steps)-1)):
			s = s.Items
		case step == element || (f.dotted && s.AdditionalProperties != nil):
			return nil
		case s.Type != "object":
			return fmt.Errorf("%s is of type %s, and has no field %q", where, s.Type, step)
		case s.Properties[step] != nil:
			s = s.Properties[step]
		case s.AdditionalProperties != nil:
			s = s.AdditionalProperties.shape
		case s.Open || len(s.Properties) == 0:
			return nil
		default:
			return fmt.Errorf("%s has no field %q: %s", where, step, suggest(step, slices.Sorted(maps.Keys(s.Properties))))
		}
		s, where = d.resolve(s), strings.ReplaceAll(strings.Join(f.steps[:i+1], ".")+".", "..", "[].")
		where = strings.TrimSuffix(where, ".")
	}
	if s == nil || s.Type == "" || f.compared == nil {
		return nil
	}
	// CEL finds values of different types unequal, so under != such a slip would match everything.
	var fitting []string
	switch literal := f.compared.(type) {
	case types.String:
		if fitting = []string{"string"}; s.Type == "string" && len(s.Enum) > 0 && literal != "" && !slices.Contains(s.Enum, any(string(literal))) {
			var values []string
			for _, value := range s.Enum {
				values = append(values, fmt.Sprint(value))
			}
			return fmt.Errorf("%s is never %q: %s", where, literal, suggest(string(literal), values))
		}
	case types.Bool:
		fitting = []string{"boolean"}
	case types.Int, types.Uint, types.Double:
		fitting = []string{"integer", "number"}
	default:
		return nil
	}
	if !slices.Contains(fitting, s.Type) {
		return fmt.Errorf("%s is of type %s, and never equals the %s %v", where, s.Type, fitting[0], f.compared)
	}
	return nil
}

var metadataShape = sync.OnceValue(func() *shape { return shapeOf(reflect.TypeFor[objectHead]()) })

type objectHead struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
}

func shapeOf(t reflect.Type) *shape {
	switch {
	case t == reflect.TypeFor[metav1.FieldsV1]():
		return &shape{}
	case t == reflect.TypeFor[metav1.Time]() || t.Kind() == reflect.String:
		return &shape{Type: "string"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return shapeOf(t.Elem())
	case reflect.Slice:
		return &shape{Type: "array", Items: shapeOf(t.Elem())}
	case reflect.Map:
		return &shape{Type: "object", AdditionalProperties: &valueShape{shapeOf(t.Elem())}}
	case reflect.Struct:
		s := &shape{Type: "object", Properties: map[string]*shape{}}
		for key, field := range keysOf(t) {
			s.Properties[key] = shapeOf(field.Type)
		}
		return s
	case reflect.Bool:
		return &shape{Type: "boolean"}
	default:
		return &shape{Type: "integer"}
	}
}
