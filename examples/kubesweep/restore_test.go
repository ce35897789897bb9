package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestASweepIsUndoneAndNotRepeated(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), filepath.Join(t.TempDir(), "backups")
	objects := env.Apply(t, ns, `
{apiVersion: v1, kind: Secret, metadata: {name: password, labels: {kubesweep.io/expires: "2020-01-01"}}, stringData: {is: hunter2}}`)
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	sweep := "janitor --resources secrets -o json -n " + ns + " --backup " + folder

	refused := kubesweep(t, env.Config, sweep)
	assert.Equal(t, outcomes{"password": cleanup.Protected}, kubetest.Outcomes(refused.Entries(t)))
	env.AssertKept(t, objects["password"])
	leaked := kubesweep(t, env.Config, sweep, "--backup-recipient", key.String())
	assert.Equal(t, 2, leaked.Code)
	assert.NotContains(t, leaked.Stderr, key.String())

	swept := kubesweep(t, env.Config, sweep, "--backup-recipient", key.Recipient().String())
	assert.Equal(t, outcomes{"password": cleanup.Deleted}, kubetest.Outcomes(swept.Entries(t)))
	assert.Contains(t, swept.Stderr, "to undo this run: kubesweep restore "+folder+" --run ")

	assert.Equal(t, 2, kubesweep(t, env.Config, "restore", folder).Code, "it is encrypted")
	restored := kubesweep(t, env.Config, "restore", folder, "--run latest --identity", kubetest.File(t, " \r\n  "+key.String()+" \r\n"))
	require.Zero(t, restored.Code, restored.Stderr)
	secret := &corev1.Secret{}
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(objects["password"]), secret))
	assert.Equal(t, "hunter2", string(secret.Data["is"]))
	kubesweep(t, env.Config, sweep, "--backup-plain-secrets")
	env.AssertKept(t, secret)
}

func TestAManifestsBackupNeedsAClaim(t *testing.T) {
	const line = "janitor -A --backup /backups --print-manifest job --image example.com/kubesweep:1"
	assert.Contains(t, kubesweep(t, nil, line).Stderr, "the backup would be lost with the Pod")
	assert.Contains(t, kubesweep(t, nil, line, "--mount-claim saved:/backups").Stdout, "claimName: saved")
}

func TestABackupOfEachVersionIsRestored(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	for version, namespace := range map[string]string{"v1": "sample", "v2": "sample-2", "v2-passphrase": "sample-3"} {
		result := kubesweep(t, env.Config, "restore --other-cluster --identity testdata/v1-key.txt testdata/"+version)
		require.Zero(t, result.Code, result.Stderr)
		owner, dependant := &corev1.ConfigMap{}, &corev1.Secret{}
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "owner"}, owner))
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "dependant"}, dependant))
		assert.Equal(t, map[string]string{"a": "b"}, owner.Data)
		assert.Equal(t, "not a secret", string(dependant.Data["is"]))
		assert.Equal(t, owner.UID, dependant.OwnerReferences[0].UID)
		assert.Contains(t, kubesweep(t, nil, "history", "testdata/"+version, "cm/owner").Stdout, "configmaps/owner -n "+namespace)
	}
	elsewhere := kubesweep(t, env.Config, "restore --identity testdata/v1-key.txt testdata/v2")
	assert.Equal(t, 2, elsewhere.Code)
	assert.Contains(t, elsewhere.Stderr, "the backup was made in another cluster")
}

// pasted returns the arguments of the restore command in a text. They have no spaces.
func pasted(t *testing.T, text string) []string {
	command := regexp.MustCompile(`kubesweep (restore [^"\n]*)`).FindStringSubmatch(text)
	require.NotNil(t, command, text)
	return strings.Fields(command[1])
}

const pastItsDate = `labels: {kubesweep.io/expires: "2020-01-01"}`

