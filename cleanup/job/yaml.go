package job

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
)

// ordinaryText is safe with the encoder. A lone = is not: YAML 1.1 gives it a type of its own.
var ordinaryText = regexp.MustCompile(`^([\w./:,@-][\w./:=,@-]*)?$`)

// plainLines can stay readable as a block, unless Helm or a placeholder could act on them.
var (
	plainLines = regexp.MustCompile(`^[!-~][ -~]*\n([ -~]*\n)*$`)
	activeText = regexp.MustCompile(`\{\{|<no value>|quotation\(| \n`)
)

// YAML returns objects as documents that kubectl applies. They mean the same in a Helm chart's
// templates folder, since no text in them can be read as a template.
func YAML(objects []cleanup.Object) (string, error) {
	var documents []string
	var unusual quotations
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return "", fmt.Errorf("encode %s: %w", refOf(object), err)
		}
		delete(fields, "status")
		document, err := yaml.Marshal(unusual.extract(fields))
		if err != nil {
			return "", fmt.Errorf("encode %s: %w", refOf(object), err)
		}
		documents = append(documents, string(document))
	}
	return strings.NewReplacer(unusual...).Replace(strings.Join(documents, "---\n")), nil
}

// quotations pairs placeholders with text in double quotes, which the encoder cannot be asked for.
// Only there can YAML escape what Helm would run or delete.
type quotations []string

// extract puts a placeholder in the place of each unusual string in an unstructured value.
func (q *quotations) extract(value any) any {
	switch value := value.(type) {
	case string:
		if !ordinaryText.MatchString(value) && (!plainLines.MatchString(value) || activeText.MatchString(value)) {
			placeholder := fmt.Sprintf("quotation(%d)", len(*q))
			*q = append(*q, placeholder, strings.NewReplacer("{{", `\x7b\x7b`, "<no value>", `\x3cno value>`).Replace(strconv.Quote(value)))
			return placeholder
		}
	case []any:
		for i := range value {
			value[i] = q.extract(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = q.extract(value[key])
		}
	}
	return value
}
