package kubetest

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubesweep/kubesweep/cleanup"
)

// ParseRoles reads what --print-rbac prints.
func ParseRoles(t testing.TB, documents string) cleanup.Permissions {
	t.Helper()
	permissions := cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{}}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents)); ; {
		var role rbacv1.Role
		err := decoder.Decode(&role)
		if errors.Is(err, io.EOF) {
			return permissions
		}
		require.NoError(t, err)
		if role.Kind == "ClusterRole" {
			permissions.Cluster = role.Rules
		} else {
			require.Equal(t, "Role", role.Kind)
			permissions.Namespaces[role.Namespace] = role.Rules
		}
	}
}

// UserWith returns the config of a new user who holds exactly these permissions.
func (e *Env) UserWith(t testing.TB, permissions cleanup.Permissions) *rest.Config {
	t.Helper()
	name := "user-" + rand.String(8)
	e.Grant(t, name, permissions)
	config, err := e.User(name)
	require.NoError(t, err)
	config.QPS, config.Burst = 0, 0
	return config
}

// Grant binds permissions to a user, and waits until the authorizer has seen them.
func (e *Env) Grant(t testing.TB, user string, permissions cleanup.Permissions) {
	t.Helper()
	name := "grant-" + rand.String(8)
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	for _, object := range permissions.Roles(name) {
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			e.Create(t, role, &rbacv1.ClusterRoleBinding{ObjectMeta: Meta("", name), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}})
			e.awaitRule(t, user, "", role.Rules[0])
		case *rbacv1.Role:
			e.Create(t, role, &rbacv1.RoleBinding{ObjectMeta: Meta(role.Namespace, name), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}})
			e.awaitRule(t, user, role.Namespace, role.Rules[0])
		}
	}
}

func (e *Env) awaitRule(t testing.TB, user, namespace string, rule rbacv1.PolicyRule) {
	t.Helper()
	access := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	if len(rule.ResourceNames) > 0 {
		access.Name = rule.ResourceNames[0]
	}
	Eventually(t, "the role takes effect", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: access}}
		require.NoError(t, e.Client.Create(t.Context(), review))
		return review.Status.Allowed
	})
}

// Kubeconfig writes a config to a file, for a program's --kubeconfig.
func Kubeconfig(t testing.TB, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken}},
	}, path))
	return path
}
