package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/yamltext"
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
	text, err := yamltext.Read(r)
	if err != nil {
		return err
	}
	if strings.Trim(text, " \t\r\n\uFEFF") == "" {
		return errors.New("the manifest is empty") // as a command that failed leaves it
	}
	return yamltext.EachObject(text, func(kind metav1.TypeMeta, object *yamltext.Node) error {
		if object.Get("spec") != nil && (kind.Kind == "" || kind.APIVersion == "") {
			return errors.New("an object lacks its kind or apiVersion")
		}
		metadata := object.Get("metadata")
		workload := Workload{
			Kind: kind.Kind, Namespace: cmp.Or(metadata.Get("namespace").Text(), m.Namespace),
			Name: cmp.Or(metadata.Get("name").Text(), metadata.Get("generateName").Text()),
		}
		if err := m.addObject(workload, kind.GroupVersionKind().GroupKind(), object); err != nil {
			return fmt.Errorf("%s: %w", workload, err)
		}
		return nil
	})
}

func holdsContainers(value *yamltext.Node) bool {
	return value.Get("containers").Is(yamltext.List) || slices.ContainsFunc(value.Items, holdsContainers) ||
		slices.ContainsFunc(value.Fields, func(field yamltext.Field) bool { return holdsContainers(field.Value) })
}

func (m *Manifest) addObject(object Workload, kind schema.GroupKind, value *yamltext.Node) error {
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
		hasContainers := holdsContainers(value)
		switch dotted := strings.Contains(kind.Group, "."); {
		case !dotted && hasContainers && kind.Kind != "ControllerRevision": // a custom resource's group has a dot
			return errors.New("it has containers, but its apiVersion has no such kind")
		case dotted && (hasContainers || !strings.HasSuffix(kind.Group, ".k8s.io")):
			m.CustomResources = append(m.CustomResources, CustomResource{object.Kind, object.Namespace, object.Name, hasContainers})
		}
		return nil
	}
	for _, field := range podPath {
		if value = value.Get(field); value == nil {
			return fmt.Errorf("it has no %s", strings.Join(podPath, "."))
		}
	}
	if err := yamltext.Decode(value, &object.Pod); err != nil {
		return err
	}
	if len(object.Pod.Containers) == 0 {
		return errors.New("it has no containers")
	}
	m.Workloads = append(m.Workloads, object)
	return nil
}

func (m *Manifest) addCredentials(object Workload, value *yamltext.Node) error {
	if m.secrets == nil {
		m.secrets, m.accounts = map[string]func() corev1.Secret{}, map[string]corev1.ServiceAccount{}
	}
	key := path.Join(object.Namespace, object.Name)
	if object.Kind == "ServiceAccount" {
		var account corev1.ServiceAccount
		err := yamltext.Decode(value, &account)
		m.accounts[key] = account
		return err
	}
	if kind := corev1.SecretType(value.Get("type").Text()); kind != corev1.SecretTypeDockerConfigJson && kind != corev1.SecretTypeDockercfg {
		return nil // no pull secret, so its faults are not ours to report
	}
	var secret corev1.Secret
	err := yamltext.Decode(value, &secret)
	m.secrets[key] = func() corev1.Secret { return secret }
	return err
}
