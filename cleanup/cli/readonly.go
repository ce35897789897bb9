package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// shapesWrites is true of the common flags that mean nothing to a program that only reads.
func shapesWrites(name string) bool {
	return strings.HasPrefix(name, "backup") || strings.HasPrefix(name, "webhook-") || strings.HasPrefix(name, "push") ||
		slices.Contains([]string{"plan", "max-deletions", "wait", "notify", "cluster-name"}, name)
}

func hideWriteFlags(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Hidden || shapesWrites(flag.Name) || flag.Name == "dry-run"
	})
}

// onlyRead makes the run a plan, whatever --dry-run says.
func (f *commonFlags) onlyRead() error {
	f.dryRun = dryRunClient
	if i := slices.IndexFunc(f.given, func(given setting) bool { return shapesWrites(given.name) }); i >= 0 {
		return Usagef("--%s does not apply: this command only reads", f.given[i].name)
	}
	return nil
}
