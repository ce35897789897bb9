package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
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

	assert.Zero(t, kubesweep(t, nil, "validate --rule scratch -f", typo).Code)
	for _, command := range []string{"validate", "validate --cluster", "run -n " + ns} {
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

func TestExplainSpeaksTheRulesWords(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Create(t, testcluster.Job(ns, "build", "", 0))
	env.Apply(t, ns, configMaps)
	file := kubetest.File(t, scratchRules+`  - {name: jobs, resources: [jobs], namespaces: ["*"], names: [b*], finished: {succeeded: 1h}, keepNewest: {count: 1}, onlyIf: [{resource: secrets}],
     olderThan: 1d, unless: [{resource: cm, selector: kubesweep.io/keep}], action: {label: {old: "true"}}}`)
	assert.Regexp(t, strings.ReplaceAll(`^rule jobs: kept Job NS/build: created .*
  match: set label old
  match \(names\): name matches b\*
  keep \(olderThan\): created .*
  keep \(finished\): has not finished
  keep \(keepNewest\): has not finished
  keep \(onlyIf\): has no related secrets
  keep \(unless\): the related ConfigMap NS/precious exists
$`, "NS", ns), kubesweep(t, env.Config, "explain job/build -n", ns, "-f", file).Stdout)
	assert.Contains(t, kubesweep(t, env.Config, "explain job/build --now 2099-01-01 -n", ns, "-f", file).Stdout, "match (olderThan)")
	assert.Equal(t, "No rule selects jobs.batch.\n", kubesweep(t, env.Config, "explain job/build --rule scratch -n", ns, "-f", file).Stdout)
}

func TestRulesComeFromAMountedConfigMapAndArePicked(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	env.Apply(t, ns, configMaps)
	require.NoError(t, os.Mkdir(folder+"/..2026_06_10", 0o700))
	require.NoError(t, os.Symlink("..2026_06_10", folder+"/..data"))
	for name, text := range map[string]string{
		"frozen.yaml": "notDuring: [2020-01-01/2999-01-01]\n" + scratchRules,
		"open.yaml":   strings.NewReplacer("name: scratch", "name: plain", "selector: use=scratch", "names: [plain]").Replace(scratchRules),
	} {
		require.NoError(t, os.WriteFile(folder+"/..data/"+name, []byte(text), 0o600))
		require.NoError(t, os.Symlink("..data/"+name, folder+"/"+name))
	}
	all := kubetest.File(t, strings.NewReplacer("name: scratch", "name: all", "selector: use=scratch", "names: ['*']").Replace(scratchRules))

	assert.Contains(t, kubesweep(t, nil, "validate --rule plian -f", folder).Stderr, `there is no rule "plian": did you mean "plain"?`)
	assert.Contains(t, kubesweep(t, nil, "validate -f", folder, "-f", kubetest.File(t, scratchRules)).Stderr, `:4: the name "scratch" is already on line 5 of `+folder+"/frozen.yaml")
	entries := kubesweep(t, env.Config, "run -o json --rule scratch --rule plain -n", ns, "-f", folder, "-f", all).Entries(t)
	assert.Equal(t, outcomes{"scratch": cleanup.Kept, "precious": cleanup.Protected, "plain": cleanup.Deleted}, kubetest.Outcomes(entries))
	assert.Contains(t, kubetest.Reasons(entries)["scratch"], "2999-01-01")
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
	for command, file := range map[string]string{"run": "chart/files/roles.yaml", "serve": "chart/files/roles-serve.yaml"} {
		roles, err := os.ReadFile(file)
		require.NoError(t, err)
		line := command + " -f chart/files/rules.yaml --all-namespaces --dry-run --print-rbac"
		assert.Equal(t, string(roles), kubesweep(t, nil, line).Stdout, "in examples/kubesweep, run: go run . %s > %s", line, file)
	}
}
