// Package registrytest runs container registries on loopback, for tests.
package registrytest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	ggcr "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/tools/images"
)

// The login that [Basic] and [Token] accept.
const (
	Username = "ann"
	Password = "correct-horse"
)

// Options say how a registry greets those who pull.
type Options struct {
	// Wrap, if set, stands before the registry. See [Basic] and [Token].
	Wrap func(http.Handler) http.Handler
	// TLS serves HTTPS under a private CA.
	TLS bool
}

// Registry is a running registry.
type Registry struct {
	*httptest.Server
	// Host is what its images' names begin with.
	Host string

	uploads string // a second door, with no login
}

// Start starts a registry for one test.
func Start(t testing.TB, options Options) *Registry {
	quiet := log.New(io.Discard, "", 0)
	handler := ggcr.New(ggcr.Logger(quiet))
	uploads := httptest.NewServer(handler)
	t.Cleanup(uploads.Close)
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = quiet
	if options.TLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return &Registry{Server: server, Host: server.Listener.Addr().String(), uploads: uploads.Listener.Addr().String()}
}

// Push stores an image or an index as PATH:TAG, and returns its full name.
func (r *Registry) Push(t testing.TB, pathAndTag string, image remote.Taggable) string {
	t.Helper()
	target, err := name.ParseReference(r.uploads + "/" + pathAndTag)
	require.NoError(t, err)
	require.NoError(t, remote.Push(target, image, remote.WithContext(t.Context())))
	return r.Host + "/" + pathAndTag
}

// Basic asks for a password with every request.
func Basic(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !loggedIn(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			refuse(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Token trades a password for a bearer token that is good for one repository.
func Token(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		repository, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/manifests/")
		repository, _, _ = strings.Cut(repository, "/blobs/")
		switch {
		case r.URL.Path == "/token" && loggedIn(r):
			fmt.Fprintf(w, `{"token":%q}`, r.URL.Query().Get("scope"))
		case r.URL.Path == "/token":
			refuse(w, r)
		case r.Header.Get("Authorization") == "Bearer repository:"+repository+":pull":
			next.ServeHTTP(w, r)
		default:
			scheme := map[bool]string{true: "http", false: "https"}[r.TLS == nil]
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s://%s/token",service="test"`, scheme, r.Host))
			refuse(w, r)
		}
	})
}

func loggedIn(r *http.Request) bool {
	username, password, _ := r.BasicAuth()
	return username == Username && password == Password
}

// refuse echoes the password, so that tests can see whether a reply's body gets out.
func refuse(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	http.Error(w, "wrong password "+password, http.StatusUnauthorized)
}

// PullSecret is a Secret with one login.
func PullSecret(t testing.TB, name, host, password string) corev1.Secret {
	data, err := json.Marshal(map[string]map[string]map[string]string{"auths": {host: {"username": Username, "password": password}}})
	require.NoError(t, err)
	return corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeDockerConfigJson,
		Data: map[string][]byte{corev1.DockerConfigJsonKey: data},
	}
}

// Image makes an image of layers.
func Image(t testing.TB, architecture string, config v1.Config, layers ...[]images.File) v1.Image {
	t.Helper()
	image, err := images.Assemble(architecture, config, layers...)
	require.NoError(t, err)
	return image
}

// Distroless is an image with nothing but its entrypoint, /bin/kubectl.
func Distroless(t testing.TB, architecture string) v1.Image {
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "386": elf.EM_386}[architecture]
	return Image(t, architecture, v1.Config{Entrypoint: []string{"/bin/kubectl"}},
		[]images.File{images.Folder("bin"), images.Regular("bin/kubectl", 0o755, ELF(machine, ""))})
}

// ELF is the beginning of a program for a CPU, linked against a loader unless that is empty.
func ELF(machine elf.Machine, loader string) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+string([]byte{byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}))
	header.Phoff, header.Phentsize = uint64(binary.Size(header)), uint16(binary.Size(elf.Prog64{}))
	segment := elf.Prog64{Type: uint32(elf.PT_LOAD)}
	if loader != "" {
		segment = elf.Prog64{Type: uint32(elf.PT_INTERP), Off: header.Phoff + uint64(header.Phentsize), Filesz: uint64(len(loader) + 1)}
	}
	var program bytes.Buffer
	_ = binary.Write(&program, binary.LittleEndian, header) // fixed sizes always encode
	_ = binary.Write(&program, binary.LittleEndian, segment)
	return append(program.Bytes(), loader+"\x00"...)
}
