package probe

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
)

// platform is normalised as containerd does it.
type platform struct{ os, architecture, variant string }

func (p platform) String() string { return path.Join(p.os, p.architecture, p.variant) }

func platformOf(written v1.Platform) platform {
	// Normalize would take a missing OS from this machine.
	p := platforms.Normalize(platforms.Platform{OS: cmp.Or(written.OS, "linux"), Architecture: written.Architecture, Variant: written.Variant})
	return platform{p.OS, p.Architecture, p.Variant}
}

func (p platform) oci() platforms.Platform {
	return platforms.Platform{OS: p.os, Architecture: p.architecture, Variant: p.variant}
}

// best returns the build that containerd chooses from an index on this platform.
func (p platform) best(builds []build) (chosen build, found bool) {
	node := platforms.Only(p.oci())
	for _, b := range builds {
		if node.Match(b.platform.oci()) && (!found || node.Less(b.platform.oci(), chosen.platform.oci())) {
			chosen, found = b, true
		}
	}
	return chosen, found
}

// platforms returns the platforms to check, never none, and any warning about that choice.
func (s subject) platforms(builds []build) (wanted []platform, warnings []string) {
	for _, node := range s.nodes {
		info := node.Status.NodeInfo
		os, architecture := cmp.Or(node.Labels[corev1.LabelOSStable], info.OperatingSystem), cmp.Or(node.Labels[corev1.LabelArchStable], info.Architecture)
		if p := platformOf(v1.Platform{OS: os, Architecture: architecture}); architecture != "" && !slices.Contains(wanted, p) {
			wanted = append(wanted, p)
		}
	}
	if len(wanted) > 0 {
		slices.SortFunc(wanted, func(a, b platform) int { return cmp.Compare(a.String(), b.String()) })
		return wanted, nil
	}

	os := cmp.Or(s.pod.NodeSelector[corev1.LabelOSStable], "linux")
	if s.pod.OS != nil {
		os = string(s.pod.OS.Name)
	}
	if architecture := s.pod.NodeSelector[corev1.LabelArchStable]; architecture != "" {
		return []platform{platformOf(v1.Platform{OS: os, Architecture: architecture})}, nil
	}
	amd64, arm64 := platform{os, "amd64", ""}, platform{os, "arm64", ""}
	for _, common := range []platform{amd64, arm64} {
		if slices.ContainsFunc(builds, func(b build) bool { return b.platform == common }) {
			wanted = append(wanted, common)
		}
	}
	if slices.Contains(wanted, amd64) {
		return wanted, nil
	}
	if i := slices.IndexFunc(builds, func(b build) bool { return b.platform.os == os }); len(wanted) == 0 {
		if wanted = []platform{amd64}; i >= 0 {
			wanted[0] = builds[i].platform
		}
	}
	return wanted, []string{fmt.Sprintf("%s is built only for %s", s.container.Image, describePlatforms(builds))}
}

func describePlatforms(builds []build) string {
	var names []string
	for _, b := range builds {
		names = append(names, b.platform.String())
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), ", "), "nothing")
}
