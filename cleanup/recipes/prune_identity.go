package recipes

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/kubesweep/kubesweep/internal/kubeapi"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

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
		kind, typed := kubeapi.KindOf(object, custom)
		if kind.Kind == "" {
			return nil, fmt.Errorf("%s %q has no kind: set its apiVersion and kind, or give a Scheme that has one kind for %T", what, object.GetName(), object)
		}
		all[object.GetName()] = append(all[object.GetName()], identity{kind, typed, object.GetNamespace(), object.GetUID()})
	}
	return all, nil
}

func groupKindOf(ref cleanup.Ref) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// judgeListed matches what surely is one of the objects.
func (all identities) judgeListed(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	live := item.Ref()
	if slices.ContainsFunc(all[live.Name], func(listed identity) bool {
		return listed.kind.GroupKind() == groupKindOf(live) && (live.Namespace == "" || listed.namespace == live.Namespace) && (listed.uid == "" || listed.uid == live.UID)
	}) {
		return cleanup.Match("is in the inventory")
	}
	return cleanup.Keep("is not in the inventory")
}
