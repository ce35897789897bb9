// Command image-check says which image name a Pod will use, and what would keep it from starting.
package main

import (
	"fmt"

	"github.com/kubesweep/kubesweep/cleanup/cli"
)

func main() { cli.Main(program()) }

func program() cli.Commands {
	var names naming
	var c checker
	return cli.Commands{
		Name:    "image-check",
		Summary: "Says which image name a Pod will use, and what would keep it from starting.",
		Commands: map[string]cli.Command{
			"resolve": cli.Tool{
				Name: "image-check resolve", Arguments: "IMAGE", Flags: names.declare, Do: names.resolve,
				Summary: "Prints an image's name in a private registry. Mirrors never change it.",
			},
			"check": cli.Tool{
				Name: "image-check check", Flags: c.declare, Do: c.check,
				Summary: "Finds obstacles to a manifest's Pods starting, and exits 1 if there is one.",
			},
		},
	}
}

func warn(call cli.Invocation, format string, args ...any) {
	fmt.Fprintln(call.Err, "image-check: warning:", cli.Escape(fmt.Sprintf(format, args...)))
}
