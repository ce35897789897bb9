package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

const (
	maxManifestBytes = 64 << 20
	maxListDepth     = 8
)

var (
	topLevelKind  = regexp.MustCompile(`(?m)^kind:`)
	containerList = regexp.MustCompile(`"containers"\s*:\s*\[`)
	syntaxError   = regexp.MustCompile(`(line \d+:|found|did not|mapping) [\w ':,<>-]+$`)
)

// Manifest is what a set of Kubernetes objects says about Pods and their pull secrets.
type Manifest struct {
	// Namespace stands in where an object names none. Set it before reading.
	Namespace string
	Workloads []Workload
	// CustomResources may make Pods too, in ways that only their operators know.
	CustomResources []CustomResource

	secrets  map[string]func() corev1.Secret // by namespace and name, and out of fmt's sight
	accounts map[string]corev1.ServiceAccount
}

// Workload is a Pod, or an object that makes Pods.
type Workload struct {
	Kind, Namespace, Name string
	Pod                   corev1.PodSpec
}

// String reads like "CronJob ci/cleanup".
func (w Workload) String() string {
	return phrase.Printable(w.Kind + " " + path.Join(w.Namespace, w.Name))
}

// CustomResource is an object of a kind that Kubernetes does not define.
type CustomResource struct {
	Kind, Namespace, Name string
	// HasContainers is true if it holds a list of containers, as a Pod template does.
	HasContainers bool
}

// Read adds the objects in up to 64 MiB of YAML or JSON, as kubectl and helm template print
// them: several documents, Lists, comments, and Windows encodings. Unrelated kinds are skipped.
func (m *Manifest) Read(r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxManifestBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxManifestBytes {
		return errors.New("the manifest is larger than 64 MiB")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("the manifest is empty") // as a command that failed leaves it
	}
	if err := yamltext.Parse(string(data), func(*yamltext.Node) error { return nil }); errors.Is(err, yamltext.ErrLimit) {
		return err // the converter below has no such limits
	}
	// The reader finds separators only after \n, and files that were concatenated keep their byte order marks.
	lines := strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))

	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(lines)))
	for number := 1; ; number++ {
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var values []json.RawMessage
		if err == nil {
			values, err = toJSON(text)
		}
		if err == nil {
			err = m.addAll(values, metav1.TypeMeta{}, 0)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// toJSON takes one YAML document, or any number of JSON values in a row.
func toJSON(text []byte) (values []json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); err == nil; {
		rest := bytes.TrimSpace(text[decoder.InputOffset():])
		var value json.RawMessage
		switch err = decoder.Decode(&value); {
		case err == nil:
			values = append(values, value)
		case errors.Is(err, io.EOF):
			return values, nil
		case len(values) > 0 && rest[0] == '{': // as YAML, it would be dropped in silence
			return nil, fmt.Errorf("JSON value %d: %w", len(values)+1, err)
		}
	}
	if len(topLevelKind.FindAllIndex(text, 2)) > 1 {
		return nil, errors.New("it has two kinds: separate objects with ---")
	}
	value, err := sigsyaml.YAMLToJSON(text)
	if err != nil && bytes.Contains(text, []byte("{{")) {
		return nil, errors.New("it looks like a template: render it first, as with helm template")
	} else if err != nil {
		// The parser's other messages quote the document, which may be a Secret.
		return nil, errors.New(cmp.Or(syntaxError.FindString(err.Error()), "not valid YAML") + yamltext.Advice(string(text)))
	}
	return []json.RawMessage{value}, nil
}

func (m *Manifest) addAll(values []json.RawMessage, implied metav1.TypeMeta, depth int) error {
	if depth > maxListDepth {
		return fmt.Errorf("lists nest more than %d deep", maxListDepth)
	}
	for _, value := range values {
		if err := m.add(value, implied, depth); err != nil {
			return err
		}
	}
	return nil
}

// envelope is what every object has, and the fields that hold other objects or a Pod.
type envelope struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct{ Name, GenerateName, Namespace string }
	Items, Spec     json.RawMessage
}

