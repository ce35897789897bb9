package registry

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// A longer path is cut short, so that long keys cannot multiply the size of the result.
const maxPathBytes = 500

var (
	containerLists = []string{"containers", "initContainers", "ephemeralContainers"}
	containerWords = strings.Fields("container containers step steps sidecars script")
	// These hold prose, or what must stay as it is to match something else or record the past.
	skippedKeys = []string{
		"description", "message", "labels", "matchLabels", "matchExpressions", "nodeSelector", "managedFields",
		"kubectl.kubernetes.io/last-applied-configuration", "imagePullSecrets", "apiVersion",
	}
	// Under these, "image" is a disk.
	diskKeys = []string{"rbd", "volumeAttributes"}
)

// scanner walks one manifest.
type scanner struct {
	corrections
	matched  map[glob]bool
	accounts map[account][]string
	warnings []string

	found   document
	hubs    []foundImage
	err     error
	object  ImageUse
	objects int // how many there were
	// These lead to the current value: the steps of its path, its keys, variables and flags, and the
	// collections around it.
	path, names []string
	scopes      []scope
}

func newScanner(c corrections) *scanner {
	return &scanner{corrections: c, matched: map[glob]bool{}, accounts: map[account][]string{}}
}

func (s *scanner) scan(text yamltext.Document) (document, error) {
	s.found, s.hubs = document{}, nil
	err := text.EachObject(func(of metav1.TypeMeta, object *yamltext.Node) error {
		metadata := object.Get("metadata")
		s.object = ImageUse{Kind: of.Kind, Namespace: metadata.Get("namespace").Text(), Name: cmp.Or(metadata.Get("name").Text(), metadata.Get("generateName").Text())}
		s.objects++
		s.scanObject(of.Kind, object)
		s.scanPods(text.Text, object)
		return s.err
	})
	s.found.settle(text)
	s.warnOfLoneHubs()
	return s.found, err
}

func (s *scanner) scanObject(kind string, object *yamltext.Node) {
	switch {
	case kind == "Secret", kind == "" && object.Get("Pulled") != nil: // helm prints the latter for a chart from a registry
	case kind == "CustomResourceDefinition":
		s.scopes = append(s.scopes, scope{hasVersion: true}) // an object may bring one
		s.scanSchema(object, "")
		s.scopes = s.scopes[:len(s.scopes)-1]
	case kind == "":
		s.scanMap(object, "", unrelated)
	default:
		for _, field := range object.Fields {
			switch {
			case kind == "ConfigMap" && field.Key == "data":
				s.within(field.Key, func() { s.scanSettings(field.Value, object.Get("metadata").Get("name").Text()) })
			case field.Key != "status":
				s.scanField(field, field.Key, unrelated)
			}
		}
	}
}

// scanSchema looks only at defaults: all else in a CRD describes images without naming one.
func (s *scanner) scanSchema(node *yamltext.Node, property string) {
	for i, item := range node.Items {
		s.within(index(i), func() { s.scanSchema(item, "") })
	}
	for _, field := range node.Fields {
		s.within(field.Key, func() {
			if field.Key == "default" && property != "properties" {
				s.under(property, func() { s.scanValue(field.Value, property, keyHint(property)) })
			} else {
				s.scanSchema(field.Value, field.Key)
			}
		})
	}
}

func (s *scanner) scanSettings(data *yamltext.Node, configMap string) {
	defer s.enter(data)()
	s.scanSplit(data, "", unrelated)
	for _, field := range data.Fields {
		s.scanField(field, field.Key, keyHint(configMap))
	}
}

// inherit gives a key the benefit of being inside something that is named for images.
func inherit(own, parent hint) hint {
	if parent >= related && own != sensitive {
		return max(own, related)
	}
	return own
}

// scanField scans a value that goes by a name: its key, or that of the variable that it sets.
func (s *scanner) scanField(field yamltext.Field, name string, parent hint) {
	if !slices.Contains(skippedKeys, field.Key) && !slices.Contains(diskKeys, field.Key) {
		s.within(field.Key, func() {
			s.under(name, func() { s.scanValue(field.Value, field.Key, inherit(keyHint(name), parent)) })
		})
	}
}

