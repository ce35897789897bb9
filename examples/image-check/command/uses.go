package command

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

type objectKey struct{ kind, namespace, name string }

func (c *checker) keyOf(use registry.ImageUse) objectKey {
	return objectKey{use.Kind, cmp.Or(use.Namespace, c.manifest.Namespace), use.Name}
}

func (c *checker) usesByObject() map[objectKey][]registry.ImageUse {
	uses := map[objectKey][]registry.ImageUse{}
	for _, use := range c.uses {
		uses[c.keyOf(use)] = append(uses[c.keyOf(use)], use)
	}
	return uses
}

// outsideContainers leaves out the images that are checked with the Pod.
func outsideContainers(pod *corev1.PodSpec, uses []registry.ImageUse) []registry.ImageUse {
	inPod := map[string]bool{}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		inPod[container.Image] = true
	}
	for _, container := range pod.EphemeralContainers {
		inPod[container.Image] = true
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			inPod[volume.Image.Reference] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(uses), func(use registry.ImageUse) bool { return inPod[use.Image] })
}

// checkUses asks only whether each image can be pulled, since its command is not known.
func (c *checker) checkUses(ctx context.Context, uses []registry.ImageUse, keyring registry.Keyring) (findings []registry.Finding) {
	images, err := c.private.List(uses)
	if err != nil {
		return []registry.Finding{{Answer: registry.Fails, Reason: err.Error()}}
	}
	for _, image := range images {
		source := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: cmp.Or(image.Destination, image.Image)}}
		pod := corev1.PodSpec{Volumes: []corev1.Volume{{Name: image.Uses[0].Path, VolumeSource: source}}}
		for _, finding := range c.prober.Check(ctx, &pod, c.nodes, keyring) {
			if image.Guess && finding.Answer == registry.Fails {
				finding.Answer, finding.Reason = registry.Unknown, finding.Reason+"; but it may not be an image"
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

// warnOfCustomResources names, by kind, those whose Pods could not be checked, and counts them.
func (c *checker) warnOfCustomResources(call cli.Invocation, uses map[objectKey][]registry.ImageUse) (total int) {
	counts := map[[2]string]int{}
	for _, object := range c.manifest.CustomResources {
		switch {
		case slices.ContainsFunc(c.ignoredKinds, func(kind string) bool { return strings.EqualFold(kind, object.Kind) }):
		case object.HasContainers:
			counts[[2]string{object.Kind, "their containers' commands and platforms are not checked"}]++
		case len(uses[objectKey{object.Kind, object.Namespace, object.Name}]) == 0:
			counts[[2]string{object.Kind, "they name no image, so any Pods that their operator makes are not checked"}]++
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		warn(call, "custom resources of kind %s (%d): %s", key[0], counts[key], key[1])
		total += counts[key]
	}
	return total
}
