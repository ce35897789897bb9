package command

import (
	"errors"
	"flag"
)

// declareInherited takes the rest of kube-cleanup-operator's flags, so that an old manifest either
// works or says what to change. They have no usage text, which hides them from the help.
func (s *settings) declareInherited(flags *flag.FlagSet) {
	flags.BoolVar(&s.legacyMode, "legacy-mode", false, "")
	flags.Bool("run-outside-cluster", false, "") // a kubeconfig is found without it
	for name, replacement := range map[string]string{
		"keep-successful": "use --delete-successful-after, where 0 means never",
		"keep-failures":   "use --delete-failed-after, where 0 means never",
		"keep-pending":    "use --delete-pending-pods-after, where 0 means never",
		"listen-addr":     "job-reaper runs once and serves no metrics: use the exit code and -o json",
	} {
		flags.Func(name, "", func(string) error { return errors.New("not supported: " + replacement) })
	}
}
