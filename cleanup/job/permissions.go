package job

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/self"
)

// withRule returns the rules and one more, for a single object.
func withRule(rules []rbacv1.PolicyRule, resource cleanup.Resource, name string, verbs ...string) []rbacv1.PolicyRule {
	plural, group, _ := strings.Cut(string(resource), ".")
	return append(slices.Clone(rules), rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{plural}, ResourceNames: []string{name}, Verbs: verbs})
}

// permissionsToKnowItself lets a program read its own workload and ServiceAccount, if it works on
// a kind that its Pod may need. It then keeps what they refer to, such as its pull secret.
func (s Spec) permissionsToKnowItself(workload cleanup.Resource) cleanup.Permissions {
	rules := s.Permissions.Namespaces[s.Namespace]
	if !slices.ContainsFunc(slices.Concat(s.Permissions.Cluster, rules), self.CoversPodNeeds) {
		return s.Permissions
	}
	extended := cleanup.Permissions{Cluster: s.Permissions.Cluster, Namespaces: map[string][]rbacv1.PolicyRule{}}
	maps.Copy(extended.Namespaces, s.Permissions.Namespaces)
	extended.Namespaces[s.Namespace] = withRule(withRule(rules, workload, s.Name, "list"), cleanup.ServiceAccounts, s.accountName(), "list")
	return extended
}

// permissionsToFinish adds what [Finish] and [WillRetry] need: to read the Job and shorten its TTL,
// and to delete each role that the Job cannot own.
func (s Spec) permissionsToFinish() cleanup.Permissions {
	extended := cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{}}
	if len(s.Permissions.Cluster) > 0 {
		extended.Cluster = withRule(s.Permissions.Cluster, cleanup.ClusterRoles, s.accountName(), "delete")
	}
	for namespace, rules := range s.Permissions.Namespaces {
		extended.Namespaces[namespace] = withRule(rules, cleanup.Roles, s.accountName(), "delete")
	}
	extended.Namespaces[s.Namespace] = withRule(s.Permissions.Namespaces[s.Namespace], cleanup.Jobs, s.Name, "get", "patch")
	return extended
}
