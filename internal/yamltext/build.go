package yamltext

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlBuilder turns the parser's lines and columns into offsets. Nodes come in the text's order,
// so it reads the text once.
type yamlBuilder struct {
	*source
	at, end, line, column int
	anchors               map[*yaml.Node]*Node
}

func (b *yamlBuilder) offset(n *yaml.Node) int {
	for b.at < b.end && (b.line < n.Line || (b.line == n.Line && b.column < n.Column)) {
		r, width := utf8.DecodeRuneInString(b.text[b.at:])
		b.at, b.column = b.at+width, b.column+1
		if isBreak(r) && (r != '\r' || !strings.HasPrefix(b.text[b.at:], "\n")) {
			b.line, b.column = b.line+1, 1
		}
	}
	return b.at
}

// skipProperties passes over an anchor and a tag, and the space and comments after them.
func (b *yamlBuilder) skipProperties(at int) int {
	for at < b.end && strings.ContainsRune("&!#", rune(b.text[at])) {
		until := " \t\r\n"
		if b.text[at] == '#' {
			until = "\r\n"
		}
		length := strings.IndexAny(b.text[at:b.end], until)
		if length < 0 {
			return b.end
		}
		at = b.end - len(strings.TrimLeft(b.text[at+length:b.end], " \t\r\n"))
	}
	return at
}

func (b *yamlBuilder) build(from *yaml.Node, depth int) (n *Node, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if from.Kind == yaml.AliasNode {
		if n = b.anchors[from.Alias]; n == nil {
			return nil, errors.New("an alias is inside its own anchor")
		}
		if *b.aliasBudget -= n.size; *b.aliasBudget < 0 {
			return nil, errAliases
		}
		return n, nil
	}
	n = &Node{source: b.source, Start: b.skipProperties(b.offset(from)), Flow: from.Style&yaml.FlowStyle != 0, size: 8 + len(from.Value)}
	var children []*Node
	for i, content := range from.Content {
		if i == 0 {
			n.FirstKey = b.offset(content)
		}
		child, err := b.build(content, depth+1)
		if err != nil {
			return nil, err
		}
		children, n.size = append(children, child), n.size+child.size
	}
	switch from.Kind {
	case yaml.SequenceNode:
		n.Kind, n.Items = List, children
	case yaml.MappingNode:
		n.Kind = Map
		n.Fields, err = fieldsOf(children)
	default:
		n.setScalar(from)
	}
	if from.Anchor != "" {
		b.anchors[from] = n
	}
	return n, err
}

func (n *Node) setScalar(from *yaml.Node) {
	n.value = from.Value
	switch from.ShortTag() {
	case "!!null":
		n.Kind = Null
	case "!!str":
		n.Kind = String
	default:
		n.Kind = Other
	}
	switch {
	case from.Style&yaml.DoubleQuotedStyle != 0:
		n.quote = '"'
	case from.Style&yaml.SingleQuotedStyle != 0:
		n.quote = '\''
	case from.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		n.quote = '|'
	}
}

// fieldsOf pairs keys with values. Of a repeated key the last value counts, as for kubectl.
func fieldsOf(children []*Node) (fields []Field, err error) {
	var merged []Field
	position := map[string]int{}
	for i := 0; i < len(children); i += 2 {
		key, value := children[i], children[i+1]
		at, repeated := position[key.value]
		switch {
		case key.Kind == Map || key.Kind == List:
			return nil, errTemplate
		case key.value == "<<" && key.Kind == Other:
			merged = append(merged, value.Fields...)
			for _, item := range value.Items {
				merged = append(merged, item.Fields...)
			}
		case repeated && key.value == "kind":
			return nil, errors.New("it has two kinds: separate objects with ---")
		case repeated:
			fields[at].Value = value
		default:
			position[key.value], fields = len(fields), append(fields, Field{key.value, value})
		}
	}
	for _, field := range merged {
		if _, set := position[field.Key]; !set {
			position[field.Key], fields = len(fields), append(fields, field)
		}
	}
	return fields, nil
}

type jsonBuilder struct {
	*source
	base    int
	decoder *json.Decoder
}

func (b jsonBuilder) build(depth int) (*Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	rest := strings.TrimLeft(b.text[b.base+int(b.decoder.InputOffset()):], " \t\r\n,:")
	n := &Node{source: b.source, Start: len(b.text) - len(rest), Flow: true}
	token, err := b.decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		return n, b.fill(n, token, depth)
	case string:
		n.Kind, n.value, n.quote = String, token, '"'
	case nil:
		n.value = "null"
	default:
		n.Kind, n.value = Other, fmt.Sprint(token)
	}
	return n, nil
}

func (b jsonBuilder) fill(n *Node, opening json.Delim, depth int) (err error) {
	var children []*Node
	for b.decoder.More() {
		child, err := b.build(depth + 1)
		if err != nil {
			return err
		}
		children = append(children, child)
	}
	if _, err := b.decoder.Token(); err != nil {
		return err
	}
	if opening == '[' {
		n.Kind, n.Items = List, children
		return nil
	}
	if n.Kind = Map; len(children) > 0 {
		n.FirstKey = children[0].Start
	}
	n.Fields, err = fieldsOf(children)
	return err
}
