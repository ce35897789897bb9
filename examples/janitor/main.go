// Command janitor deletes any object whose TTL has expired. It reads kubesweep's own labels and
// annotations, and those of kube-janitor, Kyverno and k8s-ttl-controller.
//
//	kubectl annotate namespace preview-42 kubesweep.io/ttl=3d
//	janitor -A --dry-run
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/janitor/command"
)

func main() { cli.Main(command.New()) }
