package recipes

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	agentNamespace = "cattle-system"
	projectLabel   = "field.cattle.io/projectId"
)

// RancherTeardown removes a Rancher agent, and all that it leaves behind, from a downstream cluster.
// It goes by exact names and Rancher's own labels, and refuses on any sign of a Rancher server.
// Run it with a deadline.
//
// It does not wait for Pods on Nodes that are not ready. Their namespaces are deleted in the last
// step, which fails after a short wait and names those Pods.
func RancherTeardown() cleanup.Sequence {
	// Every step has the whole cluster as its scope, so that its rights are in a ClusterRole. A Role
	// in the agent's namespace would go with that namespace, and a second run would be refused.
	scope := cleanup.WholeCluster().Including(kubeapi.SystemNamespaces()...)
	const inAgentNamespace, agentLabel = "metadata.namespace=" + agentNamespace, "app=cattle-cluster-agent"

	step := func(name string, which cleanup.Predicate, deleter cleanup.Deleter, what ...cleanup.Selector) cleanup.Step {
		return cleanup.Step{Name: name, Pipeline: cleanup.Pipeline{
			Scope: scope, Selector: cleanup.Union(what...), Predicate: which, Deleter: deleter, Override: cleanup.Override{Self: true},
		}}
	}
	named := func(resource cleanup.Resource, names ...string) cleanup.Selector {
		return cleanup.Query{Resource: resource, Names: cleanup.Only(names...)}
	}
	byRancher := func(resources ...cleanup.Resource) cleanup.Selector {
		return cleanup.Kinds{Resources: resources, Labels: "cattle.io/creator=norman"}
	}
	all, remove := cleanup.Everything(), cleanup.Delete{Cascade: cleanup.Background}

	// The agent cannot add a finalizer to an object that is terminating, so the delete comes first.
	// A foreground deletion that someone else began would wait for Pods on dead Nodes.
	removeAgent := cleanup.Then(remove, cleanup.Strip{Finalizers: append(rancherFinalizers(), metav1.FinalizerDeleteDependents)})

	finalizers := step("finalizers", all, cleanup.Strip{Finalizers: rancherFinalizers()}, cleanup.Kinds{Resources: []cleanup.Resource{
		cleanup.Deployments, cleanup.ClusterRoleBindings, cleanup.RoleBindings, cleanup.ClusterRoles, cleanup.Roles,
	}})

	everyNamespace, monitoring := cleanup.Query{Resource: cleanup.Namespaces}, cleanup.PredicateFunc(isProjectMonitoring)
	ranchers := cleanup.Any(monitoring, cleanup.Name(
		agentNamespace, "cattle-prometheus", "cattle-logging", fleetNamespace, "cattle-turtles-system",
		"cattle-provisioning-capi-system", "cattle-impersonation-system", "cattle-ui-plugin-system"))
	namespaceFinalizer := []string{"controller.cattle.io/namespace-auth"}
	removeNamespace := cleanup.Then(cleanup.Strip{Finalizers: namespaceFinalizer}, remove)
	namespaces := step("namespaces", cleanup.All(ranchers, cleanup.Not(onDeadNode{})), removeNamespace, everyNamespace)
	blocked := step("blocked namespaces", cleanup.All(ranchers, onDeadNode{}), removeNamespace, everyNamespace)
	fleet := step("fleet rbac", ofFleetAgent{}, remove,
		named(cleanup.ClusterRoleBindings, fleetBindings()...), named(cleanup.ClusterRoles, fleetRoles()...))
	for _, optional := range []*cleanup.Step{&fleet, &finalizers, &namespaces} {
		optional.Pipeline.Override.Leave = true
	}
	blocked.Timeout = 15 * time.Second

	return cleanup.Sequence{
		Preconditions: []cleanup.Precondition{noRancherServer()},
		Steps: []cleanup.Step{
			// While a Pod of the agent runs, it puts its finalizers back.
			step("agent", all, removeAgent,
				cleanup.Query{Resource: cleanup.Deployments, Fields: inAgentNamespace, Names: cleanup.Only("cattle-cluster-agent")}),
			step("agent replicasets", all, removeAgent,
				cleanup.Query{Resource: "replicasets.apps", Fields: inAgentNamespace, Labels: agentLabel}),
			step("agent pods", cleanup.Not(onDeadNode{}), remove,
				cleanup.Query{Resource: cleanup.Pods, Fields: inAgentNamespace, Labels: agentLabel}),

			// The webhooks fail closed: once their backend is gone they would refuse every later step.
			step("webhooks", all, remove,
				named("mutatingwebhookconfigurations.admissionregistration.k8s.io", "rancher.cattle.io"),
				named("validatingwebhookconfigurations.admissionregistration.k8s.io", "rancher.cattle.io")),

			finalizers,
			// A project's monitoring namespace keeps its label, by which a later step finds it.
			step("marks", cleanup.Not(monitoring), cleanup.Strip{
				Finalizers: namespaceFinalizer,
				Labels:     []string{projectLabel},
				Annotations: []string{
					"cattle.io/status", "field.cattle.io/creatorId", projectLabel,
					"field.cattle.io/resourceQuotaTemplateId", "lifecycle.cattle.io/create.namespace-auth",
				},
			}, everyNamespace),

			step("rbac", all, remove,
				named(cleanup.ClusterRoleBindings, "rancher-webhook"),
				byRancher(cleanup.ClusterRoleBindings, cleanup.RoleBindings),
				byRancher(cleanup.ClusterRoles, cleanup.Roles),
				cleanup.Kinds{Resources: []cleanup.Resource{cleanup.ClusterRoleBindings, cleanup.ClusterRoles}, Labels: "authz.cluster.cattle.io/impersonator=true"}),
			fleet,
			step("secrets", all, remove,
				cleanup.Query{Resource: cleanup.Secrets, Labels: "management.cattle.io/rancher-managed-pull-secret=true"}),
			namespaces,
			blocked,
		},
	}
}

// rancherFinalizers are on Deployments and RBAC objects. k3s uses their prefix too, so only exact
// names will do.
func rancherFinalizers() []string {
	return []string{
		"wrangler.cattle.io/legacy-k3sBasedUpgrader-deprecation", "systemcharts.cattle.io/legacy-k3s-based-upgrader-deprecation",
		"wrangler.cattle.io/auth-prov-v2-role", "wrangler.cattle.io/auth-prov-v2-rb",
		"wrangler.cattle.io/auth-prov-v2-crole", "wrangler.cattle.io/auth-prov-v2-crb",
	}
}

func isProjectMonitoring(_ context.Context, _ *cleanup.Pass, namespace cleanup.Item) cleanup.Verdict {
	if project := namespace.Object().GetLabels()[projectLabel]; namespace.Ref().Name == "cattle-prometheus-"+project {
		return cleanup.Match("monitors the project %s", project)
	}
	return cleanup.Keep("monitors no project")
}
