package recipes

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

const fleetNamespace, fleetAccount = "cattle-fleet-system", "fleet-agent"

// fleetRoles are the names that Fleet's controller and its chart give the agent's ClusterRole.
func fleetRoles() []string {
	return []string{fleetNamespace + "-" + fleetAccount + "-role", "fleet-agent-system-fleet-agent-role"}
}

func fleetBindings() (names []string) {
	for _, role := range fleetRoles() {
		names = append(names, role+"-binding")
	}
	return names
}

// isFleetBinding goes by what a binding binds, since Fleet gives it no label of its own.
func isFleetBinding(binding *rbacv1.ClusterRoleBinding) bool {
	agent := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: fleetNamespace, Name: fleetAccount}
	return slices.Contains(fleetRoles(), binding.RoleRef.Name) && binding.Name == binding.RoleRef.Name+"-binding" &&
		slices.Equal(binding.Subjects, []rbacv1.Subject{agent})
}

// ofFleetAgent matches the binding of Fleet's agent, and its role unless another binding uses that.
// It protects both while the agent's namespace is to stay.
type ofFleetAgent struct{}

func fleetNamespaceRead() cleanup.Read {
	return cleanup.Read{Resource: cleanup.Namespaces, Names: cleanup.Only(fleetNamespace)}
}

func namespaceMayGo() cleanup.Predicate {
	return cleanup.All(cleanup.Not(cleanup.HasKeepMark()), cleanup.CascadeGuard())
}

func (ofFleetAgent) Needs() (cleanup.Needs, error) {
	needs, err := namespaceMayGo().Needs()
	return needs.And(cleanup.Needs{
		Whole: []cleanup.Resource{cleanup.ClusterRoleBindings},
		Lists: []cleanup.Read{fleetNamespaceRead(), {Resource: cleanup.ClusterRoleBindings}, {Resource: cleanup.RoleBindings}},
	}), err
}

func (ofFleetAgent) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := cleanup.Match("binds only Fleet's agent")
	if binding, isBinding := item.Object().(*rbacv1.ClusterRoleBinding); !isBinding {
		verdict = judgeFleetRole(ctx, pass, item.Ref().Name)
	} else if !isFleetBinding(binding) {
		verdict = cleanup.Keep("does not bind just Fleet's agent in %s to its role", fleetNamespace)
	}
	if !verdict.IsMatch() {
		return verdict
	}
	for namespace, err := range pass.List(ctx, fleetNamespaceRead()) {
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		switch goes := namespaceMayGo().Judge(ctx, pass, namespace); {
		case goes.IsUnknown():
			return goes
		case goes.IsKeep():
			return cleanup.Protect("Fleet's agent needs it, and %s stays: %s", namespace.Ref(), goes.Reason())
		}
	}
	return verdict
}

func judgeFleetRole(ctx context.Context, pass *cleanup.Pass, name string) cleanup.Verdict {
	verdict := cleanup.Match("is the role of Fleet's agent")
	err := evidence.Each(ctx, pass, cleanup.Read{Resource: cleanup.ClusterRoleBindings, Whole: true}, func(binding *rbacv1.ClusterRoleBinding) {
		if binding.RoleRef.Name == name && !isFleetBinding(binding) {
			verdict = cleanup.Keep("ClusterRoleBinding %s uses it", binding.Name)
		}
	})
	if err == nil {
		err = evidence.Each(ctx, pass, cleanup.Read{Resource: cleanup.RoleBindings, Whole: true}, func(binding *rbacv1.RoleBinding) {
			if binding.RoleRef.Kind == "ClusterRole" && binding.RoleRef.Name == name {
				verdict = cleanup.Keep("RoleBinding %s/%s uses it", binding.Namespace, binding.Name)
			}
		})
	}
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	return verdict
}
