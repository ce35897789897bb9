package probe_test

import (
	"crypto/x509"
	"debug/elf"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	ggcrempty "github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/tools/images"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

var noLogin registry.Keyring

func podOf(image string, command ...string) *corev1.PodSpec {
	return &corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image, Command: command}}}
}

// assertAnswer checks how the only finding begins, as in "fails: /bin/sh is not".
func assertAnswer(t *testing.T, want string, findings []registry.Finding, context ...string) {
	t.Helper()
	require.Len(t, findings, 1, context)
	got := fmt.Sprintf("%s: %s", findings[0].Answer, findings[0].Reason)
	assert.True(t, strings.HasPrefix(got, want), "%s\nwant %s\n got %s", context, want, got)
}

func keyring(t *testing.T, host string, passwords ...string) registry.Keyring {
	var secrets []corev1.Secret
	for _, password := range passwords {
		secrets = append(secrets, registrytest.PullSecret(t, "pull", host, password))
	}
	logins, err := registry.NewKeyring(secrets...)
	require.NoError(t, err)
	return logins
}

func mirrors(t *testing.T, format string, args ...any) registry.Mirrors {
	parsed, err := registry.ParseMirrors(strings.NewReader(fmt.Sprintf(format, args...)))
	require.NoError(t, err)
	return parsed
}

// intercept serves a registry through a function that may answer in its place.
func intercept(answered func(http.ResponseWriter, *http.Request) bool) registrytest.Options {
	return registrytest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !answered(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}}
}

func TestLogins(t *testing.T) {
	for name, login := range map[string]func(http.Handler) http.Handler{"basic": registrytest.Basic, "token": registrytest.Token} {
		t.Run(name, func(t *testing.T) {
			server := registrytest.Start(t, registrytest.Options{Wrap: login})
			image := server.Push(t, "team/kubectl:v1", registrytest.Distroless(t, "amd64"))
			var prober probe.Prober
			check := func(image string, passwords ...string) []registry.Finding {
				return prober.Check(t.Context(), podOf(image), nil, keyring(t, server.Host, passwords...))
			}
			assertAnswer(t, "passes", check(image, registrytest.Password))
			assertAnswer(t, "passes", check(image, "stale", registrytest.Password))
			assertAnswer(t, "unknown: "+image+" could not be checked: "+server.Host+" wants a login", check(image))
			assertAnswer(t, "fails: "+image+"0 cannot be pulled: "+server.Host+" has no team/kubectl:v10", check(image+"0", registrytest.Password))

			refused := check(image, "hunter2")
			assertAnswer(t, "fails: "+image+" cannot be pulled: "+server.Host+" refused the credentials", refused)
			assert.NotContains(t, refused[0].Reason, "hunter2")
		})
	}
}

func TestALoginDoesNotFollowARedirect(t *testing.T) {
	var leaked, hangUp atomic.Bool
	storage := registrytest.Start(t, intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		leaked.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		if hangUp.Load() {
			panic(http.ErrAbortHandler)
		}
		return false
	}))
	storage.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64"))
	front := httptest.NewServer(registrytest.Basic(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, storage.URL+r.URL.Path+"?signature=hunter2", http.StatusTemporaryRedirect)
	})))
	defer front.Close()
	host := front.Listener.Addr().String()
	check := func() []registry.Finding {
		return new(probe.Prober).Check(t.Context(), podOf(host+"/kubectl:v1"), nil, keyring(t, host, registrytest.Password))
	}
	assertAnswer(t, "passes", check())
	assert.False(t, leaked.Load())

	hangUp.Store(true)
	findings := check()
	assertAnswer(t, "unknown", findings)
	assert.NotContains(t, findings[0].Reason, "hunter2")
}

func TestPrivateCA(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{TLS: true, Wrap: registrytest.Token})
	pod := podOf(server.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64")))
	login := keyring(t, server.Host, registrytest.Password)
	roots, caFile := x509.NewCertPool(), filepath.Join(t.TempDir(), "ca.pem")
	roots.AddCert(server.Certificate())
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	configured := func(tls string) *probe.Prober {
		return &probe.Prober{Mirrors: mirrors(t, "configs: {%q: {tls: {%s}}}", server.Host, tls)}
	}

	assertAnswer(t, "unknown", new(probe.Prober).Check(t.Context(), pod, nil, login))
	assertAnswer(t, "unknown", configured("ca_file: "+caFile+".absent").Check(t.Context(), pod, nil, login))
	assertAnswer(t, "passes", (&probe.Prober{RootCAs: roots}).Check(t.Context(), pod, nil, login))
	assertAnswer(t, "passes", configured("ca_file: "+caFile).Check(t.Context(), pod, nil, login))
	assertAnswer(t, "passes", configured("insecure_skip_verify: true").Check(t.Context(), pod, nil, login))
}

