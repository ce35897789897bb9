package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const scratchRules = `apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - {name: scratch, resources: [configmaps], selector: use=scratch}
`

const configMaps = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: scratch, labels: {use: scratch}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: precious, labels: {use: scratch, kubesweep.io/keep: "true"}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
`

func TestRulesAreValidatedExplainedAndRun(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	objects := env.Apply(t, ns, configMaps)
	good := kubetest.File(t, scratchRules)
	typo := kubetest.File(t, scratchRules+"  - {name: failed, resources: [pods], when: object.status.phaes == 'Failed'}")

	assert.Zero(t, kubesweep(t, nil, "validate -f", typo).Code)
	for _, command := range []string{"validate --cluster", "run -n " + ns} {
		result := kubesweep(t, env.Config, command, "-f", typo)
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, `:5: in a Pod, status has no field "phaes": did you mean "phase"?`)
	}
	assert.Contains(t, kubesweep(t, env.Config, "explain cm/precious -n", ns, "-f", good).Stdout, "has the keep mark kubesweep.io/keep")
	assert.Contains(t, kubesweep(t, env.Config, "explain cm plain -n", ns, "-f", good).Stdout, "rule scratch: kept")
	env.AssertKept(t, objects["scratch"])

	result := env.RunWithPrintedRBAC(t, program(), "run", "-f", good, "-n", ns, "-o", "json")
	assert.Equal(t, outcomes{"scratch": cleanup.Deleted, "precious": cleanup.Protected}, kubetest.Outcomes(result.Entries(t)))
	assert.Equal(t, "scratch", result.Entries(t)[0].Rule)
}

func TestATenantGetsResultsAndOneWarning(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	tenant := editor(t, env, ns)
	env.Apply(t, ns, `
{apiVersion: v1, kind: ConfigMap, metadata: {name: expired, labels: {kubesweep.io/expires: "2020-01-01"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unused}}`)

	janitor := kubesweep(t, tenant, "janitor -o json -n", ns)
	assert.Zero(t, janitor.Code)
	assert.Equal(t, outcomes{"expired": cleanup.Deleted}, kubetest.Outcomes(janitor.Entries(t)))
	assert.Regexp(t, `^[^\n]*not seen, for lack of permission[^\n]*\n$`, janitor.Stderr)

	scan := kubesweep(t, tenant, "orphan-scan --min-age 0 --delete -o json -n", ns)
	assert.Zero(t, scan.Code, scan.Stderr)
	require.Len(t, scan.Entries(t), 1)
	assert.Equal(t, cleanup.Doubtful, scan.Entries(t)[0].Grade)
	scan = kubesweep(t, tenant, "orphan-scan --min-age 0 --delete --trust-namespace --min-grade unreferenced -o json -n", ns)
	assert.Equal(t, outcomes{"unused": cleanup.Deleted}, kubetest.Outcomes(scan.Entries(t)))

	assert.Equal(t, 1, kubesweep(t, tenant, "janitor -n default").Code, "a namespace that shows nothing is no success")
	assert.Equal(t, "Nothing is stuck.\n", kubesweep(t, tenant, "stuck -n", ns).Stdout)
}

func TestTheChartsDefaultRolesAreTheGenerated(t *testing.T) {
	roles, err := os.ReadFile("../chart/files/roles.yaml")
	require.NoError(t, err)
	assert.Equal(t, string(roles), kubesweep(t, nil, "run -f ../chart/files/rules.yaml --all-namespaces --dry-run --print-rbac").Stdout)
}
