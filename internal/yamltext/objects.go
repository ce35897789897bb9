package yamltext

import (
	"cmp"
	"errors"
	"strings"
)

// EachObject visits the objects in YAML or JSON, and those in its Lists.
func EachObject(text string, visit func(kind string, object *Node) error) error {
	return Parse(text, func(document *Node) error { return visitObjects(document, "", visit) })
}

func visitObjects(node *Node, implied string, visit func(string, *Node) error) error {
	kind := cmp.Or(node.Get("kind").Text(), implied)
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList && node.Get("items").Is(List) {
		node, implied = node.Get("items"), itemKind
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