func TestMirrors(t *testing.T) {
	origin := registrytest.Start(t, registrytest.Options{})
	broken := registrytest.Start(t, intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusBadGateway)
		return true
	}))
	mirror := registrytest.Start(t, registrytest.Options{Wrap: func(next http.Handler) http.Handler {
		return registrytest.Basic(http.StripPrefix("/root", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, origin.Host, r.URL.Query().Get("ns"))
			next.ServeHTTP(w, r)
		})))
	}})
	mirror.Push(t, "hub/mirrored:v1", registrytest.Distroless(t, "amd64"))
	origin.Push(t, "acme/original:v1", registrytest.Distroless(t, "amd64"))
	check := func(name, firstEndpoint, moreRules string, logins registry.Keyring) []registry.Finding {
		prober := probe.Prober{Mirrors: mirrors(t, `
mirrors: {%q: {endpoint: [%s %q], rewrite: {"^acme/(.*)": "hub/$1", %s}}}
configs: {%q: {auth: {username: %s, password: %s}}}`,
			origin.Host, firstEndpoint, mirror.URL+"/root/v2", moreRules, mirror.Host, registrytest.Username, registrytest.Password)}
		return prober.Check(t.Context(), podOf(origin.Host+"/acme/"+name+":v1"), nil, logins)
	}
	down := fmt.Sprintf("%q,", broken.URL)

	assertAnswer(t, "passes", check("mirrored", down, "", noLogin))
	assertAnswer(t, "passes", check("original", down, "", noLogin))
	assertAnswer(t, "unknown", check("absent", down, "", noLogin), "the mirror that is down may have it")
	assertAnswer(t, "fails", check("mirrored", "", "", keyring(t, origin.Host, "for-the-origin")), "the Pod's login displaces the node's")

	absent := check("absent", "", "", noLogin)
	assertAnswer(t, "fails", absent)
	assert.Contains(t, absent[0].Reason, mirror.Host+" has no hub/absent:v1; "+origin.Host+" has no acme/absent:v1")

	ambiguous := check("mirrored", "", `"(.+)": "all/$1"`, noLogin)
	assertAnswer(t, "unknown", ambiguous)
	assert.Contains(t, ambiguous[0].Reason, "no fixed order")
}

func nodesOf(platforms ...string) (nodes []corev1.Node) {
	for _, platform := range platforms {
		var node corev1.Node
		system, architecture, _ := strings.Cut(platform, "/")
		node.Name, node.Labels = architecture, map[string]string{corev1.LabelOSStable: system, corev1.LabelArchStable: architecture}
		nodes = append(nodes, node)
	}
	return nodes
}

func TestPlatforms(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{})
	good, bad := registrytest.Distroless(t, "amd64"), registrytest.Image(t, "amd64", v1.Config{Cmd: []string{"/absent"}})
	entry := func(platform string, image mutate.Appendable) mutate.IndexAddendum {
		if platform == "" {
			return mutate.IndexAddendum{Add: image}
		}
		parsed, err := v1.ParsePlatform(platform)
		require.NoError(t, err)
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: parsed}}
	}
	index := func(entries ...mutate.IndexAddendum) v1.ImageIndex {
		return mutate.AppendManifests(ggcrempty.Index, entries...)
	}
	both := index(entry("linux/x86_64", good), entry("linux/arm64/v8", bad), entry("unknown/unknown", bad))

	for i, test := range []struct {
		image       v1.ImageIndex
		nodes, want string
	}{
		{both, "linux/amd64 linux/amd64", "linux/amd64 passes"},
		{both, "linux/s390x linux/arm64 linux/amd64", "linux/amd64 passes, linux/arm64 fails, linux/s390x fails"},
		{both, "", "linux/amd64 passes, linux/arm64 fails"},
		{index(entry("linux/386", bad), entry("linux/amd64", good)), "linux/amd64", "linux/amd64 passes"},
		{index(entry("linux/386", good)), "linux/amd64", "linux/amd64 passes with a warning"},
		{index(entry("linux/amd64/v2", good), entry("windows/amd64", good)), "linux/amd64 windows/amd64", "linux/amd64 fails, windows/amd64 unknown"},
		{index(entry("", index(entry("", good)))), "linux/amd64 linux/arm64", "linux/amd64 passes, linux/arm64 fails"},
		{index(entry("linux/arm64", registrytest.Distroless(t, "arm64"))), "", "linux/arm64 passes with a warning"},
	} {
		var got []string
		pod := podOf(server.Push(t, fmt.Sprintf("multi:%d", i), test.image))
		for _, finding := range new(probe.Prober).Check(t.Context(), pod, nodesOf(strings.Fields(test.nodes)...), noLogin) {
			got = append(got, finding.Platform+" "+finding.Answer.String()+strings.Repeat(" with a warning", len(finding.Warnings)))
		}
		assert.Equal(t, test.want, strings.Join(got, ", "), "row %d", i)
	}

	lone := podOf(server.Push(t, "lone:v1", good))
	lone.NodeSelector = map[string]string{corev1.LabelArchStable: "arm64"}
	assertAnswer(t, "fails: /bin/kubectl in "+lone.Containers[0].Image+" (linux/arm64) is built for another CPU", new(probe.Prober).Check(t.Context(), lone, nil, noLogin))

	lone.Containers[0].Image = server.Push(t, "mislabelled:v1", registrytest.Image(t, "amd64", v1.Config{Cmd: []string{"/run"}},
		layer{images.Regular("run", 0o755, registrytest.ELF(elf.EM_AARCH64, ""))}))
	findings := new(probe.Prober).Check(t.Context(), lone, nil, noLogin)
	assertAnswer(t, "passes", findings)
	assert.Contains(t, findings[0].Warnings[0], "is labelled linux/amd64")
}

