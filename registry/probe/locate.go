package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/kubesweep/kubesweep/registry"
)

// locate asks the endpoints in the node's order, and returns the first that has the image. It
// fails only if every one of them proves that it will not serve it.
func (p *Prober) locate(ctx context.Context, image string, endpoints []registry.Endpoint, credentials []registry.Credential) (*source, error) {
	if len(endpoints) == 0 {
		return nil, obstaclef("%s cannot be pulled: the node may not ask its registry, and no mirror applies", image)
	}
	var reasons []string
	certain := true
	for _, endpoint := range endpoints {
		found, err := p.tryEndpoint(ctx, endpoint, credentials)
		if err == nil {
			return found, nil
		}
		reasons = append(reasons, err.Error())
		certain = certain && isObstacle(err)
	}
	if certain {
		return nil, obstaclef("%s cannot be pulled: %s", image, strings.Join(reasons, "; "))
	}
	return nil, fmt.Errorf("%s could not be checked: %s", image, strings.Join(reasons, "; "))
}

// tryEndpoint asks for every path that the node's rewrite rules can give. The endpoint counts
// only if they all lead to the same image.
func (p *Prober) tryEndpoint(ctx context.Context, endpoint registry.Endpoint, credentials []registry.Credential) (*source, error) {
	if endpoint.NodeLoginOnly {
		credentials = p.NodeLogins.For(endpoint.Root.Host + "/" + endpoint.Repositories[0])
	}
	if len(credentials) == 0 && endpoint.Credential != nil {
		credentials = []registry.Credential{*endpoint.Credential}
	}
	first, firstErr := p.tryRepository(ctx, endpoint, endpoint.Repositories[0], credentials)
	for _, repository := range endpoint.Repositories[1:] {
		other, err := p.tryRepository(ctx, endpoint, repository, credentials)
		other.close()
		if (isObstacle(firstErr) && isObstacle(err)) || (firstErr == nil && err == nil && first.top.digest == other.top.digest) {
			continue
		}
		first.close()
		return nil, fmt.Errorf("the rewrite rules for %s apply in no fixed order, and their results differ: %s",
			endpoint.Root.Host, strings.Join(endpoint.Repositories, ", "))
	}
	return first, firstErr
}

// tryRepository tries each credential in turn, as the kubelet does.
func (p *Prober) tryRepository(ctx context.Context, endpoint registry.Endpoint, repository string, credentials []registry.Credential) (*source, error) {
	host := endpoint.Root.Host
	s, err := p.newSource(endpoint, repository)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", host, err)
	}
	attempts := credentials
	if len(attempts) == 0 {
		attempts = []registry.Credential{{}}
	}
	var refused []string
	var failure error
	for _, credential := range attempts {
		s.credential, s.client = credential, &http.Client{Transport: s.transport}
		if s.top, err = s.manifest(ctx, endpoint.Reference); err == nil {
			return s, nil
		}
		switch status := statusOf(err); {
		case status == http.StatusUnauthorized:
			refused = append(refused, credential.String())
		case status != http.StatusNotFound:
			failure = fmt.Errorf("%s: %w", host, err)
		case failure == nil:
			failure = obstaclef("%s has no %s%s", host, repository, version(endpoint.Reference))
		}
	}
	s.close()
	switch {
	case failure != nil:
		return nil, failure
	case len(credentials) == 0:
		return nil, fmt.Errorf("%s wants a login for %s, and none was given", host, repository)
	}
	return nil, obstaclef("%s refused the credentials for %s (%s)", host, repository, strings.Join(refused, ", "))
}

func version(reference string) string {
	if strings.Contains(reference, ":") {
		return "@" + reference
	}
	return ":" + reference
}

// statusError is a reply other than 200. It holds none of the body, which can echo a login.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the reply was %d %s", int(e), http.StatusText(int(e)))
}

func statusOf(err error) int {
	status, _ := errors.AsType[statusError](err)
	return int(status)
}

// replyError reduces a registry's refusal to its status. A 403 is a refused login only if the
// registry says so: a proxy or a firewall on the checker's path sends them too.
func replyError(reply *transport.Error) statusError {
	denied := slices.ContainsFunc(reply.Errors, func(d transport.Diagnostic) bool {
		return d.Code == transport.DeniedErrorCode || d.Code == transport.UnauthorizedErrorCode
	})
	if reply.StatusCode == http.StatusForbidden && denied {
		return http.StatusUnauthorized
	}
	return statusError(reply.StatusCode)
}
