package testcluster_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const childMark = "TESTCLUSTER_CHILD"

func TestNothingOutlivesTheProcess(t *testing.T) {
	if os.Getenv(childMark) != "" {
		env := kubetest.Start(t, testcluster.Options{Controllers: []string{"namespace"}, Scheduler: true})
		fmt.Println(filepath.Dir(env.Kubeconfig))
		_, _ = io.Copy(io.Discard, os.Stdin) // until the signal comes
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			temp := t.TempDir()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNothingOutlivesTheProcess$")
			// The ambient cluster does not exist, so the child starts only if it ignores it.
			child.Env = append(os.Environ(), childMark+"=1", "TMPDIR="+temp, "USE_EXISTING_CLUSTER=true", "KUBECONFIG="+temp+"/absent")
			child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			_, err := child.StdinPipe()
			require.NoError(t, err)
			output, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			line, err := bufio.NewReader(output).ReadString('\n')
			require.NoError(t, err)
			var pids []string
			kubetest.Eventually(t, "all four programs run", func() bool {
				entries, err := os.ReadDir(filepath.Join(strings.TrimSpace(line), "pids"))
				require.NoError(t, err)
				pids = nil
				for _, entry := range entries {
					pids = append(pids, entry.Name())
				}
				return len(running(t, pids)) == 4
			})

			require.NoError(t, syscall.Kill(-child.Process.Pid, signal)) // to the group, as Ctrl-C does
			assert.Error(t, child.Wait())

			kubetest.Eventually(t, "no file or process is left", func() bool {
				left, err := os.ReadDir(temp)
				return err == nil && len(left) == 0 && len(running(t, pids)) == 0
			})
		})
	}
}

// running leaves out the processes that have ended, reaped or not.
func running(t *testing.T, pids []string) (states []string) {
	// ps exits with 1 if it finds none of them.
	output, _ := exec.CommandContext(t.Context(), "ps", "-o", "stat=", "-p", strings.Join(pids, ",")).Output()
	for state := range strings.FieldsSeq(string(output)) {
		if !strings.HasPrefix(state, "Z") {
			states = append(states, state)
		}
	}
	return states
}
