// Package yamltext parses YAML and JSON, and says which bytes of the input hold each value. So a
// caller can edit a few values and leave all else as it was. No error quotes the input.
package yamltext

// Kind is the type of a [Node].
type Kind int

// The kinds. Other is a number or a boolean.
const (
	Null Kind = iota
	String
	Other
	List
	Map
)

// Node is a value. An alias is the same Node as its anchor, and merge keys are resolved. The
// methods that look up values accept a nil Node.
type Node struct {
	Kind   Kind
	Items  []*Node
	Fields []Field
	// Flow is true of a collection in brackets or braces.
	Flow bool
	// Start is where the value begins in the text that was parsed, after any anchor or tag.
	Start int
	// FirstKey is where a map's first key begins.
	FirstKey int

	value   string
	quote   byte // ' or ", or | for a block scalar
	source  *source
	size    int     // with aliases expanded
	uses    int     // how often the document has it, with aliases expanded
	offsets []int32 // see locate
}

// Field is a key and its value.
type Field struct {
	Key   string
	Value *Node
}

// Is reports whether the node exists and has that kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Text is a scalar's value, or "" for anything else.
func (n *Node) Text() string {
	if n == nil || n.Kind == Null {
		return ""
	}
	return n.value
}

// Get returns a key's value, or nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	for _, field := range n.Fields {
		if field.Key == key {
			return field.Value
		}
	}
	return nil
}

// Elements returns a list's items, or nil.
func (n *Node) Elements() []*Node {
	if n == nil {
		return nil
	}
	return n.Items
}

// Uses says in how many places the value appears, which is more than one if aliases repeat it.
func (n *Node) Uses() int {
	if host := n.source.host; host != nil {
		return n.uses * host.Uses()
	}
	return n.uses
}

func (n *Node) countUses(depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	n.uses++
	for _, item := range n.Items {
		if err := item.countUses(depth + 1); err != nil {
			return err
		}
	}
	for _, field := range n.Fields {
		if err := field.Value.countUses(depth + 1); err != nil {
			return err
		}
	}
	return nil
}
