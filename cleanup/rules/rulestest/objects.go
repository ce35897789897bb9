package rulestest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// Objects stand for all that a cluster holds. The zero Objects has none.
type Objects struct {
	// Namespace is for the namespaced objects that name none: "default" if empty.
	Namespace string

	objects  []object
	warnings []string
}

type object struct {
	*unstructured.Unstructured
	file     string
	expected cleanup.Outcome
}

func (o object) ref() cleanup.Ref {
	return cleanup.Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()}
}

// Add reads a file of objects and Lists, as kubectl prints or applies them. No error quotes a Secret's data.
func (o *Objects) Add(name string, content []byte) error {
	err := yamltext.EachObject(string(content), func(kind metav1.TypeMeta, node *yamltext.Node) error {
		added := object{Unstructured: &unstructured.Unstructured{}, file: name}
		text, err := node.MarshalJSON()
		if err == nil {
			err = kjson.Unmarshal(text, &added.Object)
		}
		added.SetGroupVersionKind(kind.GroupVersionKind())
		if err != nil || added.GetKind() == "" || added.GroupVersionKind().Version == "" || added.GetName() == "" {
			return errors.New("an object needs an apiVersion, a kind and a metadata.name that is a string")
		}
		if added.expected, err = expectationOf(node); err == nil {
			err = o.admit(added, text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", added.ref(), err)
		}
		o.objects = append(o.objects, added)
		return nil
	})
	if err != nil {
		return mistake(phrase.Printable(name + ": " + err.Error()))
	}
	return nil
}

func expectationOf(node *yamltext.Node) (cleanup.Outcome, error) {
	given := node.Get("metadata").Get("annotations").Get(ExpectKey)
	if given == nil {
		if key := strayKey(node); key != "" {
			return "", fmt.Errorf("it has the key %.64q: an expectation is %s, in the object's own metadata.annotations", key, ExpectKey)
		}
		return "", nil
	}
	choices := []string{string(cleanup.Planned)}
	for _, outcome := range outcomes {
		choices = append(choices, string(outcome))
	}
	word := strings.ToLower(strings.TrimSpace(given.Text()))
	if !slices.Contains(choices, word) {
		return "", fmt.Errorf("%s is %.64q: choose from %s", ExpectKey, given.Text(), strings.Join(choices, ", "))
	}
	return cleanup.Outcome(word), nil
}

// strayKey finds an expectation that is misspelled or out of place, and so would test nothing.
func strayKey(node *yamltext.Node) string {
	for _, field := range node.Fields {
		if strings.HasPrefix(field.Key, "test.kubesweep.") || phrase.Closest(field.Key, []string{ExpectKey, "kubesweep.io/expect"}) != "" {
			return field.Key
		}
		if field.Key != "managedFields" {
			if key := strayKey(field.Value); key != "" {
				return key
			}
		}
	}
	for _, item := range node.Items {
		if key := strayKey(item); key != "" {
			return key
		}
	}
	return ""
}

// admit checks an object's types, and does the little of a server's work that handwritten objects count on.
func (o *Objects) admit(added object, text []byte) error {
	kind := added.GroupVersionKind()
	var typed runtime.Object = &metav1.PartialObjectMetadata{}
	goType := scheme.Scheme.AllKnownTypes()[kind]
	if goType != nil {
		typed, _ = reflect.New(goType).Interface().(runtime.Object)
	} else if added.expected != "" && builtIn(kind.GroupKind()) == nil && (kubeapi.IsBuiltIn(kind.Group) || !strings.Contains(kind.Group, ".")) {
		return fmt.Errorf("%s has no kind %s", added.GetAPIVersion(), kind.Kind)
	}
	if err := json.Unmarshal(text, typed); err != nil {
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%s takes a value of type %s", mistyped.Field, mistyped.Type)
		}
		if malformed, ok := errors.AsType[*time.ParseError](err); ok {
			return fmt.Errorf("%.64q is not a time as Kubernetes takes it, such as %s", malformed.Value, strings.Replace(malformed.Layout, "Z07:00", "Z", 1))
		}
		return fmt.Errorf("%.200s", err.Error())
	}
	if goType != nil && added.expected != "" { // a dump of a newer cluster has such fields too, so this is no error
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(added.Object, typed, true); runtime.IsStrictDecodingError(err) {
			o.warnings = append(o.warnings, phrase.Printable(fmt.Sprintf("%s: %s: %.200s", added.file, added.ref(), strings.TrimPrefix(err.Error(), "strict decoding error: "))))
		}
	}

	annotations := added.GetAnnotations()
	if delete(annotations, ExpectKey); len(annotations) == 0 {
		annotations = nil
	}
	added.SetAnnotations(annotations)
	switch typed := typed.(type) {
	case *corev1.Namespace:
		added.SetLabels(labels.Merge(typed.Labels, labels.Set{corev1.LabelMetadataName: typed.Name}))
	case *corev1.Secret:
		delete(added.Object, "stringData")
		for key, value := range typed.StringData {
			_ = unstructured.SetNestedField(added.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) // data has decoded as a map
		}
		added.Object["type"] = string(cmp.Or(typed.Type, corev1.SecretTypeOpaque))
	}
	return nil
}
