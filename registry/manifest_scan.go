package registry

import (
	"cmp"
	"fmt"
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
	// These hold prose, or what must stay as it is to match something else or record the past.
	skippedKeys = []string{
		"description", "message", "labels", "matchLabels", "matchExpressions", "nodeSelector", "managedFields",
		"kubectl.kubernetes.io/last-applied-configuration", "imagePullSecrets", "apiVersion",
	}
	// Under these, "image" is a disk.
	diskKeys = []string{"rbd", "volumeAttributes"}
)

// foundImage is a use, and the bytes that hold the beginning of its name.
type foundImage struct {
	ImageUse
	span yamltext.Span
	// rest is the end of the name that other keys hold.
	rest string
	// copies is in how many places aliases put those bytes.
	copies int
}

// scanner walks one manifest.
type scanner struct {
	images   []foundImage
	warnings []string
	err      error

	object ImageUse
	path   []string
}

func scan(text string) (*scanner, error) {
	s := new(scanner)
	err := yamltext.EachObject(text, func(of metav1.TypeMeta, object *yamltext.Node) error {
		metadata := object.Get("metadata")
		s.object = ImageUse{Kind: of.Kind, Namespace: metadata.Get("namespace").Text(), Name: cmp.Or(metadata.Get("name").Text(), metadata.Get("generateName").Text())}
		s.scanObject(of.Kind, object)
		return s.err
	})
	slices.SortStableFunc(s.images, func(a, b foundImage) int { return cmp.Compare(a.span.Start, b.span.Start) })
	return s, err
}

func (s *scanner) scanObject(kind string, object *yamltext.Node) {
	switch {
	case kind == "Secret", kind == "" && object.Get("Pulled") != nil: // helm prints the latter for a chart from a registry
	case kind == "CustomResourceDefinition":
		s.scanSchema(object, "")
	case kind == "":
		s.scanMap(object, "", unrelated)
	default:
		for _, field := range object.Fields {
			switch {
			case kind == "ConfigMap" && field.Key == "data":
				s.within(field.Key, func() { s.scanSettings(field.Value, object.Get("metadata").Get("name").Text()) })
			case field.Key != "status":
				s.scanField(field, keyHint(field.Key))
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
				s.scanValue(field.Value, property, min(keyHint(property), named))
			} else {
				s.scanSchema(field.Value, field.Key)
			}
		})
	}
}

func (s *scanner) scanSettings(data *yamltext.Node, configMap string) {
	parts := s.scanSplit(data, "", unrelated)
	for _, field := range data.Fields {
		if !parts[field.Value] {
			s.scanField(field, inherit(settingHint(field.Key), keyHint(configMap)))
		}
	}
}

// inherit gives a key the benefit of being inside something that is named for images.
func inherit(own, parent hint) hint {
	if parent >= related && own != sensitive {
		return max(own, related)
	}
	return own
}

func (s *scanner) scanField(field yamltext.Field, by hint) {
	if !slices.Contains(skippedKeys, field.Key) && !slices.Contains(diskKeys, field.Key) {
		s.within(field.Key, func() { s.scanValue(field.Value, field.Key, by) })
	}
}

func (s *scanner) scanValue(node *yamltext.Node, key string, by hint) {
	switch node.Kind {
	case yamltext.String:
		s.scanString(node, by)
	case yamltext.Map:
		s.scanMap(node, key, by)
	case yamltext.List:
		var previous string
		for i, item := range node.Items {
			itemHint := by
			if isFlag(previous) {
				itemHint = settingHint(previous)
			}
			s.within(index(i), func() { s.scanValue(item, key, itemHint) })
			previous = item.Text()
		}
	default:
	}
}

func (s *scanner) scanMap(node *yamltext.Node, key string, by hint) {
	if node.Get("kind").Text() == "Secret" {
		return
	}
	isContainer := slices.Contains(containerLists, key)
	var parts map[*yamltext.Node]bool
	if !isContainer {
		parts = s.scanSplit(node, key, by)
	}
	for _, field := range node.Fields {
		switch {
		case parts[field.Value]:
		case field.Value.Is(yamltext.String) && (isContainer && field.Key == "image" || key == "image" && field.Key == "reference"):
			s.within(field.Key, func() { s.scanPodImage(field.Value) })
		case field.Key == "value" && node.Get("name").Is(yamltext.String):
			s.scanField(field, inherit(settingHint(node.Get("name").Text()), by))
		case field.Key == "default" && node.Get("name").Is(yamltext.String): // a parameter
			s.scanField(field, inherit(keyHint(node.Get("name").Text()), by))
		case key == "env":
			s.scanField(field, settingHint(field.Key))
		case field.Value.Is(yamltext.String):
			s.scanField(field, inherit(keyHint(field.Key), by))
		default:
			s.scanField(field, inherit(keyHint(field.Key), pluralOnly(key, by)))
		}
	}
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
	if _, err := parseImage(image); err == nil {
		s.add(node, strings.Index(node.Text(), image), image, "", certain)
	} else if image != "" {
		s.warnNotAnImage()
	}
}

func (s *scanner) warnNotAnImage() {
	s.warnings = append(s.warnings, s.here().String()+" is skipped: its value is not a valid image name")
}

// add records an image whose name is head, found at an offset in a string, and then rest.
func (s *scanner) add(node *yamltext.Node, at int, head, rest string, how certainty) {
	if how == noImage {
		return
	}
	use := s.here()
	use.Image, use.Guess = head+rest, how == guess
	span, found := node.Span(at, at+len(head))
	if !found {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: the value is written in a way that cannot be followed: put it in plain quotes", use))
	}
	s.images = append(s.images, foundImage{ImageUse: use, span: span, rest: rest, copies: node.Uses()})
}

func (s *scanner) within(step string, do func()) {
	s.path = append(s.path, step)
	do()
	s.path = s.path[:len(s.path)-1]
}

func (s *scanner) here() ImageUse {
	var path strings.Builder
	for _, step := range s.path {
		if path.Len()+len(step) > maxPathBytes {
			path.WriteString("...")
			break
		}
		if path.Len() > 0 && !strings.HasPrefix(step, "[") {
			path.WriteByte('.')
		}
		path.WriteString(step)
	}
	use := s.object
	use.Path = path.String()
	return use
}

func index(i int) string { return "[" + strconv.Itoa(i) + "]" }
