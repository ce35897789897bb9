// Command longhorn-nodes removes the Longhorn Node objects that stay behind when a Kubernetes Node
// goes, as after an autoscaler's scale-down.
//
//	longhorn-nodes --min-age 1h --dry-run
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/longhorn-nodes/command"
)

func main() { cli.Main(command.New()) }
