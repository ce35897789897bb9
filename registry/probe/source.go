package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/kubesweep/kubesweep/registry"
)

// source is one repository at one endpoint. It sends the requests that containerd sends, because
// a mirror's API root and ns parameter cannot be written as an image name.
type source struct {
	endpoint   registry.Endpoint
	repository string
	credential registry.Credential
	transport  *http.Transport
	client     *http.Client // carries the login, once the registry has asked for one

	mayUseHTTP      bool // if the server turns out not to speak TLS
	httpOnOtherPort bool // so also if the port for TLS is closed

	top       document // what the image's name points to
	documents int
}

func (p *Prober) newSource(endpoint registry.Endpoint, repository string) (*source, error) {
	config, err := tlsConfig(append([]registry.TLS{endpoint.TLS}, endpoint.ExtraTLS...), p.RootCAs)
	if err != nil {
		return nil, err
	}
	// containerd tries TLS first on loopback, and on an HTTP endpoint that has TLS settings.
	root := &endpoint.Root
	mayUseHTTP := endpoint.Origin == "" && isLoopback(root.Hostname())
	otherPort := endpoint.TriesTLSFirst() && root.Port() == ""
	if endpoint.TriesTLSFirst() {
		root.Scheme, mayUseHTTP = "https", true
	}
	const patience = 10 * time.Second // so that one dead mirror leaves time for the next
	return &source{endpoint: endpoint, repository: repository, mayUseHTTP: mayUseHTTP, httpOnOtherPort: otherPort, transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: patience}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   patience,
		ResponseHeaderTimeout: 3 * patience,
		ForceAttemptHTTP2:     true,
		DisableCompression:    true,
	}}, nil
}

func tlsConfig(all []registry.TLS, roots *x509.CertPool) (*tls.Config, error) {
	config := &tls.Config{RootCAs: roots, InsecureSkipVerify: all[0].InsecureSkipVerify}
	for _, settings := range all {
		if settings.CAFile != "" {
			if err := trust(config, settings.CAFile); err != nil {
				return nil, err
			}
		}
		if settings.CertFile != "" {
			certificate, err := tls.LoadX509KeyPair(settings.CertFile, cmp.Or(settings.KeyFile, settings.CertFile))
			if err != nil {
				return nil, fmt.Errorf("read its client certificate: %w", err)
			}
			config.Certificates = append(config.Certificates, certificate)
		}
	}
	return config, nil
}

func trust(config *tls.Config, caFile string) error {
	authorities, err := os.ReadFile(caFile)
	if err != nil {
		return fmt.Errorf("read its CA: %w", err)
	}
	if config.RootCAs == nil {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return fmt.Errorf("read the system's CAs: %w", err)
		}
	}
	if config.RootCAs = config.RootCAs.Clone(); !config.RootCAs.AppendCertsFromPEM(authorities) {
		return fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return nil
}

func (s *source) close() {
	if s != nil {
		s.transport.CloseIdleConnections()
	}
}

// get fetches from "manifests" or "blobs", and logs in if the registry asks.
//
//nolint:bodyclose // logIn closes the reply that it answers, and the caller the last
func (s *source) get(ctx context.Context, kind, reference string) (io.ReadCloser, error) {
	reply, err := s.send(ctx, kind, reference)
	closed := s.httpOnOtherPort && (errors.Is(err, syscall.ECONNREFUSED) || (os.IsTimeout(err) && ctx.Err() == nil))
	if s.mayUseHTTP && s.endpoint.Root.Scheme == "https" && (closed || errors.Is(err, http.ErrSchemeMismatch)) {
		s.endpoint.Root.Scheme = "http"
		reply, err = s.send(ctx, kind, reference)
	}
	if err == nil && reply.StatusCode == http.StatusUnauthorized {
		if err = s.logIn(ctx, reply); err == nil {
			reply, err = s.send(ctx, kind, reference)
		}
	}
	if err != nil {
		return nil, withoutSecrets(ctx, err)
	}
	if err := transport.CheckError(reply, http.StatusOK); err != nil {
		_ = reply.Body.Close()
		return nil, withoutSecrets(ctx, err)
	}
	return reply.Body, nil
}

