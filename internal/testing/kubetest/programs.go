package kubetest

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// FetchHelm returns the path of conda-forge's build of a major version.
func FetchHelm(t testing.TB, major string) string {
	return fetch(t, "helm-"+major, "bin/helm", "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "kubernetes-helm="+major, "--prefix")
}

//go:embed prometheus.sh
var unpackPrometheus string

// FetchPrometheus returns the path of prometheus, promtool or prometheus-pushgateway: from the PATH, or
// else from Debian's packages. conda-forge has only the first.
func FetchPrometheus(t testing.TB, name string) string {
	if program, err := exec.LookPath(name); err == nil {
		return program
	}
	return fetch(t, "prometheus", name, "sh", "-c", unpackPrometheus, "sh")
}

var fetching sync.Mutex

// fetch fills a folder of the cache once, by a command that takes it as its last argument.
func fetch(t testing.TB, folder, program, installer string, args ...string) string {
	t.Helper()
	cache, err := testcluster.CacheDir()
	require.NoError(t, err)
	folder = filepath.Join(cache, folder)
	program = filepath.Join(folder, program)
	fetching.Lock()
	defer fetching.Unlock()
	if _, err := os.Stat(program); err != nil {
		output, err := exec.CommandContext(t.Context(), installer, append(args, folder)...).CombinedOutput()
		require.NoError(t, err, "it could not be installed, so put it at %s: %s", program, output)
	}
	return program
}
