package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/registry"
)

func parse(t *testing.T, text string) registry.Mirrors {
	mirrors, err := registry.ParseMirrors(strings.NewReader(text))
	require.NoError(t, err, text)
	return mirrors
}

func places(t *testing.T, mirrors registry.Mirrors, image string) string {
	endpoints, err := mirrors.Endpoints(image)
	require.NoError(t, err)
	var all []string
	for _, e := range endpoints {
		all = append(all, strings.TrimSuffix(e.Root.String()+"/"+strings.Join(e.Repositories, "|")+"?"+e.Origin, "?"))
	}
	return strings.Join(all, " ")
}

func TestEndpoints(t *testing.T) {
	const (
		origin   = "https://registry-1.docker.io/v2/acme/x"
		viaM     = "https://m.example/v2/acme/x?docker.io "
		wildcard = `mirrors: {"*": {endpoint: [m.example]}`
	)
	hub := func(entry string) string { return "mirrors: {docker.io: {" + entry + "}}" }
	rewritten := func(rules string) string { return hub("endpoint: [m.example], rewrite: {" + rules + "}") }
	for file, want := range map[string]string{
		"": origin,
		hub("endpoint: [m.example, 'https://m.example/v2/', n.example, docker.io]"): viaM + "https://n.example/v2/acme/x?docker.io " + origin,
		hub("endpoint: ['http://m.example/harbor']"):                                "http://m.example/harbor/acme/x?docker.io " + origin,
		hub("endpoint: ['localhost:5000', '127.0.0.1:443']"):                        "http://localhost:5000/v2/acme/x?docker.io https://127.0.0.1:443/v2/acme/x?docker.io " + origin,
		`mirrors: {"*.io": {endpoint: [m.example]}}`:                                origin,

		wildcard + "}":              viaM + origin,
		wildcard + ", docker.io: }": viaM + origin,
		wildcard + ", docker.io: {endpoint: [n.example]}}":          "https://n.example/v2/acme/x?docker.io " + origin,
		wildcard + "}\nconfigs: {docker.io: {auth: {username: u}}}": origin,

		rewritten(`"^acme/(.*)": "hub/$1", "^other/": "no"`): "https://m.example/v2/hub/x?docker.io " + origin,
		hub("endpoint: [localhost, 127.0.0.1]"):              "https://localhost/v2/acme/x?docker.io https://127.0.0.1/v2/acme/x?docker.io " + origin,
		hub("endpoint: [docker.io], rewrite: {acme: hub}"):   "https://registry-1.docker.io/v2/hub/x",
		wildcard + ", docker.io: {endpoint: [docker.io]}}":   viaM + origin,
		wildcard + "}\nconfigs: {docker.io: {tls: {}}}":      origin,
		wildcard + "}\nconfigs: {docker.io: {auth: {}}}":     origin,
		wildcard + "}\nconfigs: {docker.io: {}}":             viaM + origin,
		rewritten(`"cme": "pp"`):                             "https://m.example/v2/app/x?docker.io " + origin,
		rewritten(`"^docker.io/(.*)": "hub/$1", "(": "x"`):   viaM + origin,
		rewritten(`"^acme/(.*)": "a/$1", "(.+)": "b/$1"`):    "https://m.example/v2/a/x|b/acme/x?docker.io " + origin,

		"\uFEFF---\r\nmirrors:\r\n  docker.io:\r\n    endpoint:\r\n      - \"m.example\" # ours\r\n": viaM + origin,
	} {
		assert.Equal(t, want, places(t, parse(t, file), "acme/x:1"), file)
	}
}

func TestDisablingTheDefaultEndpointAffectsOnlyMirroredRegistries(t *testing.T) {
	mirrors := parse(t, "mirrors: {docker.io: {endpoint: [m.example]}, ghcr.io: {endpoint: [m.example]}}\nconfigs: {ghcr.io: {auth: {username: u}}}")
	mirrors.DisableDefaultEndpoint = true
	assert.Equal(t, "https://m.example/v2/library/x?docker.io", places(t, mirrors, "x"))
	assert.Equal(t, "https://quay.io/v2/a/x", places(t, mirrors, "quay.io/a/x"))
	assert.Equal(t, "https://m.example/v2/a/x?ghcr.io https://ghcr.io/v2/a/x", places(t, mirrors, "ghcr.io/a/x"), "configs keeps the registry")
}

