package references

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// customResource looks for names in every string, since the schema's meaning is unknown.
func (u User) customResource(object *unstructured.Unstructured) {
	content := object.UnstructuredContent()
	u.custom, u.elsewhere = true, namespacesIn(content)
	for field, value := range content {
		if !slices.Contains([]string{"metadata", "apiVersion", "kind", "spec"}, field) {
			u.content(value, field, "")
		}
	}
	inSpec := u
	inSpec.spec = &spec{user: u.name, namespace: u.namespace, clues: map[string]bool{}, namespaces: map[string]bool{}}
	inSpec.content(content["spec"], "spec", "")
	inSpec.finishSpec(object)
	for _, value := range object.GetLabels() {
		u.mentions(inOtherText, value)
	}
	u.index.programs.addCustom(u, object.GetLabels())
	u.index.releases.addCustom(u, object)
	u.index.proofs.addCustom(u, object)
}

// content walks decoded JSON. Beside and below a field such as "namespace", a name may be of that
// namespace as well as of the user's own.
func (u User) content(value any, field, parent string) {
	switch value := value.(type) {
	case string:
		if f := u.index.inventory.dictionary.search(value); !f.isEmpty() {
			u.mentionsFound(u.index.kindOfField(field, parent, value), f)
		}
		if isSelector(field, parent) || (field == "key" && parent == "matchExpressions") {
			u.selectsBy(u.namespace, value)
		}
	case []any:
		for _, element := range value {
			u.content(element, field, parent)
		}
	case map[string]any:
		if namespaces := namespacesIn(value); len(namespaces) > 0 {
			u.elsewhere = namespaces
			if isOfOneObject := value["name"] != nil && u.index.refers(field, parent); u.spec != nil && !isOfOneObject {
				for _, namespace := range namespaces {
					u.spec.namespaces[namespace] = true
				}
			}
		}
		for name, element := range value {
			if u.spec != nil {
				u.field(name, field, element)
			}
			if text, isText := element.(string); isText && isSelector(field, parent) {
				u.selectsBy(u.namespace, name+"="+text)
			}
			if strings.Contains(name, "-") { // no field of a schema, so perhaps a name
				u.mentions(inOtherText, name)
			}
			u.content(element, name, field)
		}
	}
}

// refers reports whether a field holds a reference. It remembers, since schemas have few fields and objects many.
func (x *Index) refers(field, parent string) bool {
	if field == "name" {
		field = parent
	}
	refers, known := x.referenceFields[field]
	if !known {
		refers = suggestsReference(field)
		x.referenceFields[field] = refers
	}
	return refers
}

func (x *Index) kindOfField(field, parent, value string) textKind {
	refers := x.refers(field, parent)
	switch {
	case refers && !strings.ContainsAny(value, " \n"):
		return inReference
	case refers || slices.Contains([]string{"args", "command", "script", "value"}, field):
		return inSettings
	}
	return inOtherText
}

// namespacesIn returns the values of fields such as namespace, secretNamespace and namespaces.
func namespacesIn(content map[string]any) (namespaces []string) {
	for field, value := range content {
		if field = strings.TrimSuffix(field, "s"); field != "namespace" && !strings.HasSuffix(field, "Namespace") {
			continue
		}
		list, _ := value.([]any)
		for _, element := range append(slices.Clip(list), value) {
			if namespace, _ := element.(string); namespace != "" {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	return namespaces
}
