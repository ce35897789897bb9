package orphans_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/orphans"
)

// judgeFirst judges the first of some objects, in a cluster that has only those.
func judgeFirst(t *testing.T, predicate cleanup.Predicate, documents ...string) cleanup.Verdict {
	t.Helper()
	var objects []cleanup.Object
	for _, document := range documents {
		objects = append(objects, kubetest.Parse(t, document)[0])
	}
	verdict, err := cleanuptest.Cluster{Objects: objects[1:]}.Judge(t.Context(), predicate, objects[0])
	require.NoError(t, err)
	return verdict
}

func manifest(apiVersion, kind string) func(metadata, rest string) string {
	return func(metadata, rest string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, rest)
	}
}

func TestWhatLooksLeftOverButMayBeInUse(t *testing.T) {
	const rbac = "rbac.authorization.k8s.io/v1"
	widget, service, account, secret := manifest("example.com/v1", "Widget"), manifest("v1", "Service"), manifest("v1", "ServiceAccount"), manifest("v1", "Secret")
	ingress, binding, role, pod := manifest("networking.k8s.io/v1", "Ingress"), manifest(rbac, "RoleBinding"), manifest(rbac, "Role"), manifest("v1", "Pod")
	const route = "rules: [{host: shop.example.com, http: {paths: [{backend: {service: {name: %s}}}]}}]"
	lost := ingress("namespace: a, name: front-door", "spec: {tls: [{hosts: ['*.example.com']}], "+fmt.Sprintf(route, "clicks-rest")+"}")
	grant := binding("namespace: a, name: grant", "roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: tenant-deployer}]")
	granted := role("namespace: a, name: r", "")
	released := manifest("v1", "PersistentVolume")("name: disk-1", "spec: {claimRef: {namespace: a, name: gone}}, status: {phase: Released}")
	replicas := service("namespace: a, name: reads", "spec: {selector: {app: db, role: replica}}")
	budget := manifest("policy/v1", "PodDisruptionBudget")("namespace: a, name: b", "spec: {selector: {matchLabels: {app: db, role: replica}}}")
	primary := pod("namespace: a, name: p, labels: {app: db, role: primary}", "")
	project := manifest("v1", "Namespace")("name: a, annotations: {openshift.io/sa.scc.mcs: s0, openshift.io/requester: ada}", "")
	parent := secret("namespace: a, name: set, labels: {applyset.kubernetes.io/id: one}", "")

	for name, c := range map[string]struct {
		want    string
		objects []string
	}{
		"an Ingress without a Service":   {"^match", []string{lost, widget("namespace: a, name: other", "spec: {}")}},
		"its Service is an operator's":   {"derived from that of Widget", []string{lost, widget("namespace: a, name: clicks", "")}},
		"a custom resource is suspended": {"switched off", []string{lost, widget("namespace: a, name: job", "spec: {run: {state: suspended}}")}},
		"the Ingress is mentioned":       {"Widget b/w mentions front-door", []string{lost, widget("namespace: b, name: w", "spec: {target: front-door}")}},
		"it has another's certificate": {"certificate of a host that Ingress b/live serves", []string{
			lost, ingress("namespace: b, name: live", "spec: {"+fmt.Sprintf(route, "web")+"}"), service("namespace: b, name: web", ""),
		}},
		"the other Ingress is dead too": {"^match", []string{lost, ingress("namespace: b, name: dead", "spec: {"+fmt.Sprintf(route, "web")+"}")}},

		"a binding without an account": {"^match", []string{grant, granted}},
		"the account is impersonated":  {"mentions tenant-deployer", []string{grant, granted, widget("namespace: a, name: w", "spec: {serviceAccountName: tenant-deployer}")}},
		"it is a controller's default": {"Pod b/p mentions tenant-deployer", []string{grant, granted, pod("namespace: b, name: p", "spec: {containers: [{args: [--as=tenant-deployer]}]}")}},

		"a workload waits for the role": {"Pod a/p runs as", []string{grant, pod("namespace: a, name: p", "spec: {serviceAccountName: tenant-deployer}")}},

		"a Released volume":     {"^match", []string{released}},
		"a new claim wants it":  {"mentions disk-1", []string{released, manifest("v1", "PersistentVolumeClaim")("namespace: a, name: new", "spec: {volumeName: disk-1}")}},
		"a backup job names it": {"mentions disk-1", []string{released, widget("namespace: b, name: w", "spec: {source: disk-1}")}},

		"a Service without Pods":    {"^match", []string{replicas, pod("namespace: a, name: p, labels: {app: web}", "")}},
		"a Pod may become replica":  {"Pod a/p fits app=db", []string{replicas, primary}},
		"the same for a budget":     {"Pod a/p fits app=db", []string{budget, primary}},
		"a canary has its own Pods": {"^match", []string{service("namespace: a, name: canary", "spec: {selector: {app: db, track: canary}}"), primary}},
		"Pods may be labelled": {"may label Pods", []string{
			replicas, grant, pod("namespace: a, name: p", "spec: {serviceAccountName: tenant-deployer}"), role("namespace: a, name: r", "rules: [{apiGroups: [''], resources: [pods], verbs: [patch]}]"),
		}},
		"a mesh":              {"service mesh", []string{replicas, manifest("v1", "Namespace")("name: a, annotations: {linkerd.io/inject: enabled}", "")}},
		"a mesh switched off": {"^match", []string{replicas, manifest("v1", "Namespace")("name: a, labels: {istio-injection: disabled}", "")}},

		"an empty project": {"^match", []string{
			project, parent, account("namespace: a, name: builder", ""), account("namespace: a, name: deployer", ""),
			binding("namespace: a, name: 'system:image-builders'", "subjects: [{kind: ServiceAccount, namespace: a, name: builder}]"),
			binding("namespace: a, name: 'system:deployers'", ""), binding("namespace: a, name: 'system:image-pullers'", ""), binding("namespace: a, name: admin", ""),
			secret("namespace: a, name: pull, annotations: {openshift.io/internal-registry-auth-token.service-account: builder}", ""),
			secret("namespace: a, name: older, annotations: {kubernetes.io/service-account.name: default}", ""),
		}},
		"a user's own builder":     {"holds ServiceAccount a/builder", []string{project, account("namespace: a, name: builder", "")}},
		"a user's own admin":       {"holds RoleBinding a/admin", []string{project, binding("namespace: a, name: admin", "")}},
		"an ApplySet with members": {"holds Secret a/set", []string{project, parent, secret("namespace: b, name: m, labels: {applyset.kubernetes.io/part-of: one}", "")}},
	} {
		assert.Regexp(t, c.want, judgeFirst(t, orphans.Leftover{MinGrade: cleanup.Unreferenced, IncludeVolumes: true}, c.objects...).String(), name)
	}
}
