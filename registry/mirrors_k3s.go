package registry

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// k3sMirrors is a registries.yaml, as k3s and RKE2 hand it to containerd.
type k3sMirrors struct {
	mirrors map[string]mirror     // by the image's host, or "*"
	configs map[string]hostConfig // by the endpoint's host, or "*"
}

type mirror struct {
	roots    []url.URL
	rewrites []rewrite
}

type rewrite struct {
	pattern     *regexp.Regexp
	replacement string
}

type hostConfig struct {
	credential *Credential
	tls        TLS
	isSet      bool // it has an auth or tls key, even an empty one
}

func (k k3sMirrors) endpoints(name imageName, noDefault bool) []Endpoint {
	entry, mirrored := k.mirrors[name.host]
	_, configured := k.configs[name.host]
	origin := k.endpoint(name, name.originRoot(), name.path)
	// An entry under configs keeps the registry itself in the list, whatever the node's flag says.
	askOrigin := configured || !noDefault
	hasSettings := (mirrored || configured) && k.configFor(apiHost(name.host)).isSet

	// A last endpoint that is the registry itself takes its place, and keeps the rewrite rules.
	if own, _ := parseRoot(name.host); askOrigin && len(entry.roots) > 0 && slices.Index(entry.roots, own) == len(entry.roots)-1 {
		entry.roots = entry.roots[:len(entry.roots)-1]
		origin = k.endpoint(name, own, entry.rewrite(name.path)...)
		hasSettings = hasSettings || len(entry.rewrites) > 0
	}
	// k3s drops an entry that says nothing, and then "*" applies.
	if len(entry.roots) == 0 && (!askOrigin || !hasSettings) {
		if entry, mirrored = k.mirrors["*"]; !mirrored {
			origin.TLS = k.configs["*"].tls
		}
		askOrigin = !noDefault || len(entry.roots) == 0
	}

	var endpoints []Endpoint
	for _, root := range entry.roots {
		endpoints = append(endpoints, k.endpoint(name, root, entry.rewrite(name.path)...))
	}
	if askOrigin {
		endpoints = append(endpoints, origin)
	}
	return endpoints
}

func (k k3sMirrors) endpoint(name imageName, root url.URL, repositories ...string) Endpoint {
	endpoint, config := name.at(root, repositories...), k.configFor(root.Host)
	endpoint.Credential, endpoint.TLS = config.credential, config.tls
	return endpoint
}

func (k k3sMirrors) configFor(host string) hostConfig {
	config, found := k.configs[host]
	if !found && host == dockerHubAPI {
		return k.configs[dockerHub]
	}
	return config
}

// rewrite returns every path that the rules can give. They do not chain.
func (m mirror) rewrite(repository string) []string {
	var results []string
	for _, rule := range m.rewrites {
		if result := rule.pattern.ReplaceAllString(repository, rule.replacement); result != repository {
			results = append(results, result)
		}
	}
	if len(results) == 0 {
		return []string{repository}
	}
	slices.Sort(results)
	return slices.Compact(results)
}

// parseRoot reads a mirror's endpoint. Any path but the default is the whole API root.
func parseRoot(endpoint string) (url.URL, bool) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "//" + endpoint
	}
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Hostname() == "" {
		return url.URL{}, false
	}
	root := url.URL{Scheme: parsed.Scheme, Host: apiHost(parsed.Host), Path: cmp.Or(strings.TrimRight(parsed.Path, "/"), "/v2")}
	if root.Scheme == "" {
		root.Scheme = "https"
		if host := root.Hostname(); (host == "localhost" || net.ParseIP(host).IsLoopback()) && root.Port() != "" && root.Port() != "443" {
			root.Scheme = "http"
		}
	}
	return root, root.Scheme == "https" || root.Scheme == "http"
}
