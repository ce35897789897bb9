package recipes

import "github.com/kubesweep/kubesweep/cleanup"

const agentNamespace = "cattle-system"

// RancherTeardown removes a Rancher agent, and all that it leaves behind, from a downstream cluster.
// It goes by exact names and Rancher's own labels, and refuses where a Rancher server lives. Its
// steps have no Timeout, so run it with a deadline.
func RancherTeardown() cleanup.Sequence {
	// Every step has the whole cluster as its scope, so that its rights are in a ClusterRole. A Role
	// in the agent's namespace would go with that namespace, and a second run would be refused.
	scope := cleanup.WholeCluster().Including("kube-system", "kube-public", "kube-node-lease")
	const inAgentNamespace = "metadata.namespace=" + agentNamespace

	step := func(name string, deleter cleanup.Deleter, what ...cleanup.Selector) cleanup.Step {
		return cleanup.Step{Name: name, Pipeline: cleanup.Pipeline{
			Scope: scope, Selector: cleanup.Union(what...), Predicate: cleanup.Everything(), Deleter: deleter,
		}}
	}
	named := func(resource cleanup.Resource, names ...string) cleanup.Selector {
		return cleanup.Query{Resource: resource, Names: cleanup.Only(names...)}
	}
	byRancher := func(resources ...cleanup.Resource) cleanup.Selector {
		return cleanup.Kinds{Resources: resources, Labels: "cattle.io/creator=norman"}
	}
	remove := cleanup.Delete{Cascade: cleanup.Background}

	return cleanup.Sequence{
		Preconditions: []cleanup.Precondition{cleanup.Absent(
			cleanup.Read{Resource: cleanup.Services, ClusterWide: true, Fields: inAgentNamespace, Names: cleanup.Only("rancher")},
			"a Rancher server lives in this cluster",
		)},
		RemoveSelf: true,
		Steps: []cleanup.Step{
			// While a Pod of the agent runs, it puts its finalizers back.
			step("agent", cleanup.Delete{Cascade: cleanup.Foreground},
				cleanup.Query{Resource: cleanup.Deployments, Fields: inAgentNamespace, Names: cleanup.Only("cattle-cluster-agent")}),
			step("agent pods", remove,
				cleanup.Query{Resource: cleanup.Pods, Fields: inAgentNamespace, Labels: "app=cattle-cluster-agent"}),

			// The webhooks fail closed: once their backend is gone they would refuse every later step.
			step("webhooks", remove,
				named("mutatingwebhookconfigurations.admissionregistration.k8s.io", "rancher.cattle.io"),
				named("validatingwebhookconfigurations.admissionregistration.k8s.io", "rancher.cattle.io")),

			step("marks", cleanup.Strip{
				Finalizers: []string{"controller.cattle.io/namespace-auth"},
				Labels:     []string{"field.cattle.io/projectId"},
				Annotations: []string{
					"cattle.io/status", "field.cattle.io/creatorId", "field.cattle.io/projectId",
					"field.cattle.io/resourceQuotaTemplateId", "lifecycle.cattle.io/create.namespace-auth",
				},
			}, cleanup.Query{Resource: cleanup.Namespaces}),

			step("rbac", remove,
				named(cleanup.ClusterRoleBindings, "rancher-webhook"),
				byRancher(cleanup.ClusterRoleBindings, cleanup.RoleBindings),
				byRancher(cleanup.ClusterRoles, cleanup.Roles)),
			step("secrets", remove,
				cleanup.Query{Resource: cleanup.Secrets, Labels: "management.cattle.io/rancher-managed-pull-secret=true"}),
			step("namespaces", remove,
				named(cleanup.Namespaces, agentNamespace, "cattle-prometheus", "cattle-logging",
					"cattle-fleet-system", "cattle-turtles-system", "cattle-impersonation-system")),
		},
	}
}
