package cleanup

import (
	"cmp"
	"fmt"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Object has the method set of controller-runtime's client.Object, so values pass both ways.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref identifies one object for all time.
type Ref struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// String reads like "Job ci/build-1".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func (r Ref) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

// Item is an object together with its resource and the identity that it was read with.
type Item struct {
	object          Object
	resource        *kubeapi.Resource
	ref             Ref
	resourceVersion string
	// cascade is what the verdicts so far ask for, if anything.
	cascade Cascade
	// hasNoKeepMark is set by a Group, to look for keep marks once for all its rules.
	hasNoKeepMark bool
	// cached is true if a Selector has it from elsewhere than the server.
	cached bool
	// watched is true if a Watch has it from an event, or from an earlier run.
	watched bool
	// modified is when a Watch last saw it change. Whoever marks a dependant and then makes it match must find that mark obeyed.
	modified time.Time
	// contents is evidence of what a Namespace or CRD holds. It is read for this one look at the object.
	contents *sync.Map
}

func newItem(resource *kubeapi.Resource, object Object) Item {
	item := Item{object: object, resource: resource, resourceVersion: object.GetResourceVersion(), ref: Ref{
		APIVersion: resource.GroupVersionKind().GroupVersion().String(), Kind: resource.Kind,
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}}
	if holdsObjects(resource) {
		item.contents = new(sync.Map)
	}
	return item
}

// holdsObjects is true of Namespaces and CRDs.
func holdsObjects(resource *kubeapi.Resource) bool {
	return !resource.Namespaced && (resource.IsNamespace() || nameOf(resource) == CustomResourceDefinitions)
}

// Object returns the object, which must not be changed. It holds metadata only, unless a stage
// needs the full object; then a built-in kind has its own Go type and any other is unstructured.
func (i Item) Object() Object { return i.object }

// Ref returns the object's identity.
func (i Item) Ref() Ref { return i.ref }

// Resource returns the resource's full name, so it can be compared with constants such as [Jobs].
func (i Item) Resource() Resource { return nameOf(i.resource) }

func (i Item) terminating() bool { return i.object.GetDeletionTimestamp() != nil }

// As returns an item's object as a T: a built-in type such as *batchv1.Job, a custom resource's
// own type, or *unstructured.Unstructured. It fails for the type of another kind, and for an item
// that was read as metadata only. A type of your own has the name of its kind.
func As[T Object](item Item) (T, error) {
	if object, ok := item.object.(T); ok {
		return object, nil
	}
	var none T
	if _, ok := item.object.(*metav1.PartialObjectMetadata); ok {
		return none, fmt.Errorf("only the metadata of %s was read", item.ref)
	}
	converted, err := newObject[T]()
	if err != nil {
		return none, err
	}
	kind := item.resource.GroupVersionKind()
	if wanted, typed := kubeapi.KindOf(converted, nil); typed && wanted != kind {
		return none, fmt.Errorf("%s is not a %s of %s", item.ref, wanted.Kind, wanted.GroupVersion())
	}
	if err := item.resource.Check(converted); err != nil {
		return none, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(item.object)
	if err != nil {
		return none, err
	}
	if generic, ok := Object(converted).(*unstructured.Unstructured); ok {
		generic.Object = content
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, converted); err != nil {
		return none, fmt.Errorf("%s does not fit %T: %w", item.ref, converted, err)
	}
	converted.GetObjectKind().SetGroupVersionKind(kind)
	return converted, nil
}

func newObject[T Object]() (T, error) {
	var object T
	pointer := reflect.TypeFor[T]()
	if pointer.Kind() != reflect.Pointer {
		return object, fmt.Errorf("%s is not a pointer to an object's struct", pointer)
	}
	object, _ = reflect.TypeAssert[T](reflect.New(pointer.Elem()))
	return object, nil
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name), cmp.Compare(r.UID, other.UID))
}
