package registry

import (
	"encoding/base64"
	"errors"
	"strings"
)

// Credential is one login to a registry. It prints as where it came from.
type Credential struct {
	source string
	// A function, because fmt and other reflective printers cannot look inside one, even where a
	// Credential sits in an unexported field and its String method is out of reach.
	login func() (username, password string)
}

func newCredential(source, username, password string) Credential {
	return Credential{source: source, login: func() (string, string) { return username, password }}
}

// Login reveals the credential.
func (c Credential) Login() (username, password string) {
	if c.login == nil {
		return "", ""
	}
	return c.login()
}

// String reads like `"reg.example" in Secret ci/pull`.
func (c Credential) String() string { return c.source }

// authEntry is a login in Docker's config file or in registries.yaml.
type authEntry struct {
	Username string `json:"username" yaml:"username"`
	Password string `json:"password" yaml:"password"`
	Auth     string `json:"auth,omitempty" yaml:"auth"`
}

// credential decodes the entry as the kubelet does: auth beats the other two, and is standard
// base64, either fully padded or not at all.
func (e authEntry) credential(source string) (Credential, error) {
	if e.Auth == "" {
		return newCredential(source, e.Username, e.Password), nil
	}
	encoding := base64.RawStdEncoding
	if strings.HasSuffix(strings.TrimSpace(e.Auth), "=") {
		encoding = base64.StdEncoding
	}
	decoded, err := encoding.DecodeString(e.Auth)
	username, password, found := strings.Cut(string(decoded), ":")
	if err != nil || !found {
		return Credential{}, errors.New(source + ": auth is not the base64 of USER:PASSWORD")
	}
	return newCredential(source, username, password), nil
}

func (c Credential) entry() authEntry {
	username, password := c.Login()
	entry := authEntry{Username: username, Password: password}
	if !strings.Contains(username, ":") {
		entry.Auth = base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
	}
	return entry
}
