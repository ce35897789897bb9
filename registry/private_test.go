package registry_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/registry"
)

var (
	digest  = "@sha256:" + strings.Repeat("ab", 32)
	layouts = []registry.Layout{registry.Replace, registry.KeepHost, registry.Rancher}
)

func TestResolveLayouts(t *testing.T) {
	for image, want := range map[string][3]string{
		"busybox":                        {"library/busybox", "docker.io/library/busybox", "rancher/busybox"},
		"docker.io/shell:1":              {"library/shell:1", "docker.io/library/shell:1", "rancher/shell:1"},
		"library/nginx":                  {"library/nginx", "docker.io/library/nginx", "library/nginx"},
		"acme/agent:v2":                  {"acme/agent:v2", "docker.io/acme/agent:v2", "acme/agent:v2"},
		"index.docker.io/acme/agent":     {"acme/agent", "docker.io/acme/agent", "acme/agent"},
		"registry-1.docker.io/acme/tool": {"acme/tool", "registry-1.docker.io/acme/tool", "acme/tool"},
		"quay.io/a/x:RC1" + digest:       {"a/x:RC1" + digest, "quay.io/a/x:RC1" + digest, "quay.io/a/x:RC1" + digest},
		"corp.example.evil/x":            {"x", "corp.example.evil/x", "corp.example.evil/x"},
		"corp.example/x:1":               {"x:1", "x:1", "x:1"},
	} {
		for i, layout := range layouts {
			got, err := registry.Private{Address: "corp.example", Layout: layout}.Resolve(image)
			require.NoError(t, err)
			assert.Equal(t, "corp.example/"+want[i], got, "%s under %s", image, layout)
		}
	}
}

func TestResolveAddresses(t *testing.T) {
	for _, test := range []struct{ address, image, want string }{
		{"", "busybox", "busybox"},
		{"https://corp.example/", "a/x", "corp.example/a/x"},
		{" HTTP://corp.example:5000/hub// ", "a/x", "corp.example:5000/hub/a/x"},
		{"localhost", "a/x", "localhost/a/x"},
		{"[fd00::1]:5000", "a/x", "[fd00::1]:5000/a/x"},
		{"corp.example", "corp.example:5000/x", "corp.example/x"},
		{"corp.example/team", "corp.example/teamb/x", "corp.example/team/teamb/x"},
		{"index.docker.io/acme", "acme/x", "acme/x"},
	} {
		got, err := registry.Private{Address: test.address}.Resolve(test.image)
		require.NoError(t, err)
		assert.Equal(t, test.want, got)
	}
}

func TestResolveNamesTheFault(t *testing.T) {
	for _, test := range []struct {
		private     registry.Private
		image, want string
	}{
		{registry.Private{Address: "internal"}, "a/x", "Docker Hub namespace"},
		{registry.Private{Address: "internal/team"}, "a/x", "Docker Hub namespace"},
		{registry.Private{Address: "https://"}, "a/x", "not a registry address"},
		{registry.Private{Address: "corp.example/Team"}, "a/x", "lower case"},
		{registry.Private{Address: "ann:hunter2@corp.example"}, "a/x", "cannot hold a login"},
		{registry.Private{Layout: "flat"}, "a/x", `unknown layout "flat"`},
		{registry.Private{Address: "corp.example", Layout: registry.KeepHost}, "old.example:5000/x", "under the keep-host layout"},
		{registry.Private{Address: "corp.example/hub"}, "a/" + strings.Repeat("x", 250), "255 characters"},
		{registry.Private{}, "", "empty"},
		{registry.Private{}, "kubectl:v1.31.1+k3s1", "not an image name"},
		{registry.Private{}, "x@sha256:abc", "not an image name"},
		{registry.Private{}, "ann:hunter2@corp.example/x", "cannot hold a login"},
	} {
		_, err := test.private.Resolve(test.image)
		require.ErrorContains(t, err, test.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestResolvingTwiceEqualsOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		private := registry.Private{
			Address: rapid.StringMatching(`(https://)?(r\.io|r\.io:5|localhost|docker\.io|index\.docker\.io)(/(a|ab|library))?/?`).Draw(t, "address"),
			Layout:  rapid.SampledFrom(layouts).Draw(t, "layout"),
		}
		version := rapid.SampledFrom([]string{"", ":1", digest, ":1" + digest}).Draw(t, "version")
		image := rapid.StringMatching(`((r\.io|r\.io\.x|docker\.io|index\.docker\.io)/)?((a|ab|library)/){0,2}x`).Draw(t, "image") + version
		once, err := private.Resolve(image)
		require.NoError(t, err)
		twice, err := private.Resolve(once)
		require.NoError(t, err)
		assert.Equal(t, once, twice)
		assert.True(t, strings.HasSuffix(once, "x"+version), once)
	})
}

func TestApplyChangesEveryImageOrNone(t *testing.T) {
	podWith := func(prefix string) *corev1.PodSpec {
		return &corev1.PodSpec{
			InitContainers:      []corev1.Container{{Image: prefix + "a/init"}},
			Containers:          []corev1.Container{{Image: prefix + "a/main"}},
			EphemeralContainers: []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Image: prefix + "a/debug"}}},
			Volumes:             []corev1.Volume{{Name: "other"}, {VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: prefix + "a/data"}}}},
		}
	}
	private, pod := registry.Private{Address: "corp.example"}, podWith("")
	require.NoError(t, private.Apply(pod))
	assert.Equal(t, podWith("corp.example/"), pod)

	pod = podWith("")
	pod.Volumes[1].Image.Reference = "A"
	assert.Error(t, private.Apply(pod))
	assert.Equal(t, "a/init", pod.InitContainers[0].Image)
}

