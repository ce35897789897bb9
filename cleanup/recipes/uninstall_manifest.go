package recipes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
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
	} `json:"metadata"`
	// Spec is a CRD's.
	Spec struct {
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Conversion struct {
			Strategy string `json:"strategy"`
		} `json:"conversion,omitzero"`
	} `json:"spec,omitzero"`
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
		if next.builtIn() == cleanup.CustomResourceDefinitions {
			next.Spec.Names.Kind = object.Get("spec").Get("names").Get("kind").Text()
			next.Spec.Conversion.Strategy = object.Get("spec").Get("conversion").Get("strategy").Text()
		}
		if err := next.validate(); err != nil {
			return err
		}
		m.members = append(m.members, next)
		return nil
	})
}

// Outline is a manifest with the same effect that has only kinds and names, and so no secret.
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

// inventory indexes a manifest.
type inventory struct {
	// namespaces has where each kind and name is, which may be nowhere.
	namespaces map[kindAndName][]string
	// names has the members of each resource.
	names map[cleanup.Resource][]string
	// defined has the CRD of each kind that the manifest defines.
	defined map[schema.GroupKind]member
	// homeless are the members without a namespace, if no default was given.
	homeless []member
	// release is the Helm release that an object must carry, if any.
	release types.NamespacedName
}

type kindAndName struct {
	kind schema.GroupKind
	name string
}

func (m Manifest) index(defaultNamespace string) *inventory {
	in := &inventory{namespaces: map[kindAndName][]string{}, names: map[cleanup.Resource][]string{}, defined: map[schema.GroupKind]member{}}
	for _, crd := range m.members {
		if _, group, _ := strings.Cut(crd.Metadata.Name, "."); crd.builtIn() == cleanup.CustomResourceDefinitions {
			in.defined[schema.GroupKind{Group: group, Kind: crd.Spec.Names.Kind}] = crd
		}
	}
	for _, object := range m.members {
		key, namespace := kindAndName{object.groupKind(), object.Metadata.Name}, cmp.Or(object.Metadata.Namespace, defaultNamespace)
		resource := cmp.Or(object.builtIn(), cleanup.Resource(in.defined[key.kind].Metadata.Name), cleanup.Resource(key.kind.String()))
		in.namespaces[key], in.names[resource] = append(in.namespaces[key], namespace), append(in.names[resource], key.name)
		if namespace == "" {
			in.homeless = append(in.homeless, object)
		}
	}
	return in
}

// has ignores the namespace that a manifest gives a cluster-scoped object, as the server does.
func (in *inventory) has(ref cleanup.Ref) bool {
	namespaces := in.namespaces[kindAndName{kindOf(ref), ref.Name}]
	return len(namespaces) > 0 && (ref.Namespace == "" || slices.Contains(namespaces, ref.Namespace))
}

func kindOf(ref cleanup.Ref) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

func (in *inventory) owns(item cleanup.Item) bool {
	annotations := item.Object().GetAnnotations()
	carried := types.NamespacedName{Namespace: annotations["meta.helm.sh/release-namespace"], Name: annotations["meta.helm.sh/release-name"]}
	return in.has(item.Ref()) && (in.release.Name == "" || in.release == carried)
}
