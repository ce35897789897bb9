package registry_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/registry"
)

var corp = registry.Private{Address: "corp.example"}

func rewrite(text string, options registry.RewriteOptions) (string, error) {
	manifest, err := registry.ReadManifest(strings.NewReader(text))
	if err != nil {
		return "", err
	}
	result, err := manifest.Rewrite(options)
	return string(result), err
}

func TestWhatIsAnImage(t *testing.T) {
	// A guess ends in a question mark.
	for spec, want := range map[string]string{
		`containers: [{name: a, image: busybox, imagePullPolicy: Always}], imagePullSecrets: [{name: a/b}]`:          "busybox",
		`volumes: [{image: {reference: data}}, {rbd: {image: disk}}]`:                                                "data",
		`args: [--a-image=a/a:1, -b-image, b, --image-pull-policy, always, --c-image-win, "c.io/c:1"]`:               "a/a:1 b? c.io/c:1",
		`args: [--reloader=q.io/a/b:v1, --scan-image=true, --use-image, --verbose, --image-gc=80]`:                   "q.io/a/b:v1?",
		`command: [sh, -c, "run --x-image a/x:1 --y-image='yy' && Z_IMAGE=z/z exec"]`:                                "a/x:1 yy? z/z?",
		`env: [{name: RELATED_IMAGE_DB, value: db}, {name: A_IMAGE_NAME, value: a/a}, {name: IMAGE_TAG, value: v1}]`: "db a/a?",
		`env: [{name: DB_IMAGES, value: "1.0=q.io/db:1.0\n2.0=q.io/db:2.0"}, {name: DB_PASSWORD, value: "a/b:1.2"}]`: "q.io/db:1.0 q.io/db:2.0",
		`a: {b: [{sidecarImage: "redis:7", backingImage: parrot}]}, images: {proxy: "a/proxy:v1"}`:                   "redis:7 parrot? a/proxy:v1",
		`aImage: "sql:2019", bImage: "my.app:v1", cImage: "cache:6379"`:                                              "sql:2019 my.app:v1",

		`image: {repository: a/b, tag: 1.10, pullPolicy: Always}`:                   "a/b:1.10",
		`image: {registry: q.io, repository: a/b, tag: v1}`:                         "q.io/a/b:v1",
		`image: {repository: nginx, tag: ""}`:                                       "nginx?",
		`name: gpu, repository: q.io/a, image: driver, version: "550"`:              "q.io/a/driver:550",
		`dbImage: a/db, dbImageTag: v2, image: "q.io/a:v1", version: 1`:             "a/db:v2 q.io/a:v1",
		`images: [{name: q.io/old, newName: q.io/new, newTag: v1}]`:                 "q.io/new:v1",
		`source: {repository: team/app, tag: v1}, chart: {repo: a/b, version: 1.0}`: "team/app:v1?",

		// An injector's placeholder, and containers in custom resources.
		`containers: [{image: auto}], steps: [{image: ubuntu}], a: {container: {image: alpine}}, b: [{name: b, image: bash, script: ls}]`: "ubuntu alpine bash",
		`containers: [{image: q.io/a, tag: v1}, {image: "q.io/b:1", version: 2, aImage: a/a, aTag: v3}], upgrade: {image: ubuntu}`:        "q.io/a:v1 q.io/b:1 a/a:v3 ubuntu?",

		// A registry for several images.
		`hub: q.io/m, tag: 1.2, proxy: {image: proxyv2}, init: {image: "a/init:1"}, own: {image: "r.io/own:2"}`:   "q.io/m/proxyv2:1.2 a/init:1? r.io/own:2",
		`global: {hub: mesh, tag: v1, variant: slim}, hub: "", image: pilot, tag: "", cni: {image: cni, tag: v2}`: "mesh/pilot:v1-slim mesh/cni:v2",
		`hub: q.io/m, a: {image: a, tag: v1}, b: {image: b}`:                                                      "q.io/m/a:v1? q.io/m/b?",
		`global: {imageRegistry: q.io}, db: {image: {repository: a/db, tag: v1}}`:                                 "q.io/a/db:v1",
		`global: {imageRegistry: q.io}, db: {image: {registry: r.io, repository: a/db, tag: v1}}`:                 "r.io/a/db:v1?",
		`global: {image: {registry: q.io, tag: v1}}, db: {image: {name: db}}`:                                     "q.io/db:v1",
		`imageRepository: q.io/k8s, dns: {image: coredns, imageTag: v1}`:                                          "q.io/k8s/coredns:v1",
		`imageRepository: q.io/app, imageTag: v1, db: {image: {repository: a/db, tag: v2}}`:                       "q.io/app:v1 a/db:v2?",
		`systemDefaultRegistry: q.io, agentImage: "a/agent:v1", containers: [{image: "a/b:1"}]`:                   "a/agent:v1? a/b:1",
		`registry: q.io, builder: {image: {repository: a/kit, tag: v1}}`:                                          "a/kit:v1?",
		`env: [{name: REGISTRY, value: q.io}, {name: IMAGE, value: "a/b:1"}]`:                                     "a/b:1?",
		`config: "registry = 'q.io'\nimage = 'a/b:1'"`:                                                            "a/b:1?",

		`hub: q.io/m, tag: v1, gateway: {image: auto}, backgroundImage: gradient`:                                         "",
		`image: {registry: r.io, repository: q.io/a, tag: v1}, b: {image: {registry: q.io, repository: q.io/b, tag: v1}}`: "q.io/a:v1? q.io/b:v1",

		// A tag in another place.
		`meshVersion: e-1, proxy: {image: {name: q.io/mesh/proxy, version: ""}}, aImage: q.io/mesh/a, aImageVersion: ""`:                       "q.io/mesh/proxy:e-1 q.io/mesh/a:e-1",
		`kubeVersion: v1, proxy: {image: {name: q.io/mesh/proxy, version: ""}}`:                                                                "q.io/mesh/proxy?",
		`version: v1, upgrade: {image: quay.io/a}, baseImage: quay.io/b, c: {image: quay.io/c, tag: $(TAG)}`:                                   "quay.io/a? quay.io/b? quay.io/c?",
		`sidecarImage: quay.io/a, imageRepository: quay.io/team, sourceImage: cloud.example/p/images/u`:                                        "quay.io/a quay.io/team? cloud.example/p/images/u?",
		`env: [{name: A_IMAGE, value: a/a}, {name: A_VERSION, value: v1}, {name: B_IMAGE, value: q.io/b}, {name: B_IMAGE_TAG, valueFrom: {}}]`: "a/a:v1 q.io/b?",
		`args: [--a-image-registry=q.io, --a-image-name=a, --a-image-tag, v1]`:                                                                 "q.io/a:v1",
		`config: "image=quay.io/a\ntag=v1"`:                                   "quay.io/a?",
		`template: "{{ if .A }}\nimage: {{ .B | default \"busybox:1.28\" }}"`: "busybox:1.28?",

		// Machines, pictures and what a build pushes.
		`machine: {image: projects/p/global/images/ubuntu}, backgroundImage: gradient, logo: {image: img/acme}`:           "",
		`env: [{name: GRAVATAR_DEFAULT_IMAGE, value: identicon}, {name: DEFAULT_IMAGE, value: robohash}]`:                 "robohash?",
		`image: projects/p/global/images/ubuntu, machine: {image: {name: linux, version: 1.2}}, vmImage: "ubuntu:22.04"`:  "projects/p/global/images/ubuntu? linux:1.2? ubuntu:22.04?",
		`volumes: [{containerDisk: {image: q.io/a/cirros}}], machineImage: "a/machine:v1", output: {image: "q.io/app:1"}`: "q.io/a/cirros a/machine:v1 q.io/app:1?",

		`image: "https://a.example/b:1", aImage: "db.example:5432", bImage: github.com/a/b, cImage: img/logo.png`:     "",
		`a: "db:5432", b: "ns/svc:8080", c: k8s.io/api/core, d: "a.io/b:NoSchedule", e: "10.0.0.1:80", f: "system:x"`: "",
		`expr: 'up{image="nginx"} / a:b:rate5m', description: "image: a/b:1", imageFormat: raw`:                       "",
	} {
		manifest, err := registry.ReadManifest(strings.NewReader("{kind: Thing, spec: {" + spec + "}}"))
		require.NoError(t, err, spec)
		var got []string
		for _, use := range manifest.Uses {
			got = append(got, use.Image+map[bool]string{true: "?"}[use.Guess])
		}
		assert.Equal(t, want, strings.Join(got, " "), spec)
	}
}

