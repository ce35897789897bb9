//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
)

const chart = "../../../examples/kubesweep/chart"

func TestTheChartWarnsDeletesAndRestores(t *testing.T) {
	t.Parallel()
	c := connect(t)
	runsIn, team, disk := c.namespace("sweeper", "restricted"), c.namespace("team", "restricted"), t.TempDir()
	require.NoError(t, os.Chmod(disk, 0o777))
	login := registrytest.PullSecret(t, "login", onenode.PrivateRegistry, registrytest.Password)
	login.Namespace = runsIn
	c.Create(t, &login)
	scratch := c.Apply(t, runsIn, fmt.Sprintf(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: backups}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups}, spec: {volumeName: backups, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: restorer}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: restorer, namespace: team},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: restorer, namespace: $NS}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: scratch, namespace: team, labels: {use: scratch}}, data: {a: b}}`, disk))["scratch"]

	assert.Contains(t, c.run("helm", "template", "default", chart, "--set", "image=example.com/kubesweep:1"), "--dry-run")
	rules := kubetest.File(t, "{apiVersion: kubesweep.io/v1, kind: Rules, rules: [{name: scratch, resources: [cm], selector: use=scratch, warn: 1s}]}")
	install := []string{
		"install", "sweep", chart, "-n", runsIn, "--set-file", "rules=" + rules, "--set", "schedule=@yearly", "--set", "args={--namespace=team}",
		"--set", "image=" + c.publish(onenode.PrivateRegistry, "kubesweep"), "--set", "pullSecrets={" + login.Name + "}",
		"--set", "backup.claim=backups", "--set", "restore.serviceAccount=restorer",
	}
	refused := c.try("", "helm", install...)
	_, advice, _ := strings.Cut(refused.Stderr, "Run: kubesweep ")
	advice, _, found := strings.Cut(advice, " > roles.yaml")
	require.True(t, found, refused.Stderr)
	roles := c.run("kubesweep", strings.Fields(strings.Replace(advice, "RULES", rules, 1))...)
	c.run("helm", append(install, "--set-file", "roles="+writeFile(t, filepath.Join(t.TempDir(), "roles.yaml"), roles))...)

	runs := 0
	runOnce := func(cronJob string) string {
		runs++
		name := fmt.Sprint("run-", runs)
		c.run("kubectl", "create", "job", name, "-n", runsIn, "--from=cronjob/"+cronJob)
		pod := c.awaitPod(runsIn, "job-name", name, ended)
		log := c.run("kubectl", "logs", "-n", runsIn, pod.Name)
		require.Zero(t, state(pod).Terminated.ExitCode, log)
		return log
	}
	assert.Contains(t, runOnce("sweep"), "1 warned")
	c.AssertKept(t, scratch)
	kubetest.Eventually(t, "the warning has run out", func() bool { return strings.Contains(runOnce("sweep"), "1 deleted") })
	c.AssertGone(t, scratch)

	assert.Contains(t, runOnce("sweep-history"), "ConfigMap team/scratch")
	c.run("helm", "upgrade", "sweep", chart, "-n", runsIn, "--reuse-values", "--set", "restore.object=configmap/scratch,restore.namespace=team")
	assert.Contains(t, runOnce("sweep-restore"), "1 restored")
	restored := &corev1.ConfigMap{}
	require.NoError(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: team, Name: "scratch"}, restored))
	assert.Equal(t, map[string]string{"a": "b"}, restored.Data)
}

func TestTheChartServesReloadsAndRolls(t *testing.T) {
	t.Parallel()
	c := connect(t)
	ns, disk := c.namespace("server", "restricted"), t.TempDir()
	require.NoError(t, os.Chmod(disk, 0o777))
	login := registrytest.PullSecret(t, "login", onenode.PrivateRegistry, registrytest.Password)
	login.Namespace = ns
	c.Create(t, &login)
	objects := c.Apply(t, ns, fmt.Sprintf(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: server}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}, claimRef: {namespace: $NS, name: backups}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups}, spec: {volumeName: server, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: first, labels: {use: scratch}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: second}}`, disk))
	image := c.publish(onenode.PrivateRegistry, "kubesweep")
	const kinds = "configmaps, secrets, persistentvolumeclaims, services, leases, deployments, replicasets, pods, roles, rolebindings"
	deploy := func(condition, every string) {
		rules := kubetest.File(t, "{apiVersion: kubesweep.io/v1, kind: Rules, rules: [{name: scratch, resources: ["+kinds+"], "+condition+"}]}")
		roles := c.run("kubesweep", "serve", "-f", rules, "-n", ns, "--backup=/backups", "--print-rbac")
		c.run("helm", "upgrade", "--install", "server", chart, "-n", ns, "--set-file", "rules="+rules+",roles="+kubetest.File(t, roles),
			"--set", "mode=serve,replicas=2,backup.claim=backups,image="+image+",pullSecrets={login}", "--set", "args={-n,"+ns+",--backup-plain-secrets,--every,"+every+"}")
		c.run("kubectl", "rollout", "status", "-n", ns, "deployment/server", "--timeout=2m")
	}
	pods := func() (names []string) {
		for _, pod := range c.pods(ns, "app.kubernetes.io/component", "serve") {
			if pod.DeletionTimestamp == nil {
				assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
				names = append(names, pod.Name)
			}
		}
		return names
	}

	deploy("selector: use=scratch", "1h")
	c.AwaitGone(t, objects["first"])
	before := pods()
	require.Len(t, before, 2)

	deploy("names: ['*']", "1h")
	c.run("kubectl", "annotate", "pods", "--all", "-n", ns, "touched=yes") // the kubelet then updates the files at once, and not within a minute
	c.AwaitGone(t, objects["second"])
	assert.Equal(t, before, pods(), "the rules are reloaded")

	deploy("names: ['*']", "2h")
	assert.NotContains(t, pods(), before[0])
	c.AwaitGone(t, c.Apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: third}}")["third"])
	c.AssertKept(t, &login, objects["backups"])
	c.run("kubectl", "get", "-n", ns, "service/server", "lease/server", "role/server.server", "rolebinding/server.server.self")
	for line := range strings.Lines(c.run("kubectl", "logs", "-n", ns, "-l", "app.kubernetes.io/component=serve", "--tail=-1")) {
		if !strings.Contains(line, "Operation cannot be fulfilled on leases") { // client-go logs the loser of a race for the Lease
			assert.NotContains(t, line, `"ERROR"`)
		}
	}
	saved := c.run("kubesweep", "history", disk, "configmap/first", "-n", ns)
	assert.Contains(t, saved, "scratch")
}
