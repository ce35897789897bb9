package rules

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubesweep/kubesweep/internal/yamltext"
	"github.com/kubesweep/kubesweep/ttl"
)

const (
	maxBytes = 256 << 10
	// maxExpanded is what the values may come to once aliases are followed.
	maxExpanded = 1 << 20
	maxRules    = 500
	maxProblems = 20
)

var (
	lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
	tagged    = regexp.MustCompile(`^(&\S+(\s|#.*\n)+)?!`)
	bareStar  = regexp.MustCompile(`[\[,:-] *\*[^\w]`)
)

// decoder is stricter than the YAML library's own: whatever that would skip or leave empty could
// be the condition that keeps an object.
type decoder struct {
	*problems
	text   []rune
	starts []int // of its lines
	budget int
}

func decode(p *problems, input io.Reader, into *document) error {
	data, err := io.ReadAll(io.LimitReader(yamltext.UTF8(input), maxBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxBytes {
		return errors.New("the file is larger than 256 KiB")
	}
	d := decoder{problems: p, budget: maxExpanded}
	for _, line := range lineBreak.Split(string(data), -1) {
		d.starts, d.text = append(d.starts, len(d.text)), append(d.text, []rune(line+"\n")...)
	}
	documents := 0
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		switch err := parser.Decode(&node); {
		case errors.Is(err, io.EOF) && documents == 0:
			return errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%.200s%s", strings.TrimPrefix(err.Error(), "yaml: "), syntaxAdvice(data))
		case node.Content[0].ShortTag() == "!!null":
		case documents > 0:
			p.add(node.Line, "a second document: put all rules in one list")
		default:
			documents++
			d.value(node.Content[0], reflect.ValueOf(into).Elem(), "the file", node.Content[0].Line)
		}
	}
}

func syntaxAdvice(data []byte) string {
	switch pasted := yamltext.Advice(string(data)); {
	case pasted != "":
		return pasted
	case bareStar.Match(data):
		return "; put a value that begins with * in quotes"
	}
	return `; if a value begins with ! or a quote, or holds ": ", write it on the line after ">-"`
}

func (d *decoder) value(node *yaml.Node, into reflect.Value, key string, line int) {
	d.lines[into.Addr().Interface()] = line
	node = cmp.Or(node.Alias, node)
	const perNode = 8
	if d.budget -= perNode + len(node.Value); d.budget < 0 {
		d.add(1, "with its aliases written out, the file is larger than 1 MiB")
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch wanted := into.Kind(); {
	case d.hasTag(node):
		d.add(line, "%s begins with !, which YAML takes for a tag: put the value in quotes", key)
	case node.ShortTag() == "!!null" && wanted == reflect.Struct:
		d.add(line, "%s is empty: give it keys, or write {}", key)
	case node.ShortTag() == "!!null" || (node.Kind != yaml.ScalarNode && len(node.Content) == 0 && wanted != reflect.Struct):
		d.add(line, "%s is empty", key)
	case wanted == reflect.Struct && node.Kind != yaml.MappingNode:
		d.add(line, "%s takes keys, as in {%s}", key, strings.Join(slices.Sorted(maps.Keys(keysOf(into.Type()))), ", "))
	case wanted == reflect.Map && node.Kind != yaml.MappingNode:
		d.add(line, "%s takes keys and values, as in {key: value}", key)
	case wanted == reflect.Struct || wanted == reflect.Map:
		d.mapping(node, into)
	case wanted == reflect.Slice && node.Kind != yaml.SequenceNode:
		d.add(line, "%s takes a list, as in [a, b]", key)
	case wanted == reflect.Slice:
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i := 0; i < len(node.Content) && d.budget >= 0; i++ {
			d.value(node.Content[i], into.Index(i), "an entry of "+key, node.Content[i].Line)
		}
	case node.Kind != yaml.ScalarNode:
		d.add(line, "%s takes one value, not a list or keys", key)
	default:
		if err := setScalar(into, strings.TrimSpace(node.Value)); err != nil {
			d.add(line, "%s: %v", key, err)
		}
	}
}

// hasTag looks at the text, since the parser drops a lone "!" without a trace, and with it a negation.
func (d *decoder) hasTag(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return true
	}
	if node.Kind != yaml.ScalarNode || node.Line < 1 || node.Line > len(d.starts) {
		return false
	}
	const reach = 200
	rest := d.text[min(d.starts[node.Line-1]+node.Column-1, len(d.text)):]
	return tagged.MatchString(string(rest[:min(len(rest), reach)]))
}

func (d *decoder) mapping(node *yaml.Node, into reflect.Value) {
	seen := map[string]int{}
	var fields map[string]reflect.StructField
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	} else {
		fields = keysOf(into.Type())
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, line := cmp.Or(pair[0].Alias, pair[0]).Value, pair[0].Line
		switch field, known := fields[key]; {
		case d.budget < 0 || len(d.found) == maxProblems:
			return
		case seen[key] > 0:
			d.add(line, "the key %.64q is already on line %d", key, seen[key])
		case key == "<<":
			d.add(line, "merge keys (<<) are not read: use an alias for each value")
		case fields == nil:
			value := reflect.New(into.Type().Elem()).Elem()
			d.value(pair[1], value, key, line)
			into.SetMapIndex(reflect.ValueOf(key), value)
		case len(fields) == 0:
			d.add(line, "unknown key %.64q: write {}", key)
		case !known:
			d.add(line, "unknown key %.64q: %s", key, suggest(key, slices.Sorted(maps.Keys(fields))))
		default:
			d.value(pair[1], into.FieldByIndex(field.Index), key, line)
		}
		seen[key] = line
	}
}

func keysOf(structure reflect.Type) map[string]reflect.StructField {
	keys := map[string]reflect.StructField{}
	for field := range structure.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" && field.Anonymous && field.Type.Kind() == reflect.Struct {
			maps.Copy(keys, keysOf(field.Type))
		} else {
			keys[key] = field
		}
	}
	return keys
}

func setScalar(into reflect.Value, text string) (err error) {
	if text == "" {
		return errors.New("the value is empty")
	}
	switch target := into.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = parsePeriod(text)
	case *bool:
		if (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(target) != nil {
			err = fmt.Errorf("%.64q is neither true nor false", text)
		}
	case *int32:
		number, invalid := strconv.ParseInt(text, 10, 32)
		if *target = int32(number); invalid != nil {
			err = fmt.Errorf("%.64q is not a whole number", text)
		}
	case *replicas:
		number, invalid := strconv.ParseInt(text, 10, 32)
		if *target = replicas(number); strings.EqualFold(text, "previous") {
			*target = previous
		} else if invalid != nil || number < 0 {
			err = fmt.Errorf("%.64q is neither a number of replicas nor previous", text)
		}
	default:
		into.SetString(text)
	}
	return err
}

func parsePeriod(text string) (time.Duration, error) {
	period, err := ttl.ParseDuration(text)
	if err == nil && period == 0 {
		err = errors.New("zero could mean at once or never: write 1s for at once")
	}
	return period, err
}
