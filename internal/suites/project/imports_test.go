package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/kubesweep/kubesweep/"
	root   = "../../.."
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", args...)
	var stderr strings.Builder
	command.Dir, command.Stderr = root, &stderr
	output, err := command.Output()
	require.NoError(t, err, stderr.String())
	return string(output)
}

// listed maps each package to one field of "go list".
func listed(t *testing.T, field string) map[string][]string {
	packages := map[string][]string{}
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")) {
		paths := strings.Fields(strings.ReplaceAll(line, module, ""))
		packages[paths[0]] = paths[1:]
	}
	return packages
}

func TestImportsRunOneWay(t *testing.T) {
	const (
		runtime    = "sigs.k8s.io/controller-runtime"
		helpers    = "k8s.io/component-helpers"
		reference  = "github.com/distribution/reference"
		registries = "github.com/google/go-containerregistry"
		platforms  = "github.com/containerd/platforms"
		toml       = "github.com/BurntSushi/toml"
		pflag      = "github.com/spf13/pflag"
		prometheus = "github.com/prometheus/client_golang"
		cron       = "github.com/robfig/cron/v3"
		cel        = "github.com/google/cel-go"
		age        = "filippo.io/age"
	)
	restricted := []string{runtime, helpers, reference, registries, platforms, toml, pflag, prometheus, cron, cel, age, "github.com/stretchr/testify", "pgregory.net/rapid"}
	// What each public package may compile in, of the public packages and the restricted libraries.
	allowed := map[string][]string{
		"cleanup":                 {},
		"cleanup/cleanuptest":     {"cleanup"},
		"cleanup/metrics":         {"cleanup", prometheus},
		"cleanup/controller":      {"cleanup", runtime},
		"registry":                {reference, toml},
		"registry/probe":          {"registry", reference, toml, registries, platforms},
		"ttl":                     {"cleanup"},
		"orphans":                 {"cleanup", helpers},
		"cleanup/recipes":         {"cleanup", "ttl", "orphans", helpers},
		"cleanup/rules":           {"cleanup", "cleanup/recipes", "ttl", "orphans", helpers, cel},
		"cleanup/rules/rulestest": {"cleanup", "cleanup/cleanuptest", "cleanup/rules", "cleanup/recipes", "ttl", "orphans", helpers, cel},
		"cleanup/backup":          {"cleanup", "ttl", age},
		"cleanup/job":             {"cleanup", "ttl", "orphans", "registry", helpers, reference, toml, cron},
		"cleanup/cli":             {"cleanup", "cleanup/job", "cleanup/backup", "cleanup/metrics", "ttl", "orphans", "registry", helpers, reference, toml, cron, pflag, age, prometheus},
	}

	dependencies := listed(t, "Deps")
	for name, deps := range dependencies {
		if isInternal(name) {
			continue
		}
		if strings.HasPrefix(name, "examples/") {
			usesRuntime := slices.ContainsFunc(deps, func(dep string) bool { return strings.HasPrefix(dep, runtime) })
			assert.Equal(t, name == "examples/operator" || name == "examples/demo", usesRuntime, name)
			continue
		}
		require.Contains(t, allowed, name, "a new public package needs a rule")
		for _, dep := range deps {
			if _, public := allowed[dep]; public {
				assert.Contains(t, allowed[name], dep, name)
			}
			for _, library := range restricted {
				if strings.HasPrefix(dep, library) {
					assert.Contains(t, allowed[name], library, name)
				}
			}
		}
	}
	assert.Contains(t, dependencies["cleanup/cli"], pflag, "the listing works")
}

func isInternal(name string) bool { return slices.Contains(strings.Split(name, "/"), "internal") }

// isSupport is true for the packages that exist to test, build or measure the library.
func isSupport(name string) bool {
	return slices.ContainsFunc([]string{"internal/testing/", "internal/suites/", "internal/tools/"}, func(folder string) bool {
		return strings.HasPrefix(name+"/", folder)
	})
}

func TestInternalImportsRunOneWay(t *testing.T) {
	dependencies := listed(t, "Deps")
	foundations := []string{"internal/kubeapi", "internal/phrase", "internal/apistatus", "internal/managed", "internal/hashset"}
	for _, name := range foundations {
		require.Contains(t, dependencies, name)
	}
	for name, deps := range dependencies {
		if isSupport(name) || name == "examples/demo" {
			continue
		}
		for _, dep := range deps {
			assert.False(t, isSupport(dep), "%s imports %s, which is not part of the library", name, dep)
			if _, ours := dependencies[dep]; ours && slices.Contains(foundations, name) {
				assert.Contains(t, foundations, dep, "%s is below the public packages", name)
			}
		}
	}
	assert.True(t, slices.ContainsFunc(dependencies["examples/demo"], isSupport), "the listing works")
}

// client-go links x/term into every package, so only the direct imports tell who uses it.
func TestOnlyCommandLinesAskForATerminal(t *testing.T) {
	for name, imports := range listed(t, "Imports") {
		if slices.Contains(imports, "golang.org/x/term") && !strings.HasPrefix(name, "examples/") {
			assert.Contains(t, []string{"cleanup/cli", "cleanup/job"}, name)
		}
	}
}

func TestExamplesCanBeCopiedOut(t *testing.T) {
	for name, imports := range listed(t, "Imports") {
		if strings.HasPrefix(name, "examples/") && name != "examples/demo" {
			assert.False(t, slices.ContainsFunc(imports, func(path string) bool { return strings.HasPrefix(path, "internal/") }), name)
		}
	}
}

func TestTheTopLevelStaysSmall(t *testing.T) {
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	known := strings.Fields("cleanup ttl orphans registry examples internal docs dist go.mod go.sum README.md CHANGELOG.md CONTRIBUTING.md LICENSE Makefile")
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			assert.Contains(t, known, entry.Name())
		}
	}
}

// TestTheEnginesFilesReferOneWay holds package cleanup to the layers that its doc.go gives.
func TestTheEnginesFilesReferOneWay(t *testing.T) {
	layerOf := func(path string) int {
		return 1 + slices.IndexFunc([]string{`^(stage|pass|select|predicate|delete)`, `^run`, `^(sequence|stuck)`}, func(pattern string) bool {
			return regexp.MustCompile(pattern).MatchString(filepath.Base(path))
		})
	}
	declaredIn, unresolved := map[string]string{}, map[string][]*ast.Ident{}
	for _, name := range listed(t, "GoFiles")["cleanup"] {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, "cleanup", name), nil, 0)
		require.NoError(t, err)
		for declared := range file.Scope.Objects {
			declaredIn[declared] = name
		}
		unresolved[name] = file.Unresolved
	}
	require.Equal(t, 2, layerOf(declaredIn["Pipeline"]))
	for name, identifiers := range unresolved {
		for _, identifier := range identifiers {
			assert.LessOrEqual(t, layerOf(declaredIn[identifier.Name]), layerOf(name), "%s uses %s", name, identifier.Name)
		}
	}
}
