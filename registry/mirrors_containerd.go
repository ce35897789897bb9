package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
)

const (
	hostsFileName = "hosts.toml"
	// Together these bound the TOML parser's work, which grows with the square of the nesting.
	maxHostsBytes = 64 << 10
	maxHostsKeys  = 2000
)

// hostsRoot is one folder of containerd's config_path: the hosts to ask, by subfolder.
type hostsRoot map[string][]containerdHost

type containerdHost struct {
	root          url.URL // zero for the image's own registry
	pull, resolve bool
	tls           []TLS
	skipVerify    *bool
	header        func() http.Header
}

// ReadContainerdHosts reads the folders of containerd's config_path, such as
// /etc/containerd/certs.d, in their order. A hosts.toml that containerd would ignore is ignored
// here too, and listed in [Mirrors.Warnings]. Each may have up to 64 KiB.
func ReadContainerdHosts(folders ...string) (Mirrors, error) {
	var m Mirrors
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return Mirrors{}, fmt.Errorf("read mirrors: %w", err)
		}
		root := hostsRoot{}
		for _, entry := range entries {
			if entry.Name() == hostsFileName {
				return Mirrors{}, fmt.Errorf("read mirrors: %s is one registry's folder: give the folder above it", folder)
			}
			hostFolder := filepath.Join(folder, entry.Name())
			if info, err := os.Stat(hostFolder); err != nil || !info.IsDir() {
				continue
			}
			if root[entry.Name()], err = m.readHostFolder(hostFolder); err != nil {
				return Mirrors{}, fmt.Errorf("read mirrors: %w", err)
			}
		}
		m.containerd = append(m.containerd, root)
	}
	return m, nil
}

func (m *Mirrors) readHostFolder(folder string) ([]containerdHost, error) {
	name := filepath.Join(folder, hostsFileName)
	if info, err := os.Stat(name); err == nil && (info.Size() > maxHostsBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("%s is not a regular file of up to 64 KiB", name)
	}
	data, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text := string(data)
	if strings.Count(text, ".")+strings.Count(text, "{")+strings.Count(text, "[") > maxHostsKeys {
		return nil, fmt.Errorf("%s has more than %d dots and brackets", name, maxHostsKeys)
	}
	if text != "" {
		hosts, err := parseHosts(text, folder)
		if err == nil {
			return hosts, nil
		}
		m.warn("%s is ignored: %v", name, err)
	}
	return dockerCertificates(folder)
}

// dockerCertificates reads a folder without a valid hosts.toml in the way that Docker does.
func dockerCertificates(folder string) ([]containerdHost, error) {
	entries, err := os.ReadDir(folder)
	origin := containerdHost{pull: true, resolve: true}
	for _, entry := range entries {
		switch name := filepath.Join(folder, entry.Name()); filepath.Ext(name) {
		case ".crt":
			origin.tls = append(origin.tls, TLS{CAFile: name})
		case ".cert":
			pair := TLS{CertFile: name, KeyFile: strings.TrimSuffix(name, ".cert") + ".key"}
			if _, err := os.Stat(pair.KeyFile); err != nil {
				pair.KeyFile = ""
			}
			origin.tls = append(origin.tls, pair)
		}
	}
	return []containerdHost{origin}, err
}

type hostTable struct {
	Capabilities []string             `toml:"capabilities"`
	CA           oneOrMany            `toml:"ca"`
	Client       clientFiles          `toml:"client"`
	SkipVerify   *bool                `toml:"skip_verify"`
	Header       map[string]oneOrMany `toml:"header"`
	OverridePath bool                 `toml:"override_path"`
	DialTimeout  string               `toml:"dial_timeout"`
}

// oneOrMany is a string or a list of them.
type oneOrMany []string

func (o *oneOrMany) UnmarshalTOML(value any) error {
	for _, item := range asList(value) {
		text, ok := item.(string)
		if !ok {
			return errors.New("not a string")
		}
		*o = append(*o, text)
	}
	return nil
}

// clientFiles is a file, or a list of files and of pairs of a certificate and its key.
type clientFiles []oneOrMany

func (c *clientFiles) UnmarshalTOML(value any) error {
	for _, item := range asList(value) {
		var pair oneOrMany
		if err := pair.UnmarshalTOML(item); err != nil || len(pair) == 0 || len(pair) > 2 {
			return errors.New("not a file or a pair of files")
		}
		*c = append(*c, append(pair, ""))
	}
	return nil
}

