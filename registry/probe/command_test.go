package probe_test

import (
	"debug/elf"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/tools/images"
	"github.com/kubesweep/kubesweep/registry/probe"
)

type layer = []images.File

func program(name string) images.File { return programWithMode(name, 0o755) }

func programWithMode(name string, mode int64) images.File {
	return images.Regular(name, mode, registrytest.ELF(elf.EM_X86_64, ""))
}

func shellScript(text string) images.File { return images.Regular("bin/sh", 0o755, []byte(text)) }

func empty(name string) images.File { return images.Regular(name, 0o644, nil) }

func TestFileSystemRules(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{})
	folder, link := images.Folder, images.Symlink
	shell := layer{folder("bin"), program("bin/sh")}
	merged := layer{folder("usr"), folder("usr/bin"), program("usr/bin/dash"), link("usr/bin/sh", "dash"), link("bin", "usr/bin")}
	linked := images.Regular("bin/sh", 0o755, registrytest.ELF(elf.EM_X86_64, "/lib/ld.so"))

	const missing = "fails: /bin/sh is not in"
	for i, test := range []struct {
		name   string
		layers []layer
		want   string
	}{
		{"names are cleaned", []layer{{program("./bin//sh")}}, "passes"},
		{"symlinked folder", []layer{merged}, "passes"},
		{"absolute link", []layer{{program("busybox"), link("bin/sh", "/busybox")}}, "passes"},
		{"link above the root", []layer{{program("busybox"), link("bin/sh", "../../../busybox")}}, "passes"},
		{"dot-dot after a link", []layer{{program("a/dash"), folder("a/b"), link("c", "a/b"), link("bin/sh", "/c/../dash")}}, "passes"},
		{"dangling link", []layer{{link("bin/sh", "dash")}}, missing},
		{"link loop", []layer{{link("bin/sh", "x"), link("bin/x", "sh")}}, "fails: /bin/sh is a loop"},
		{"a maze of links", []layer{{link("bin/sh", "/"+strings.Repeat("m/", 30)+"x"), link("m", strings.Repeat("d/../", 800)), folder("d")}}, "unknown: /bin/sh cannot be checked"},
		{"writing into a link loop", []layer{{link("bin", "bin"), program("bin/sh")}}, "unknown: read"},
		{"whiteout", []layer{shell, {empty("/bin/.wh.sh")}}, missing},
		{"whiteout of a folder", []layer{shell, {empty(".wh.bin")}}, missing},
		{"whiteout spares its own layer", []layer{shell, {program("bin/sh"), empty("bin/.wh.sh")}}, "passes"},
		{"file after its whiteout", []layer{shell, {empty("bin/.wh.sh"), program("bin/sh")}}, "passes"},
		{"opaque folder", []layer{shell, {program("bin/x"), empty("bin/.wh..wh..opq")}}, missing},
		{"opaque reaches into a rewritten folder", []layer{shell, {folder("bin"), empty(".wh..wh..opq")}}, missing},
		{"opaque spares its own layer", []layer{shell, {program("bin/sh"), empty(".wh..wh..opq")}}, "passes"},
		{"folders merge", []layer{shell, {folder("bin"), program("bin/x")}}, "passes"},
		{"folder, file, folder", []layer{shell, {empty("bin")}, {folder("bin")}}, missing},
		{"folder over a link", []layer{merged, {folder("bin")}}, missing},
		{"writing through a lower link", []layer{merged, {program("bin/x")}}, "unknown: /bin/sh cannot be checked"},
		{"writing through its own link", []layer{{folder("usr"), link("bin", "usr"), program("bin/sh")}}, "passes"},
		{"hard link outlives its target", []layer{{program("x"), images.HardLink("bin/sh", "x")}, {empty(".wh.x")}}, "passes"},
		{"not executable", []layer{{programWithMode("bin/sh", 0o644)}}, "fails: /bin/sh is not executable"},
		{"a folder", []layer{{folder("bin/sh")}}, "fails: /bin/sh is not a regular file"},
		{"interpreter", []layer{{shellScript("#! /dash\t-e\n"), program("dash")}}, "passes"},
		{"no interpreter", []layer{{shellScript("#!/dash\n")}}, "fails: /bin/sh needs its interpreter: /dash is not in"},
		{"interpreter through env", []layer{{shellScript("#!/env bash\n"), program("env")}}, "fails: /bin/sh needs its interpreter: bash is not in"},
		{"Windows line end", []layer{{shellScript("#!/dash\r\n"), program("dash")}}, `fails: /bin/sh needs its interpreter: "/dash\r"`},
		{"interpreter loop", []layer{{shellScript("#!/bin/sh\n")}}, "fails: /bin/sh needs its interpreter: the #! lines"},
		{"no #! line", []layer{{shellScript("echo\n")}}, "fails: /bin/sh in"},
		{"loader", []layer{{linked, program("lib/ld.so")}}, "passes"},
		{"no loader", []layer{{linked}}, "fails: /bin/sh needs its loader: /lib/ld.so is not in"},
		{"another CPU", []layer{{images.Regular("bin/sh", 0o755, registrytest.ELF(elf.EM_AARCH64, ""))}}, "fails: /bin/sh in"},
	} {
		image := server.Push(t, fmt.Sprintf("files:%d", i), registrytest.Image(t, "amd64", v1.Config{}, test.layers...))
		assertAnswer(t, test.want, new(probe.Prober).Check(t.Context(), podOf(image, "/bin/sh"), nil, noLogin), test.name)
	}
}

