package self

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"os"
	"strings"

	"k8s.io/client-go/rest"
)

// Identity is who a client acts as, as far as its credentials show.
type Identity struct {
	User string
	// These are set for a ServiceAccount, and Pod if its token is bound to one.
	Namespace, ServiceAccount, Pod string
}

const serviceAccountPrefix = "system:serviceaccount:"

// IdentityOf reads the identity from the credentials themselves, which needs no request and no
// permission. Nothing is verified: the result only ever keeps objects.
func IdentityOf(config *rest.Config) Identity {
	claims := tokenClaims(fileOr(config.BearerTokenFile, []byte(config.BearerToken)))
	user := cmp.Or(config.Impersonate.UserName, commonName(fileOr(config.CertFile, config.CertData)), claims.Subject)
	account, isServiceAccount := strings.CutPrefix(user, serviceAccountPrefix)
	if !isServiceAccount {
		return Identity{User: user}
	}
	identity := Identity{User: user}
	identity.Namespace, identity.ServiceAccount, _ = strings.Cut(account, ":")
	if user == claims.Subject {
		identity.Pod = claims.Kubernetes.Pod.Name
	}
	return identity
}

type claims struct {
	Subject    string `json:"sub"`
	Kubernetes struct {
		Pod struct {
			Name string `json:"name"`
		} `json:"pod"`
	} `json:"kubernetes.io"`
}

func tokenClaims(token []byte) claims {
	parts := strings.Split(strings.TrimSpace(string(token)), ".")
	if len(parts) != 3 {
		return claims{}
	}
	var c claims
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &c) != nil {
		return claims{}
	}
	return c
}

func commonName(certificatePEM []byte) string {
	block, _ := pem.Decode(certificatePEM)
	if block == nil {
		return ""
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return ""
	}
	return certificate.Subject.CommonName
}

func fileOr(path string, fallback []byte) []byte {
	if content, err := os.ReadFile(path); err == nil {
		return content
	}
	return fallback
}
