// Command measure runs a command with its output discarded, and prints its wall time and CPU time
// in seconds, and its peak memory in bytes.
//
// It is a process of its own, and a small one, because Linux starts a child's peak at its parent's.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

func main() {
	command := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	command.Stderr = os.Stderr
	started := time.Now()
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	elapsed := time.Since(started)
	peak := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	fmt.Println(elapsed.Seconds(), cpu.Seconds(), peak)
}
