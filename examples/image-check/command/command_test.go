package command

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func run(t *testing.T, stdin string, args ...string) kubetest.Result {
	var stdout, stderr strings.Builder
	code := New().Run(t.Context(), args, cli.Streams{In: strings.NewReader(stdin), Out: &stdout, Err: &stderr})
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
		result := kubetest.Run(t, New(), env.Config, "check", "-f", job, "-n", namespace, "--cluster")
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stdout, want)
	}
}

func TestBadUsage(t *testing.T) {
	for args, want := range map[string]string{
		"resolve":                                 "give one image",
		"resolve x --registry internal":           "Docker Hub namespace",
		"resolve x --registries-yaml absent":      "no such file",
		"list":                                    "-f FILE",
		"list -f - -o xml":                        "text or json",
		"list -f - --image A":                     "not an image name",
		"rewrite":                                 "--registry",
		"rewrite --registry a.example":            "standard input: document 1",
		"rewrite --pull-secret A_b":               "not a valid name",
		"resolve x --hosts-dir a --mirror-sets b": "one source of mirrors",
		"check":                       "-f FILE",
		"check -f absent":             "no such file",
		"check -f -":                  "standard input: document 1",
		"check -f - --layout flat":    "unknown layout",
		"check -f - --platform arm64": "OS/ARCH",
	} {
		result := run(t, "not a manifest", strings.Fields(args)...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, want)
	}
}

func TestListRewriteAndCheckAgreeOnTheImages(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{})
	main := server.Push(t, "acme/kubectl:v1", registrytest.Distroless(t, "amd64"))
	helper, guess := server.Host+"/acme/helper:v2", server.Host+"/acme/maybe:v3"
	manifest := jobOf("acme/kubectl:v1", `args: [--helper-image, "acme/helper:v2", "--other=acme/maybe:v3"]`)
	with := func(args ...string) kubetest.Result {
		return run(t, manifest, append(args, "-f", "-", "--registry", server.Host)...)
	}

	assert.Equal(t, "acme/helper:v2\nacme/kubectl:v1\nacme/maybe:v3\n", run(t, manifest, "list", "-f", "-").Stdout)
	listed := with("list")
	assert.Equal(t, "acme/helper:v2 "+helper+"\nacme/kubectl:v1 "+main+"\nacme/maybe:v3 "+guess+"\n", listed.Stdout)
	assert.Contains(t, listed.Stderr, "acme/maybe:v3 is a guess")
	assert.Contains(t, with("list", "-o", "json").Stdout, `"path": "spec.template.spec.containers[0].args[1]"`)

	rewritten := run(t, manifest, "rewrite", "--registry", server.Host)
	assert.Equal(t, jobOf(main, fmt.Sprintf(`args: [--helper-image, %q, "--other=acme/maybe:v3"]`, helper)), rewritten.Stdout)
	assert.Contains(t, rewritten.Stderr, "--include-guesses")
	assert.Contains(t, with("rewrite", "--include-guesses").Stdout, guess)

	corrections := []string{"--exclude", "acme/helper,typo/*", "--field", "other", "--image", "acme/builtin:v4"}
	corrected := with(append([]string{"list"}, corrections...)...)
	assert.Equal(t, kubetest.Result{
		Stdout: "acme/builtin:v4 " + server.Host + "/acme/builtin:v4\nacme/kubectl:v1 " + main + "\nacme/maybe:v3 " + guess + "\n",
		Stderr: "image-check: warning: \"typo/*\" matches nothing\n",
	}, corrected)
	corrected = with(append([]string{"rewrite"}, corrections...)...)
	assert.Equal(t, jobOf(main, fmt.Sprintf(`args: [--helper-image, "acme/helper:v2", "--other=%s"]`, guess)), corrected.Stdout)
	assert.Contains(t, corrected.Stderr, "acme/builtin:v4 is not in the manifest, so it is not moved")

	checked := with("check")
	assert.Contains(t, checked.Stdout, "fails   Job default/sweep, spec.template.spec.containers[0].args[1]: "+helper+" cannot be pulled")
	assert.Contains(t, checked.Stderr, "1 failed, 1 unknown, 1 passed")
}

func TestCheckSaysWhichCustomResourcesItCouldNotCheck(t *testing.T) {
	image := registrytest.Start(t, registrytest.Options{}).Push(t, "db:v1", registrytest.Distroless(t, "amd64"))
	database := func(spec string) string {
		return "{apiVersion: db.example/v1, kind: Database, metadata: {name: a}, spec: {" + spec + "}}"
	}
	for _, spec := range []string{"version: 8", fmt.Sprintf("template: {spec: {containers: [{image: %q}]}}", image)} {
		lenient := run(t, database(spec), "check", "-f", "-")
		assert.Zero(t, lenient.Code)
		assert.Contains(t, lenient.Stderr, "custom resources of kind Database")
		assert.Equal(t, 1, run(t, database(spec), "check", "-f", "-", "--strict").Code)
		assert.Zero(t, run(t, database(spec), "check", "-f", "-", "--strict", "--ignore-kind", "database").Code)
	}
	assert.Zero(t, run(t, database(fmt.Sprintf("image: %q", image)), "check", "-f", "-", "--strict").Code)
	assert.Equal(t, 1, run(t, database(fmt.Sprintf("image: %q", image+"0")), "check", "-f", "-").Code)
}

func TestCheckWithContainerdAndOpenShiftMirrors(t *testing.T) {
	origin, mirror := registrytest.Start(t, registrytest.Options{}), registrytest.Start(t, registrytest.Options{Wrap: registrytest.Basic})
	mirror.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64"))
	check := func(args ...string) string {
		return run(t, jobOf(origin.Host+"/kubectl:v1", ""), append([]string{"check", "-f", "-"}, args...)...).Stdout
	}
	folder := filepath.Join(t.TempDir(), "_default")
	require.NoError(t, os.Mkdir(folder, 0o700))
	login := base64.StdEncoding.EncodeToString([]byte(registrytest.Username + ":" + registrytest.Password))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "hosts.toml"), fmt.Appendf(nil, "[host.%q]\nheader.authorization = 'Basic %s'", mirror.URL, login), 0o600))
	assert.Contains(t, check("--hosts-dir", filepath.Dir(folder)), "passes")

	sets := file(t, fmt.Sprintf("{kind: ImageTagMirrorSet, spec: {imageTagMirrors: [{source: %q, mirrors: [%q]}]}}", origin.Host, mirror.Host))
	config := func(host string) string {
		return file(t, string(registrytest.PullSecret(t, "", host, registrytest.Password).Data[corev1.DockerConfigJsonKey]))
	}
	assert.Contains(t, check("--mirror-sets", sets, "--docker-config", config(mirror.Host)), "passes")
	assert.Contains(t, check("--mirror-sets", sets, "--docker-config", config(origin.Host)), "wants a login")
}
