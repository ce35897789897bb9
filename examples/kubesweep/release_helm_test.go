//go:build e2e

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// realHelm runs one major version of Helm in a namespace of its own.
type realHelm struct {
	helmTeam
	program, home, kubeconfig string
}

func (h realHelm) helm(line ...string) string {
	h.t.Helper()
	command := exec.CommandContext(h.t.Context(), h.program, append(strings.Fields(strings.Join(line, " ")), "-n", h.ns)...)
	command.Env = []string{"HOME=" + h.home, "KUBECONFIG=" + h.kubeconfig}
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(h.t, err, stderr.String())
	return strings.TrimSpace(string(output))
}

func (h realHelm) chart(templates string) string {
	folder := h.t.TempDir()
	require.NoError(h.t, os.Mkdir(filepath.Join(folder, "templates"), 0o700))
	require.NoError(h.t, os.WriteFile(filepath.Join(folder, "Chart.yaml"), []byte("{apiVersion: v2, name: shop, version: 1.2.3}"), 0o600))
	require.NoError(h.t, os.WriteFile(filepath.Join(folder, "templates", "all.yaml"), []byte(templates), 0o600))
	return folder
}

func (h realHelm) succeed(line ...string) outcomes {
	h.t.Helper()
	result := h.run(line...)
	require.Zero(h.t, result.Code, result.Stdout, result.Stderr)
	return kubetest.Outcomes(result.Entries(h.t))
}

const settingsTemplate = `
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {{ toJson .Values.data }}
`

func TestRealHelm(t *testing.T) {
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"garbagecollector", "namespace", "pvc-protection", "statefulset", "serviceaccount"}})
	for _, major := range []string{"3", "4"} {
		program := kubetest.FetchHelm(t, major)
		for name, test := range map[string]func(realHelm){
			"a CRD and its instance": realHelm.crdAndInstance, "hooks": realHelm.hooks, "claims": realHelm.claims,
			"adoption": realHelm.adoption, "a tenant": realHelm.tenant, "rule and restore": realHelm.ruleAndRestore,
		} {
			t.Run(major+"/"+name, func(t *testing.T) {
				h := realHelm{helmTeam{env, t, env.Namespace(t)}, program, t.TempDir(), kubetest.Kubeconfig(t, env.Config)}
				require.Contains(t, h.helm("version --short"), "v"+major+".")
				test(h)
			})
		}
	}
}