// In these manifests, «old→new» stands for what changes.
var (
	change   = regexp.MustCompile(`(?s)«(.*?)→(.*?)»`)
	rewrites = []string{
		`# é: image: a/comment:1
kind: Deployment
spec:
  template:
    spec:   # odd   spacing
        «→imagePullSecrets:
        - name: pull
        »containers:
        -   image: '«→corp.example/»a/b:1'  # a/b:1
            args: ["é", "--x-image=«q.io→corp.example»/x:1", --y-image,
               «→corp.example/library/»yy:1]
        - image: !!str &same >- # a/c:1
            «→corp.example/»a/c:1
        - image: *same
`,
		`kind: ConfigMap
data:
  pod.yaml: |
    # image: a/comment:1
    containers:
    - image: «→corp.example/library/»busybox
  quoted: "x: \"it's\\t\"\nimage: \u0027«→corp.example/»a/b:1'\n"
  config.json: '{"note": "it''s", "initImage": "«a\/b→corp.example/a/b»:2"}'
  template: |
    {{ if .X }}
    image: "«→corp.example/»a/t:1"
    image: {{ .Hub }}/a/u:1
  guess: q.io/a/b:v1
---
kind: Secret
stringData: {image: a/b:1}
---
kind: CustomResourceDefinition
spec: {properties: {image: {description: "a/b:1", example: "a/b:1", default: "«→corp.example/»a/b:1"}}}
`,
		"\uFEFF" + `{"kind": "List", "items": [{"kind": "Pod", "x": "\ud83d\ude00",
	"spec": {«→"imagePullSecrets": [{"name": "pull"}], »"containers": [{"image": "«→corp.example/»a/b"}]}}]}
{"kind": "Pod", "spec": {"imagePullSecrets": [«→{"name": "pull"}»], "containers": []}}
`,
		`kind: Pod
spec:
  containers: []
  imagePullSecrets: &secrets
    «→- name: pull
    »- name: own
` + "\uFEFF" + `---
kind: Pod
spec:
  containers: []
  imagePullSecrets:
  «→- name: pull
  »- name: own
---
kind: Pod
spec:
  imagePullSecrets:«→ [{"name": "pull"}]» # none
  containers: []
---
kind: Pod
spec: {imagePullSecrets: «null→[{"name": "pull"}]», containers: []}
`,
		`kind: Pod
spec:
  «→imagePullSecrets:
  - name: pull
  - name: "123"
  »serviceAccountName: runner
  containers:
  - &base {image: «→corp.example/»a/b:1}
  - <<: *base
    name: second
---
{kind: ServiceAccount, metadata: {name: runner}, imagePullSecrets: [{name: "123"}]}
`,
		`kind: ConfigMap
data:
  values: |
    {"global": {"hub": "«q.io→corp.example»/mesh", "tag": "v1", "proxy": {"image": "proxyv2"}}, "image": "pilot"}
---
kind: CloudMachineTemplate
spec: {image: projects/p/global/images/ubuntu, containers: [{image: auto}]}
`,
		`kind: Release
spec:
  image: {registry: «q.io→corp.example», repository: a/b, tag: v1}
  other: {image: {repository: «→corp.example/library/»nginx, tag: 1.20}}
  containers: [{name: patch}]
`,
	}
)

