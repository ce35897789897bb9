package yamltext

import (
	"cmp"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EachObject visits the objects in YAML or JSON, and those in its Lists, whose items may leave their type out.
func EachObject(text string, visit func(kind metav1.TypeMeta, object *Node) error) error {
	return Parse(text, func(document *Node) error { return visitObjects(document, metav1.TypeMeta{}, visit) })
}

func visitObjects(node *Node, implied metav1.TypeMeta, visit func(metav1.TypeMeta, *Node) error) error {
	kind := metav1.TypeMeta{APIVersion: cmp.Or(node.Get("apiVersion").Text(), implied.APIVersion), Kind: cmp.Or(node.Get("kind").Text(), implied.Kind)}
	if itemKind, isList := strings.CutSuffix(kind.Kind, "List"); isList && node.Get("items").Is(List) {
		node, implied = node.Get("items"), metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: itemKind}
	}
	switch node.Kind {
	case Map:
		return visit(kind, node)
	case String, Other:
		return errors.New("it is not a Kubernetes object")
	default:
		for _, item := range node.Items {
			if err := visitObjects(item, implied, visit); err != nil {
				return err
			}
		}
		return nil
	}
}