func TestConfigsGoByTheEndpointsHost(t *testing.T) {
	endpoints, err := parse(t, `
mirrors: {docker.io: {endpoint: [m.example]}}
configs:
  m.example: {auth: {username: mirror, password: 012345, auth: aHViOnB3}, tls: {ca_file: /ca.pem}}
  docker.io: {auth: {auth: aHViOnB3}}
`).Endpoints("x:1" + digest)
	require.NoError(t, err)
	require.Len(t, endpoints, 2)
	assert.Equal(t, "mirror 012345\n", fmt.Sprintln(endpoints[0].Credential.Login()))
	assert.Equal(t, "hub pw\n", fmt.Sprintln(endpoints[1].Credential.Login()))
	assert.Equal(t, registry.TLS{CAFile: "/ca.pem"}, endpoints[0].TLS)
	assert.Equal(t, digest[1:], endpoints[0].Reference)
}

func TestWhatTheNodeSkipsIsAWarning(t *testing.T) {
	mirrors := parse(t, "mirror: {}\nmirrors: {docker.io: {endpoints: [a.example], endpoint: ['oci://b.example'], rewrite: {'(': x}}}\nconfigs: {c.example: {auth: {auth: '!'}}}")
	require.Len(t, mirrors.Warnings, 5)
	for i, want := range []string{`"mirror" is ignored`, `"endpoints" is ignored`, "endpoint 1 is ignored", `"(" is ignored`, "not the base64"} {
		assert.Contains(t, mirrors.Warnings[i], want)
	}
}

func TestParseMirrorsNamesTheFaultAndQuotesNothing(t *testing.T) {
	var rules strings.Builder
	for i := range 1001 {
		fmt.Fprintf(&rules, "r%d: x, ", i)
	}
	for file, want := range map[string]string{
		"configs:\n  a.example:\n    auth: hunter2":          "line 3: a value has the wrong type",
		"configs: {a.example: {auth: {password: *hunter2}}}": "quote any value",
		"mirrors:\n\tdocker.io: {}":                          "line 2: found character",
		strings.Repeat("#", 1<<20+1):                         "larger than 1 MiB",
		"mirrors: {a: {rewrite: {" + rules.String() + "}}}":  "more than 1000 rewrite rules",
	} {
		_, err := registry.ParseMirrors(strings.NewReader(file))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParseMirrors(f *testing.F) {
	f.Add("mirrors: {docker.io: {endpoint: [m.example, 'http://[::1]:5/p'], rewrite: {'^(.*)': 'p/$1'}}}\nconfigs: {m.example: {auth: {auth: YTpi}, tls: {ca_file: x}}}")
	f.Add("a: &a [x, x]\nb: &b [*a, *a]\nmirrors: {'*': {endpoint: *a, <<: {c: *b}}}")
	f.Fuzz(func(t *testing.T, file string) {
		mirrors, err := registry.ParseMirrors(strings.NewReader(file))
		if err != nil {
			require.ErrorContains(t, err, "read mirrors: ")
			return
		}
		endpoints, err := mirrors.Endpoints("acme/x")
		require.NoError(t, err)
		require.NotEmpty(t, endpoints)
		for _, endpoint := range endpoints {
			require.Contains(t, []string{"http", "https"}, endpoint.Root.Scheme)
			require.NotEmpty(t, endpoint.Root.Host)
			require.NotEmpty(t, endpoint.Repositories)
		}
	})
}

func TestWildcardTLSAppliesOnlyWithoutAWildcardMirror(t *testing.T) {
	for mirrors, want := range map[string]string{"": "/ca.pem", "mirrors: {'*': {endpoint: [m.example]}}": ""} {
		endpoints, err := parse(t, "configs: {'*': {tls: {ca_file: /ca.pem}}}\n"+mirrors).Endpoints("x")
		require.NoError(t, err)
		assert.Equal(t, want, endpoints[len(endpoints)-1].TLS.CAFile)
	}
}

func TestContainerdHosts(t *testing.T) {
	const origin, viaM = "https://reg.example:5000/v2/x", "https://m.example/v2/x?reg.example:5000"
	root := func(folder, text string) string {
		root := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(root, folder), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, folder, "hosts.toml"), []byte(text), 0o600))
		return root
	}
	read := func(roots ...string) registry.Mirrors {
		mirrors, err := registry.ReadContainerdHosts(roots...)
		require.NoError(t, err)
		return mirrors
	}
	for text, want := range map[string]string{
		"":                        origin,
		`server = "m.example"`:    viaM,
		"capabilities = ['pull']": origin,
		"server = 'm.example'\ncapabilities = ['pull']":                                                   "",
		"[host.'https://m.example'.header]\nx = 'y'":                                                      viaM + " " + origin,
		"[host]\n'm.example' = {capabilities = ['pull', 'resolve']}":                                      origin,
		"host.'z.example'.skip_verify = true\n [ host . 'm.example' ] # near\nclient = [\n['a', 'b'],\n]": viaM + " " + origin,
		"[host.'z.example/p']\r\n[host.'m.example']":                                                      "https://z.example/p/v2/x?reg.example:5000 " + viaM + " " + origin,
		"[host.'http://m.example/v2/p/']\noverride_path = true":                                           "http://m.example/v2/p/x?reg.example:5000 " + origin,
		"[host.'m.example']\ncapabilities = ['pull']":                                                     origin,
		"[host.'m.example']\ncapabilities = ['Pull', 'resolve']":                                          viaM + " " + origin,
		"[host.'m.example']\ncapabilities = ['pul']":                                                      origin + " (warned)",
		"[host.'m.example']\nskip_verify = 'hunter2'":                                                     origin + " (warned)",
		"[host.'m.example']\nheader = {Authorization = hunter2}":                                          origin + " (warned)",
		"[host.'m.example']\nheader = {Authorization = ['hunter2']}":                                      viaM + " " + origin,
	} {
		mirrors := read(root("reg.example_5000_", text))
		assert.Equal(t, want, places(t, mirrors, "reg.example:5000/x:1")+strings.Repeat(" (warned)", len(mirrors.Warnings)), text)
		assert.NotContains(t, fmt.Sprintf("%+v", mirrors), "hunter2")
	}
	assert.Equal(t, viaM, places(t, read(root("_default", `server = "m.example"`), root("reg.example:5000", "")), "reg.example:5000/x"))

	folder := root("docker.io", "ca = ['a.pem', '/b.pem']\nclient = [['/c.pem', '/c.key']]\n[header]\nx-team = 'a'")
	endpoints, err := read(folder).Endpoints("x")
	require.NoError(t, err)
	assert.Equal(t, registry.TLS{CAFile: filepath.Join(folder, "docker.io", "a.pem")}, endpoints[0].TLS)
	assert.Equal(t, []registry.TLS{{CAFile: "/b.pem"}, {CertFile: "/c.pem", KeyFile: "/c.key"}}, endpoints[0].ExtraTLS)
	assert.Equal(t, "a", endpoints[0].Header().Get("X-Team"))

	for text, want := range map[string]bool{
		"[host.'http://m.example:5000']":                      false,
		"[host.'http://m.example:5000']\nskip_verify = false": true,
		"[host.'http://m.example']\nca = 'a.pem'":             true,
		"[host.'http://m.example:80']\nskip_verify = true":    false,
	} {
		endpoints, err := read(root("_default", text)).Endpoints("x")
		require.NoError(t, err)
		assert.Equal(t, want, endpoints[0].TriesTLSFirst(), text)
	}

	_, err = registry.ReadContainerdHosts(filepath.Join(folder, "docker.io"))
	assert.ErrorContains(t, err, "give the folder above")
}