func TestRewriteChangesNothingElse(t *testing.T) {
	options := registry.RewriteOptions{Registry: corp, PullSecrets: []string{"pull"}}
	for _, marked := range rewrites {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			marked := strings.ReplaceAll(marked, "\n", newline)
			want := change.ReplaceAllString(marked, "$2")
			for _, input := range []string{change.ReplaceAllString(marked, "$1"), want} {
				got, err := rewrite(input, options)
				require.NoError(t, err, input)
				assert.Equal(t, want, got)
			}
		}
	}
}

func TestWhatCannotBeRewrittenIsRefused(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < 60; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for text, want := range map[string]string{
		bomb.String(): "aliases expand",
		fmt.Sprintf("data: {a: %q}", bomb.String()): "aliases expand",
		"a: &a [*a]":                  "inside its own anchor",
		strings.Repeat("[", 1000):     "nest more than 200",
		"name: &n nginx:1\nimage: *n": "not an image: write the value out",
		"{hub: &h q.io/a, docs: *h, tag: v1, a: {image: a}, b: {image: b}}": "not an image: write the value out",
		"kind: A\nkind: B":                    "separate objects with ---",
		"image: {{ .Values.image }}":          "render it first",
		" \n":                                 "is empty",
		"hunter2":                             "not a Kubernetes object",
		"kind: Secret\ndata: {a: *hunter2}":   "not valid YAML",
		"a: b\n---\nkind: Secret\n\thunter2:": "document 2: line 3",

		"{kind: Pod, spec: {containers: [], imagePullSecrets: a}}": "not a list",
		"kind: Pod\nspec:\n  ? containers\n  : []\n  ? x\n":        "cannot be edited in place",
	} {
		_, err := rewrite(text, registry.RewriteOptions{Registry: corp, PullSecrets: []string{"pull"}})
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestList(t *testing.T) {
	manifest, err := registry.ReadManifest(strings.NewReader(`kind: Pod
metadata: {name: a, namespace: ci}
spec:
  containers:
  - image: q.io/a/b:1
  - image: busybox
  - image: docker.io/library/busybox:latest
  - image: r.io/a/b:1
  - image: $(IMAGE)
---
{kind: Secret, stringData: {a: hunter2}}
---
{kind: Mesh, spec: {hub: q.io/m, tag: v1, template: "{{ if .A }}\nimage: {{ .Hub }}/a:1"}}`))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"Pod ci/a, spec.containers[4].image is skipped: its value is not a valid image name",
		"Mesh, spec.template is skipped: its value is not a valid image name",
		"Mesh, spec.hub is skipped: it is the registry of images that the manifest does not name",
	}, manifest.Warnings)
	assert.NotContains(t, fmt.Sprintf("%+v", manifest), "hunter2")

	images, err := corp.List(manifest.Uses)
	require.NoError(t, err)
	require.Len(t, images, 3)
	assert.Equal(t, "corp.example/library/busybox", images[0].Destination)
	assert.Equal(t, []int{6, 7}, []int{images[0].Uses[0].Line, images[0].Uses[1].Line})
	assert.Equal(t, "q.io/a/b:1", images[2].CollidesWith)
}

