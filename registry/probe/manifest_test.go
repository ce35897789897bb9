package probe_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/registry/probe"
)

const (
	podYAML = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - image: x\n"
	podSpec = `"spec": {"containers": [{"image": "x"}]}`
	podJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, ` + podSpec + "}\n"
)

func TestManifestAsPeopleHaveIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(podYAML)
	require.NoError(t, err)
	const one, two = "[Pod a]", "[Pod a Pod a]"
	for text, want := range map[string]string{
		"---\n# nothing\n": "[]",
		strings.ReplaceAll(podYAML+"---\n"+podYAML, "\n", "\r"): two,
		utf16: one,
		"\uFEFF" + strings.ReplaceAll("---\n"+podYAML+"---\n", "\n", "\r\n"):                                     one,
		"Pulled: corp.example/chart:1\n---\n# Source: chart/empty.yaml\n---\n\n--- # note\n" + podYAML + "...\n": one,
		"\uFEFF" + podYAML + "\uFEFF---\n" + podYAML:                                                             two,
		podYAML + "---\napiVersion: batch.example/v1\nkind: Job\nspec: {tasks: 1}\n":                             one,
		"apiVersion: v1\nkind: Secret\ndata: {key: not base64}\n---\n" + podYAML:                                 one,

		podJSON + podJSON:                   two,
		podJSON + "# note\n---\n" + podYAML: two,
		"[" + podJSON + "]":                 one,
		`{"apiVersion": "v1", "kind": "List", "items": [` + podJSON + `, {"kind": "List", "items": [` + podJSON + `]}]}`: two,
		`{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}, ` + podSpec + `}]}`:               one,

		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a, namespace: ci}, spec: {template: {` + podSpec + `}}}`:                 "[DaemonSet ci/a]",
		`{apiVersion: batch/v1, kind: CronJob, metadata: {generateName: a-}, spec: {jobTemplate: {spec: {template: {` + podSpec + `}}}}}`: "[CronJob a-]",
	} {
		var manifest probe.Manifest
		require.NoError(t, manifest.Read(strings.NewReader(text)), text)
		assert.Equal(t, want, fmt.Sprint(manifest.Workloads), text)
		for _, workload := range manifest.Workloads {
			assert.Equal(t, "x", workload.Pod.Containers[0].Image)
		}
	}
}

func TestManifestNamesWhatItCannotRead(t *testing.T) {
	for text, want := range map[string]string{
		podYAML + "---\nkind: Secret\n\tdata: hunter2": "document 2: line 9",
		"\n":                  "is empty",
		"```yaml\n" + podYAML: "remove the Markdown fence",
		strings.Replace(podYAML, "Pod", "pod", 1): "no such kind",
		"password: *hunter2":                      "not valid YAML",
		podYAML + podYAML:                         "separate objects with ---",
		podYAML + "...\n" + podYAML:               "separate objects with ---",
		podJSON + `{"kind": `:                     "JSON value 2",
		"metadata: {name: {{ .Release.Name }}-x}": "render it first",
		"hunter2":                "not a Kubernetes object",
		"spec: {containers: []}": "lacks its kind",
		"{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {}}": "Job a: it has no spec.template.spec",
		podYAML + "    command: sh -c true\n":                              "containers.command",
		strings.Repeat("[", 300) + strings.Repeat("]", 300):                "nest more than 200",
	} {
		err := new(probe.Manifest).Read(strings.NewReader(text))
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.ErrorContains(t, new(probe.Manifest).Read(endlessInput{}), "larger than 64 MiB")
}

func TestAManifestPastALimitIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"more than 4 million": "data: [" + strings.Repeat("a,", 4_000_000) + "]",
		"nest more than 200":  "data: " + strings.Repeat("[", 100_000),
		"aliases expand":      "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 90) + "]",
	} {
		assert.ErrorContains(t, new(probe.Manifest).Read(strings.NewReader(text)), want)
	}
}

type endlessInput struct{}

func (endlessInput) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestAProxys404IsNotAMissingServiceAccount(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	cluster, err := corev1client.NewForConfig(&rest.Config{Host: proxy.URL})
	require.NoError(t, err)
	_, err = new(probe.Manifest).PullSecrets(t.Context(), probe.Workload{Namespace: "ci"}, cluster)
	assert.ErrorContains(t, err, `read ServiceAccount "default"`)
}
