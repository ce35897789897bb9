package registry

import (
	"cmp"
	"errors"
	"strings"

	"github.com/kubesweep/kubesweep/registry/internal/yamltext"
)

// eachObject visits the objects in YAML or JSON, and those in its Lists.
func eachObject(text string, visit func(kind string, object *yamltext.Node) error) error {
	return yamltext.Parse(text, func(document *yamltext.Node) error { return visitObjects(document, "", visit) })
}

func visitObjects(node *yamltext.Node, implied string, visit func(string, *yamltext.Node) error) error {
	kind := cmp.Or(node.Get("kind").Text(), implied)
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList && node.Get("items").Is(yamltext.List) {
		node, implied = node.Get("items"), itemKind
	}
	switch node.Kind {
	case yamltext.Map:
		return visit(kind, node)
	case yamltext.String, yamltext.Other:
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