func (s *scanner) scanValue(node *yamltext.Node, key string, by hint) {
	switch node.Kind {
	case yamltext.String:
		if !slices.ContainsFunc(s.scopes[max(0, len(s.scopes)-2):], func(in scope) bool { return in.taken[node] }) {
			s.scanString(node, by)
		}
	case yamltext.Map:
		s.scanMap(node, key, by)
	case yamltext.List:
		s.scanList(node, key, by)
	default:
	}
}

func (s *scanner) scanList(node *yamltext.Node, key string, by hint) {
	defer s.enter(node)()
	s.scanSplit(node, key, unrelated)
	var previous string
	for i, item := range node.Items {
		s.within(index(i), func() {
			if isFlag(previous) && !strings.HasPrefix(item.Text(), "-") {
				s.under(previous, func() { s.scanValue(item, key, keyHint(previous)) })
			} else {
				s.scanValue(item, key, by)
			}
		})
		previous = item.Text()
	}
}

func (s *scanner) scanMap(node *yamltext.Node, key string, by hint) {
	if node.Get("kind").Text() == "Secret" {
		return
	}
	defer s.enter(node)()
	isContainer, name := s.isContainer(node, key), node.Get("name")
	if isContainer {
		delete(s.scopes[len(s.scopes)-1].images, "") // its own image is whole
	}
	s.scanSplit(node, key, by)
	for _, field := range node.Fields {
		switch isString := field.Value.Is(yamltext.String); {
		case isString && (isContainer && field.Key == "image" || key == "image" && field.Key == "reference"):
			s.within(field.Key, func() { s.scanPodImage(field.Value) })
		case (field.Key == "value" || field.Key == "default") && name.Is(yamltext.String): // a variable or a parameter
			s.scanField(field, name.Text(), by)
		case isString:
			s.scanField(field, field.Key, by)
		default:
			s.scanField(field, field.Key, pluralOnly(key, by))
		}
	}
}

// isContainer recognises a map whose image goes to the kubelet as it is: a Pod's container, or the
// like in a custom resource, unless other keys may complete the name.
func (s *scanner) isContainer(node *yamltext.Node, key string) bool {
	if !node.Get("image").Is(yamltext.String) {
		return false
	}
	own := s.scopes[len(s.scopes)-1].images[""]
	if own["tag"] != nil || own["version"] != nil || own["digest"] != nil || own["registry"] != nil || own["repository"] != nil {
		return slices.Contains(containerLists, key) && hasHost(own["image"].text()) && hasVersion(own["image"].text())
	}
	if slices.Contains(containerLists, key) {
		return true
	}
	prefix, _ := s.sharedPrefix()
	runs := node.Get("name") != nil && cmp.Or(node.Get("command"), node.Get("args"), node.Get("script")) != nil
	return prefix == nil && (runs || hasAny(wordsOf(key), containerWords))
}

// pluralOnly passes a hint on to the collections under "images", but not to those under "image".
func pluralOnly(key string, by hint) hint {
	if strings.HasSuffix(strings.ToLower(key), "images") {
		return by
	}
	return unrelated
}

// scanPodImage takes any valid name, since the kubelet will.
func (s *scanner) scanPodImage(node *yamltext.Node) {
	image := strings.TrimSpace(node.Text())
	switch _, err := parseImage(image); {
	case image == "", slices.Contains(injectedWords, image):
	case err != nil:
		s.warnNotAnImage()
	default:
		s.add(node, strings.Index(node.Text(), image), image, certain)
	}
}

func (s *scanner) warnNotAnImage() {
	warning := s.here().String() + " is skipped: its value is not a valid image name"
	if len(s.warnings) == 0 || s.warnings[len(s.warnings)-1] != warning {
		s.warnings = append(s.warnings, warning)
	}
}

func (s *scanner) under(name string, do func()) {
	s.names = append(s.names, name)
	do()
	s.names = s.names[:len(s.names)-1]
}

func (s *scanner) within(step string, do func()) {
	s.path = append(s.path, step)
	do()
	s.path = s.path[:len(s.path)-1]
}

func (s *scanner) here() ImageUse {
	use := s.object
	use.Path = joinPath(s.path)
	return use
}

func joinPath(steps []string) string {
	var path strings.Builder
	for _, step := range steps {
		if path.Len()+len(step) > maxPathBytes {
			path.WriteString("...")
			break
		}
		if path.Len() > 0 && !strings.HasPrefix(step, "[") {
			path.WriteByte('.')
		}
		path.WriteString(step)
	}
	return path.String()
}

func index(i int) string { return "[" + strconv.Itoa(i) + "]" }
