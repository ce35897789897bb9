package project

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var shared kubetest.Shared

func TestMain(m *testing.M) { shared.Main(m) }

// build has the settings of lint and of the images, and so shares their cache. The race detector
// would only slow the programs down: their packages' own tests have it.
func build(t *testing.T, args ...string) {
	t.Setenv("CGO_ENABLED", "0")
	goCommand(t, slices.Concat([]string{"build", "-trimpath", "-ldflags=-s -w"}, args)...)
}

func assertGolden(t *testing.T, name, actual string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		require.NoError(t, errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(path, []byte(actual), 0o644)))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(golden), actual, "record a change of %s with -update; if a line changes or goes, CHANGELOG.md needs an upgrade step", path)
}

func TestJSONFields(t *testing.T) {
	ref := cleanup.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: "ci", Name: "build", UID: "1"}
	report := &cleanup.Report{
		Entries: []cleanup.Entry{{Ref: ref, Outcome: cleanup.Planned, Reason: "why", Grade: cleanup.Doubtful, Reader: "who", Step: "first", Rule: "stale", Cluster: "east", Dependants: []cleanup.Dependant{{Dependants: []cleanup.Dependant{{}}}}}},
		Counts:  map[cleanup.Outcome]int{}, Errors: []error{errors.New("what failed")}, Warnings: []string{"what to look at"},
	}
	for _, outcome := range []cleanup.Outcome{
		cleanup.Planned, cleanup.Deleted, cleanup.AlreadyGone, cleanup.Terminating, cleanup.Patched, cleanup.Warned, cleanup.Protected, cleanup.Undecided, cleanup.Failed, cleanup.Kept,
	} {
		report.Counts[outcome] = 1
	}
	document, err := json.MarshalIndent(report, "", "  ")
	require.NoError(t, err)
	assertGolden(t, "report.json", string(document)+"\n")
}

func TestPrograms(t *testing.T) {
	programs := t.TempDir()
	build(t, "-o", programs+"/", "./examples/...")

	t.Run("flags", func(t *testing.T) {
		entries, err := os.ReadDir(programs)
		require.NoError(t, err)
		for _, entry := range entries {
			assertGolden(t, entry.Name()+".flags", flagsOf(t, filepath.Join(programs, entry.Name())))
		}
	})
	t.Run("demo", func(t *testing.T) { testDemo(t, programs) })
	t.Run("command lines", func(t *testing.T) { testCommandLines(t, programs) })
	t.Run("SIGTERM", func(t *testing.T) { testSIGTERM(t, filepath.Join(programs, "janitor")) })
}

// helps has the help of a program and of each subcommand, by its words. One with its own binary is left out.
func helps(t *testing.T, program string, subcommand ...string) map[string]string {
	help, err := exec.CommandContext(t.Context(), program, append(subcommand, "--help")...).CombinedOutput()
	require.NoError(t, err, string(help))
	_, commands, isSuite := strings.Cut(string(help), " COMMAND [flags]\n")
	if !isSuite {
		return map[string]string{strings.Join(subcommand, " "): string(help)}
	}
	all := map[string]string{}
	for _, found := range regexp.MustCompile(`(?m)^  (\S+)  `).FindAllStringSubmatch(commands, -1) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(program), found[1])); err != nil {
			maps.Copy(all, helps(t, program, append(subcommand, found[1])...))
		}
	}
	return all
}

// flagsOf lists the names, types and defaults in a program's helps.
func flagsOf(t *testing.T, program string) string {
	var flags []string
	for subcommand, help := range helps(t, program) {
		help, _, _ = strings.Cut(help, "\nAs for kubectl:")
		for _, found := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--?[\w-]+(?: \S+)?).*?( \(default [^:)]*\))?$`).FindAllStringSubmatch(help, -1) {
			flags = append(flags, strings.TrimSpace(subcommand+" "+found[1]+found[2])+"\n")
		}
	}
	return strings.Join(slices.Sorted(slices.Values(flags)), "")
}

func testSIGTERM(t *testing.T, janitor string) {
	const objects = 200
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.CreateMany(t, objects, func(i int) client.Object {
		configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, fmt.Sprint("cm-", i))}
		configMap.Labels = map[string]string{"kubesweep.io/expires": "2020-01-01"}
		return configMap
	})
	writing := make(chan struct{}, objects)
	proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		if request.IsWrite() {
			writing <- struct{}{}
		}
	})
	var stdout strings.Builder
	command := exec.CommandContext(t.Context(), janitor, "-n", ns, "--resources=cm", "--qps=5", "-o=json", "--kubeconfig", kubetest.Kubeconfig(t, proxy.Config))
	command.Stdout = &stdout
	require.NoError(t, command.Start())

	<-writing
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	assert.EqualError(t, command.Wait(), "exit status 1")

	var report struct{ Counts map[string]int }
	require.NoError(t, json.Unmarshal([]byte(stdout.String()), &report))
	assert.Len(t, proxy.Writes(), report.Counts["deleted"])
	assert.Less(t, report.Counts["deleted"], objects)
}
