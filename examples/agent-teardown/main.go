// Command agent-teardown removes a Rancher agent, and all that it leaves behind, from a downstream
// cluster. "run" does the work; "launch" starts "run" in a Job in that cluster.
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/agent-teardown/command"
)

func main() { cli.Main(command.New()) }
