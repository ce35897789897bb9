package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Layout says where a private registry keeps its copy of an image. The zero Layout is [Replace].
type Layout string

const (
	// Replace swaps the host: quay.io/a/x becomes REG/a/x, and busybox REG/library/busybox.
	Replace Layout = "replace"
	// KeepHost moves the host into the path: quay.io/a/x becomes REG/quay.io/a/x.
	KeepHost Layout = "keep-host"
	// Rancher drops Docker Hub's host, in any of its forms, and keeps any other in the path.
	// A bare name gains "rancher/": shell becomes REG/rancher/shell.
	Rancher Layout = "rancher"
)

// Private is a registry that holds copies of images. The zero value is none, and changes no name.
type Private struct {
	// Address is a host with an optional port and path, such as "harbor.example/mirror".
	// A scheme and a trailing slash are ignored.
	Address string
	Layout  Layout
	// PullSecrets says where the registry's credentials are kept, which may be another cluster.
	// Pass them through [Private.PullSecret] into a [Keyring].
	PullSecrets []types.NamespacedName
}

// Or returns p, or the fallback if p has no address, as in cluster.Or(global). Pull secrets go
// with their registry and are never inherited.
func (p Private) Or(fallback Private) Private {
	if strings.TrimSpace(p.Address) == "" {
		return fallback
	}
	return p
}

// Validate checks the address and the layout.
func (p Private) Validate() error {
	_, err := p.prefix()
	return err
}

// prefix returns what the names in this registry begin with, or "" for no registry.
func (p Private) prefix() (string, error) {
	if !slices.Contains([]Layout{"", Replace, KeepHost, Rancher}, p.Layout) {
		return "", fmt.Errorf("unknown layout %q: want %s, %s or %s", p.Layout, Replace, KeepHost, Rancher)
	}
	address := strings.TrimSpace(p.Address)
	if address == "" {
		return "", nil
	}
	if strings.Contains(address, "@") {
		return "", errors.New("a registry address cannot hold a login or a digest")
	}
	if scheme, rest, _ := strings.Cut(address, "://"); strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http") {
		address = rest
	}
	address = strings.TrimRight(address, "/")

	const sample = "a/b"
	name, err := parseImage(address + "/" + sample)
	if err != nil {
		return "", fmt.Errorf("%q is not a registry address: want HOST[:PORT][/PATH], with the path in lower case", p.Address)
	}
	if host, _, _ := strings.Cut(address, "/"); host != name.host && host != dockerHubIndex {
		return "", fmt.Errorf("registry %q would be read as a Docker Hub namespace: its host needs a dot or a port", p.Address)
	}
	return strings.TrimSuffix(name.repository(), sample), nil
}

// Resolve returns the image's name in this registry, with its tag and digest. An image that is
// there already is returned as it is, so resolving twice equals resolving once.
func (p Private) Resolve(image string) (string, error) {
	prefix, err := p.prefix()
	if err != nil {
		return "", err
	}
	name, err := parseImage(image)
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(name.repository(), prefix) {
		return image, nil
	}
	resolved := prefix + p.Layout.path(image, name) + name.version()
	if _, err := parseImage(resolved); err != nil {
		return "", fmt.Errorf("%s has no name in this registry under the %s layout: %w", image, p.Layout.orDefault(), err)
	}
	return resolved, nil
}

func (l Layout) orDefault() Layout {
	if l == "" {
		return Replace
	}
	return l
}

func (l Layout) path(written string, name imageName) string {
	onHub := name.host == dockerHub || name.host == dockerHubAPI
	switch {
	case l.orDefault() == Replace:
		return name.path
	case l == KeepHost || !onHub:
		return name.repository()
	case !strings.Contains(name.path, "/"):
		return "rancher/" + name.path
	case !strings.Contains(written, name.path): // "library/" was implied
		return "rancher/" + strings.TrimPrefix(name.path, "library/")
	}
	return name.path
}

// Apply resolves every image of a Pod: its init, regular and ephemeral containers and its image
// volumes. On an error the Pod is unchanged. It adds no pull secrets; see [AddPullSecrets].
func (p Private) Apply(pod *corev1.PodSpec) error {
	if err := p.Validate(); err != nil {
		return err
	}
	var images []*string
	for i := range pod.InitContainers {
		images = append(images, &pod.InitContainers[i].Image)
	}
	for i := range pod.Containers {
		images = append(images, &pod.Containers[i].Image)
	}
	for i := range pod.EphemeralContainers {
		images = append(images, &pod.EphemeralContainers[i].Image)
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			images = append(images, &volume.Image.Reference)
		}
	}

	resolved := make([]string, len(images))
	for i, image := range images {
		var err error
		if resolved[i], err = p.Resolve(*image); err != nil {
			return err
		}
	}
	for i, image := range images {
		*image = resolved[i]
	}
	return nil
}

// AddPullSecrets adds secrets to a Pod, each once. Kubernetes gives a Pod its ServiceAccount's
// secrets only while it lists none itself, so those are added too. The account may be nil.
func AddPullSecrets(pod *corev1.PodSpec, account *corev1.ServiceAccount, names ...string) {
	if len(names) == 0 {
		return
	}
	var added []corev1.LocalObjectReference
	for _, name := range names {
		added = append(added, corev1.LocalObjectReference{Name: name})
	}
	if account != nil && len(pod.ImagePullSecrets) == 0 {
		added = append(added, account.ImagePullSecrets...)
	}
	for _, secret := range added {
		if !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
}
