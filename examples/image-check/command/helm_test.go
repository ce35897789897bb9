//go:build e2e

package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// TestMain stands in for kubesweep when Helm starts this program under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "kubesweep" {
		cli.Main(cli.Commands{Name: "kubesweep", Commands: map[string]cli.Command{"image-check": New()}})
		return
	}
	m.Run()
}

func TestRealHelmRunsThePostRenderer(t *testing.T) {
	home, chart := t.TempDir(), t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, filepath.Join(home, "kubesweep")))
	hook := strings.Replace(jobOf("quay.io/a/hook:1", ""), "name: sweep", "name: hook, annotations: {helm.sh/hook: pre-install}", 1)
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.2.3}", "templates/job.yaml": jobOf("quay.io/a/job:1", ""), "templates/hook.yaml": hook,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(chart, name), []byte(strings.ReplaceAll(text, "}}", "} }")), 0o600))
	}
	helm := func(major string, args ...string) string {
		command := exec.CommandContext(t.Context(), kubetest.FetchHelm(t, major), args...)
		command.Env = []string{"HOME=" + filepath.Join(home, major), "PATH=" + home}
		output, err := command.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	const arg = "--post-renderer-args"

	helm("4", "plugin", "install", "../helm-plugin")
	rendered := helm("4", "template", chart, "--post-renderer", "image-check", arg, "--registry=corp.example", arg, "--pull-secret=login")
	assert.Contains(t, rendered, "corp.example/a/job:1")
	assert.Contains(t, rendered, "corp.example/a/hook:1")
	assert.Equal(t, 2, strings.Count(rendered, "login"))

	rendered = helm("3", "template", chart, "--post-renderer", "kubesweep", arg, "image-check", arg, "rewrite", arg, "--registry=corp.example")
	assert.Contains(t, rendered, "corp.example/a/job:1")
	assert.Contains(t, rendered, "quay.io/a/hook:1", "Helm 3 gives a post-renderer no hooks")
}
