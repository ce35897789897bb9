// Command cordon-check explains each cordoned Node: since when, whether an upgrade left it so, and
// which Pods wait for it. With --uncordon it lifts the cordons that an upgrade is shown to have left.
//
//	cordon-check
//	cordon-check --uncordon --node server-1
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/cordon-check/command"
)

func main() { cli.Main(command.New()) }