// Helm cannot uninstall a release whose CRD is gone, so the records must go with it.
func (h realHelm) crdAndInstance() {
	group := h.ns + ".example.com"
	crd := `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gears.` + group + `}
spec:
  group: ` + group + `
  scope: Namespaced
  names: {kind: Gear, plural: gears}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
	h.helm("install web --wait", h.chart(crd))
	h.helm("upgrade web", h.chart(crd+"---\napiVersion: "+group+"/v1\nkind: Gear\nmetadata: {name: first}"))
	assert.Equal(h.t, outcomes{"first": cleanup.Deleted, "gears." + group: cleanup.Deleted, recordName("web", 1): cleanup.Deleted, recordName("web", 2): cleanup.Deleted},
		h.succeed("uninstall --release web -n", h.ns))
	assert.Empty(h.t, h.helm("list -q"))
	h.helm("install web", h.chart(crd))
}

func (h realHelm) hooks() {
	h.helm("install web --set data.a=b", h.chart(settingsTemplate+"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}"))
	assert.Contains(h.t, h.run("uninstall --release web -n", h.ns).Stdout, "delete hook, which only Helm runs: farewell")
	assert.Equal(h.t, "web", h.helm("list -q"))
	assert.Equal(h.t, cleanup.Deleted, h.succeed("run -f", releaseRule(h.t, "names: [web], noHooks: true"), "-n", h.ns)["settings"])
	assert.Empty(h.t, h.helm("list -q"))
}

func (h realHelm) claims() {
	chart, claim := h.chart(statefulSetIn(h.ns)), &corev1.PersistentVolumeClaim{}
	h.helm("install web", chart)
	kubetest.Eventually(h.t, "the claim is made", func() bool {
		return h.Client.Get(h.t.Context(), client.ObjectKey{Namespace: h.ns, Name: "data-db-0"}, claim) == nil
	})
	result := h.run("uninstall --release web -n", h.ns)
	assert.Zero(h.t, result.Code, result.Stderr)
	assert.Contains(h.t, result.Stdout+result.Stderr, claim.Name)
	h.AssertKept(h.t, claim)

	h.helm("install web", chart)
	assert.Equal(h.t, cleanup.Planned, h.succeed("run --dry-run -f", releaseRule(h.t, "names: [web], includeClaims: true"), "-n", h.ns)[claim.Name])
	result = h.RunWithPrintedRBAC(h.t, program(), "uninstall", "--release=web", "--include-claims", "-n", h.ns, "--backup-plain-secrets", "--backup", h.t.TempDir())
	assert.Zero(h.t, result.Code, result.Stdout, result.Stderr)
	h.AssertGone(h.t, claim)
}

func (h realHelm) adoption() {
	h.helm("install old --set data.a=b", h.chart(settingsTemplate+"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}"))
	h.helm("install new --set data.a=b --take-ownership", h.chart(settingsTemplate))
	h.Patch(h.t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(h.ns, "precious")}, `{"metadata": {"annotations": {"helm.sh/resource-policy": null}}}`)
	assert.Equal(h.t, outcomes{"settings": cleanup.Protected, "precious": cleanup.Protected, recordName("old", 1): cleanup.Deleted}, h.succeed("uninstall --release old -n", h.ns))
	assert.Equal(h.t, "new", h.helm("list -q"))
}

func (h realHelm) tenant() {
	h.helm("install web --set data.a=b", h.chart(settingsTemplate))
	h.helm("install gone --set data.a=b", h.chart(""))
	h.helm("uninstall gone --keep-history")
	tenant := h.UserWith(h.t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{
		h.ns: {{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"list", "delete"}}},
	}})
	for _, release := range []string{"web", "gone"} {
		result := kubesweep(h.t, tenant, "uninstall --release", release, "-n", h.ns)
		assert.Zero(h.t, result.Code, result.Stdout, result.Stderr)
	}
	assert.Empty(h.t, h.helm("list -q --deployed --uninstalled"))
}

func (h realHelm) ruleAndRestore() {
	chart, folder := h.chart(settingsTemplate), h.t.TempDir()
	h.helm("install web --labels kubesweep.io/expires=2020-01-01 --set data.changed=0x", chart)
	h.helm("upgrade web --set data.changed=before,data.dropped="+kubetest.SecretValue, chart)
	sweep := "run -n " + h.ns + " --backup-plain-secrets --backup " + folder + " -f " +
		releaseRule(h.t, `ttl: [kubesweep], when: 'object.chart.name == "shop" && now - timestamp(object.metadata.creationTimestamp) < period("1h")'`)
	assert.Equal(h.t, outcomes{"settings": cleanup.Deleted, recordName("web", 1): cleanup.Deleted, recordName("web", 2): cleanup.Deleted}, h.succeed(sweep))
	assert.Empty(h.t, h.helm("list -q"))

	h.succeed("restore", folder)
	assert.Equal(h.t, "web", h.helm("list -q"))
	assert.Equal(h.t, outcomes{recordName("web", 2): cleanup.Protected}, h.succeed(sweep))
	h.helm("upgrade web --set data.changed=after", chart)
	settings := &corev1.ConfigMap{}
	require.NoError(h.t, h.Client.Get(h.t.Context(), client.ObjectKey{Namespace: h.ns, Name: "settings"}, settings))
	assert.Equal(h.t, map[string]string{"changed": "after"}, settings.Data)
	assert.Equal(h.t, outcomes{recordName("web", 3): cleanup.Protected}, h.succeed(sweep))

	h.Patch(h.t, &corev1.Secret{ObjectMeta: kubetest.Meta(h.ns, recordName("web", 3))}, `{"metadata": {"labels": {"kubesweep.io/held": null}}}`)
	assert.Equal(h.t, cleanup.Deleted, h.succeed(sweep)["settings"])
}