func (m *Manifest) add(value json.RawMessage, implied metav1.TypeMeta, depth int) error {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil { // a bare array, or an empty document
		return m.addAll(items, implied, depth+1)
	}
	object := envelope{TypeMeta: implied}
	if value[0] != '{' {
		return errors.New("it is not a Kubernetes object")
	} else if err := json.Unmarshal(value, &object); err != nil {
		return err
	}
	if kind, isList := strings.CutSuffix(object.Kind, "List"); isList && json.Unmarshal(object.Items, &items) == nil {
		return m.addAll(items, metav1.TypeMeta{APIVersion: object.APIVersion, Kind: kind}, depth+1)
	}
	if object.Spec != nil && (object.Kind == "" || object.APIVersion == "") {
		return errors.New("an object lacks its kind or apiVersion")
	}
	workload := Workload{Kind: object.Kind, Namespace: cmp.Or(object.Metadata.Namespace, m.Namespace), Name: cmp.Or(object.Metadata.Name, object.Metadata.GenerateName)}
	if err := m.addObject(workload, object.GroupVersionKind().GroupKind(), value); err != nil {
		return fmt.Errorf("%s: %w", workload, err)
	}
	return nil
}

func (m *Manifest) addObject(object Workload, kind schema.GroupKind, value json.RawMessage) error {
	var podPath []string
	switch kind.String() {
	case "Secret", "ServiceAccount":
		return m.addCredentials(object, value)
	case "Pod":
		podPath = []string{"spec"}
	case "PodTemplate":
		podPath = []string{"template", "spec"}
	case "Job.batch", "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "ReplicationController":
		podPath = []string{"spec", "template", "spec"}
	case "CronJob.batch":
		podPath = []string{"spec", "jobTemplate", "spec", "template", "spec"}
	default:
		hasContainers := containerList.Match(value)
		switch dotted := strings.Contains(kind.Group, "."); {
		case !dotted && hasContainers && kind.Kind != "ControllerRevision": // a custom resource's group has a dot
			return errors.New("it has containers, but its apiVersion has no such kind")
		case dotted && (hasContainers || !strings.HasSuffix(kind.Group, ".k8s.io")):
			m.CustomResources = append(m.CustomResources, CustomResource{object.Kind, object.Namespace, object.Name, hasContainers})
		}
		return nil
	}
	for _, field := range podPath {
		var fields map[string]json.RawMessage
		if json.Unmarshal(value, &fields) != nil || fields[field] == nil {
			return fmt.Errorf("it has no %s", strings.Join(podPath, "."))
		}
		value = fields[field]
	}
	if err := json.Unmarshal(value, &object.Pod); err != nil {
		return err
	}
	if len(object.Pod.Containers) == 0 {
		return errors.New("it has no containers")
	}
	m.Workloads = append(m.Workloads, object)
	return nil
}

func (m *Manifest) addCredentials(object Workload, value json.RawMessage) error {
	if m.secrets == nil {
		m.secrets, m.accounts = map[string]func() corev1.Secret{}, map[string]corev1.ServiceAccount{}
	}
	key := path.Join(object.Namespace, object.Name)
	if object.Kind == "ServiceAccount" {
		var account corev1.ServiceAccount
		err := json.Unmarshal(value, &account)
		m.accounts[key] = account
		return err
	}
	var secret corev1.Secret
	var typed struct{ Type corev1.SecretType }
	if json.Unmarshal(value, &typed) != nil || (typed.Type != corev1.SecretTypeDockerConfigJson && typed.Type != corev1.SecretTypeDockercfg) {
		return nil //nolint:nilerr // no pull secret, so its faults are not ours to report
	}
	err := json.Unmarshal(value, &secret)
	m.secrets[key] = func() corev1.Secret { return secret }
	return err
}
