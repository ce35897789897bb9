package controller

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// RBACMarkers returns the +kubebuilder:rbac comments for what the tasks need, sorted. Rules for
// named namespaces say so: for an operator that works in any, pass tasks with [cleanup.AllNamespaces].
func RBACMarkers(tasks ...cleanup.Task) (string, error) {
	lines := map[string]bool{}
	add := func(rules []rbacv1.PolicyRule, namespace string) {
		for _, rule := range rules {
			line := fmt.Sprintf("// +kubebuilder:rbac:groups=%s,resources=%s,verbs=%s", list(rule.APIGroups), list(rule.Resources), list(rule.Verbs))
			if len(rule.ResourceNames) > 0 {
				line += ",resourceNames=" + list(rule.ResourceNames)
			}
			if namespace != "" {
				line += ",namespace=" + list([]string{namespace})
			}
			lines[line+"\n"] = true
		}
	}
	for _, task := range tasks {
		teardown, _ := task.(cleanup.Sequence)
		for _, step := range teardown.Steps {
			needs, _ := cleanup.NeedsOf(step.Pipeline.Selector) // the teardown's own Permissions report the error
			for _, read := range needs.Selects {
				if hasSideEffect(step) {
					step.Pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{read.Resource}}
					tasks = append(slices.Clip(tasks), selection(step))
				}
			}
		}
	}
	for _, task := range tasks {
		permissions, err := task.Permissions()
		if err != nil {
			return "", err
		}
		add(permissions.Cluster, "")
		for namespace, rules := range permissions.Namespaces {
			add(rules, namespace)
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(lines)), ""), nil
}

var bareWord = regexp.MustCompile(`^[a-z][a-z0-9./-]*$`)

// list quotes what controller-gen would not read as a string, such as the empty core group.
func list(values []string) string {
	values = slices.Clone(values)
	for i, value := range values {
		if !bareWord.MatchString(value) {
			values[i] = strconv.Quote(value)
		}
	}
	return strings.Join(values, ";")
}
