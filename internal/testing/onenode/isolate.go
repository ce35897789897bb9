//go:build e2e && linux

// Package onenode runs a whole Kubernetes node, with real Pods, for the end-to-end tests.
//
// # Isolation
//
// It needs Linux and root. [Isolate] runs the test binary again in mount, network, PID, UTS, IPC
// and cgroup namespaces of its own, and [Start] works only there. The network has no route out,
// the files are on a tmpfs, and every process ends with the test binary.
package onenode

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var (
	//go:embed install.sh
	installScript string
	//go:embed isolate.sh
	isolateScript string
	//go:embed setup.sh
	setupScript string
)

const setupVariable = "KUBESWEEP_NODE_SETUP"

// Isolated reports whether this process was started by [Isolate].
func Isolated() bool { return os.Getenv(setupVariable) != "" && os.Getpid() == 1 }

// Isolate fetches what a node needs into the cache, and runs this program again in isolation. There
// it finds those programs on its PATH, and the ones in the given folder.
func Isolate(ctx context.Context, programs string) error {
	if os.Geteuid() != 0 {
		return errors.New("the one-node cluster needs root")
	}
	folders, err := install(ctx)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := shell(ctx, isolateScript, slices.Concat([]string{self}, os.Args[1:])...)
	// Nothing else is passed on: no proxy, kubeconfig or registry login of the host's applies inside.
	command.Env = []string{
		setupVariable + "=" + setupScript,
		"PATH=" + strings.Join(slices.Concat([]string{programs}, folders, []string{"/usr/sbin:/usr/bin:/sbin:/bin"}), ":"),
	}
	return command.Run()
}

func install(ctx context.Context) (folders []string, err error) {
	cache, err := testcluster.CacheDir()
	if err != nil {
		return nil, err
	}
	version := sha256.Sum256([]byte(installScript))
	tools := filepath.Join(cache, fmt.Sprintf("node-%x-%s", version[:4], runtime.GOARCH))
	if err := shell(ctx, installScript, tools).Run(); err != nil {
		return nil, fmt.Errorf("fetch the container runtime and Helm: %w", err)
	}
	binaries, err := testcluster.Binaries(ctx, func(step string) { fmt.Fprintln(os.Stderr, step) },
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl")
	for _, path := range binaries {
		folders = append(folders, filepath.Dir(path))
	}
	slices.Sort(folders)
	return append(slices.Compact(folders), filepath.Join(tools, "bin")), err
}

// shell ends a script with SIGTERM, so that its traps can tidy up.
func shell(ctx context.Context, script string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", slices.Concat([]string{"-c", script, "onenode"}, args)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return command
}
