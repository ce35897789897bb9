package main

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const productCRD = `
{apiVersion: v1, kind: Namespace, metadata: {name: PRODUCT}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gateways.PRODUCT.example.com}
spec:
  group: PRODUCT.example.com
  scope: Namespaced
  names: {plural: gateways, kind: Gateway}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

const productObjects = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: account}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: PRODUCT-role}}
---
{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {is: hunter2}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: PRODUCT-hooks}}
---
{apiVersion: PRODUCT.example.com/v1, kind: Gateway, metadata: {name: gateway}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}
`

// install returns the objects, and the flags that uninstall them.
func install(t *testing.T, env *kubetest.Env, product string) (objects map[string]client.Object, line string) {
	objects = env.Apply(t, "", strings.ReplaceAll(productCRD, "PRODUCT", product))
	kubetest.Eventually(t, "the CRD is served", func() bool {
		return env.Client.Create(t.Context(), kubetest.Custom(product+".example.com/v1", "Gateway", product, "probe"), client.DryRunAll) == nil
	})
	maps.Copy(objects, env.Apply(t, product, strings.ReplaceAll(productObjects, "PRODUCT", product)))
	return objects, "uninstall -n " + product + " -f " + kubetest.File(t, strings.ReplaceAll(productCRD+productObjects, "PRODUCT", product))
}

func TestUninstallGoesInOrderAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := install(t, env, "orderly")
	made := &corev1.ConfigMap{ObjectMeta: kubetest.Meta("orderly", "made")}
	env.Own(t, objects["operator"], made)
	namesake := &corev1.Secret{ObjectMeta: kubetest.Meta(env.Namespace(t), "password")}
	env.Create(t, made, namesake, &corev1.ConfigMap{ObjectMeta: kubetest.Meta("orderly", "kube-root-ca.crt")})
	user := env.UserWith(t, kubetest.PrintedRBAC(t, program(), strings.Fields(line)...))

	plan := kubesweep(t, user, line, "--dry-run")
	assert.Contains(t, plan.Stdout, "9 planned", plan.Stderr)
	refusing := kubetest.NewProxy(t, user, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" && request.Resource == "secrets" {
			forward = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusBadRequest) })
		}
		forward.ServeHTTP(w, r)
	})
	assert.Equal(t, 1, kubesweep(t, refusing.Config, line).Code)
	env.AssertKept(t, objects["account"])
	proxy := kubetest.NewProxy(t, user, nil)
	result := kubesweep(t, proxy.Config, line)
	require.Zero(t, result.Code, result.Stderr)
	assert.Empty(t, result.Stderr)

	var order []string
	for _, request := range slices.Concat(refusing.Writes(), proxy.Writes()) {
		if step := strings.NewReplacer("widgets", "gateways", "clusterroles", "serviceaccounts").Replace(request.Resource); request.Verb == "delete" {
			order = append(order, step)
		}
	}
	assert.Equal(t, []string{"gateways", "validatingwebhookconfigurations", "deployments", "secrets", "serviceaccounts", "customresourcedefinitions", "namespaces"}, slices.Compact(order))
	env.AssertGone(t, objects["orderly"], objects["orderly-role"], objects["gateways.orderly.example.com"])
	env.AssertKept(t, namesake)
	assert.Zero(t, kubesweep(t, user, line).Code)
}

