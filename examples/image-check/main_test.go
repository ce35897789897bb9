package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/kubetest"
	"github.com/kubesweep/kubesweep/internal/registrytest"
	"github.com/kubesweep/kubesweep/internal/testcluster"
)

func run(t *testing.T, stdin string, args ...string) kubetest.Result {
	var stdout, stderr strings.Builder
	code := program().Run(t.Context(), args, cli.Streams{In: strings.NewReader(stdin), Out: &stdout, Err: &stderr})
	return kubetest.Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func jobOf(image, more string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: sweep}, spec: {template: {spec: {containers: [{name: main, image: %q, %s}]}}}}\n", image, more)
}

func TestResolvePrintsJustTheName(t *testing.T) {
	mirrors := file(t, "mirrors: {corp.example: {endpoint: [mirror.example]}}")
	assert.Equal(t, kubetest.Result{Stdout: "corp.example/rancher/shell:v1\n"},
		run(t, "", "resolve", "shell:v1", "--registry", "corp.example", "--layout", "rancher", "--registries-yaml", mirrors))
}

func TestCheck(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{})
	image := server.Push(t, "acme/kubectl:v1", registrytest.Distroless(t, "amd64"))

	assert.Equal(t, kubetest.Result{
		Code:   1,
		Stdout: "fails   Job default/sweep, main: /bin/sh is not in " + image + " (linux/amd64); its entrypoint is /bin/kubectl\n",
		Stderr: "image-check check: 1 failed, 0 unknown, 0 passed\n",
	}, run(t, jobOf("acme/kubectl:v1", "command: [/bin/sh]"), "check", "-f", "-", "--registry", server.Host))

	good := file(t, jobOf(image, ""))
	assert.Zero(t, run(t, "", "check", "-f", good).Code)
	assert.Contains(t, run(t, "", "check", "-f", good, "--platform", "linux/arm64").Stdout, "(linux/arm64) is built for another CPU")

	mirrors := file(t, fmt.Sprintf("mirrors: {'localhost:1': {endpoint: [%q]}}", server.URL))
	assert.Contains(t, run(t, jobOf("localhost:1/acme/kubectl:v1", ""), "check", "-f", "-", "--registries-yaml", mirrors, "--disable-default-registry-endpoint").Stdout, "passes")

	assert.Equal(t, kubetest.Result{Stderr: "image-check: warning: the input has no Pods to check\n"}, run(t, "kind: ConfigMap", "check", "-f", "-"))
}

func TestCheckFindsLogins(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{Wrap: registrytest.Token})
	job := jobOf(server.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64")), "")
	config := string(registrytest.PullSecret(t, "", server.Host, registrytest.Password).Data[corev1.DockerConfigJsonKey])
	account := "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: pull}]}\n"
	secret := fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: %q}}\n", config)

	unknown := run(t, job+account, "check", "-f", "-")
	assert.Zero(t, unknown.Code)
	assert.Contains(t, unknown.Stdout, "wants a login")
	assert.Contains(t, unknown.Stderr, `pull secret "pull" is not in the manifest`)
	assert.Equal(t, 1, run(t, job, "check", "-f", "-", "--strict").Code)
	assert.Zero(t, run(t, job+account+secret, "check", "-f", "-", "--strict").Code)
	assert.Zero(t, run(t, job, "check", "-f", "-", "--strict", "--docker-config", file(t, config)).Code)
}

func TestCheckAgainstACluster(t *testing.T) {
	env := kubetest.Start(t, testcluster.Options{})
	server := registrytest.Start(t, registrytest.Options{Wrap: registrytest.Basic})
	job := file(t, jobOf(server.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64")), ""))
	namespace := env.Namespace(t)
	secret, node := registrytest.PullSecret(t, "pull", server.Host, registrytest.Password), &corev1.Node{ObjectMeta: kubetest.Meta("", "pi")}
	secret.Namespace, node.Labels = namespace, map[string]string{corev1.LabelArchStable: "arm64"}
	env.Create(t, &secret, node, &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(namespace, "default"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}})

	for patch, want := range map[string]string{
		`{"spec": {"taints": null, "unschedulable": false}}`: "(linux/arm64) is built for another CPU",
		`{"spec": {"taints": null, "unschedulable": true}}`:  "no node can take its Pod: pi: is cordoned",
	} {
		env.Patch(t, node, patch)
		result := kubetest.Run(t, program(), env.Config, "check", "-f", job, "-n", namespace, "--cluster")
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stdout, want)
	}
}

func TestBadUsage(t *testing.T) {
	for args, want := range map[string]string{
		"resolve":                            "give one image",
		"resolve x --registry internal":      "Docker Hub namespace",
		"resolve x --registries-yaml absent": "no such file",
		"check":                              "-f FILE",
		"check -f absent":                    "no such file",
		"check -f -":                         "standard input: document 1",
		"check -f - --layout flat":           "unknown layout",
		"check -f - --platform arm64":        "OS/ARCH",
	} {
		result := run(t, "not a manifest", strings.Fields(args)...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, want)
	}
}