func asList(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func parseHosts(text, folder string) ([]containerdHost, error) {
	var file struct {
		hostTable
		Server string               `toml:"server"`
		Hosts  map[string]hostTable `toml:"host"`
	}
	_, err := toml.Decode(text, &file)
	if err != nil { // the parser's message can quote a header's value
		return nil, errors.New(cmp.Or(lineNumber.FindString(err.Error()), "it") + " is not valid TOML, or has a value of the wrong type")
	}
	var hosts []containerdHost
	add := func(address string, table hostTable) {
		host, hostErr := table.host(address, folder)
		hosts, err = append(hosts, host), cmp.Or(err, hostErr)
	}
	for _, address := range hostHeaders(text) {
		if table, found := file.Hosts[address]; found {
			add(address, table)
		}
	}
	if add(file.Server, file.hostTable); file.Server == "" { // the implied origin can do everything
		hosts[len(hosts)-1].pull, hosts[len(hosts)-1].resolve = true, true
	}
	return hosts, err
}

// hostHeaders returns the hosts that a table's header names, in order. containerd asks no others,
// and the parser does not tell a header from an inline table or a dotted key.
func hostHeaders(text string) (addresses []string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "[") {
			continue
		}
		meta, _ := toml.Decode(line, &struct{}{}) // a line of an array has no keys
		for _, key := range meta.Keys() {
			if len(key) >= 2 && key[0] == "host" && !slices.Contains(addresses, key[1]) {
				addresses = append(addresses, key[1])
			}
		}
	}
	return addresses
}

func (t hostTable) host(address, folder string) (host containerdHost, err error) {
	host = containerdHost{pull: len(t.Capabilities) == 0, resolve: len(t.Capabilities) == 0, skipVerify: t.SkipVerify}
	for _, capability := range t.Capabilities {
		switch strings.ToLower(capability) {
		case "pull":
			host.pull = true
		case "resolve":
			host.resolve = true
		case "push", "referrers":
		default:
			return host, fmt.Errorf("the capability %q is unknown", capability)
		}
	}
	if _, err := time.ParseDuration(cmp.Or(t.DialTimeout, "0")); err != nil {
		return host, errors.New("dial_timeout is not a duration")
	}
	inFolder := func(name string) string {
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(folder, name)
	}
	for _, name := range t.CA {
		host.tls = append(host.tls, TLS{CAFile: inFolder(name)})
	}
	for _, pair := range t.Client {
		host.tls = append(host.tls, TLS{CertFile: inFolder(pair[0]), KeyFile: inFolder(pair[1])})
	}
	header := http.Header{}
	for key, values := range t.Header {
		header[http.CanonicalHeaderKey(key)] = values
	}
	host.header = func() http.Header { return header }
	if address != "" {
		host.root, err = containerdRoot(address, t.OverridePath)
	}
	return host, err
}

func containerdRoot(address string, overridePath bool) (url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return url.URL{}, errors.New("a host is not an HTTP or HTTPS address")
	}
	root := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: strings.TrimSuffix(path.Clean("/"+parsed.Path), "/")}
	if !overridePath && !strings.HasSuffix(root.Path, "/v2") {
		root.Path += "/v2"
	}
	return root, nil
}

// containerdEndpoints goes by the first folder that exists. Nothing is merged.
func containerdEndpoints(roots []hostsRoot, name imageName) []Endpoint {
	folders := []string{name.host, "_default"}
	if i := strings.LastIndex(name.host, ":"); i > 0 {
		folders = slices.Insert(folders, 0, name.host[:i]+"_"+name.host[i+1:]+"_")
	}
	for _, root := range roots {
		for _, folder := range folders {
			if hosts, found := root[folder]; found {
				return hostEndpoints(hosts, name)
			}
		}
	}
	return []Endpoint{name.at(name.originRoot(), name.path)}
}

func hostEndpoints(hosts []containerdHost, name imageName) (endpoints []Endpoint) {
	for _, host := range hosts {
		if !host.pull || (!host.resolve && name.digest == "") {
			continue
		}
		endpoint := name.at(cmp.Or(host.root, name.originRoot()), name.path)
		if len(host.tls) > 0 {
			endpoint.TLS, endpoint.ExtraTLS = host.tls[0], slices.Clone(host.tls[1:])
		}
		endpoint.TLS.InsecureSkipVerify, endpoint.header = host.skipVerify != nil && *host.skipVerify, host.header
		endpoint.configuresTLS = host.skipVerify != nil
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}
