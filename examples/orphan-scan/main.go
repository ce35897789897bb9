// Command orphan-scan reports the objects whose owners are gone, and the ConfigMaps, Secrets, claims
// and ServiceAccounts that nothing refers to. It grades each as proven, unreferenced or doubtful,
// and with --delete deletes the first two. Unreferenced does not prove unused: read the report first.
//
//	orphan-scan -n shop --check configmaps,secrets --min-age 30d
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/orphan-scan/command"
)

func main() { cli.Main(command.New()) }
