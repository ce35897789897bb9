package kubeapi

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is any Kubernetes object: typed, unstructured or metadata only.
type Object interface {
	metav1.Object
	runtime.Object
}

const protobufPrefix = "k8s\x00"

// errStatusReply is a successful reply that holds a Status in place of an object.
var errStatusReply = errors.New("the reply is a status, not an object")

var metadataDecoder = sync.OnceValue(func() runtime.Decoder {
	types := runtime.NewScheme()
	utilruntime.Must(metav1.AddMetaToScheme(types))
	types.AddKnownTypes(schema.GroupVersion{Version: "v1"}, &metav1.Status{})
	types.AddKnownTypes(metav1.SchemeGroupVersion, &metav1.Status{})
	return protobuf.NewSerializer(types, types)
})

// accept asks for the cheapest form that will do, and lets the server fall back to plain JSON.
func accept(resource *Resource, full bool, metadataKind string) string {
	switch {
	case !full:
		as := ";as=" + metadataKind + ";g=meta.k8s.io;v=v1,"
		return runtime.ContentTypeProtobuf + as + runtime.ContentTypeJSON + as + runtime.ContentTypeJSON
	case scheme.Scheme.Recognizes(resource.GroupVersionKind()):
		return runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	default:
		return runtime.ContentTypeJSON
	}
}

func decode(resource *Resource, full bool, body []byte) (runtime.Object, error) {
	switch {
	case full && scheme.Scheme.Recognizes(resource.GroupVersionKind()):
		return runtime.Decode(scheme.Codecs.UniversalDeserializer(), body)
	case bytes.HasPrefix(body, []byte(protobufPrefix)):
		return runtime.Decode(metadataDecoder(), body)
	}

	var header metav1.TypeMeta
	if err := json.Unmarshal(body, &header); err != nil {
		return nil, err
	}
	var into runtime.Object
	switch {
	case header.Kind == "Status" && header.APIVersion == "v1":
		into = &metav1.Status{}
	case full:
		return runtime.Decode(unstructured.UnstructuredJSONScheme, body)
	case header.Kind != resource.Kind && strings.HasSuffix(header.Kind, "List"):
		into = &metav1.PartialObjectMetadataList{}
	default:
		into = &metav1.PartialObjectMetadata{}
	}
	return into, json.Unmarshal(body, into)
}

// errGarbled withholds the decoder's message, which can quote the body, and so a Secret.
var errGarbled = errors.New("the reply is cut short or is not what was asked for")

func decodePage(resource *Resource, full bool, body []byte) (Page, error) {
	decoded, err := decode(resource, full, body)
	return pageOf(resource, decoded, err, body)
}

func pageOf(resource *Resource, decoded runtime.Object, err error, body []byte) (Page, error) {
	if err != nil || !meta.IsListType(decoded) || (meta.LenList(decoded) == 0 && isEmptyEnvelope(body)) {
		return Page{}, errGarbled
	}
	list, err := meta.ListAccessor(decoded)
	if err != nil {
		return Page{}, errGarbled
	}
	page := Page{next: list.GetContinue(), version: list.GetResourceVersion(), bytes: len(body), Objects: make([]Object, 0, meta.LenList(decoded))}
	if remaining := list.GetRemainingItemCount(); remaining != nil {
		page.Remaining = *remaining
	}
	// Each item gets its own allocation, so that holding on to one does not pin its page.
	err = meta.EachListItemWithAlloc(decoded, func(item runtime.Object) error {
		object, err := asObject(resource, item)
		page.Objects = append(page.Objects, object)
		return err
	})
	return page, err
}

// isEmptyEnvelope spots protobuf that was cut right after its type, which decodes as an empty list.
func isEmptyEnvelope(body []byte) bool {
	var envelope runtime.Unknown
	message, isProtobuf := bytes.CutPrefix(body, []byte(protobufPrefix))
	return isProtobuf && envelope.Unmarshal(message) == nil && len(envelope.Raw) == 0
}

func decodeObject(resource *Resource, full bool, body []byte) (Object, error) {
	decoded, err := decode(resource, full, body)
	if err != nil {
		return nil, errGarbled
	}
	if _, isStatus := decoded.(*metav1.Status); isStatus {
		return nil, errStatusReply
	}
	return asObject(resource, decoded)
}

func asObject(resource *Resource, decoded runtime.Object) (Object, error) {
	object, ok := decoded.(Object)
	if !ok || object.GetName() == "" {
		return nil, fmt.Errorf("%w: a %s without a name", errGarbled, resource.Kind)
	}
	object.GetObjectKind().SetGroupVersionKind(resource.GroupVersionKind())
	return object, nil
}

// decodeUnstructuredList parses once, where the unstructured scheme would four times.
func decodeUnstructuredList(resource *Resource, body []byte) (*unstructured.UnstructuredList, error) {
	var content map[string]any
	if err := json.Unmarshal(body, &content); err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	if list.SetUnstructuredContent(content); !strings.HasSuffix(list.GetKind(), "List") {
		return nil, errors.New("the reply is not a list")
	}
	for _, item := range list.Items {
		if item.GetKind() == "" { // the items of a built-in list have none
			item.SetGroupVersionKind(resource.GroupVersionKind())
		}
	}
	return list, nil
}
