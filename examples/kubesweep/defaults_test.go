package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const expired = `labels: {kubesweep.io/expires: "2020-01-01"}`

func rulesFile(t *testing.T, rule string) string {
	return kubetest.File(t, "apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n- "+rule)
}

func TestAKeepMarkHoldsItsNamespaceUnlessTheGuardIsOff(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	secret := env.Apply(t, ns, `{apiVersion: v1, kind: Secret, metadata: {name: precious, labels: {kubesweep.io/keep: "true"}}}`)["precious"]
	rules := rulesFile(t, "{name: a, resources: [namespaces], names: ["+ns+"]}")

	tree := kubesweep(t, env.Config, "run -A --dry-run --tree -f", rules)
	assert.Regexp(t, `protected +Namespace .* its cascade would take Secret `+ns+`/precious.*\n +└─ Secret +`+ns+` +precious +has the keep mark kubesweep.io/keep\n1 protected, \d+ kept \(dry`, tree.Stdout)
	assert.Zero(t, env.RunWithPrintedRBAC(t, program(), "run", "-A", "-f", rules).Code)
	env.AssertKept(t, secret)

	assert.Zero(t, kubesweep(t, env.Config, "run -A --guard-cascade=false -f", rules).Code)
	env.AwaitGone(t, secret)
}

func TestARoleThatKnowsOnlyJobsAndPodsReapsJobs(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	done, held := testcluster.Job(ns, "done", batchv1.JobComplete, time.Hour), testcluster.Job(ns, "held", batchv1.JobComplete, time.Hour)
	env.Create(t, done, held)
	evidence := testcluster.PodOf(held, "evidence", corev1.PodSucceeded, time.Hour)
	evidence.Annotations = map[string]string{cleanup.KeepMark: "true"}
	env.Create(t, evidence, testcluster.PodOf(done, "plain", corev1.PodSucceeded, time.Hour))
	user := env.UserWith(t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{ns: {
		{APIGroups: []string{"", "batch"}, Resources: []string{"pods", "jobs"}, Verbs: []string{"list", "delete"}},
	}}})

	result := kubesweep(t, user, "job-reaper -o json -n", ns)
	assert.Equal(t, kubetest.Result{Stdout: result.Stdout}, result, "no warning and no failure")
	assert.Equal(t, outcomes{"done": cleanup.Deleted, "held": cleanup.Protected}, kubetest.Outcomes(result.Entries(t)))
}

func TestJanitorAndARuleAgreeOnWhatIsManaged(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	owners := env.Apply(t, ns, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}
---
{apiVersion: v1, kind: Secret, metadata: {name: secret}}`)
	ownedBy := func(apiVersion, kind, name string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", apiVersion, kind, name, owners[name].GetUID())
	}
	record := func(revision int, status string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.shop.v%d,
labels: {kubesweep.io/expires: "2020-01-01", owner: helm, name: shop, version: "%[1]d", status: %s}}}`, revision, status)
	}
	env.Apply(t, ns, strings.Join([]string{
		`{apiVersion: v1, kind: Service, metadata: {name: selecting}, spec: {clusterIP: None, selector: {a: b}}}`, `{apiVersion: v1, kind: Endpoints, metadata: {name: selecting, ` + expired + `}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: by-hand}, spec: {clusterIP: None}}`, `{apiVersion: v1, kind: Endpoints, metadata: {name: by-hand, ` + expired + `}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: of-widget, ` + expired + `, ` + ownedBy("example.com/v1", "Widget", "widget") + `}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: of-secret, ` + expired + `, ` + ownedBy("v1", "Secret", "secret") + `}}`,
		record(1, "superseded"), record(2, "deployed"),
	}, "\n---\n"))

	want := outcomes{
		"selecting": cleanup.Kept, "by-hand": cleanup.Planned, "of-widget": cleanup.Kept, "of-secret": cleanup.Planned,
		"sh.helm.release.v1.shop.v1": cleanup.Planned, "sh.helm.release.v1.shop.v2": cleanup.Kept,
	}
	for _, command := range []string{"janitor", "run -f " + rulesFile(t, `{name: a, resources: ["*"], ttl: [kubesweep]}`)} {
		assert.Equal(t, want, kubetest.Outcomes(kubesweep(t, env.Config, command+" --dry-run -o json -n", ns).Entries(t)), command)
	}
	forced := kubetest.Outcomes(kubesweep(t, env.Config, "janitor --include-controlled -o json -n", ns).Entries(t))
	assert.Subset(t, forced, outcomes{"of-widget": cleanup.Deleted, "sh.helm.release.v1.shop.v2": cleanup.Kept})
}

func TestAWaveLeavesAllOfAChainThatStays(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	chain := func(name string, labels ...map[string]string) (objects []client.Object) {
		for i, labels := range labels {
			link := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, fmt.Sprint(name, i))}
			if link.Labels = labels; i > 0 {
				env.Own(t, objects[i-1], link)
			}
			env.Create(t, link)
			objects = append(objects, link)
		}
		return objects
	}
	wave := map[string]string{"wave": "1"}
	stays := append(chain("live", nil, wave, wave), chain("marked", map[string]string{"wave": "1", cleanup.KeepMark: "true"}, wave)...)
	goes := chain("going", wave, wave, wave)

	assert.Zero(t, kubesweep(t, env.Config, "predelete-hook --resource cm --wave wave=1 -n", ns).Code)
	env.AssertGone(t, goes...)
	env.AssertKept(t, stays...)
}

func TestARefusedRunRemovesNoBackup(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	old := filepath.Join(folder, "20200101T000000Z-abc.jsonl")
	require.NoError(t, os.WriteFile(old, nil, 0o600))
	env.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, `+expired+`}}`)

	assert.Equal(t, 2, kubesweep(t, env.Config, "janitor --backup-keep 1d --max-deletions 0 --backup", folder, "-n", ns).Code)
	assert.FileExists(t, old)
	assert.Zero(t, kubesweep(t, env.Config, "janitor --backup-keep 1d --backup", folder, "-n", ns).Code)
	assert.NoFileExists(t, old)
}

func TestMaxDeletionsHoldsForAllContexts(t *testing.T) {
	t.Parallel()
	kubeconfig := clientcmdapi.NewConfig()
	for name, env := range map[string]*kubetest.Env{"east": shared.Env(t), "west": kubetest.Start(t, testcluster.Options{})} {
		env.Create(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", "fleet")})
		object := env.Apply(t, "fleet", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, `+expired+`}}`)["a"]
		defer env.AssertKept(t, object)
		own, err := clientcmd.LoadFromFile(kubetest.Kubeconfig(t, env.Config))
		require.NoError(t, err)
		kubeconfig.Clusters[name], kubeconfig.AuthInfos[name] = own.Clusters["test"], own.AuthInfos["test"]
		kubeconfig.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, path))

	var output strings.Builder
	args := strings.Fields("janitor -n fleet --context east --context west --max-deletions 1 --kubeconfig " + path)
	assert.Equal(t, 2, program().Run(t.Context(), args, cli.Streams{Out: &output, Err: &output}))
	assert.Contains(t, output.String(), "in all clusters together, 2 objects would be deleted or changed, and the limit is 1")
}
