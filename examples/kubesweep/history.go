package main

import (
	"context"
	"errors"
	"flag"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/ttl"
)

func showHistory() cli.Tool {
	var history backup.History
	return cli.Tool{
		Name: "kubesweep history", Summary: "Says what the runs in a backup's folder took, why, and how to bring it back. Needs no cluster and no key.",
		Examples: []string{
			"backups --since 7d # List the week's runs",
			"backups configmap/settings -n shop # What took this object?",
		},
		Arguments: "PATH [KIND/NAME]", Takes: cli.NamespaceFlag | cli.OutputFlag,
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&history.RunName, "run", "", "list the objects of the run of this `name`, latest or all")
			flags.Func("since", "only what happened after this `time`: a duration such as 7d, or a date", func(text string) (err error) {
				history.Since, err = parseSince(text)
				return err
			})
		},
		Do: func(_ context.Context, call cli.Invocation) (err error) {
			if history.From, history.File, err = openBackup(call.Args); err != nil {
				return err
			} else if len(call.Args) > 2 {
				return cli.Usagef("give one object, as KIND/NAME")
			}
			history.Object, history.Namespaces = strings.Join(call.Args[1:], ""), call.Namespaces
			return call.PrintHistory(call.Args[0], history)
		},
	}
}

func parseSince(text string) (time.Time, error) {
	if ago, err := ttl.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	since, err := ttl.ParseDate(text)
	if err != nil {
		return since, errors.New("give a duration such as 7d, or a date such as 2026-01-02")
	}
	return since, nil
}