func TestEveryImageOfAPodIsCheckedAndLayersAreReadOnce(t *testing.T) {
	built := registrytest.Distroless(t, "amd64")
	manifest, err := built.Manifest()
	require.NoError(t, err)
	var layerReads atomic.Int32
	server := registrytest.Start(t, intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, manifest.Layers[0].Digest.String()) {
			layerReads.Add(1)
		}
		return false
	}))
	server.Push(t, "kubectl:latest", built)
	image := server.Host + "/kubectl"

	pod := podOf(image + ":latest")
	pod.InitContainers = []corev1.Container{{Name: "init", Image: image, Command: []string{"/bin/sh"}}, {Name: "typo", Image: "Kubectl"}}
	pod.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug", Image: image + ":v2", ImagePullPolicy: corev1.PullNever}}}
	pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: image + ":v2"}}}}
	var got []string
	for _, finding := range new(probe.Prober).Check(t.Context(), pod, nil, noLogin) {
		got = append(got, fmt.Sprint(finding.Container, " ", finding.Answer, " ", len(finding.Warnings)))
	}
	assert.Equal(t, []string{"init fails 1", "typo fails 0", "main passes 1", "debug unknown 0", "data fails 0"}, got)
	assert.EqualValues(t, 1, layerReads.Load())
}

func TestAnImageThatANodeHoldsNeedNotBeInTheRegistry(t *testing.T) {
	pod, nodes := podOf(registrytest.Start(t, registrytest.Options{}).Host+"/preloaded:v1"), nodesOf("linux/amd64")
	nodes[0].Status.Images = []corev1.ContainerImage{{Names: []string{pod.Containers[0].Image}}}
	assertAnswer(t, "unknown", new(probe.Prober).Check(t.Context(), pod, nodes, noLogin))
	pod.Containers[0].ImagePullPolicy = corev1.PullAlways
	assertAnswer(t, "fails", new(probe.Prober).Check(t.Context(), pod, nodes, noLogin))
}

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	built := registrytest.Image(t, "amd64", v1.Config{}, layer{empty("a"), empty("b"), images.Regular("zeros", 0o644, make([]byte, 8<<20))})
	manifest, err := built.Manifest()
	require.NoError(t, err)
	onLayer := func(answer http.HandlerFunc) registrytest.Options {
		return intercept(func(w http.ResponseWriter, r *http.Request) bool {
			isLayer := strings.HasSuffix(r.URL.Path, manifest.Layers[0].Digest.String())
			if isLayer {
				answer(w, r)
			}
			return isLayer
		})
	}
	for want, test := range map[string]struct {
		prober  *probe.Prober
		options registrytest.Options
	}{
		"limit of 1048576 bytes":    {prober: &probe.Prober{MaxBytes: 1 << 20}},
		"limit of 10 bytes":         {&probe.Prober{MaxBytes: 10}, onLayer(func(http.ResponseWriter, *http.Request) { t.Error("the layer was fetched") })},
		"limit of 2 entries":        {prober: &probe.Prober{MaxEntries: 2}},
		"longer than 100ms":         {&probe.Prober{Timeout: 100 * time.Millisecond}, onLayer(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })},
		"does not match its digest": {new(probe.Prober), onLayer(func(http.ResponseWriter, *http.Request) {})},
		"404 Not Found":             {new(probe.Prober), onLayer(http.NotFound)},
		"not a valid manifest": {new(probe.Prober), intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, "<html>Welcome to our network</html>")
			return true
		})},
		"403 Forbidden": {new(probe.Prober), intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusForbidden)
			return true
		})},
	} {
		findings := test.prober.Check(t.Context(), podOf(registrytest.Start(t, test.options).Push(t, "large:v1", built), "/bin/sh"), nil, noLogin)
		assertAnswer(t, "unknown", findings, want)
		assert.Contains(t, findings[0].Reason, want)
	}
}

func TestATokenServerOnAnotherPrivatePort(t *testing.T) {
	tokens := httptest.NewServer(registrytest.Token(http.NotFoundHandler()))
	defer tokens.Close()
	server := registrytest.Start(t, intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") == "Bearer repository:kubectl:pull" {
			return false
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, tokens.URL))
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	pod := podOf(server.Push(t, "kubectl:v1", registrytest.Distroless(t, "amd64")))
	assertAnswer(t, "passes", new(probe.Prober).Check(t.Context(), pod, nil, keyring(t, server.Host, registrytest.Password)))
}