func TestAddPullSecretsKeepsWhatThePodWouldHaveHad(t *testing.T) {
	type references = []corev1.LocalObjectReference
	account := &corev1.ServiceAccount{ImagePullSecrets: references{{Name: "account"}}}

	var bare corev1.PodSpec
	registry.AddPullSecrets(&bare, account)
	assert.Empty(t, bare.ImagePullSecrets)
	registry.AddPullSecrets(&bare, account, "new", "new")
	assert.Equal(t, references{{Name: "new"}, {Name: "account"}}, bare.ImagePullSecrets)

	listing := corev1.PodSpec{ImagePullSecrets: references{{Name: "own"}}}
	registry.AddPullSecrets(&listing, account, "new")
	assert.Equal(t, references{{Name: "own"}, {Name: "new"}}, listing.ImagePullSecrets)
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	var parsed unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), &parsed))
	return &parsed
}

func TestFromRancher(t *testing.T) {
	const (
		setting     = "apiVersion: management.cattle.io/v3, kind: Setting, "
		imported    = "apiVersion: management.cattle.io/v3, kind: Cluster, spec: "
		rke1        = "{rancherKubernetesEngineConfig: {privateRegistries: [{url: edge.example}, {url: other.example, isDefault: true}]}"
		provisioned = "apiVersion: provisioning.cattle.io/v1, kind: Cluster, metadata: {namespace: fleet}, spec: "
	)
	settings := []unstructured.Unstructured{
		*object(t, setting+"metadata: {name: system-default-registry}, value: '', default: global.example"),
		*object(t, setting+"metadata: {name: system-default-registry-pull-secrets}, value: ' a, ,b', default: unused"),
		*object(t, setting+"metadata: {name: server-url}, value: elsewhere.example"),
	}
	private := func(address, namespace string, secrets ...string) registry.Private {
		want := registry.Private{Address: address, Layout: registry.Rancher}
		for _, name := range secrets {
			want.PullSecrets = append(want.PullSecrets, types.NamespacedName{Namespace: namespace, Name: name})
		}
		return want
	}
	global := private("global.example", "cattle-system", "a", "b")

	for cluster, want := range map[string]registry.Private{
		imported + "{importedConfig: null}": global,
		imported + "{importedConfig: {privateRegistryURL: '', privateRegistryPullSecrets: [c]}}":                                  global,
		imported + "{importedConfig: {privateRegistryURL: edge.example}}":                                                         private("edge.example", ""),
		imported + "{importedConfig: {privateRegistryURL: edge.example, privateRegistryPullSecrets: [c]}}":                        private("edge.example", "fleet-default", "c"),
		imported + "{fleetWorkspaceName: w, importedConfig: {privateRegistryURL: edge.example, privateRegistryPullSecrets: [c]}}": private("edge.example", "w", "c"),

		imported + "{fleetWorkspaceName: w, clusterSecrets: {privateRegistryURL: edge.example, privateRegistrySecret: s}}":                             private("edge.example", "w", "s"),
		imported + "{importedConfig: {privateRegistryURL: edge.example}, clusterSecrets: {privateRegistryURL: old.example, privateRegistrySecret: s}}": private("edge.example", ""),
		imported + rke1 + "}, status: {privateRegistrySecret: s}":                                                                                      private("edge.example", "cattle-global-data", "s"),
		imported + rke1 + ", clusterSecrets: {privateRegistryURL: edge.example, privateRegistrySecret: s}}":                                            private("edge.example", "cattle-global-data", "s"),

		provisioned + `{rkeConfig: {machineGlobalConfig: {system-default-registry: edge.example/hub},
			registries: {configs: {edge.example: {authConfigSecretName: host}, edge.example/hub: {authConfigSecretName: path}}}}}`: private("edge.example/hub", "fleet", "path"),
		provisioned + "{rkeConfig: {machineGlobalConfig: {system-default-registry: ''}}}":                                                      private("", ""),
		provisioned + "{rkeConfig: {machineSelectorConfig: [{machineLabelSelector: {}, config: {system-default-registry: some.example}}]}}":    global,
		provisioned + "{rkeConfig: {machineSelectorConfig: [{config: {debug: true}}, {config: {system-default-registry: selected.example}}]}}": private("selected.example", ""),
		provisioned + `{rkeConfig: {machineGlobalConfig: {system-default-registry: edge.example/hub}, machineSelectorConfig: [{config: {system-default-registry: selected.example}}],
			registries: {configs: {edge.example: {authConfigSecretName: login}, other.example: {authConfigSecretName: other}}}}}`: private("edge.example/hub", "fleet", "login"),
	} {
		got, err := registry.FromRancher(object(t, strings.ReplaceAll(cluster, "\t", " ")), settings...)
		require.NoError(t, err, cluster)
		assert.Equal(t, want, got, cluster)
	}

	got, err := registry.FromRancher(nil, settings[1])
	require.NoError(t, err)
	assert.Equal(t, private("", ""), got, "secrets without their registry")

	for cluster, want := range map[string]string{
		provisioned + "{}, status: {clusterName: c-m-1}":              `status.clusterName names ("c-m-1")`,
		"apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster":         "Cluster.cluster.x-k8s.io",
		imported + "{importedConfig: {privateRegistryURL: internal}}": "Docker Hub namespace",
		imported + "{importedConfig: {privateRegistryURL: [a]}}":      "read Rancher cluster",
	} {
		_, err := registry.FromRancher(object(t, cluster), settings...)
		assert.ErrorContains(t, err, want)
	}
	_, err = registry.FromRancher(nil, *object(t, imported+"{}"))
	assert.ErrorContains(t, err, "not a Rancher Setting")
}
