package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// pullSecretEdits adds secrets to each Pod spec as [AddPullSecrets] does, with the
// ServiceAccounts that are in the manifest.
func pullSecretEdits(text string, names []string) (edits []edit, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	accounts := map[[2]string][]string{}
	err = yamltext.EachObject(text, func(of metav1.TypeMeta, object *yamltext.Node) error {
		if metadata := object.Get("metadata"); of.Kind == "ServiceAccount" {
			accounts[[2]string{metadata.Get("namespace").Text(), metadata.Get("name").Text()}] = secretNames(object)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	writer := secretWriter{text}
	err = yamltext.EachObject(text, func(of metav1.TypeMeta, object *yamltext.Node) error {
		for _, pod := range podSpecs(object, of.Kind == "Pod") {
			present, wanted := secretNames(pod), names
			if len(present) == 0 {
				account := cmp.Or(pod.Get("serviceAccountName").Text(), pod.Get("serviceAccount").Text(), "default")
				wanted = slices.Concat(names, accounts[[2]string{object.Get("metadata").Get("namespace").Text(), account}])
			}
			var missing []string
			for _, name := range wanted {
				if !slices.Contains(present, name) && !slices.Contains(missing, name) {
					missing = append(missing, name)
				}
			}
			if len(missing) == 0 {
				continue
			}
			added, err := writer.add(pod, missing)
			if err != nil {
				return fmt.Errorf("%s %s: %w", of.Kind, object.Get("metadata").Get("name").Text(), err)
			}
			edits = append(edits, added)
		}
		return nil
	})
	return edits, err
}

// secretNames returns the valid names under imagePullSecrets.
func secretNames(owner *yamltext.Node) (names []string) {
	for _, item := range owner.Get("imagePullSecrets").Elements() {
		if name := item.Get("name").Text(); len(validation.IsDNS1123Subdomain(name)) == 0 {
			names = append(names, name)
		}
	}
	return names
}

// podSpecs finds the spec of a Pod, and that of each Pod template at any depth. Other maps with
// containers belong to a schema that may have no imagePullSecrets.
func podSpecs(node *yamltext.Node, isPod bool) (specs []*yamltext.Node) {
	if spec := node.Get("spec"); isPod && spec.Get("containers").Is(yamltext.List) {
		return []*yamltext.Node{spec}
	}
	for _, item := range node.Items {
		specs = append(specs, podSpecs(item, item.Get("kind").Text() == "Pod")...)
	}
	for _, field := range node.Fields {
		key := strings.TrimSuffix(strings.ToLower(field.Key), "spec")
		if key != "status" {
			specs = append(specs, podSpecs(field.Value, strings.HasSuffix(key, "template") || field.Value.Get("kind").Text() == "Pod")...)
		}
	}
	return specs
}

// secretWriter writes pull secrets in the style of the text around them.
type secretWriter struct{ text string }

// add puts the names at the front, where no comment or nested value can be in the way.
func (w secretWriter) add(pod *yamltext.Node, names []string) (edit, error) {
	var flowItems []string
	for _, name := range names {
		flowItems = append(flowItems, `{"name": "`+name+`"}`)
	}
	flow := strings.Join(flowItems, ", ")
	insert := func(at int, text string) (edit, error) { return edit{yamltext.Span{Start: at, End: at}, text}, nil }

	switch list := pod.Get("imagePullSecrets"); {
	case list == nil && pod.Flow:
		return insert(pod.FirstKey, `"imagePullSecrets": [`+flow+`], `)
	case list == nil:
		at := pod.FirstKey
		return insert(at, "imagePullSecrets:"+w.nextLine(at)+w.blockItems(names, at))
	case list.Is(yamltext.Null):
		span := list.NullSpan()
		if span.Start == span.End {
			return insert(span.Start, " ["+flow+"]")
		}
		return edit{span, "[" + flow + "]"}, nil
	case !list.Is(yamltext.List):
		return edit{}, errors.New("imagePullSecrets is not a list")
	case !list.Flow:
		return insert(list.Start, w.blockItems(names, list.Start))
	case len(list.Items) > 0:
		flow += ", "
	}
	return insert(pod.Get("imagePullSecrets").Start+len("["), flow)
}

// nextLine begins a new line, indented as far as an offset is.
func (w secretWriter) nextLine(at int) string {
	before := w.text[:strings.LastIndexAny(w.text[:at], "\r\n")+1]
	newline := "\r\n"
	if !strings.HasSuffix(before, newline) {
		newline = cmp.Or(before[max(0, len(before)-1):], "\n")
	}
	return newline + strings.Repeat(" ", utf8.RuneCountInString(w.text[len(before):at]))
}

func (w secretWriter) blockItems(names []string, at int) string {
	var items strings.Builder
	for _, name := range names {
		quoted, _ := yaml.Marshal(name) // a name such as "no" or "123" needs quotes
		items.WriteString("- name: " + strings.TrimSpace(string(quoted)) + w.nextLine(at))
	}
	return items.String()
}
