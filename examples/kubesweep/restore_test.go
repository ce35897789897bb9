package main

import (
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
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

	assert.Equal(t, 1, kubesweep(t, env.Config, "restore", folder).Code, "it is encrypted")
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

func TestABackupOfVersion1IsRestored(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	result := kubesweep(t, env.Config, "restore testdata/v1 --identity testdata/v1-key.txt")
	require.Zero(t, result.Code, result.Stderr)
	owner, dependant := &corev1.ConfigMap{}, &corev1.Secret{}
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: "sample", Name: "owner"}, owner))
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: "sample", Name: "dependant"}, dependant))
	assert.Equal(t, map[string]string{"a": "b"}, owner.Data)
	assert.Equal(t, "not a secret", string(dependant.Data["is"]))
	assert.Equal(t, owner.UID, dependant.OwnerReferences[0].UID)
}
