package kubeapi

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// KindOf returns the kind of an object's Go type in a custom scheme, which may be nil, or in
// client-go's. Failing that it returns what the object states, if anything.
func KindOf(object runtime.Object, custom *runtime.Scheme) (_ schema.GroupVersionKind, typed bool) {
	for _, known := range []*runtime.Scheme{custom, scheme.Scheme} {
		if known == nil || holdsAnyKind(object) {
			continue
		}
		kinds, _, err := known.ObjectKinds(object)
		if err == nil && !slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.GroupKind() != kinds[0].GroupKind() }) {
			return kinds[0], true
		}
	}
	if stated := object.GetObjectKind().GroupVersionKind(); stated.Group != metav1.GroupName {
		return stated, false
	}
	return schema.GroupVersionKind{}, false
}

func holdsAnyKind(object runtime.Object) bool {
	switch object.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata:
		return true
	}
	return false
}

// Check keeps an object, or an empty one of some Go type, from standing for another kind. A type
// that no scheme knows goes by its name, which is the kind that a scheme would give it.
func (r *Resource) Check(object Object) error {
	wanted, name := r.GroupVersionKind(), ""
	if object.GetName() != "" {
		name = fmt.Sprintf(" %q", object.GetName())
	}
	switch kind, _ := KindOf(object, nil); {
	case kind.Kind != "" && kind.GroupKind() != wanted.GroupKind():
		return fmt.Errorf("%s%s is not one of the %s", kind.GroupKind(), name, r)
	case kind.Kind != "" || holdsAnyKind(object):
	case scheme.Scheme.Recognizes(wanted) || !strings.EqualFold(reflect.Indirect(reflect.ValueOf(object)).Type().Name(), r.Kind):
		return fmt.Errorf("%T%s is not one of the %s: use the Go type %s, or an unstructured object", object, name, r, r.Kind)
	}
	return nil
}