func (s *source) send(ctx context.Context, kind, reference string) (*http.Response, error) {
	address := s.endpoint.Root.JoinPath(s.repository, kind, reference)
	if s.endpoint.Origin != "" {
		address.RawQuery = url.Values{"ns": {s.endpoint.Origin}}.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, s.endpoint.Header())
	request.Header.Set("Accept", manifestTypes)
	reply, err := s.client.Do(request)
	if err == nil && reply.StatusCode != http.StatusOK {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxDocumentBytes)
	}
	return reply, err
}

// logIn answers the challenge in a 401 reply, and closes the reply.
func (s *source) logIn(ctx context.Context, reply *http.Response) error {
	defer reply.Body.Close()
	// Ping is the library's only way to parse a challenge. It gets the reply that we have, since
	// /v2/ may be missing on a mirror, or open where the repository is not.
	challenge, err := transport.Ping(ctx, name.Registry{}, replay{reply})
	if err != nil {
		return err
	}
	host, err := name.NewRegistry(trustedTokenHost(ctx, s.endpoint.Root, challenge.Parameters["realm"]))
	if err != nil {
		return err
	}
	if reply.Request.URL.Host != s.endpoint.Root.Host {
		return errors.New("it redirects to another host that wants a login")
	}
	login := authn.Anonymous
	if username, password := s.credential.Login(); username != "" || password != "" {
		login = &authn.Basic{Username: username, Password: password}
	}
	// With a bearer challenge the token is all that is needed. Leaving the library's own
	// refreshing transport out keeps a second refusal an ordinary 401.
	if strings.EqualFold(challenge.Scheme, "bearer") {
		scopes := []string{"repository:" + s.repository + ":" + transport.PullScope}
		if scope := challenge.Parameters["scope"]; scope != "" {
			scopes = strings.Fields(scope)
		}
		token, err := transport.Exchange(ctx, host, login, s.transport, scopes, challenge)
		if err != nil {
			return tokenError(ctx, err)
		}
		login = &authn.Bearer{Token: cmp.Or(token.Token, token.AccessToken)}
	}
	config, err := login.Authorization()
	s.client = &http.Client{Transport: authorized{s.transport, s.endpoint.Root, config}}
	return err
}

// tokenError keeps a token server's 404 from being read as a missing image.
func tokenError(ctx context.Context, err error) error {
	safe := withoutSecrets(ctx, err)
	switch {
	case statusOf(safe) == http.StatusUnauthorized:
		return safe
	case strings.Contains(safe.Error(), "bearer response"): // this message quotes the reply
		return errors.New("its token server sent no token")
	}
	return errors.New("its token server: " + safe.Error())
}

type replay struct{ reply *http.Response }

func (r replay) RoundTrip(*http.Request) (*http.Response, error) { return r.reply, nil }

// authorized adds a login to the requests for one endpoint, and to no redirect that leaves it.
type authorized struct {
	next  http.RoundTripper
	root  url.URL
	login *authn.AuthConfig
}

func (a authorized) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == a.root.Host && request.URL.Scheme == a.root.Scheme {
		request = request.Clone(request.Context())
		if a.login.RegistryToken != "" {
			request.Header.Set("Authorization", "Bearer "+a.login.RegistryToken)
		} else if a.login.Username != "" || a.login.Password != "" {
			request.SetBasicAuth(a.login.Username, a.login.Password)
		}
	}
	return a.next.RoundTrip(request)
}

// withoutSecrets drops reply bodies and URLs from an error. A redirect's URL is often signed.
func withoutSecrets(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		return replyError(reply)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
