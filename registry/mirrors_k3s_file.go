package registry

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v2"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

const (
	maxRegistriesYAML = 1 << 20
	// Together these bound what compiling and applying the rewrite rules can cost.
	maxRewriteRules  = 1000
	maxRewriteLength = 1000
)

var lineNumber = regexp.MustCompile(`line \d+`)

type registriesFile struct {
	Mirrors map[string]mirrorEntry `yaml:"mirrors"`
	Configs map[string]configEntry `yaml:"configs"`
	Other   map[string]unread      `yaml:",inline"`
}

type mirrorEntry struct {
	Endpoint []string          `yaml:"endpoint"`
	Rewrite  map[string]string `yaml:"rewrite"`
	Other    map[string]unread `yaml:",inline"`
}

type configEntry struct {
	Auth *struct {
		Login authEntry `yaml:",inline"`
		Token string    `yaml:"identity_token"`
	} `yaml:"auth"`
	TLS *struct {
		CAFile             string `yaml:"ca_file"`
		CertFile           string `yaml:"cert_file"`
		KeyFile            string `yaml:"key_file"`
		InsecureSkipVerify bool   `yaml:"insecure_skip_verify"`
	} `yaml:"tls"`
}

// unread stands for the value of an unknown key.
type unread struct{}

func (*unread) UnmarshalYAML(func(any) error) error { return nil }

// ParseMirrors reads a k3s or RKE2 registries.yaml of up to 1 MiB and 1,000 rewrite rules. What
// the node skips, such as a misspelled key or a bad pattern, is skipped here too and listed in
// [Mirrors.Warnings].
func ParseMirrors(r io.Reader) (Mirrors, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxRegistriesYAML+1))
	if err != nil {
		return Mirrors{}, fmt.Errorf("read mirrors: %w", err)
	}
	if len(data) > maxRegistriesYAML {
		return Mirrors{}, errors.New("read mirrors: the file is larger than 1 MiB")
	}
	var file registriesFile
	if err := yaml.Unmarshal(data, &file); err != nil {
		return Mirrors{}, fmt.Errorf("read mirrors: %s%s", describeYAMLError(err), yamltext.Advice(string(data)))
	}
	if err := file.checkRewrites(); err != nil {
		return Mirrors{}, fmt.Errorf("read mirrors: %w", err)
	}

	m := Mirrors{k3s: k3sMirrors{mirrors: map[string]mirror{}, configs: map[string]hostConfig{}}}
	for _, key := range slices.Sorted(maps.Keys(file.Other)) {
		m.warn("the key %q is ignored: only mirrors and configs are read", key)
	}
	for _, host := range slices.Sorted(maps.Keys(file.Mirrors)) {
		m.addMirror(host, file.Mirrors[host])
	}
	for _, host := range slices.Sorted(maps.Keys(file.Configs)) {
		m.addConfig(host, file.Configs[host])
	}
	return m, nil
}

// describeYAMLError leaves out what the parser quotes from the file, which may be a password.
func describeYAMLError(err error) string {
	if problem, known := yamltext.SyntaxError(err, 0); known {
		return problem
	}
	if mistyped := lineNumber.FindString(err.Error()); mistyped != "" {
		return mistyped + ": a value has the wrong type: endpoint takes a list, and mirrors, configs, rewrite, auth and tls take maps"
	}
	return "not valid YAML: quote any value that begins with * or another special character"
}

func (f registriesFile) checkRewrites() error {
	rules := 0
	for host, entry := range f.Mirrors {
		if rules += len(entry.Rewrite); rules > maxRewriteRules {
			return fmt.Errorf("more than %d rewrite rules", maxRewriteRules)
		}
		for pattern, replacement := range entry.Rewrite {
			if len(pattern)+len(replacement) > maxRewriteLength {
				return fmt.Errorf("mirror %q has a rewrite rule longer than %d bytes", host, maxRewriteLength)
			}
		}
	}
	return nil
}

func (m *Mirrors) addMirror(host string, entry mirrorEntry) {
	for _, key := range slices.Sorted(maps.Keys(entry.Other)) {
		m.warn("mirror %q: the key %q is ignored: only endpoint and rewrite are read", host, key)
	}
	var parsed mirror
	for i, endpoint := range entry.Endpoint {
		if root, valid := parseRoot(endpoint); valid {
			parsed.roots = append(parsed.roots, root)
		} else {
			m.warn("mirror %q: endpoint %d is ignored: it is not an HTTP or HTTPS address", host, i+1)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(entry.Rewrite)) {
		if pattern, err := regexp.Compile(text); err == nil {
			parsed.rewrites = append(parsed.rewrites, rewrite{pattern, entry.Rewrite[text]})
		} else {
			m.warn("mirror %q: the rewrite %q is ignored: it is not a regular expression", host, text)
		}
	}
	m.k3s.mirrors[host] = parsed
}

func (m *Mirrors) addConfig(host string, entry configEntry) {
	config := hostConfig{isSet: entry.Auth != nil || entry.TLS != nil}
	if entry.TLS != nil {
		config.tls = TLS(*entry.TLS)
	}
	if entry.Auth != nil {
		if entry.Auth.Token != "" {
			m.warn("config %q: identity_token is not used for checks", host)
		}
		config.credential = m.nodeLogin(host, entry.Auth.Login)
	}
	m.k3s.configs[host] = config
}

func (m *Mirrors) nodeLogin(host string, login authEntry) *Credential {
	if login == (authEntry{}) {
		return nil
	}
	if login.Username != "" {
		login.Auth = "" // containerd prefers the user name, unlike the kubelet
	}
	credential, err := login.credential(fmt.Sprintf("%q in registries.yaml", host))
	if err != nil {
		m.warn("%v", err)
		return nil
	}
	return &credential
}
