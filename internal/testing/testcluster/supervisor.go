package testcluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// launcherScript notes its process id and becomes the real program. envtest does not tell the ids
// of what it starts, and puts each into a process group that Ctrl-C does not reach.
const launcherScript = `#!/bin/sh
cd "$(dirname "$0")" && touch "pids/$$" && exec "./bin/$(basename "$0")" "$@"
`

// watchdogScript waits for its input to close, which the kernel does however the parent dies.
// Renaming the list first stops a launcher that is just starting. Only processes that still run
// from the cluster's folder are killed, since an id can be reused.
const watchdogScript = `trap '' INT TERM HUP
while read -r path; do set -- "$@" "$path"; done
mv "$1/pids" "$1/doomed"
for pid in $(ls "$1/doomed"); do
	[ ! -d /proc/self ] || [ "/proc/$pid/cwd" -ef "$1" ] || continue
	kill -9 "$pid" 2>/dev/null
	tries=0
	while [ -e "/proc/$pid/cwd" ] && [ $((tries += 1)) -lt 500 ]; do sleep 0.01; done
done
rm -rf "$@"
`

// supervisor owns a cluster's folder and processes, and has a watchdog end them with this process.
type supervisor struct {
	dir      string
	log      *os.File
	watchdog *exec.Cmd
	lifeline io.WriteCloser
}

func newSupervisor(binaries map[string]string) (_ *supervisor, err error) {
	s := &supervisor{}
	if s.dir, err = os.MkdirTemp("", "kubesweep-cluster-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(s.dir))
		}
	}()
	if err := errors.Join(os.Mkdir(filepath.Join(s.dir, "pids"), 0o700), os.Mkdir(filepath.Join(s.dir, "bin"), 0o700)); err != nil {
		return nil, err
	}
	for name, path := range binaries {
		if err := errors.Join(os.Symlink(path, filepath.Join(s.dir, "bin", name)), writeScript(s.command(name), launcherScript)); err != nil {
			return nil, err
		}
	}
	if s.log, err = os.Create(filepath.Join(s.dir, "log")); err != nil {
		return nil, err
	}

	s.watchdog = detached("/bin/sh", "-c", watchdogScript, "watchdog", s.dir)
	if s.lifeline, err = s.watchdog.StdinPipe(); err != nil {
		return nil, err
	}
	return s, s.watchdog.Start()
}

// writeScript keeps other goroutines from forking meanwhile: a child that inherited the open file
// would make running it fail with "text file busy".
func writeScript(path, script string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(script), 0o700)
}

func detached(path string, args ...string) *exec.Cmd {
	command := exec.Command(path, args...) //nolint:noctx // it lives until the watchdog ends it
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

func (s *supervisor) command(name string) string { return filepath.Join(s.dir, name) }

func (s *supervisor) start(name string, args []string) error {
	command := detached(s.command(name), args...)
	command.Stdout, command.Stderr = s.log, s.log
	if err := command.Start(); err != nil {
		return err
	}
	go func() { fmt.Fprintf(s.log, "%s ended: %v\n", name, command.Wait()) }()
	return nil
}

func (s *supervisor) alsoRemove(path string) {
	if path != "" {
		fmt.Fprintln(s.lifeline, path)
	}
}

func (s *supervisor) stop() error {
	return errors.Join(s.lifeline.Close(), s.watchdog.Wait(), s.log.Close())
}
