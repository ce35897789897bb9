package references

import (
	"slices"

	"github.com/kubesweep/kubesweep/internal/managed"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
)

// abilities are what a role allows on objects of any name: one bit for reading each target, and those below.
type abilities uint8

const (
	labelsPods abilities = 1 << 6
	startsPods abilities = 1 << 7
)

func reads(resource cleanup.Resource) abilities { return 1 << slices.Index(Targets(), resource) }

func abilitiesOf(rules []rbacv1.PolicyRule) (all abilities) {
	for _, rule := range rules {
		if len(rule.ResourceNames) > 0 {
			continue
		}
		for _, resource := range Targets() {
			if covers(rule.APIGroups, "") && covers(rule.Resources, string(resource)) && covers(rule.Verbs, "get", "list", "watch", "update", "patch", "impersonate") {
				all |= reads(resource)
			}
		}
		if covers(rule.APIGroups, "") && covers(rule.Resources, "pods") && covers(rule.Verbs, "update", "patch") {
			all |= labelsPods
		}
		if !covers(rule.Verbs, "create") {
			continue
		}
		if covers(rule.APIGroups, "") && covers(rule.Resources, "serviceaccounts/token") {
			all |= reads(cleanup.ServiceAccounts)
		}
		if covers(rule.APIGroups, "", "apps", "batch") && covers(rule.Resources, "pods", "deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "cronjobs") {
			all |= startsPods
		}
	}
	return all
}

func covers(allowed []string, wanted ...string) bool {
	return slices.ContainsFunc(allowed, func(one string) bool { return one == "*" || slices.Contains(wanted, one) })
}

type role struct {
	held      *heldReferences
	abilities abilities
	labels    labels.Set
	selectors []labels.Selector
	// parts are the ClusterRoles that it aggregates.
	parts                  []*role
	bound, boundToAccounts bool
}

func (u User) role(rules []rbacv1.PolicyRule, roleLabels labels.Set, aggregation *rbacv1.AggregationRule) {
	u = u.holding()
	u.rules(rules)
	for _, rule := range rules {
		for _, name := range rule.ResourceNames {
			u.spells(name, u.namespace)
		}
	}
	r := &role{held: u.held, abilities: abilitiesOf(rules), labels: roleLabels}
	if roleLabels[managed.PartOfLabel] == managed.Kubesweep { // or a cleanup would doubt all that it may look at
		r.abilities = 0
	}
	for _, declared := range orZero(aggregation).ClusterRoleSelectors {
		if selector, err := metav1.LabelSelectorAsSelector(&declared); err == nil { // an invalid one aggregates nothing
			r.selectors = append(r.selectors, selector)
		}
	}
	a := &u.index.access
	a.roles, a.roleAt[place{u.namespace, u.ref.Name}] = append(a.roles, r), r
	if u.namespace == "" {
		a.clusterRoles = append(a.clusterRoles, r)
	}
}

// aggregate does the work of the aggregation controller, which may be behind or not run at all.
func aggregate(clusterRoles []*role) {
	for _, r := range clusterRoles {
		for _, selector := range r.selectors {
			for _, part := range clusterRoles {
				if selector.Matches(part.labels) {
					r.parts = append(r.parts, part)
				}
			}
		}
	}
	for changed := true; changed; {
		changed = false
		for _, r := range clusterRoles {
			for _, part := range r.parts {
				changed = changed || part.abilities&^r.abilities != 0
				r.abilities |= part.abilities
			}
		}
	}
}

func (r *role) bind(toAccounts bool) {
	if r.boundToAccounts || (r.bound && !toAccounts) {
		return
	}
	r.bound, r.boundToAccounts = true, toAccounts
	for _, part := range r.parts {
		part.bind(toAccounts)
	}
}

// caveat says why the names in a role's rules may not be in use, or returns "".
func (r *role) caveat() string {
	switch {
	case r.boundToAccounts:
		return ""
	case r.bound:
		return "which is bound to users or groups only"
	}
	return notBound
}
