package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup/rules/internal/language"
)

// shape is the part of an OpenAPI schema that says which fields exist.
type shape struct {
	Ref                  string `json:"$ref"`
	AllOf                []*shape
	Type, Pattern        string
	Enum                 []any
	Items                *shape
	Properties           map[string]*shape
	AdditionalProperties *valueShape
	Open                 bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	Kinds                []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`

	quantity bool
	// goType, if set, stands for the rest.
	goType reflect.Type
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

// parseDefinitions reads the OpenAPI document of one version of an API group.
func parseDefinitions(text []byte, err error) (definitions, error) {
	var document struct{ Components struct{ Schemas definitions } }
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	return document.Components.Schemas, err
}

// rootOf is nil if the kind has no schema.
func (d definitions) rootOf(kind schema.GroupVersionKind) *shape {
	for _, root := range d {
		if root != nil && slices.Contains(root.Kinds, kind) {
			return root
		}
	}
	return nil
}

func (d definitions) resolve(s *shape) *shape {
	if s != nil && s.goType != nil {
		return shapeOf(s.goType)
	}
	if s != nil && len(s.AllOf) == 1 && s.Type == "" {
		s = s.AllOf[0]
	}
	if s != nil && (strings.HasSuffix(s.Ref, ".resource.Quantity") || strings.Contains(s.Pattern, "[KMGTPE]i")) { // as generators of CRDs write it
		return &shape{quantity: true}
	}
	if s != nil && s.Ref != "" {
		return d[path.Base(s.Ref)]
	}
	return s
}

// find returns a field's shape, or nil, and an error if the schema rules the field out. It is open if
// the schema cannot say whether there is such a field.
func (d definitions) find(s *shape, f field) (_ *shape, open bool, _ error) {
	s, where := d.resolve(s), "the object"
	for i, step := range f.steps {
		switch {
		case s == nil || s.Type == "":
			return nil, true, nil
		case s.Type == "array" && (step == element || (f.sought && i == len(f.steps)-1)):
			s = s.Items
		case step == element && s.AdditionalProperties != nil && i < len(f.steps)-1: // no key has fields, so this is a value
			s = s.AdditionalProperties.shape
		case step == element || (f.dotted && s.AdditionalProperties != nil):
			return nil, i < len(f.steps)-1, nil
		case s.Type != "object":
			return nil, false, fmt.Errorf("%s is of type %s, and has no field %q", where, s.Type, step)
		case s.Properties[step] != nil:
			s = s.Properties[step]
		case s.AdditionalProperties != nil:
			s = s.AdditionalProperties.shape
		case s.Open || len(s.Properties) == 0:
			return nil, true, nil
		default:
			return nil, false, fmt.Errorf("%s has no field %q: %s", where, step, suggest(step, slices.Sorted(maps.Keys(s.Properties))))
		}
		s, where = d.resolve(s), spell(f.steps[:i+1])
	}
	return s, false, nil
}

// confirm returns an error if the schema rules out a field, or how it is compared. What it leaves open passes.
func (d definitions) confirm(root *shape, f field) error {
	s, _, err := d.find(root, f)
	where := spell(f.steps)
	switch {
	case s == nil || f.against == nil:
		return err
	case s.quantity:
		return confirmQuantity(f)
	case s.Type == "string" && isNumber(f.against) && f.compared == nil:
		return fmt.Errorf("%s is of type string, and cannot be compared with a number: write quantity(…) around it", where)
	case s.Type == "" || f.compared == nil:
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

func isNumber(t *types.Type) bool {
	return slices.Contains([]types.Kind{types.IntKind, types.UintKind, types.DoubleKind}, t.Kind())
}

// confirmQuantity lets a quantity's text only be tested for equality with text as the server writes it.
func confirmQuantity(f field) error {
	text, _ := f.compared.(types.String)
	if quantity, err := language.ParseQuantity(string(text)); f.ordered || isNumber(f.against) || (err == nil && quantity.String() != string(text)) {
		return fmt.Errorf("%s is a quantity, and would be compared as text: write quantity(…) on both sides", spell(f.steps))
	}
	return nil
}

// confirmGo is confirm with a Go type for a schema.
func confirmGo(t reflect.Type, f field) error { return definitions{}.confirm(&shape{goType: t}, f) }

// spell reads like "spec.containers[].name".
func spell(steps []string) string {
	return strings.TrimSuffix(strings.ReplaceAll(strings.Join(steps, ".")+".", "..", "[]."), ".")
}

// shapeOf describes one level of a Go type's JSON.
func shapeOf(t reflect.Type) *shape {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return shapeOf(t.Elem())
	case t == reflect.TypeFor[resource.Quantity]():
		return &shape{quantity: true}
	case t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.MicroTime]() || t == reflect.TypeFor[[]byte]() || kind == reflect.String:
		return &shape{Type: "string"}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) || kind == reflect.Interface:
		return &shape{}
	case kind == reflect.Slice:
		return &shape{Type: "array", Items: &shape{goType: t.Elem()}}
	case kind == reflect.Map:
		return &shape{Type: "object", AdditionalProperties: &valueShape{&shape{goType: t.Elem()}}}
	case kind == reflect.Struct:
		s := &shape{Type: "object", Properties: map[string]*shape{}}
		for key, field := range keysOf(t) {
			s.Properties[key] = &shape{goType: field.Type}
		}
		return s
	case kind == reflect.Bool:
		return &shape{Type: "boolean"}
	default:
		return &shape{Type: "number"}
	}
}
