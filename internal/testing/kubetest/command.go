package kubetest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
)

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a command in this process. With a nil config it gets a kubeconfig that does not exist,
// so that no test can reach the ambient cluster.
func Run(t testing.TB, command cli.Command, config *rest.Config, args ...string) Result {
	t.Helper()
	kubeconfig := t.TempDir() + "/absent"
	if config != nil {
		kubeconfig = Kubeconfig(t, config)
	}
	var stdout, stderr strings.Builder
	args = slices.Concat(args, []string{"--kubeconfig", kubeconfig})
	code := command.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr})
	return Result{code, stdout.String(), stderr.String()}
}

// RunWithPrintedRBAC runs a program as a user who holds exactly what its --print-rbac prints.
func (e *Env) RunWithPrintedRBAC(t testing.TB, command cli.Command, args ...string) Result {
	t.Helper()
	return Run(t, command, e.UserWith(t, PrintedRBAC(t, command, args...)), args...)
}

// PrintedRBAC is what a command line prints with --print-rbac.
func PrintedRBAC(t testing.TB, command cli.Command, args ...string) cleanup.Permissions {
	t.Helper()
	printed := Run(t, command, nil, slices.Concat(args, []string{"--print-rbac"})...)
	require.Zero(t, printed.Code, printed.Stderr)
	return ParseRoles(t, printed.Stdout)
}

// Entries parses the output of -o json.
func (r Result) Entries(t testing.TB) []cleanup.Entry {
	t.Helper()
	var report struct{ Entries []cleanup.Entry }
	require.NoError(t, json.Unmarshal([]byte(r.Stdout), &report), "stdout: %s\nstderr: %s", r.Stdout, r.Stderr)
	return report.Entries
}
