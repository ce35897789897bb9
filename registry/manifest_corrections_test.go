package registry_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/registry"
)

func TestCorrections(t *testing.T) {
	const text = `kind: App
spec:
  version: v1
  containers: [{image: busybox, args: [--reloader=reload], env: [{name: HELPER, value: helper}]}]
  engine: wasm
  proxyImage: q.io/a/proxy
  plugin: db:fast
  mesh: {hub: r.io/m, tag: v2, a: {image: a}, b: {image: b}}
`
	const mesh = " r.io/m/a:v2 r.io/m/b:v2"
	for _, c := range []struct {
		registry.Corrections
		uses, unmatched string
		moves           int
	}{
		{registry.Corrections{}, "busybox q.io/a/proxy?" + mesh, "", 2},
		{registry.Corrections{Exclude: []string{"docker.io/*", "q.io/*", "r.io/m/?", "x*"}}, "", "x*", 0},
		{registry.Corrections{Exclude: []string{"busybox"}, Images: []string{"busybox"}}, "q.io/a/proxy?" + mesh, "", 1},
		{registry.Corrections{Images: []string{"q.io/a/proxy:v3", "db:fast", "built/in:1"}}, "busybox q.io/a/proxy:v3 db:fast" + mesh + " built/in:1+", "", 4},
		{registry.Corrections{Fields: []string{"App:spec.engine", "HELPER", "--reloader", "Job:plugin"}}, "busybox reload helper wasm q.io/a/proxy?" + mesh, "Job:plugin", 5},
		{registry.Corrections{Fields: []string{"*.proxyImage", "spec.containers[*].env[0].value"}}, "busybox helper q.io/a/proxy" + mesh, "", 4},
	} {
		manifest, err := c.ReadManifest(strings.NewReader(text))
		require.NoError(t, err)
		var uses []string
		for _, use := range manifest.Uses {
			uses = append(uses, use.Image+map[bool]string{true: "?"}[use.Guess]+map[bool]string{true: "+"}[use.Added])
		}
		assert.Equal(t, c.uses, strings.Join(uses, " "), c)
		assert.Equal(t, c.unmatched, strings.Join(manifest.Unmatched, " "), c)
		moved, err := manifest.Rewrite(registry.RewriteOptions{Registry: corp})
		require.NoError(t, err, c)
		assert.Equal(t, c.moves, strings.Count(string(moved), corp.Address), c)
	}

	manifest, err := registry.Corrections{Exclude: []string{"*/m/a"}}.ReadManifest(strings.NewReader(text))
	require.NoError(t, err)
	_, err = manifest.Rewrite(registry.RewriteOptions{Registry: corp})
	require.ErrorContains(t, err, "it shares spec.mesh.hub with an image that would go elsewhere")
	require.ErrorContains(t, registry.Corrections{Images: []string{"A B"}}.Validate(), "not an image name")
}

// randomObject nests the keys and values that the scan has rules for, in any combination.
func randomObject(random *rand.Rand, depth int) string {
	pick := func(words string) string { return strings.Fields(words)[random.IntN(len(strings.Fields(words)))] }
	value := func() string {
		return pick("auto proxy a/b a/b:1 redis:7 q.io q.io/m q.io/m/ q.io/a/b q.io/a/b:v1 r.io/c:2 corp.example/d:1 v1 projects/p/images/u $(X)")
	}
	fields := map[string]string{}
	for range 1 + random.IntN(5) {
		key := pick("image image image hub registry repository name tag tag version imageRegistry aImage aImageTag logoImage other")
		fields[key] = fmt.Sprintf("%q", value())
		if key == "tag" || key == "version" || key == "aImageTag" {
			fields[key] = pick(`v1 1.2 ""`)
		}
		if depth > 0 {
			switch inner := randomObject(random, depth-1); random.IntN(8) {
			case 0, 1:
				fields[pick("global image images proxy machine")] = inner
			case 2:
				fields["containers"] = "[" + inner + "]"
			case 3:
				fields["config"] = fmt.Sprintf("%q", inner)
			case 4:
				fields["args"] = fmt.Sprintf(`["--%s=%s", --%s, %q]`, pick("a-image registry other"), value(), pick("b-image a-image-tag"), value())
			case 5:
				fields["env"] = fmt.Sprintf(`[{name: %s, value: %q}, {name: A_IMAGE, value: %q}]`, pick("A_TAG IMAGE_REGISTRY OTHER"), value(), value())
			}
		}
	}
	var pairs []string
	for key, value := range fields {
		pairs = append(pairs, key+": "+value)
	}
	slices.Sort(pairs)
	return "{" + strings.Join(pairs, ", ") + "}"
}

