package yamltext

import (
	"encoding/json"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Decode fills in a Go value, with the types that kubectl would give the scalars.
func Decode[T any](n *Node, into *T) error {
	text, err := n.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// MarshalJSON implements [json.Marshaler].
func (n *Node) MarshalJSON() ([]byte, error) {
	switch {
	case n == nil || n.Kind == Null:
		return []byte("null"), nil
	case n.Kind == List:
		return json.Marshal(append([]*Node{}, n.Items...))
	case n.Kind == Map:
		fields := map[string]*Node{}
		for _, field := range n.Fields {
			fields[field.Key] = field.Value
		}
		return json.Marshal(fields)
	case n.quote == 0 && (n.Kind == Other || slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(n.value))):
		if typed, err := yaml.YAMLToJSON([]byte(n.value)); err == nil {
			return typed, nil
		}
	}
	return json.Marshal(n.value)
}
