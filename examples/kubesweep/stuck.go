package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
)

// patience outlasts the namespace controller's longest pause between two tries, which is a minute.
const patience = 90 * time.Second

type stuckCommand struct {
	cleanup.Stuck
	cluster *cleanup.Cluster
	fixing  bool
	before  cleanup.Diagnosis
}

func findStuck() cli.Program {
	s := &stuckCommand{Stuck: cleanup.Stuck{TerminatingFor: 5 * time.Minute}}
	return cli.Program{
		Name: "kubesweep stuck", Summary: "Says what is stuck in deletion, why, and the least harmful remedy. Exits 1 if anything is.",
		Examples: []string{
			"# Look at the whole cluster",
			"-n shop --fix # Apply the remedies in one namespace",
		},
		ClusterWide: true, NamespaceUsage: "only these namespaces and what is in them (default: the whole cluster)",
		Confirm: cli.Switch{Flag: "fix", Usage: "apply the remedies whose cause is proven, and wait to see the objects go"},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&s.TerminatingFor), "min-age", "how long an object must have been terminating")
			flags.Var(cli.List(&s.Finalizers), "finalizer", "let --fix remove these finalizers, whose controllers you know to be gone")
		},
		Build: s.build, Check: s.connect, Print: s.print,
	}
}

func (s *stuckCommand) build(options cli.Options) (cleanup.Task, error) {
	if s.Scope, s.fixing = options.Scope, !options.DryRun; len(options.Namespaces) > 0 {
		s.Scope = cleanup.In(options.Namespaces...).Except(options.Excluded...)
	}
	s.TerminatingFor = cmp.Or(s.TerminatingFor, cleanup.Immediately)
	if options.Labels != "" {
		return nil, errors.New("--selector does not apply: a cause has other labels than what it holds")
	}
	return s.Fix(), nil
}

func (s *stuckCommand) connect(ctx context.Context, _ *rest.Config, cluster *cleanup.Cluster) error {
	if s.cluster != nil {
		return errors.New("give one --context: this command works on one cluster")
	}
	if s.cluster = cluster; s.fixing {
		s.before, _ = s.Diagnose(ctx, cluster) // the fix meets the same errors, and reports them
	}
	return nil
}

func (s *stuckCommand) print(ctx context.Context, call cli.Invocation, report *cleanup.Report) error {
	if s.cluster == nil || errors.Is(report.Err(), cleanup.ErrRefused) || (len(report.Errors) > 0 && report.Counts == nil) {
		return call.Print(report)
	}
	after := s.Stuck
	if s.fixing && report.Counts[cleanup.Deleted]+report.Counts[cleanup.Patched]+report.Counts[cleanup.Terminating] > 0 {
		deadline, _ := ctx.Deadline()
		waiting, cancel := context.WithTimeout(ctx, min(patience, time.Until(deadline)*3/4))
		defer cancel()
		_ = s.Await(waiting, s.cluster, s.before) // what has not gone is in the diagnosis
		after.Finalizers = nil
	}
	diagnosis, err := after.Diagnose(ctx, s.cluster)
	if err != nil && len(report.Errors) == 0 {
		report.Errors = []error{err}
	}
	report.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(report.Warnings, s.before.Warnings, diagnosis.Warnings))))
	held, tried := map[cleanup.Ref]bool{}, report.Entries
	for i, cause := range diagnosis.Causes {
		diagnosis.Causes[i] = s.advise(cause, call, tried)
		for _, object := range cause.Holds {
			if !held[object.Ref] && call.Structured {
				report.Entries = append(report.Entries, cleanup.Entry{Ref: object.Ref, Outcome: cleanup.Terminating, Reason: cause.Problem})
				report.Counts[cleanup.Terminating]++
			}
			held[object.Ref] = true
		}
	}
	var verdict error
	if len(held) > 0 {
		verdict = fmt.Errorf("objects that are stuck: %d", len(held))
	}

	if call.HTML {
		return errors.Join(call.Print(report, causeTable(diagnosis.Causes)), verdict)
	}
	if call.Structured {
		return errors.Join(report.Err(), verdict, call.Encode(withCauses{report, diagnosis.Causes}))
	}
	if s.fixing && len(report.Entries) > 0 {
		verdict = errors.Join(verdict, cli.WriteTable(call.Out, report))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(call.Err, "warning:", cli.Escape(warning))
	}
	for _, cause := range diagnosis.Causes {
		printCause(call.Out, cause)
	}
	if len(held)+len(report.Errors) == 0 {
		fmt.Fprintln(call.Out, "Nothing is stuck.")
	}
	return errors.Join(report.Err(), verdict)
}

