package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/ttl"
)

// pastRun and pastChange add the command that undoes each.
type (
	pastRun struct {
		Name    string       `json:"name"`
		Time    time.Time    `json:"time"`
		Restore string       `json:"restore"`
		Changes []pastChange `json:"changes"`
	}
	pastChange struct {
		backup.Change
		Restore string `json:"restore"`
	}
)

func showHistory() cli.Tool {
	var history backup.History
	return cli.Tool{
		Name: "kubesweep history", Summary: "Says what the runs in a backup's folder took, why, and how to bring it back. Needs no cluster and no key.",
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
			runs, damage := history.Read()
			if errors.Is(damage, cleanup.ErrInvalid) {
				return damage
			}
			switch past := withCommands(call.Args[0], history.File != "", runs); {
			case call.Structured:
				err = call.Encode(map[string][]pastRun{"runs": past})
			case len(past) == 0:
				_, err = fmt.Fprintln(call.Out, "The backup has no such change.")
			case history.Object != "" || history.RunName != "":
				err = writeChanges(call.Out, past)
			default:
				err = writeRuns(call.Out, call.Args[0], past)
			}
			return errors.Join(damage, err)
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

func withCommands(path string, isFile bool, runs []backup.Run) []pastRun {
	past := []pastRun{}
	for _, run := range runs {
		command := func(change backup.Change, object ...string) string {
			words := slices.Concat([]string{"kubesweep", "restore", path}, object)
			if !isFile {
				words = append(words, "--run", run.Name)
			}
			if change.Context != "" {
				words = append(words, "--context", change.Context)
			}
			if change.Cluster != "" {
				words = append(words, "--cluster", change.Cluster)
			}
			return phrase.Shell(words...)
		}
		listed := pastRun{Name: run.Name, Time: run.Changes[0].Time, Restore: command(run.Changes[0])}
		for _, change := range run.Changes {
			object := []string{string(change.Resource) + "/" + change.Name}
			if change.Namespace != "" {
				object = append(object, "-n", change.Namespace)
			}
			listed.Changes = append(listed.Changes, pastChange{change, command(change, object...)})
		}
		past = append(past, listed)
	}
	return past
}

func writeRuns(out io.Writer, path string, runs []pastRun) error {
	rows := [][]string{{"RUN", "TIME", "DELETED", "DEPENDANTS", "PATCHED", "RULES", "OBJECTS"}}
	for _, run := range runs {
		counts := map[backup.Action]int{}
		var tasks, matched, dependants []string
		for _, change := range run.Changes {
			counts[change.Action]++
			if tasks = append(tasks, cmp.Or(change.Task, "-")); change.Action == backup.Cascaded {
				dependants = append(dependants, change.Ref.String())
			} else {
				matched = append(matched, change.Ref.String())
			}
		}
		rows = append(rows, []string{
			run.Name, run.Time.Format(time.RFC3339), strconv.Itoa(counts[backup.Deleted]), strconv.Itoa(counts[backup.Cascaded]), strconv.Itoa(counts[backup.Patched]),
			phrase.Some(slices.Compact(slices.Sorted(slices.Values(tasks)))), phrase.Some(append(matched, dependants...)),
		})
	}
	err := cli.WriteRows(out, rows)
	_, hintErr := fmt.Fprintf(out, "For the reasons, and the commands that restore: kubesweep history %s --run RUN\n", cli.Escape(phrase.Shell(path)))
	return cmp.Or(err, hintErr)
}

func writeChanges(out io.Writer, runs []pastRun) error {
	rows, encrypted := [][]string{{"TIME", "ACTION", "KIND", "NAMESPACE", "NAME", "RULE", "USER", "REASON", "RESTORE"}}, false
	for _, run := range runs {
		for _, c := range run.Changes {
			encrypted = encrypted || c.Encrypted
			rows = append(rows, []string{
				c.Time.Format(time.RFC3339), string(c.Action), c.Kind, cmp.Or(c.Namespace, "-"), c.Name, cmp.Or(c.Task, "-"), cmp.Or(c.User, "-"), cmp.Or(c.Reason, "-"), c.Restore,
			})
		}
	}
	err := cli.WriteRows(out, rows)
	if err == nil && encrypted {
		_, err = fmt.Fprintln(out, "The backup is encrypted, so a restore also needs --identity KEY_FILE.")
	}
	return err
}
