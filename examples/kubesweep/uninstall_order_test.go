package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const backend = `
{apiVersion: v1, kind: Service, metadata: {name: backend}, spec: {ports: [{port: 443}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
`

const clusterRole = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role-$NS}}\n"

// hooksFor is a configuration with a webhook for each Service, which fails closed on all writes in $NS.
func hooksFor(name string, services ...string) string {
	var hooks []string
	for _, service := range services {
		hooks = append(hooks, fmt.Sprintf(`{name: %s.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: %[1]s}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"], scope: Namespaced}]}`, service))
	}
	return fmt.Sprintf("---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [%s]}\n", name, strings.Join(hooks, ","))
}

func stepsOf(t *testing.T, result kubetest.Result) map[string]string {
	steps := map[string]string{}
	for _, entry := range result.Entries(t) {
		steps[entry.Name] = entry.Step
	}
	return steps
}

func TestUninstallTakesLoadBalancersWhileTheirControllerLives(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := applied(t, env, env.Namespace(t), backend+`---
{apiVersion: v1, kind: Service, metadata: {name: balanced, finalizers: [example.com/a]}, spec: {ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: routed, finalizers: [example.com/a]}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
`)
	assert.Contains(t, kubesweep(t, env.Config, line, "--dry-run").Stdout, "4 planned")
	controller := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if forward.ServeHTTP(w, r); request.Verb == "delete" && (request.Name == "balanced" || request.Name == "routed") {
			env.AssertKept(t, objects["operator"], objects["backend"])
			env.Patch(t, objects[request.Name], `{"metadata":{"finalizers":null}}`)
		}
	})
	assert.Zero(t, kubesweep(t, controller.Config, line).Code)
	env.AssertGone(t, objects["balanced"], objects["routed"], objects["operator"], objects["backend"])
}

// TestUninstallBesideWebhooksAndVolumes has a cluster of its own, for more controllers, and since a dead API would hold others' Namespaces.
func TestUninstallBesideWebhooksAndVolumes(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{
		Controllers: []string{"garbagecollector", "namespace", "statefulset", "persistentvolume-binder", "pvc-protection", "pv-protection"},
		CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget")},
	})
	t.Run("beside", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *kubetest.Env){
			"a dead webhook": testDeadWebhook, "a webhook that would stay": testWebhookThatStays, "a webhook that comes back": testWebhookThatComesBack,
			"a marked claim": testMarkedClaim, "claims": testClaims, "claims in its Namespace": testClaimsInItsNamespace, "volumes": testVolumes,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, env)
			})
		}
	})
	t.Run("registrations", func(t *testing.T) { testRegistrations(t, env) })
}

func awaitRefusals(t *testing.T, env *kubetest.Env, namespace string) {
	kubetest.Eventually(t, "the webhook refuses writes", func() bool {
		return env.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(namespace, "probe")}, client.DryRunAll) != nil
	})
}

func testDeadWebhook(t *testing.T, env *kubetest.Env) {
	namespace := env.Namespace(t)
	objects, line := applied(t, env, namespace, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}\n"+hooksFor("dead", "gone"))
	awaitRefusals(t, env, namespace)
	uninstallAsPlanned(t, env, line)
	env.AssertGone(t, objects["widget"], objects["dead"])

	objects, line = applied(t, env, env.Namespace(t), `
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: a, labels: {kubernetes.io/service-name: up}}, addressType: FQDN, endpoints: [{addresses: [a.example.com]}]}
`+hooksFor("alive", "up"))
	assert.Equal(t, "webhooks", stepsOf(t, kubesweep(t, env.Config, line, "--dry-run -o json"))["alive"])
	remove(t, env, objects["alive"])
}

func testRegistrations(t *testing.T, env *kubetest.Env) {
	const namespace = "served"
	_, line := applied(t, env, namespace, "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}\n---"+backend)
	registered := env.Apply(t, namespace, `
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.served.example.com},
 spec: {group: served.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: backend}}}
`+hooksFor("registered", "backend"))
	unrelated := env.Apply(t, env.Namespace(t), hooksFor("unrelated", "backend"))["unrelated"]
	awaitRefusals(t, env, namespace)

	excluded := kubesweep(t, env.Config, line, "--dry-run --ignore-api-group served.example.com --exclude-namespace", namespace)
	assert.Zero(t, excluded.Code, excluded.Stderr)
	assert.NotContains(t, excluded.Stdout, "registered")
	steps := stepsOf(t, uninstallAsPlanned(t, env, line))
	assert.Equal(t, []string{"dead webhooks", "webhooks"}, []string{steps["registered"], steps["v1.served.example.com"]})
	env.AssertGone(t, registered["registered"], registered["v1.served.example.com"])
	env.AssertKept(t, unrelated)
}

func testWebhookThatStays(t *testing.T, env *kubetest.Env) {
	for manifest, services := range map[string][]string{backend: {"backend"}, backend + clusterRole: {"backend", "other"}} {
		namespace := env.Namespace(t)
		objects, line := applied(t, env, namespace, manifest)
		hooks := env.Apply(t, namespace, hooksFor(namespace, services...))[namespace]
		result := kubesweep(t, env.Config, line)
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, "would stay, and the cluster would fail without its Service "+namespace+"/backend")
		env.AssertKept(t, hooks, objects["operator"])
	}
}

