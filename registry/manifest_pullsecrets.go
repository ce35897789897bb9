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

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

type account struct{ namespace, name string }

// foundPod is a Pod spec, and how to write pull secrets in the style of its text. They go to the
// front, where no comment or nested value can be in the way.
type foundPod struct {
	account account
	secrets []string
	err     error // if none can be added

	at            yamltext.Span
	before, after string
	nextLine      string // empty in flow style
	isPlain       bool   // a new key goes before one that begins its line
}

func (s *scanner) scanPods(text string, object *yamltext.Node) {
	switch s.object.Kind {
	case "ServiceAccount":
		s.accounts[account{s.object.Namespace, s.object.Name}] = secretNames(object)
	case "CustomResourceDefinition":
	default:
		for _, spec := range podSpecs(object, s.object.Kind == "Pod") {
			pod := placeSecrets(text, spec)
			name := cmp.Or(spec.Get("serviceAccountName").Text(), spec.Get("serviceAccount").Text(), "default")
			if pod.account, pod.secrets = (account{s.object.Namespace, name}), secretNames(spec); pod.err != nil {
				pod.err = fmt.Errorf("%s %s: %w", s.object.Kind, s.object.Name, pod.err)
			}
			s.found.pods = append(s.found.pods, pod)
		}
	}
}

// missing returns what [AddPullSecrets] would add, with the ServiceAccounts that are in the manifest.
func (p foundPod) missing(names []string, accounts map[account][]string) (missing []string) {
	if len(names) > 0 && len(p.secrets) == 0 {
		names = slices.Concat(names, accounts[p.account])
	}
	for _, name := range names {
		if !slices.Contains(p.secrets, name) && !slices.Contains(missing, name) {
			missing = append(missing, name)
		}
	}
	return missing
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

func placeSecrets(text string, spec *yamltext.Node) foundPod {
	at := func(offset int) yamltext.Span { return yamltext.Span{Start: offset, End: offset} }
	switch list := spec.Get("imagePullSecrets"); {
	case list == nil && spec.Flow:
		return foundPod{at: at(spec.FirstKey), before: `"imagePullSecrets": [`, after: "], "}
	case list == nil:
		next := nextLine(text, spec.FirstKey)
		return foundPod{at: at(spec.FirstKey), before: "imagePullSecrets:" + next, nextLine: next, isPlain: strings.HasSuffix(text[:spec.FirstKey], next)}
	case list.Is(yamltext.Null) && list.NullSpan() == at(list.Start):
		return foundPod{at: at(list.Start), before: " [", after: "]"}
	case list.Is(yamltext.Null):
		return foundPod{at: list.NullSpan(), before: "[", after: "]"}
	case !list.Is(yamltext.List):
		return foundPod{err: errors.New("imagePullSecrets is not a list")}
	case !list.Flow:
		return foundPod{at: at(list.Start), nextLine: nextLine(text, list.Start)}
	case len(list.Items) > 0:
		return foundPod{at: at(list.Start + len("[")), after: ", "}
	default:
		return foundPod{at: at(list.Start + len("["))}
	}
}

// nextLine begins a new line, indented as far as an offset is.
func nextLine(text string, at int) string {
	before := text[:strings.LastIndexAny(text[:at], "\r\n")+1]
	newline := "\r\n"
	if !strings.HasSuffix(before, newline) {
		newline = cmp.Or(before[max(0, len(before)-1):], "\n")
	}
	return newline + strings.Repeat(" ", utf8.RuneCountInString(text[len(before):at]))
}

func (p foundPod) add(names []string) edit {
	var flow, block []string
	for _, name := range names {
		quoted, _ := yaml.Marshal(name) // a name such as "no" or "123" needs quotes
		flow, block = append(flow, `{"name": "`+name+`"}`), append(block, "- name: "+strings.TrimSpace(string(quoted))+p.nextLine)
	}
	if p.nextLine == "" {
		return edit{p.at, p.before + strings.Join(flow, ", ") + p.after, true}
	}
	return edit{p.at, p.before + strings.Join(block, ""), !p.isPlain}
}