func TestCommandRules(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{})
	staff := programWithMode("opt/staff", 0o750)
	staff.Gid = 50
	files := layer{program("usr/bin/tool"), images.Symlink("bin", "usr/bin"), empty("usr/local/bin/tool"), program("opt/app"), programWithMode("opt/private", 0o700), staff}

	type container = corev1.Container
	words := strings.Fields
	env := func(name, value string) []corev1.EnvVar { return []corev1.EnvVar{{Name: name, Value: value}} }
	mount := func(path string) []corev1.VolumeMount { return []corev1.VolumeMount{{MountPath: path}} }
	restricted := func(command string, uid *int64) container {
		security := &corev1.SecurityContext{RunAsUser: uid, Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
		return container{Command: words(command), SecurityContext: security}
	}
	tool := v1.Config{Entrypoint: words("/bin/tool"), Cmd: words("help")}
	for i, test := range []struct {
		config    v1.Config
		container container
		want      string
	}{
		{tool, container{}, "passes: /bin/tool"},
		{tool, container{Args: words("get")}, "passes: /bin/tool"},
		{tool, container{Command: words("/opt/app")}, "passes: /opt/app"},
		{v1.Config{Cmd: words("/bin/tool")}, container{Args: words("ls")}, "fails: ls is not in"},
		{v1.Config{Entrypoint: []string{""}, Cmd: words("tool")}, container{}, "passes: tool"},
		{v1.Config{}, container{}, "fails: " + server.Host},
		{tool, container{Command: []string{"tool get pods"}}, `fails: "tool get pods" is not in`},

		{v1.Config{Env: words("PATH=/opt")}, container{Command: words("app")}, "passes"},
		{v1.Config{Env: words("PATH=/opt")}, container{Command: words("app"), Env: env("PATH", "/bin")}, "fails"},
		{v1.Config{WorkingDir: "/opt"}, container{Command: words("app")}, "fails"},
		{v1.Config{WorkingDir: "/"}, container{Command: words("./app"), WorkingDir: "/opt"}, "passes"},
		{v1.Config{WorkingDir: "/opt", Env: words("PATH=.")}, container{Command: words("app")}, "fails: app is found"},

		{tool, container{Command: words("$(HOME)/app"), Env: env("HOME", "/opt")}, "passes: /opt/app"},
		{tool, container{Command: words("$$(HOME)/app"), Env: env("HOME", "/opt")}, "fails: $(HOME)/app"},
		{v1.Config{Env: words("HOME=/opt")}, container{Command: words("$(HOME)/app")}, "fails: $(HOME)/app"},
		{tool, container{Command: words("$(X)"), Env: []corev1.EnvVar{{Name: "X", ValueFrom: &corev1.EnvVarSource{}}}}, "unknown: X is set at run time"},
		{tool, container{Command: words("app"), EnvFrom: []corev1.EnvFromSource{{}}}, "unknown"},
		{tool, container{EnvFrom: []corev1.EnvFromSource{{}}}, "passes"},

		{tool, container{Command: words("/a/scripts/run"), VolumeMounts: mount("/a/scripts/")}, "unknown"},
		{tool, container{Command: words("/usr/bin/extra"), VolumeMounts: mount("/bin/extra")}, "unknown"},
		{tool, container{Command: words("/scripts2/run"), VolumeMounts: mount("/scripts")}, "fails"},

		{v1.Config{User: "1000"}, container{Command: words("/opt/private")}, "passes"},
		{v1.Config{User: "1000"}, restricted("/opt/private", nil), "fails: /opt/private is not executable"},
		{v1.Config{User: "1000"}, restricted("/opt/private", new(int64(0))), "passes"},
		{v1.Config{User: "app"}, restricted("/opt/private", nil), "unknown"},
		{v1.Config{User: "1000:50"}, restricted("/opt/staff", nil), "passes"},
		{v1.Config{User: "1000"}, restricted("/opt/staff", nil), "unknown"},
		{tool, container{SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true)}}, "fails"},
	} {
		test.container.Image = server.Push(t, fmt.Sprintf("commands:%d", i), registrytest.Image(t, "amd64", test.config, files))
		pod := &corev1.PodSpec{Containers: []container{test.container}}
		assertAnswer(t, test.want, new(probe.Prober).Check(t.Context(), pod, nil, noLogin), fmt.Sprint("row ", i))
	}
}

func TestAMissingShellNamesTheEntrypoint(t *testing.T) {
	image := registrytest.Start(t, registrytest.Options{}).Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64"))
	findings := new(probe.Prober).Check(t.Context(), podOf(image, "/bin/sh", "-c", "kubectl get nodes"), nil, noLogin)
	assertAnswer(t, "fails: /bin/sh is not in "+image+" (linux/amd64); its entrypoint is /bin/kubectl", findings)
	assert.Empty(t, findings[0].Warnings)
}
