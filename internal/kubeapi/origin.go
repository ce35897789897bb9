package kubeapi

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// SystemUID returns the UID of kube-system, which is as old as the cluster. It is empty for a client that may not read that.
func (c *Client) SystemUID(ctx context.Context) (string, error) {
	namespace, found, err := c.Get(ctx, &Resource{Version: "v1", Plural: "namespaces", Kind: "Namespace"}, "", metav1.NamespaceSystem, false)
	switch {
	case found:
		return string(namespace.GetUID()), nil
	case err == nil || apierrors.IsForbidden(err):
		return "", nil
	}
	return "", fmt.Errorf("identify the cluster: %w", err)
}

// Server returns the server's address without any credentials, and a checksum of its first CA, if the config has one.
func (c *Client) Server() (address, authority string) {
	server, certificates := c.rest.Get().AbsPath("/").URL(), c.config.CAData
	if len(certificates) == 0 && c.config.CAFile != "" {
		certificates, _ = os.ReadFile(c.config.CAFile) // the transport has read it
	}
	if first, _ := pem.Decode(certificates); first != nil {
		sum := sha256.Sum256(first.Bytes)
		authority = hex.EncodeToString(sum[:16])
	}
	return (&url.URL{Scheme: server.Scheme, Host: server.Host, Path: server.Path}).String(), authority
}

// User asks the server whose token this client has. It is empty if the server does not say, as none before 1.28 does.
func (c *Client) User(ctx context.Context) string {
	if c.config.BearerToken == "" && c.config.BearerTokenFile == "" && c.config.ExecProvider == nil && c.config.AuthProvider == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a dead webhook can hold the review up
	defer cancel()
	var review authenticationv1.SelfSubjectReview
	_ = c.rest.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).
		Body([]byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)).Do(ctx).Into(&review)
	return review.Status.UserInfo.Username
}