// What is listed as certain is at its destination after a rewrite, a guess or an excluded image is
// as it was, and so is the text unless something was listed.
func TestListAndRewriteAgree(t *testing.T) {
	moves, refusals := 0, 0
	const rounds = 600
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := "{kind: App, spec: " + randomObject(random, 2) + "}"
		options := registry.RewriteOptions{Registry: corp}
		options.Registry.Layout = []registry.Layout{registry.Replace, registry.Rancher}[random.IntN(2)]
		corrections := []registry.Corrections{{}, {}, {Exclude: []string{"q.io/*"}}, {Fields: []string{"other"}}}[random.IntN(4)]
		read := func(c registry.Corrections, text string) *registry.Manifest {
			manifest, err := c.ReadManifest(strings.NewReader(text))
			require.NoError(t, err, text)
			return manifest
		}
		before := read(corrections, text)
		moved, err := before.Rewrite(options)
		if err != nil {
			require.Regexp(t, "it shares|does not fit|has no name", err.Error(), text)
			refusals++
			continue
		}

		want, changes := map[string]string{}, 0
		for _, use := range read(registry.Corrections{Fields: corrections.Fields}, text).Uses {
			want[use.Path] = use.Image
		}
		for _, use := range before.Uses {
			if destination, _ := options.Registry.Resolve(use.Image); !use.Guess && destination != use.Image {
				want[use.Path], changes = destination, changes+1
			}
		}
		got := map[string]string{}
		for _, use := range read(registry.Corrections{Fields: corrections.Fields}, string(moved)).Uses {
			got[use.Path] = use.Image
		}
		require.Equal(t, want, got, "%s\n%s", text, moved)
		added := strings.Count(string(moved), corp.Address) - strings.Count(text, corp.Address)
		require.LessOrEqual(t, added, changes, text)
		require.Equal(t, changes == 0, string(moved) == text, text)
		moves += changes

		again, err := read(corrections, string(moved)).Rewrite(options)
		require.NoError(t, err, text)
		require.Equal(t, string(moved), string(again))
	}
	assert.Greater(t, moves, rounds/2)
	assert.Less(t, refusals, rounds/10)
}

func TestLinesAndDocumentsAreCountedThroughALongFile(t *testing.T) {
	var text strings.Builder
	const documents = 3000
	for i := range documents { // of many lengths, so that separators meet the ends of buffers
		fmt.Fprintf(&text, "---\r\n---x: %s\r\nimage: a/b:%d.0\r\n", strings.Repeat("x", i%97), i)
	}
	manifest, err := registry.ReadManifest(strings.NewReader(text.String()))
	require.NoError(t, err)
	require.Len(t, manifest.Uses, documents)
	assert.Equal(t, 3*documents, manifest.Uses[documents-1].Line)
	moved, err := manifest.Rewrite(registry.RewriteOptions{Registry: corp})
	require.NoError(t, err)
	assert.Equal(t, strings.ReplaceAll(text.String(), "a/b", "corp.example/a/b"), string(moved))

	_, err = registry.ReadManifest(strings.NewReader(text.String() + "---\na: b\n\tc"))
	assert.ErrorContains(t, err, "document 3001: line 9002")
}