func TestTheUndoCommandReachesItsClusterWhenAnotherIsCurrent(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, kubeconfig := env.Namespace(t), kubetest.Kubeconfig(t, env.Config)
	env.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, `+pastItsDate+`}}`)
	run := func(args ...string) string {
		var output strings.Builder
		require.Zero(t, program().Run(t.Context(), args, cli.Streams{Out: &output, Err: &output}), output.String())
		return output.String()
	}
	said := run("janitor", "-n", ns, "--backup", t.TempDir(), "--kubeconfig", kubeconfig)
	config, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(t, err)
	config.CurrentContext = "another"
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))

	assert.Contains(t, run(pasted(t, said)...), "1 restored")
}

func TestHistorySaysWhatWentWhyAndHowToGetItBack(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	rules := kubetest.File(t, "{apiVersion: kubesweep.io/v1, kind: Rules, rules: [{name: scratch, resources: [cm], selector: use=scratch}]}")
	for _, name := range []string{"first", "second"} {
		parent := env.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`, labels: {use: scratch}}, data: {password: hunter2}}`)[name]
		child := kubetest.Custom("example.com/v1", "Widget", ns, name+"-child")
		env.Own(t, parent, child)
		env.Create(t, child)
		swept := env.RunWithPrintedRBAC(t, program(), "run", "-f", rules, "-n", ns, "--backup", folder, "--backup-recipient", key.Recipient().String())
		require.Zero(t, swept.Code, swept.Stderr)
		env.AwaitGone(t, child)
	}
	history := func(line string) string {
		result := kubesweep(t, nil, "history", folder, line)
		require.Zero(t, result.Code, result.Stderr)
		assert.NotContains(t, result.Stdout, "hunter2")
		return result.Stdout
	}

	assert.Regexp(t, `(?s)^RUN .*1 +1 +0 +scratch +ConfigMap `+ns+`/first.*/second`, history("--since 1h -n "+ns))
	assert.Contains(t, history("--since 2999-01-01"), "no such change")
	assert.Contains(t, history("-n other -o json"), `"runs": []`)
	assert.Regexp(t, `cascade +Widget .* scratch +\S*user\S* +went with ConfigMap `+ns+`/first: .*use=scratch`, history("widget/first-child"))

	unchosen := kubesweep(t, env.Config, "restore", folder)
	assert.Equal(t, 2, unchosen.Code)
	assert.Contains(t, unchosen.Stderr, "the folder has 2 runs")
	undone := env.RunWithPrintedRBAC(t, program(), append(pasted(t, history("cm/first")), "-o", "json", "--identity", kubetest.File(t, key.String()))...)
	require.Zero(t, undone.Code, undone.Stderr)
	assert.Equal(t, outcomes{"first": backup.Restored, "first-child": backup.Restored}, kubetest.Outcomes(undone.Entries(t)))
}

func TestATenantBacksUpAndRestoresInTheirNamespace(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	tenant := editor(t, env, ns)
	objects := env.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, `+pastItsDate+`}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, `+pastItsDate+`, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
  spec: {volumeName: elsewhere, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	child := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "child")}
	env.Own(t, objects["settings"], child)
	env.Create(t, child)
	sweep := "janitor -o json -n " + ns + " --backup " + folder + " --resources"

	swept := kubesweep(t, tenant, sweep, "configmaps")
	require.Zero(t, swept.Code, swept.Stderr)
	assert.Equal(t, 1, strings.Count(swept.Stderr, "warning:"), swept.Stderr)
	assert.Contains(t, swept.Stderr, "not seen, for lack of permission")
	env.AwaitGone(t, child)
	assert.Contains(t, kubesweep(t, tenant, sweep, "pvc").Stderr, "its volume cannot be retained")
	env.AssertKept(t, objects["data"])
	assert.Zero(t, kubesweep(t, tenant, sweep, "pvc --backup-volumes=false").Code)

	restored := kubesweep(t, tenant, "restore -o json --run all", folder)
	require.Zero(t, restored.Code, restored.Stderr)
	assert.Equal(t, outcomes{"settings": backup.Restored, "child": backup.Restored, "data": backup.Restored}, kubetest.Outcomes(restored.Entries(t)))
}

func TestAnUninstallWithItsNamespaceAndClaimIsUndoneAndDoneAgain(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t)+"-own", t.TempDir()
	manifest := `{apiVersion: v1, kind: Namespace, metadata: {name: ` + ns + `}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: ` + ns + `}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	env.Apply(t, "", manifest)
	for range 2 {
		removed := kubesweep(t, env.Config, "uninstall -o json -f", kubetest.File(t, manifest), "--backup", folder)
		require.Zero(t, removed.Code, removed.Stderr)
		assert.Equal(t, outcomes{ns: cleanup.Deleted, "data": cleanup.Deleted}, kubetest.Outcomes(removed.Entries(t)))
		restored := kubesweep(t, env.Config, "restore -o json --run latest", folder)
		require.Zero(t, restored.Code, restored.Stderr)
		assert.Equal(t, outcomes{ns: backup.Restored, "data": backup.Restored}, kubetest.Outcomes(restored.Entries(t)))
	}
}

func TestHistoryRestoresARunInEachOfItsClusters(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var lines strings.Builder
	for _, cluster := range []string{"east", "west"} {
		record := `{"apiVersion":"v1","kind":"ConfigMap","namespace":"shop","name":"settings","uid":"` + cluster + `","resource":"configmaps","action":"delete","cluster":"` + cluster + `"}`
		fmt.Fprintf(&lines, `{"version":2,"record":%s,"sha256":"%x"}`+"\n", record, sha256.Sum256([]byte(record)))
	}
	require.NoError(t, os.WriteFile(filepath.Join(folder, "20260101T000000Z-abc.jsonl"), []byte(lines.String()), 0o600))

	var history struct{ Runs []struct{ Restore string } }
	require.NoError(t, json.Unmarshal([]byte(kubesweep(t, nil, "history", folder, "-o json").Stdout), &history))

	assert.Regexp(t, `^kubesweep restore .* --cluster east && kubesweep restore .* --cluster west$`, history.Runs[0].Restore)
}
