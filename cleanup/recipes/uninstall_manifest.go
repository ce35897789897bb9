package recipes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// Manifest is what an [Uninstall] knows of the objects that were installed. The zero value is empty.
type Manifest struct{ members []member }

// member has the fields of a manifest's object that its removal depends on.
type member struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
		// Labels and Annotations have only keep marks, and the signs of what has applied the object.
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	// Spec is a CRD's or a workload's.
	Spec struct {
		Names struct {
			Kind string `json:"kind"`
		} `json:"names,omitzero"`
		Conversion struct {
			Strategy string `json:"strategy"`
		} `json:"conversion,omitzero"`
		Selector struct {
			MatchLabels map[string]string `json:"matchLabels"`
		} `json:"selector,omitzero"`
		Template struct {
			Spec struct {
				Containers []program `json:"containers"`
			} `json:"spec"`
		} `json:"template,omitzero"`
		VolumeClaimTemplates []claimTemplate `json:"volumeClaimTemplates,omitempty"`
	} `json:"spec,omitzero"`
}

// program is a container, with only the last word of its image's name and of its executable's path.
type program struct {
	Image   string   `json:"image"`
	Command []string `json:"command,omitempty"`
}

type claimTemplate struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

// Add reads YAML or JSON of up to 64 MiB, with any number of documents and Lists.
func (m *Manifest) Add(input io.Reader) error {
	text, err := yamltext.Read(input)
	if err != nil {
		return err
	}
	return yamltext.EachObject(text, func(of metav1.TypeMeta, object *yamltext.Node) error {
		next, metadata := member{APIVersion: of.APIVersion, Kind: of.Kind}, object.Get("metadata")
		next.Metadata.Name, next.Metadata.Namespace = metadata.Get("name").Text(), metadata.Get("namespace").Text()
		matters := func(key, value string) bool { return cleanup.IsKeepMark(key, value) || managed.TellsOfDeployer(key) }
		next.Metadata.Labels, next.Metadata.Annotations = textsOf(metadata.Get("labels"), matters), textsOf(metadata.Get("annotations"), matters)
		if spec := object.Get("spec"); next.builtIn() == cleanup.CustomResourceDefinitions {
			next.Spec.Names.Kind = spec.Get("names").Get("kind").Text()
			next.Spec.Conversion.Strategy = spec.Get("conversion").Get("strategy").Text()
		} else if isWorkload(next.builtIn()) {
			next.readWorkload(spec)
		}
		if err := next.validate(); err != nil {
			return err
		}
		m.members = append(m.members, next)
		return nil
	})
}

func (m *member) readWorkload(spec *yamltext.Node) {
	m.Spec.Selector.MatchLabels = textsOf(spec.Get("selector").Get("matchLabels"), func(string, string) bool { return true })
	for _, container := range spec.Get("template").Get("spec").Get("containers").Elements() {
		next := program{Image: programName(container.Get("image").Text())}
		if command := container.Get("command").Elements(); len(command) > 0 {
			next.Command = []string{programName(command[0].Text())}
		}
		m.Spec.Template.Spec.Containers = append(m.Spec.Template.Spec.Containers, next)
	}
	for _, template := range spec.Get("volumeClaimTemplates").Elements() {
		var next claimTemplate
		next.Metadata.Name = template.Get("metadata").Get("name").Text()
		m.Spec.VolumeClaimTemplates = append(m.Spec.VolumeClaimTemplates, next)
	}
}

func programName(path string) string {
	path, _, _ = strings.Cut(path, " ")
	name := path[strings.LastIndex(path, "/")+1:]
	return name[:strings.IndexAny(name+":", ":@")]
}

// textsOf returns the wanted fields of a map, or nil if there are none.
func textsOf(node *yamltext.Node, wanted func(key, value string) bool) (texts map[string]string) {
	for _, field := range cmp.Or(node, &yamltext.Node{}).Fields {
		if wanted(field.Key, field.Value.Text()) {
			if texts == nil {
				texts = map[string]string{}
			}
			texts[field.Key] = field.Value.Text()
		}
	}
	return texts
}

func (m member) object() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: m.Metadata.Name, Labels: m.Metadata.Labels, Annotations: m.Metadata.Annotations}}
}

// Outline is a manifest with the same effect that has only kinds, names, selectors and a few marks, and so no secret.
func (m Manifest) Outline() []byte {
	outline, _ := json.Marshal(m.members) // it holds only strings
	return outline
}

func (m member) validate() error {
	name := m.Metadata.Name
	if _, err := schema.ParseGroupVersion(m.APIVersion); err != nil || m.APIVersion == "" || m.Kind == "" {
		return errors.New("an object has no apiVersion and kind")
	}
	if strings.TrimSpace(name) == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
		return fmt.Errorf("a %.64s has no usable metadata.name, so it cannot be found", m.Kind)
	}
	kind := m.groupKind()
	if _, err := kubeapi.ParseName(kind.String()); err != nil || strings.Contains(m.Kind, ".") || (kind.Group == "" && m.builtIn() == "") {
		return fmt.Errorf("%.64q of %.64q is not a kind", m.Kind, m.APIVersion)
	}
	return nil
}

// groupKind follows the kinds that have left the group "extensions".
func (m member) groupKind() schema.GroupKind {
	if known := m.known(); known != nil {
		return schema.GroupKind{Group: known.Group, Kind: known.Kind}
	}
	return schema.FromAPIVersionAndKind(m.APIVersion, m.Kind).GroupKind()
}

func (m member) known() *kubeapi.Resource {
	group := schema.FromAPIVersionAndKind(m.APIVersion, m.Kind).Group
	for _, resource := range kubeapi.BuiltIns() {
		if resource.Kind == m.Kind && (resource.Group == group || group == "extensions") {
			return resource
		}
	}
	return nil
}

// builtIn is empty for any other resource.
func (m member) builtIn() cleanup.Resource {
	if known := m.known(); known != nil {
		return cleanup.Resource(known.String())
	}
	return ""
}