// advise does not recommend a fix that has just been tried in vain.
func (s *stuckCommand) advise(cause cleanup.StuckCause, call cli.Invocation, tried []cleanup.Entry) cleanup.StuckCause {
	cause.Command = s.commandFor(cause, call)
	if !s.fixing || cause.Type != cleanup.CauseFinalizer || !slices.Contains(s.Finalizers, cause.Name) {
		return cause
	}
	for _, entry := range tried {
		left := entry.Outcome == cleanup.Failed || entry.Outcome == cleanup.Protected
		if left && slices.ContainsFunc(cause.Holds, func(held cleanup.StuckObject) bool { return held.Ref == entry.Ref && held.Through == nil }) {
			cause.Remedy = fmt.Sprintf("bring its controller back, or deal with what kept --fix from %s: %s", entry.Ref, entry.Reason)
			cause.Command, cause.Fixable = "", false
			break
		}
	}
	return cause
}

// commandFor makes a remedy reach the same cluster as this command.
func (s *stuckCommand) commandFor(cause cleanup.StuckCause, call cli.Invocation) string {
	if cause.Type == cleanup.CauseFinalizer {
		command := fmt.Sprintf("%s --fix --min-age %s --finalizer '%s'", call.Command, s.TerminatingFor.Truncate(time.Millisecond), strings.ReplaceAll(cause.Name, "'", `'\''`))
		if len(call.Namespaces) > 0 {
			command += " -n " + strings.Join(call.Namespaces, ",")
		}
		if len(call.Excluded) > 0 {
			command += " --exclude-namespace '" + strings.Join(call.Excluded, ",") + "'"
		}
		return command
	}
	if cause.Command == "" {
		return ""
	}
	return cause.Command + call.ClusterFlags
}

func printCause(out io.Writer, cause cleanup.StuckCause) {
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(out, "%-9s%s\n", label, cli.Escape(text))
		}
	}
	const shown = 10
	line("Cause:", cause.Problem)
	label := "Holds:"
	for _, held := range cause.Holds[:min(len(cause.Holds), shown)] {
		text := fmt.Sprintf("%s, for %s", held.Ref, duration.HumanDuration(max(time.Since(held.Since), 0)))
		if held.Through != nil {
			text += ", through " + held.Through.String()
		}
		line(label, text)
		label = ""
	}
	if more := len(cause.Holds) - shown; more > 0 {
		line("", fmt.Sprintf("and %d more; -o json has them all", more))
	}
	if cause.Fixable {
		cause.Remedy += ", as --fix does"
	}
	line("Remedy:", cause.Remedy)
	line("", cause.Command)
	line("Forcing:", cause.Leak)
	fmt.Fprintln(out)
}

func causeTable(causes []cleanup.StuckCause) cli.Table {
	table := cli.Table{Heading: "Causes", Columns: []string{"Cause", "Holds", "Remedy", "Command", "Forcing"}}
	for _, cause := range causes {
		table.Rows = append(table.Rows, []string{cause.Problem, fmt.Sprint(len(cause.Holds)), cause.Remedy, cause.Command, cause.Leak})
	}
	return table
}

// withCauses is the usual report with one more field.
type withCauses struct {
	report *cleanup.Report
	causes []cleanup.StuckCause
}

func (w withCauses) MarshalJSON() ([]byte, error) {
	report, err := json.Marshal(w.report)
	if err != nil {
		return nil, err
	}
	causes, err := json.Marshal(append([]cleanup.StuckCause{}, w.causes...))
	return slices.Concat(report[:len(report)-1], []byte(`,"causes":`), causes, []byte("}")), err
}
