package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// litter has something of each group that a namespace can hold, and something in use.
func litter(t *testing.T, env *kubetest.Env) (ns string, objects map[string]client.Object) {
	ns = env.Namespace(t)
	env.Patch(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", ns)}, `{"metadata":{"labels":{"team":"shop"}}}`)
	const revision = "{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.web.v"
	objects = env.Apply(t, ns, strings.Join([]string{
		"{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: used}}]}]}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: used}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: forgotten, labels: {team: search}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: marked, labels: {kubesweep.io/expires: '2020-01-01', kubesweep.io/keep: 'true'}}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: trial, labels: {kubesweep.io/expires: '2020-01-01'}}, stringData: {password: hunter2}}",
		"{apiVersion: v1, kind: Secret, type: example.com/root, metadata: {name: root-key}}",
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaler}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gone-away}}}",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}," +
			" spec: {volumeName: unseen, accessModes: [ReadWriteOnce], resources: {requests: {storage: 3Gi}}}}",
		revision + "1, labels: {owner: helm, name: web, version: '1', status: superseded}}}",
		revision + "2, labels: {owner: helm, name: web, version: '2', status: superseded}}}",
		revision + "3, labels: {owner: helm, name: web, version: '3', status: deployed}}}",
	}, "\n---\n"))
	objects["build"], objects["debug"] = testcluster.Job(ns, "build", batchv1.JobFailed, 48*time.Hour), testcluster.Pod(ns, "debug", corev1.PodSucceeded, 48*time.Hour)
	env.Create(t, objects["build"], objects["debug"])
	require.NoError(t, env.Client.Delete(t.Context(), objects["held"]))
	return ns, objects
}

type sum struct {
	Name           string
	Objects, Bytes int64
}

type group struct {
	Name     string
	Commands []string
}

type survey struct {
	Totals struct {
		sum
		ByOwner     []sum
		ProductsOwn sum
	}
	Groups  []group
	Entries []cleanup.Entry
}

func surveyOf(t *testing.T, result kubetest.Result) (found survey, groups map[string]string) {
	require.Zero(t, result.Code, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &found))
	groups = map[string]string{}
	for _, entry := range found.Entries {
		require.NotContains(t, groups, entry.Name, "an object has one entry")
		groups[entry.Name] = entry.Rule
	}
	return found, groups
}

