// Command agent-teardown removes a Rancher agent, and all that it leaves behind, from a downstream
// cluster. "run" does the work; "launch" starts "run" in a Job in that cluster.
package main

import (
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func main() { cli.Main(program()) }

func program() cli.Commands {
	return cli.Commands{
		Name:     "agent-teardown",
		Summary:  "Removes a Rancher agent, and all that it leaves behind, from a downstream cluster.",
		Commands: map[string]cli.Command{"run": run(), "launch": launch()},
	}
}

func run() cli.Program {
	return cli.Program{
		Name:        "agent-teardown run",
		Summary:     "Removes the agent in a safe order, and waits until it is gone. Refuses where a Rancher server lives.",
		ClusterWide: true,
		Timeout:     10 * time.Minute,
		Build:       func(cli.Options) (cleanup.Task, error) { return recipes.RancherTeardown(), nil },
	}
}
