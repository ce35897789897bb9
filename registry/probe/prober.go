package probe

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/registry"
)

// Prober checks images. The zero Prober is ready, and safe for concurrent use. It remembers the
// contents of the last few images by digest, so share one, and do not change or copy it after
// its first use.
type Prober struct {
	// Mirrors is the nodes' mirror configuration. Its TLS files are read from this machine.
	Mirrors registry.Mirrors
	// NodeLogins are the nodes' own logins, for a mirror that does not get the Pod's.
	NodeLogins registry.Keyring
	// RootCAs are the authorities to trust. They are the system's if nil.
	RootCAs *x509.CertPool

	// MaxBytes bounds one image's layers, packed and unpacked alike. It is 2 GiB if zero.
	MaxBytes int64
	// MaxEntries bounds one image's files and folders. It is 500,000 if zero.
	MaxEntries int
	// Timeout bounds the check of one container. It is 2 minutes if zero.
	Timeout time.Duration

	once  sync.Once
	trees *lru.Cache
}

// Check returns a finding for each container and image volume of a Pod, and for each platform
// among the nodes, which should be those that can take the Pod.
//
// Without nodes, it checks the platform in the Pod's nodeSelector, or else whichever of
// linux/amd64 and linux/arm64 the image is built for.
func (p *Prober) Check(ctx context.Context, pod *corev1.PodSpec, nodes []corev1.Node, keyring registry.Keyring) []registry.Finding {
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, ephemeral := range pod.EphemeralContainers {
		containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	var findings []registry.Finding
	for _, container := range containers {
		findings = append(findings, p.check(ctx, subject{pod: pod, container: container, nodes: nodes}, keyring)...)
	}
	for _, volume := range pod.Volumes {
		if image := volume.Image; image != nil {
			container := corev1.Container{Name: volume.Name, Image: image.Reference, ImagePullPolicy: image.PullPolicy}
			findings = append(findings, p.check(ctx, subject{pod: pod, container: container, nodes: nodes, volume: true}, keyring)...)
		}
	}
	return findings
}

// subject is one use of an image.
type subject struct {
	pod       *corev1.PodSpec
	container corev1.Container
	nodes     []corev1.Node
	volume    bool // mounted, not run
}

// obstacleError is an error that proves a failure. Any other error leaves the answer unknown.
type obstacleError struct{ error }

func obstaclef(format string, args ...any) error { return obstacleError{fmt.Errorf(format, args...)} }

func isObstacle(err error) bool { return errors.As(err, new(obstacleError)) }

func (s subject) finding(on platform, success string, err error, warnings ...string) registry.Finding {
	finding := registry.Finding{Container: s.container.Name, Image: s.container.Image, Platform: on.String(), Answer: registry.Passes, Reason: success}
	if err != nil {
		finding.Answer, finding.Reason = registry.Unknown, err.Error()
	}
	if isObstacle(err) {
		finding.Answer = registry.Fails
	}
	// Images and registries supply parts of these.
	finding.Reason = phrase.Printable(finding.Reason)
	for _, warning := range warnings {
		finding.Warnings = append(finding.Warnings, phrase.Printable(warning))
	}
	return finding
}

func (p *Prober) check(ctx context.Context, s subject, keyring registry.Keyring) []registry.Finding {
	timeout := cmp.Or(p.Timeout, 2*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the check took longer than %s", timeout))
	defer cancel()

	image := s.container.Image
	endpoints, err := p.Mirrors.Endpoints(image)
	if err != nil {
		return []registry.Finding{s.finding(platform{}, "", obstacleError{err})}
	}
	var warnings []string
	if followsLatest(image) {
		warnings = append(warnings, image+" follows the tag latest, which can change or vanish: pin a version")
	}
	if s.container.ImagePullPolicy == corev1.PullNever {
		err := fmt.Errorf("%s is never pulled, and what the nodes hold cannot be checked", image)
		return []registry.Finding{s.finding(platform{}, "", err, warnings...)}
	}

	source, err := p.locate(ctx, image, endpoints, keyring.For(image))
	if err != nil {
		return []registry.Finding{s.finding(platform{}, "", s.unlessPreloaded(err), warnings...)}
	}
	defer source.close()
	if s.volume {
		return []registry.Finding{s.finding(platform{}, image+" exists", nil, warnings...)}
	}
	builds, err := source.builds(ctx, source.top, 0)
	if err != nil {
		return []registry.Finding{s.finding(platform{}, "", fmt.Errorf("read %s: %w", image, err), warnings...)}
	}

	var findings []registry.Finding
	wanted, notes := s.platforms(builds)
	for _, on := range wanted {
		chosen, found := on.best(builds)
		warnings := slices.Concat(warnings, notes)
		switch {
		case !found && source.top.Config != nil && builds[0].platform.os == on.os:
			// containerd compares platforms only within an index, so the program itself decides.
			chosen = builds[0]
			warnings = append(warnings, fmt.Sprintf("%s is labelled %s, but %s nodes get it too", image, chosen.platform, on))
		case !found:
			err := obstaclef("%s has no manifest for %s; it is built for %s", image, on, describePlatforms(builds))
			findings = append(findings, s.finding(on, "", err, warnings...))
			continue
		case chosen.platform.architecture != on.architecture:
			warnings = append(warnings, fmt.Sprintf("%s nodes get the %s build, which needs 32-bit support", on, chosen.platform))
		}
		success, err := p.checkCommand(ctx, s, source, chosen, on)
		findings = append(findings, s.finding(on, success, err, warnings...))
	}
	return findings
}

// unlessPreloaded withdraws a failure to pull if a node may not have to pull.
func (s subject) unlessPreloaded(err error) error {
	image := s.container.Image
	if !isObstacle(err) || s.container.ImagePullPolicy == corev1.PullAlways {
		return err
	}
	for _, node := range s.nodes {
		for _, held := range node.Status.Images {
			if slices.ContainsFunc(held.Names, func(name string) bool { return sameImage(name, image) }) {
				return fmt.Errorf("%s; but node %s holds a copy", err.Error(), node.Name)
			}
		}
	}
	return err
}

func followsLatest(image string) bool {
	name, err := reference.ParseDockerRef(image)
	return err == nil && strings.HasSuffix(name.String(), ":latest")
}

func sameImage(a, b string) bool {
	first, errA := reference.ParseDockerRef(a)
	second, errB := reference.ParseDockerRef(b)
	return errA == nil && errB == nil && first.String() == second.String()
}
