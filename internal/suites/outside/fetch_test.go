//go:build outside

package outside

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module  = "github.com/kubesweep/kubesweep"
	version = "v0.1.0" // what the proxy calls HEAD
)

// shell is a working directory, and what is added to the environment.
type shell struct {
	dir string
	env []string
}

var project = shell{dir: "../../.."}

func (s shell) with(env ...string) shell { return shell{s.dir, slices.Concat(s.env, env)} }

func (s shell) in(dir string) shell { return shell{dir, s.env} }

func (s shell) command(t *testing.T, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = s.dir
	command.Env = append(command.Environ(), s.env...)
	return command
}

// run returns the output of a command that must succeed.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := s.command(t, name, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%s\n%s%s", command, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

// newUser has a module cache and a git configuration of its own, and the project's module cache
// as its only source of dependencies. With -trimpath it can still share the build cache.
func newUser(t *testing.T) (user shell, dependencies string) {
	project.run(t, "go", "mod", "download")
	dependencies = "file://" + filepath.Join(project.run(t, "go", "env", "GOMODCACHE"), "cache", "download")
	home := t.TempDir()
	return shell{home, []string{
		"GOENV=off", "GOWORK=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOFLAGS=-modcacherw -trimpath -buildvcs=false",
		"GOCACHE=" + project.run(t, "go", "env", "GOCACHE"), "GOMODCACHE=" + filepath.Join(home, "modules"),
		"GOPROXY=" + dependencies, "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=",
		"GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
	}}, dependencies
}

// publish lays HEAD out as a module proxy, and as the branch main of a repository. That is a new
// one, since the project's own may be shallow or have no such branch.
func publish(t *testing.T, user shell) (proxy, repository string) {
	proxy, repository = t.TempDir(), t.TempDir()
	versions := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(versions, 0o700))
	archive := filepath.Join(versions, version+".zip")
	const nestedModule = ":(exclude)internal/tools/etcd" // a proxy leaves it out too
	project.run(t, "git", "archive", "--format=zip", "--prefix="+module+"@"+version+"/", "--output="+archive, "HEAD", ".", nestedModule)
	for name, content := range map[string]string{
		"list":            version,
		version + ".info": `{"Version": "` + version + `"}`,
		version + ".mod":  project.run(t, "git", "show", "HEAD:go.mod"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), []byte(content+"\n"), 0o600))
	}

	files, err := zip.OpenReader(archive)
	require.NoError(t, err)
	defer func() { require.NoError(t, files.Close()) }()
	tree, err := fs.Sub(files, module+"@"+version)
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(repository, tree))
	git := user.in(repository)
	git.run(t, "git", "init", "--initial-branch=main")
	git.run(t, "git", "add", "--force", ".")
	git.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false", "commit", "--message=HEAD")
	return "file://" + proxy, "file://" + repository
}

// install fetches the module, and returns a folder with job-reaper and the programs in testdata.
func install(t *testing.T, user shell, query string) (bin string) {
	bin = t.TempDir()
	user = user.with("GOBIN=" + bin).in(t.TempDir())
	user.run(t, "go", "install", module+"/examples/job-reaper@"+query)

	require.NoError(t, os.CopyFS(user.dir, os.DirFS("testdata")))
	user.run(t, "go", "mod", "init", "example.com/user")
	user.run(t, "go", "get", module+"@"+query)
	// Not "go mod tidy": it wants what the dependencies' own tests import, which may not be cached.
	user.run(t, "go", "install", "-mod=mod", "./...")
	require.Contains(t, user.run(t, "go", "test", "-mod=mod", "-vet=off", "-count=1", "-v", "./operator", "./pruner"), "--- PASS: TestPrune")
	return bin
}