func testWebhookThatComesBack(t *testing.T, env *kubetest.Env) {
	namespace := env.Namespace(t)
	_, line := applied(t, env, namespace, backend+clusterRole)
	hooks := kubetest.Parse(t, strings.NewReplacer("$NS", namespace, `operations: ["*"]`, "operations: [CREATE]").Replace(hooksFor("back", "backend")))[0]
	var once sync.Once
	controller := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" && request.Name == "operator" {
			once.Do(func() { assert.NoError(t, env.Client.Create(t.Context(), hooks)) })
		}
		forward.ServeHTTP(w, r)
	})
	assert.Equal(t, "late webhooks", stepsOf(t, kubesweep(t, controller.Config, line, "-o json"))["back"])
	env.AssertGone(t, hooks)
}

func statefulSet(name, whenDeleted string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: a}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`, name, whenDeleted)
}

func claimText(name, class string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {storageClassName: %q, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n", name, class)
}

func awaitClaim(t *testing.T, env *kubetest.Env, namespace, name string, until func(*corev1.PersistentVolumeClaim) bool) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{}
	kubetest.Eventually(t, "claim "+name, func() bool {
		return env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, claim) == nil && (until == nil || until(claim))
	})
	return claim
}

func testMarkedClaim(t *testing.T, env *kubetest.Env) {
	objects, line := applied(t, env, "hoard", "{apiVersion: v1, kind: Namespace, metadata: {name: hoard}}\n"+statefulSet("db", "Delete"))
	claim := awaitClaim(t, env, "hoard", "data-db-0", nil)
	// Before Kubernetes 1.27 the controller gives a claim no owner.
	env.Patch(t, claim, fmt.Sprintf(`{"metadata":{"labels":{"kubesweep.io/keep":"true"},
		"ownerReferences":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":%q,"controller":true}]}}`, objects["db"].GetUID()))
	uninstallAsPlanned(t, env, line+" --include-claims")
	env.AssertKept(t, claim, objects["db"], objects["hoard"])
}

func testClaims(t *testing.T, env *kubetest.Env) {
	namespace := env.Namespace(t)
	objects, line := applied(t, env, namespace, statefulSet("db", "Retain")+statefulSet("kept", "Retain")+statefulSet("shared", "Retain"))
	made, ofKept, mounted := awaitClaim(t, env, namespace, "data-db-0", nil), awaitClaim(t, env, namespace, "data-kept-0", nil), awaitClaim(t, env, namespace, "data-shared-0", nil)
	env.Patch(t, objects["kept"], `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	prepared := env.Apply(t, namespace, claimText("data-db-7", "none")+`---
{apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {containers: [{name: a, image: a}], volumes: [{name: a, persistentVolumeClaim: {claimName: data-shared-0}}]}}
`)["data-db-7"]

	assert.Contains(t, kubetest.Reasons(kubesweep(t, env.Config, line, "--dry-run -o json").Entries(t))["db"], "leaves 1 claim: data-db-0")
	assert.Equal(t, outcomes{
		"db": cleanup.Deleted, "shared": cleanup.Deleted, "kept": cleanup.Protected,
		"data-db-0": cleanup.Deleted, "data-kept-0": cleanup.Protected, "data-shared-0": cleanup.Protected,
	}, kubetest.Outcomes(uninstallAsPlanned(t, env, line+" --include-claims").Entries(t)))
	env.AssertGone(t, made)
	env.AssertKept(t, ofKept, mounted, prepared)
}

func testClaimsInItsNamespace(t *testing.T, env *kubetest.Env) {
	objects, line := applied(t, env, "store", "{apiVersion: v1, kind: Namespace, metadata: {name: store}}\n"+statefulSet("db", "Retain"))
	claim := awaitClaim(t, env, "store", "data-db-0", nil)
	assert.Contains(t, kubetest.Reasons(uninstallAsPlanned(t, env, line).Entries(t))["store"], "PersistentVolumeClaim store/data-db-0")
	env.AssertGone(t, objects["db"])
	env.AssertKept(t, claim)

	uninstallAsPlanned(t, env, line+" --include-claims")
	env.AssertGone(t, claim, objects["store"])
}

func testVolumes(t *testing.T, env *kubetest.Env) {
	namespace, manifest := env.Namespace(t), claimText("own", "")
	for _, claim := range []string{"own", "theirs"} {
		manifest += fmt.Sprintf("---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: for-%s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, "+
			"csi: {driver: example.com, volumeHandle: %[1]s}, claimRef: {namespace: $NS, name: %[1]s}}}\n", claim)
	}
	objects, line := applied(t, env, namespace, manifest)
	env.Apply(t, namespace, claimText("theirs", ""))
	for _, name := range []string{"own", "theirs"} {
		awaitClaim(t, env, namespace, name, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound })
	}
	require.Contains(t, kubetest.Reasons(uninstallAsPlanned(t, env, line).Entries(t))["for-theirs"], "is bound to PersistentVolumeClaim "+namespace+"/theirs")
	env.AssertKept(t, objects["for-theirs"])
	env.AssertGone(t, objects["for-own"])
}
