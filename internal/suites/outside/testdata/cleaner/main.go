// Cleaner is a CronJob program that deletes the previews of merged pull requests.
package main

import (
	"flag"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"

	"example.com/user/preview"
)

func main() {
	after := 24 * time.Hour
	cli.Main(cli.Program{
		Name: "cleaner",
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&after), "after", "how long a preview outlives its merge")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			return preview.Merged(options.Scope, after), nil
		},
	})
}