// paste runs a suggested command line, with its files in a folder. No word of it may need quotes.
func paste(t *testing.T, folder, line string) kubetest.Result {
	line, saveAs, _ := strings.Cut(strings.ReplaceAll(line, "=kubesweep-", "="+folder+"/kubesweep-"), " > ")
	var stdout, stderr strings.Builder
	code := program().Run(t.Context(), strings.Fields(line)[1:], cli.Streams{Out: &stdout, Err: &stderr})
	if saveAs != "" {
		require.NoError(t, os.WriteFile(filepath.Join(folder, saveAs), []byte(stdout.String()), 0o600))
	}
	return kubetest.Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

func TestAReportFindsEachGroupAndItsCommandsCleanThem(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, objects := litter(t, env)
	_, elsewhere := litter(t, env)
	line := "report --min-age 0 --owner-key team -n " + ns

	found, groups := surveyOf(t, env.RunWithPrintedRBAC(t, program(), strings.Fields(line+" -o json")...))
	assert.Equal(t, map[string]string{
		"uploads": "storage", "trial": "expired", "marked": "expired", "build": "finished", "debug": "finished", "scaler": "orphans",
		"sh.helm.release.v1.web.v1": "helm", "forgotten": "unreferenced", "held": "stuck", "root-key": "doubtful",
	}, groups)
	assert.Equal(t, sum{"", 9, 3 << 30}, found.Totals.sum)
	assert.Equal(t, []sum{{"shop", 8, 3 << 30}, {"search", 1, 0}}, found.Totals.ByOwner)
	assert.Equal(t, sum{"", 1, 0}, found.Totals.ProductsOwn)
	_, groups = surveyOf(t, kubesweep(t, env.Config, "report -o json -n", ns))
	assert.Equal(t, map[string]string{"trial": "expired", "marked": "expired", "build": "finished", "debug": "finished"}, groups, "the rest is too young")

	table := kubesweep(t, env.Config, line).Stdout
	assert.Regexp(t, `(?s)^Lying around: 9 objects, 3Gi of storage.*\nshop +8 +3Gi\n.* uploads +shop +\w+ +3Gi .*--include-bound-claims.*Not listed: 1 object`, table)
	assert.NotContains(t, table, "root-key")
	assert.Contains(t, kubesweep(t, env.Config, line, "--show-doubtful").Stdout, "root-key")
	page := kubesweep(t, env.Config, line, "-o html").Stdout
	assert.Regexp(t, `(?s)^<!DOCTYPE html>.*Expired TTLs.*>trial<.*</html>\s*$`, page)
	assert.NotRegexp(t, "hunter2|aHVudGVyMg", page)
	assert.Regexp(t, `(?s)<h2>Causes</h2>.*example.com/hold.*>held<.*</html>\s*$`, kubesweep(t, env.Config, "stuck --min-age 0 -o html -n", ns).Stdout)

	found, _ = surveyOf(t, kubesweep(t, env.Config, line, "-o json"))
	kubetest.Eventually(t, "the claim has its finalizer", func() bool { return len(env.Live(t, objects["uploads"]).Finalizers) > 0 })
	folder := t.TempDir()
	for _, group := range found.Groups {
		for _, command := range group.Commands {
			if result := paste(t, folder, command); group.Name == groupStuck {
				assert.Contains(t, result.Stdout, "example.com/hold")
			} else {
				assert.Zero(t, result.Code, "%s\n%s", command, result.Stderr)
			}
		}
	}
	for name, object := range objects {
		if slices.Contains([]string{"uploads", "trial", "build", "debug", "scaler", "sh.helm.release.v1.web.v1", "forgotten"}, name) {
			env.AwaitGone(t, object)
		} else if name != "held" {
			env.AssertKept(t, object)
		}
		if name != "held" {
			env.AssertKept(t, elsewhere[name])
		}
	}
	assert.Contains(t, kubesweep(t, env.Config, "history", folder+"/kubesweep-backup", "secret/trial").Stdout, "trial")
}

func TestAReportOnlyReadsAndServesATenant(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, objects := litter(t, env)
	proxy := kubetest.NewProxy(t, env.Config, nil)
	for _, flags := range []string{"--dry-run=false", "--dry-run=server", "--print-rules"} {
		assert.Zero(t, kubesweep(t, proxy.Config, "report --min-age 0 -n", ns, flags).Code)
	}
	assert.Empty(t, proxy.Writes())
	assert.Contains(t, kubesweep(t, nil, "report -A --backup somewhere").Stderr, "--backup does not apply: this command only reads")
	for _, rule := range kubetest.PrintedRBAC(t, program(), "report", "-A", "--dry-run=false").Cluster {
		assert.Subset(t, []string{"get", "list"}, rule.Verbs)
	}

	_, groups := surveyOf(t, kubesweep(t, editor(t, env, ns), "report --min-age 0 -o json -n", ns))
	assert.Subset(t, groups, map[string]string{"uploads": "storage", "trial": "expired", "build": "finished", "forgotten": "doubtful", "held": "stuck"})
	view := &rbacv1.ClusterRole{}
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "view"}, view))
	viewer := env.UserWith(t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{ns: view.Rules}})
	result := kubesweep(t, viewer, "report --min-age 0 --owner-key team --trust-namespace -o json -n", ns)
	found, groups := surveyOf(t, result)
	assert.Subset(t, groups, map[string]string{"uploads": "storage", "build": "finished", "held": "stuck"})
	assert.Equal(t, "shop", found.Totals.ByOwner[0].Name)
	assert.Equal(t, 1, strings.Count(result.Stderr, "not seen, for lack of permission"), result.Stderr)

	found, _ = surveyOf(t, kubesweep(t, editor(t, env, ns), "report --min-age 0 --trust-namespace -o json -n", ns))
	folder := t.TempDir()
	for _, group := range slices.DeleteFunc(found.Groups, func(g group) bool { return g.Name == groupStuck }) {
		for _, command := range group.Commands {
			if group.Name == groupStorage && strings.Contains(command, "--backup") {
				assert.Contains(t, kubetest.Reasons(paste(t, folder, command+" -o json").Entries(t))["uploads"], "volume")
				env.AssertKept(t, objects["uploads"])
				command += " --backup-volumes=false"
			}
			result := paste(t, folder, command)
			assert.Zero(t, result.Code, "%s\n%s", command, result.Stderr)
		}
	}
	env.AwaitGone(t, objects["uploads"], objects["trial"], objects["build"], objects["sh.helm.release.v1.web.v1"])
	env.AssertKept(t, objects["used"], objects["root-key"])
}

func TestStarterRulesWarnOfWhatTheReportFound(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, _ := litter(t, env)
	other, _ := litter(t, env)
	printed := kubesweep(t, env.Config, "report --min-age 0 --print-rules -l !spare --exclude-namespace a* -n", ns)
	require.Zero(t, printed.Code, printed.Stderr)
	run := func(rules, flags string) outcomes {
		result := kubesweep(t, env.Config, "run -o json -f", kubetest.File(t, rules), "-n", ns+","+other, flags)
		require.Zero(t, result.Code, result.Stderr)
		acted := slices.DeleteFunc(result.Entries(t), func(entry cleanup.Entry) bool { return entry.Outcome == cleanup.Kept })
		assert.False(t, slices.ContainsFunc(acted, func(entry cleanup.Entry) bool { return entry.Namespace != ns }))
		return kubetest.Outcomes(acted)
	}
	want := outcomes{"trial": cleanup.Warned, "marked": cleanup.Protected, "build": cleanup.Warned, "debug": cleanup.Warned, "scaler": cleanup.Warned}
	kubetest.Eventually(t, "everything is a second old", func() bool { return run(printed.Stdout, "--dry-run")["scaler"] != "" })
	assert.Equal(t, want, run(printed.Stdout, ""))

	switchedOn := regexp.MustCompile(`(?m)^  # `).ReplaceAllString(printed.Stdout, "  ")
	kubetest.Eventually(t, "the claim is a second old", func() bool { return run(switchedOn, "--dry-run")["uploads"] != "" })
	assert.Subset(t, run(switchedOn, ""), outcomes{"forgotten": cleanup.Warned, "uploads": cleanup.Warned})
}

func TestOnlyAReportCanBeAPage(t *testing.T) {
	result := kubesweep(t, nil, "history somewhere -o html")
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, `--output "html": use table, json or yaml`)
}
