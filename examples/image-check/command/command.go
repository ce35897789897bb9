// Package command defines image-check, for its own binary and for kubesweep.
package command

import (
	"fmt"

	"github.com/kubesweep/kubesweep/cleanup/cli"
)

// New returns the command, for one run.
func New() cli.Commands {
	var names naming
	var c checker
	var l lister
	var r rewriter
	return cli.Commands{
		Name:    "image-check",
		Summary: "Lists a manifest's images, moves them to a private registry, and says what would keep a Pod from starting.",
		Commands: map[string]cli.Command{
			"resolve": cli.Tool{
				Name: "image-check resolve", Arguments: "IMAGE", Flags: names.declare, Do: names.resolve,
				Summary:  "Prints an image's name in a private registry. Mirrors never change it.",
				Examples: []string{"nginx:1.27 --registry corp.example"},
			},
			"list": cli.Tool{
				Name: "image-check list", Flags: l.declare, Do: l.list,
				Summary:  "Prints a manifest's images, and with --registry where to copy each.",
				Examples: []string{"-f install.yaml --registry corp.example # List what to copy, and where to"},
			},
			"rewrite": cli.Tool{
				Name: "image-check rewrite", Flags: r.declare, Do: r.rewrite,
				Summary:  "Prints a manifest with its images moved to --registry, and all else as it was.",
				Examples: []string{"-f install.yaml --registry corp.example --pull-secret corp > moved.yaml"},
			},
			"check": cli.Tool{
				Name: "image-check check", Flags: c.declare, Do: c.check,
				Summary:  "Finds obstacles to a manifest's Pods starting, and exits 1 if there is one.",
				Examples: []string{"-f install.yaml --cluster # Check with the cluster's nodes and pull secrets"},
			},
		},
	}
}

func warn(call cli.Invocation, format string, args ...any) {
	fmt.Fprintln(call.Err, "image-check: warning:", cli.Escape(fmt.Sprintf(format, args...)))
}
