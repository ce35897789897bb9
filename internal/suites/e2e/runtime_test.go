//go:build e2e && linux

package e2e

import (
	"debug/elf"
	"os"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/tools/images"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

type layer = []images.File

// runtimeCase is an image whose command exits 0 if it can be started at all.
type runtimeCase struct {
	name    string
	starts  bool
	command string
	config  v1.Config
	layers  []layer
	// foreign builds the image for another CPU, and indexed publishes it in an index.
	foreign, indexed bool
	// restricted runs it as non-root and without capabilities.
	restricted bool
}

func runtimeCases(t *testing.T) []runtimeCase {
	busybox, err := onenode.BusyboxProgram()
	require.NoError(t, err)
	dynamic, err := os.ReadFile("/usr/bin/true")
	require.NoError(t, err)
	file, folder, link := images.Regular, images.Folder, images.Symlink
	script := func(text string) layer { return layer{file("run.sh", 0o755, []byte(text))} }
	plain := layer{folder("bin"), file("bin/busybox", 0o755, busybox), link("bin/true", "busybox"), link("bin/sh", "busybox"), link("bin/env", "busybox")}
	merged := layer{folder("usr"), folder("usr/bin"), file("usr/bin/true", 0o755, busybox), link("bin", "usr/bin")}
	foreign := layer{file("true", 0o755, registrytest.ELF(elf.EM_S390, ""))}

	return []runtimeCase{
		{name: "entrypoint", starts: true, config: v1.Config{Entrypoint: []string{"/bin/true"}}, layers: []layer{plain}},
		{name: "no-command", layers: []layer{plain}},
		{name: "default-path", starts: true, command: "true", layers: []layer{plain}},
		{name: "other-path", command: "true", config: v1.Config{Env: []string{"PATH=/opt"}}, layers: []layer{plain}},
		{name: "working-dir", starts: true, command: "./true", config: v1.Config{WorkingDir: "/bin"}, layers: []layer{plain}},
		{name: "symlinked-bin", starts: true, command: "/bin/true", layers: []layer{merged}},
		{name: "folder-over-link", command: "/bin/true", layers: []layer{merged, {folder("bin")}}},
		{name: "link-above-root", starts: true, command: "/true", layers: []layer{plain, {link("true", "../../bin/busybox")}}},
		{name: "link-loop", command: "/true", layers: []layer{{link("true", "again"), link("again", "true")}}},
		{name: "whiteout", command: "/bin/true", layers: []layer{plain, {folder("bin"), file("bin/.wh.true", 0, nil)}}},
		{name: "opaque", command: "/bin/true", layers: []layer{plain, {folder("bin"), file("bin/.wh..wh..opq", 0, nil)}}},
		{name: "opaque-spares-own-layer", starts: true, command: "/bin/true", layers: []layer{plain, {folder("bin"), file("bin/true", 0o755, busybox), file("bin/.wh..wh..opq", 0, nil)}}},
		{name: "hard-link", starts: true, command: "/true", layers: []layer{{file("first", 0o755, busybox), images.HardLink("true", "first")}, {file(".wh.first", 0, nil)}}},
		{name: "not-executable", command: "/true", layers: []layer{{file("true", 0o644, busybox)}}},
		{name: "roots-file", starts: true, command: "/true", config: v1.Config{User: "1000"}, layers: []layer{{file("true", 0o700, busybox)}}},
		{name: "roots-file-restricted", command: "/true", restricted: true, config: v1.Config{User: "1000"}, layers: []layer{{file("true", 0o700, busybox)}}},
		{name: "root-forbidden", command: "/bin/true", restricted: true, layers: []layer{plain}},
		{name: "script", starts: true, command: "/run.sh", layers: []layer{plain, script("#!/bin/env sh\n")}},
		{name: "no-interpreter", command: "/run.sh", layers: []layer{plain, script("#!/bin/bash\n")}},
		{name: "crlf-script", command: "/run.sh", layers: []layer{plain, script("#!/bin/sh\r\n")}},
		{name: "no-shebang", command: "/run.sh", layers: []layer{plain, script("exit 0\n")}},
		{name: "no-loader", command: "/true", layers: []layer{{file("true", 0o755, dynamic)}}},
		{name: "foreign-binary", command: "/true", layers: []layer{foreign}},
		{name: "foreign-image", command: "/true", foreign: true, layers: []layer{foreign}},
		{name: "foreign-index", command: "/true", foreign: true, indexed: true, layers: []layer{foreign}},
	}
}

func (r runtimeCase) build(t *testing.T) remote.Taggable {
	architecture := runtime.GOARCH
	if r.foreign {
		architecture = "s390x"
	}
	image := registrytest.Image(t, architecture, r.config, r.layers...)
	if !r.indexed {
		return image
	}
	index, err := images.Index(image)
	require.NoError(t, err)
	return index
}

func TestProbeAgreesWithContainerd(t *testing.T) {
	c := connect(t)
	namespace := c.namespace("runtime", "baseline")
	var nodes corev1.NodeList
	require.NoError(t, c.Client.List(t.Context(), &nodes))

	cases, pods := runtimeCases(t), map[string]*corev1.Pod{}
	for _, r := range cases {
		pod := plainPod(namespace, r.name, onenode.OpenRegistry+"/runtime/"+r.name+":1", strings.Fields(r.command)...)
		if r.restricted {
			dropped := &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
			pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsNonRoot: new(true), Capabilities: dropped}
		}
		require.NoError(t, onenode.Push(t.Context(), pod.Spec.Containers[0].Image, r.build(t)))
		require.NoError(t, c.Client.Create(t.Context(), pod))
		pods[r.name] = pod
	}

	var prober probe.Prober
	stuck := waitingFor("ErrImagePull", "ImagePullBackOff", "CreateContainerError", "CreateContainerConfigError")
	for _, r := range cases {
		findings := prober.Check(t.Context(), &pods[r.name].Spec, nodes.Items, registry.Keyring{})
		require.Len(t, findings, 1)
		actual := state(c.awaitPod(namespace, "pod", r.name, func(pod *corev1.Pod) bool { return ended(pod) || stuck(pod) }))

		assert.Equal(t, r.starts, actual.Terminated != nil && actual.Terminated.ExitCode == 0, "%s on containerd: %s", r.name, &actual)
		assert.Equal(t, map[bool]registry.Answer{true: registry.Passes, false: registry.Fails}[r.starts], findings[0].Answer, "%s: %s", r.name, findings[0].Reason)
		t.Logf("%s: %s", findings[0].Answer, findings[0].Reason)
	}
}