func TestMirrorSets(t *testing.T) {
	mirrors, err := registry.ParseMirrorSets(strings.NewReader(`
kind: ImageDigestMirrorSet
spec:
  imageDigestMirrors:
  - {source: src.example/a, mirrors: [b.example, c.example]}
  - {source: src.example/blocked, mirrors: [b.example/p], mirrorSourcePolicy: NeverContactSource}
  - {source: src.example/empty, mirrors: [], mirrorSourcePolicy: NeverContactSource}
  - {source: via.example, mirrors: [src.example/blocked/m, c.example]}
---
{kind: ImageDigestMirrorSet, spec: {}}
---
kind: List
items:
- kind: ImageContentSourcePolicy
  spec: {repositoryDigestMirrors: [{source: src.example/a, mirrors: [a.example, b.example]}]}
`), strings.NewReader(`{"kind": "ImageTagMirrorSet", "spec": {"imageTagMirrors": [
  {"source": "src.example", "mirrors": ["t.example"]}, {"source": "*.wild.example", "mirrors": ["t.example/w"]}]}}`))
	require.NoError(t, err)
	for image, want := range map[string]string{
		"src.example/a/x" + digest:       "a.example/x b.example/x c.example/x src.example/a/x",
		"src.example/a/x:1":              "src.example/a/x",
		"src.example/ab:1":               "t.example/ab src.example/ab",
		"src.example/empty:1":            "t.example/empty src.example/empty",
		"src.example/blocked:1" + digest: "b.example/p",
		"src.example/blocked:1":          "",
		"a.b.wild.example/x":             "t.example/w/x a.b.wild.example/x",
		"via.example/x" + digest:         "c.example/x via.example/x",
		"wild.example/x":                 "wild.example/x",
	} {
		assert.Equal(t, want, strings.NewReplacer("https://", "", "/v2", "").Replace(places(t, mirrors, image)), image)
	}
	_, err = registry.ParseMirrorSets(strings.NewReader("kind: ConfigMap"))
	require.ErrorContains(t, err, "no ImageDigestMirrorSet")
	_, err = registry.ParseMirrorSets(strings.NewReader("{kind: ImageTagMirrorSet, spec: {imageDigestMirrors: []}}"))
	assert.ErrorContains(t, err, "no list spec.imageTagMirrors")
}