func TestUninstallRefusesToTakeOthersObjects(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := install(t, env, "shared")
	elsewhere := env.Namespace(t)
	theirs, lodger := kubetest.Custom("shared.example.com/v1", "Gateway", elsewhere, "theirs"), &corev1.ConfigMap{ObjectMeta: kubetest.Meta("shared", "lodger")}
	theirs.SetFinalizers([]string{"example.com/operator"})
	env.Create(t, theirs, lodger)

	proxy := kubetest.NewProxy(t, env.Config, nil)
	result := kubesweep(t, proxy.Config, line)
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "2 objects that it has not installed")
	assert.Regexp(t, "ConfigMap shared/lodger.*Gateway "+elsewhere+"/theirs\n", result.Stderr)
	assert.Contains(t, result.Stderr, "--include-foreign")
	assert.False(t, slices.ContainsFunc(proxy.Writes(), func(r kubetest.Request) bool { return r.Verb == "delete" }))

	plan := kubesweep(t, env.Config, line, "--include-foreign --dry-run -o json --exclude-namespace", elsewhere)
	assert.Equal(t, cleanup.Protected, kubetest.Outcomes(plan.Entries(t))["gateways.shared.example.com"])

	env.Patch(t, lodger, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	proxy = kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if forward.ServeHTTP(w, r); request.Verb == "delete" && request.Name == "theirs" {
			env.AssertKept(t, objects["operator"])
			env.Patch(t, theirs, `{"metadata":{"finalizers":null}}`)
		}
	})
	result = kubesweep(t, proxy.Config, line, "--include-foreign -o json")
	assert.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, cleanup.Protected, kubetest.Outcomes(result.Entries(t))["shared"])
	env.AssertKept(t, lodger, objects["shared"])
	env.AssertGone(t, objects["gateways.shared.example.com"], objects["operator"])
}

func TestUninstallChecksItsInput(t *testing.T) {
	t.Parallel()
	for manifest, want := range map[string]string{
		"# nothing was rendered\n": "the manifest has no objects",
		"image: {tag: 1}":          "has no apiVersion and kind",
		"{apiVersion: batch/v1, kind: Job, metadata: {generateName: a-}}": "no usable metadata.name",
		"{apiVersion: v1, kind: Secret, metadata: {name: a}}":             "names no namespace",
	} {
		result := kubesweep(t, shared.Env(t).Config, "uninstall -f", kubetest.File(t, manifest))
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, want)
	}
	hook := kubesweep(t, nil, "uninstall -n a --print-manifest helm-hook --image example.com/a:1 -f", kubetest.File(t, strings.ReplaceAll(productCRD+productObjects, "PRODUCT", "a")))
	assert.Contains(t, hook.Stdout, "manifest.json", hook.Stderr)
	assert.NotContains(t, hook.Stdout, "hunter2")
}

func TestUninstallSparesWhatAKeptObjectOwnsAndTheRestOfItsKind(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := install(t, env, "kept")
	env.Patch(t, objects["widget"], `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	child, other := kubetest.Custom("kept.example.com/v1", "Gateway", "kept", "child"), kubetest.Custom("kept.example.com/v1", "Gateway", env.Namespace(t), "other")
	env.Own(t, objects["widget"], child)
	for _, gateway := range []client.Object{child, other} {
		gateway.SetFinalizers([]string{"example.com/operator"})
		env.Create(t, gateway)
	}
	result := kubesweep(t, env.Config, line, "--include-foreign")
	assert.Zero(t, result.Code, result.Stderr)
	env.AssertKept(t, child, other, objects["gateways.kept.example.com"], objects["kept"])
	env.AssertGone(t, objects["operator"])
}

func TestUninstallNoticesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := install(t, env, "wary")
	env.Patch(t, objects["wary-role"], `{"metadata":{"annotations":{"meta.helm.sh/release-namespace":"wary"}}}`)
	assert.Contains(t, kubesweep(t, env.Config, strings.Replace(line, "-n wary", "-n default", 1)).Stderr, "refused: ClusterRole wary-role belongs to a Helm release in namespace wary")

	cycle := &corev1.ConfigMap{ObjectMeta: kubetest.Meta("wary", "cycle")}
	env.Create(t, cycle)
	env.Own(t, cycle, cycle)
	require.NoError(t, env.Client.Update(t.Context(), cycle))
	assert.Contains(t, kubesweep(t, env.Config, line).Stderr, ": ConfigMap wary/cycle\n")
	remove(t, env, cycle)

	late := &corev1.ConfigMap{ObjectMeta: kubetest.Meta("wary", "late")}
	proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" && request.Name == "password" {
			env.Create(t, late)
		}
		forward.ServeHTTP(w, r)
	})
	assert.Equal(t, 1, kubesweep(t, proxy.Config, line).Code)
	env.AssertKept(t, late, objects["wary"])
}