// FuzzRewrite holds the result against another parser: only strings may differ, and only by the move.
func FuzzRewrite(f *testing.F) {
	for _, marked := range rewrites {
		f.Add(change.ReplaceAllString(marked, "$1"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		options := registry.RewriteOptions{Registry: corp, IncludeGuesses: true}
		moved, err := rewrite(text, options)
		if err != nil {
			return
		}
		var before, after any
		if yaml.Unmarshal([]byte(text), &before) == nil {
			require.NoError(t, yaml.Unmarshal([]byte(moved), &after))
			requireSameButForImages(t, before, after)
		}
		options.PullSecrets = []string{"pull"}
		if once, err := rewrite(text, options); err == nil {
			twice, err := rewrite(once, options)
			require.NoError(t, err)
			require.Equal(t, once, twice)
		}
	})
}

func requireSameButForImages(t *testing.T, before, after any) {
	require.IsType(t, before, after)
	switch before := before.(type) {
	case map[string]any:
		require.Len(t, after, len(before))
		for key, value := range before {
			requireSameButForImages(t, value, after.(map[string]any)[key])
		}
	case []any:
		require.Len(t, after, len(before))
		for i, value := range before {
			requireSameButForImages(t, value, after.([]any)[i])
		}
	default:
		if before != after {
			require.Contains(t, after, corp.Address)
		}
	}
}
