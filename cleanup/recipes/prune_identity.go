package recipes

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
)

// identities are what a caller's objects say of themselves, by name.
type identities map[string][]identity

type identity struct {
	kind schema.GroupVersionKind
	// typed is true if a scheme gave the kind, which then is not misspelled.
	typed     bool
	namespace string
	uid       types.UID
}

func identify(what string, objects []cleanup.Object, custom *runtime.Scheme) (identities, error) {
	all := identities{}
	for i, object := range objects {
		if value := reflect.ValueOf(object); !value.IsValid() || value.IsZero() || object.GetName() == "" {
			return nil, fmt.Errorf("%s %d is nil or has no name", what, i)
		}
		kind, typed := kindByType(object, custom)
		if kind.Kind == "" || kind.Group == metav1.GroupName {
			return nil, fmt.Errorf("%s %q has no kind: set its apiVersion and kind, or give a Scheme that has one kind for %T", what, object.GetName(), object)
		}
		all[object.GetName()] = append(all[object.GetName()], identity{kind, typed, object.GetNamespace(), object.GetUID()})
	}
	return all, nil
}

// kindByType lets the Go type win over the kind that an object states, unless the type can hold several.
func kindByType(object cleanup.Object, custom *runtime.Scheme) (_ schema.GroupVersionKind, typed bool) {
	stated := object.GetObjectKind().GroupVersionKind()
	switch object.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata:
		return stated, false
	}
	for _, known := range []*runtime.Scheme{custom, scheme.Scheme} {
		if known == nil {
			continue
		}
		kinds, _, err := known.ObjectKinds(object)
		if err == nil && !slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.GroupKind() != kinds[0].GroupKind() }) {
			return kinds[0], true
		}
	}
	return stated, false
}

func groupKindOf(ref cleanup.Ref) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}
