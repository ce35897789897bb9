// Command predelete-hook is a Helm pre-delete hook. It deletes objects in waves, and starts a wave
// only when the one before is gone.
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/predelete-hook/command"
)

func main() { cli.Main(command.New()) }
