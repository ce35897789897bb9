package kubetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Volume reserves a volume of 1Gi for a claim, and puts a file on it. Under the policy Delete, the
// controller manager removes that by itself, since it is a hostPath under /tmp.
func (e *Env) Volume(t testing.TB, name, policy, namespace, claim string) (volume client.Object, file string) {
	t.Helper()
	folder, err := os.MkdirTemp("/tmp", "kubesweep-volume-") //nolint:usetesting // TMPDIR may be elsewhere
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(folder)) })
	file = filepath.Join(folder, "data")
	require.NoError(t, os.WriteFile(file, []byte(name), 0o600))
	return e.Apply(t, "", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
persistentVolumeReclaimPolicy: %s, hostPath: {path: %s}, claimRef: {namespace: %s, name: %s}}}`, name, policy, folder, namespace, claim))[name], file
}
