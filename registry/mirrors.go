package registry

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// Mirrors is where a node looks for images. It comes from [ParseMirrors], [ReadContainerdHosts] or
// [ParseMirrorSets], and never changes a Pod's image. The zero value is a node without mirrors.
type Mirrors struct {
	// DisableDefaultEndpoint is the k3s and RKE2 flag of that name, which is not in their file: a
	// registry that has mirrors, and no entry under configs, is then never asked itself.
	DisableDefaultEndpoint bool
	// Warnings lists what was skipped in reading, as the node skips it.
	Warnings []string

	k3s        k3sMirrors
	containerd []hostsRoot
	openShift  mirrorSets
}

// TLS is how a node secures its connection to an endpoint. The files are on the node.
type TLS struct {
	CAFile, CertFile, KeyFile string
	InsecureSkipVerify        bool
}

// Endpoint is one place where a node asks for an image.
type Endpoint struct {
	// Root is the root of the registry API, such as https://mirror.example/v2.
	Root url.URL
	// Repositories holds the image's path there. It has several only if rewrite rules disagree:
	// the node applies them in no fixed order, so it may ask for any of these.
	Repositories []string
	// Reference is the digest if the image has one, or else its tag.
	Reference string
	// Origin is the image's own host, which a mirror is told in the ns parameter. It is empty
	// when the endpoint is that host.
	Origin string
	// Credential is the node's own login, used only if the Pod brings none. It may be nil.
	Credential *Credential
	// NodeLoginOnly is true if the runtime does not send the Pod's login here.
	NodeLoginOnly bool
	TLS           TLS
	// ExtraTLS holds further CA files and client certificates.
	ExtraTLS []TLS

	header        func() http.Header // out of fmt's sight, since it may hold a token
	configuresTLS bool               // even if only with a default, as skip_verify = false does
}

// TriesTLSFirst is true of an HTTP endpoint with TLS settings, unless its port is 80. The node
// falls back on HTTP if the server does not speak TLS.
func (e Endpoint) TriesTLSFirst() bool {
	return e.Root.Scheme == "http" && e.Root.Port() != "80" && (e.configuresTLS || e.TLS != TLS{})
}

// Header returns what the node adds to each request.
func (e Endpoint) Header() http.Header {
	if e.header == nil {
		return nil
	}
	return e.header().Clone()
}

// Endpoints returns the places where the node asks for an image, in order: its mirrors, and then
// usually the image's own registry. There are none if that is blocked and no mirror applies.
func (m Mirrors) Endpoints(image string) ([]Endpoint, error) {
	name, err := parseImage(image)
	if err != nil {
		return nil, err
	}
	var all []Endpoint
	switch {
	case m.containerd != nil:
		all = containerdEndpoints(m.containerd, name)
	case m.openShift != nil:
		all = m.openShift.endpoints(name)
	default:
		all = m.k3s.endpoints(name, m.DisableDefaultEndpoint)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(e Endpoint) bool {
		place := fmt.Sprint(e.Root.String(), e.Repositories)
		repeated := seen[place]
		seen[place] = true
		return repeated
	}), nil
}

func (m *Mirrors) warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

func (n imageName) originRoot() url.URL {
	return url.URL{Scheme: "https", Host: apiHost(n.host), Path: "/v2"}
}

// at is the endpoint that asks for the image under an API root.
func (n imageName) at(root url.URL, repositories ...string) Endpoint {
	endpoint := Endpoint{Root: root, Repositories: repositories, Reference: cmp.Or(n.digest, n.tag, "latest")}
	if root.Host != apiHost(n.host) {
		endpoint.Origin = n.host
	}
	return endpoint
}

func apiHost(host string) string {
	if host == dockerHub {
		return dockerHubAPI
	}
	return host
}
