package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/discovery"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/apistatus"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Program is a command that runs one pipeline or sequence.
type Program struct {
	// Name is the command as it is typed: "janitor", or "agent-teardown run" for a subcommand.
	Name, Summary string
	// Flags declares the program's own flags. See [Duration] and [List]. No flag accepts an empty
	// value, and one without a usage text is hidden from the help. The name of a common flag of the
	// first release is an error. Over any later one, the program's own flag wins.
	Flags func(*flag.FlagSet)
	// Build returns a cleanup.Pipeline or cleanup.Sequence, once the flags are parsed. The common
	// flags are then applied to it. Its error is bad usage.
	Build func(Options) (cleanup.Task, error)

	// Home is the namespace to work in if neither -n nor -A is given. Otherwise one is required.
	Home string
	// ClusterWide is for a program that always works on the whole cluster, and so takes no -n.
	ClusterWide bool
	// Confirm, if set, makes the program only report unless this switch is given.
	Confirm Switch
	// ListKept gives kept objects an entry in the report too, for a program that has few.
	ListKept bool
	// Timeout is the default of --timeout: 30 minutes if zero.
	Timeout time.Duration
}

// Switch names and describes a flag that takes no value.
type Switch struct{ Flag, Usage string }

// Options are the common flags that shape a task.
type Options struct {
	Scope cleanup.Scope
	// Labels is the label selector, or empty. It is enforced in any case; passing it to the
	// Selector lets the server do the filtering.
	Labels string
	// DryRun is true if nothing will be changed.
	DryRun bool
	// Command is the program's name with the flags that chose the cluster, quoted for a shell. It
	// starts a command that a reason suggests, so that pasting it reaches the same cluster.
	Command string
}

// Run implements [Command].
func (p Program) Run(ctx context.Context, args []string, streams Streams) int {
	var flags commonFlags
	watcher := &watcher{stderr: streams.Err, listKept: p.ListKept}
	task, err := p.prepare(&flags, args, streams.Out, watcher)
	if err != nil {
		return exit(streams, p.Name, err)
	}
	ctx, cancel, err := flags.timeout.start(ctx)
	if err != nil {
		return exit(streams, p.Name, err)
	}
	defer cancel()
	if flags.printRBAC || flags.manifest.requested() {
		return exit(streams, p.Name, p.printSetup(streams.Out, &flags, task))
	}

	watcher.verbose = flags.verbose
	report := p.execute(ctx, &flags, task, watcher)
	watcher.addKept(report)
	if doubtful := report.Counts[cleanup.Protected] + report.Counts[cleanup.Undecided]; flags.strict && doubtful > 0 {
		report.Errors = append(report.Errors, fmt.Errorf("--strict: %d protected or unknown", doubtful))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintf(streams.Err, "%s: warning: %s\n", p.Name, Escape(warning))
	}
	if flags.format == formatJSON {
		err = writeJSON(streams.Out, report)
	} else if len(report.Counts) > 0 || len(report.Errors) == 0 {
		err = writeTable(streams.Out, report, flags.showDoubtful)
	}
	return exit(streams, p.Name, append(report.Errors, err)...)
}

func (p Program) prepare(flags *commonFlags, args []string, help io.Writer, observer cleanup.Observer) (cleanup.Task, error) {
	line := newCommandLine(p.Name, "", p.Summary, p.Flags)
	flags.declare(line.FlagSet, p)
	line.addUnlessTaken(flags.declareNewer)
	given, positional, err := line.parse(args, help)
	if err != nil {
		return nil, err
	}
	if len(positional) > 0 {
		return nil, unexpected(positional)
	}
	flags.given = given
	if err := flags.validate(p); err != nil {
		return nil, err
	}
	task, err := p.Build(flags.options(p))
	if err != nil {
		return nil, usageError{err}
	}
	return flags.apply(task, observer)
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// objectName names the program's Job and roles. Each subcommand has a name of its own; "run" has
// the program's.
func (p Program) objectName() string {
	words := strings.Fields(p.Name)
	if len(words) == 2 && words[1] == "run" {
		words = words[:1]
	}
	name := notInNames.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return cmp.Or(strings.Trim(name, "-"), "kubesweep")
}

func (p Program) printSetup(out io.Writer, flags *commonFlags, task cleanup.Task) error {
	permissions, err := task.Permissions()
	if err != nil {
		return err
	}
	if flags.dryRun == dryRunClient {
		permissions = permissions.ReadOnly()
	}
	if flags.manifest.requested() {
		return flags.manifest.print(out, p, flags, permissions)
	}
	roles, err := permissions.YAML(p.objectName())
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, roles)
	return err
}

func (p Program) execute(ctx context.Context, flags *commonFlags, task cleanup.Task, watcher *watcher) *cleanup.Report {
	failed := func(err error) *cleanup.Report {
		return &cleanup.Report{Errors: []error{err}, DryRun: flags.dryRun != dryRunOff}
	}
	config, client, err := flags.open(ctx)
	if err != nil {
		return failed(err)
	}
	config.QPS, config.UserAgent = flags.qps, "kubesweep/"+p.objectName()
	cluster, err := cleanup.Connect(config)
	if err != nil {
		return failed(err)
	}
	var warnings []string
	if !flags.allNamespaces {
		warnings = missingNamespaces(ctx, client, flags.namespaces)
	}

	defer watcher.showProgress()()
	run := task.Run
	if flags.dryRun == dryRunClient {
		run = task.Plan
	}
	report, _ := run(ctx, cluster) // the report has the errors, one by one
	for i, err := range report.Errors {
		if down, ok := errors.AsType[*kubeapi.GroupError](err); ok {
			report.Errors[i] = fmt.Errorf("%w (to do without it: --ignore-api-group %s)", err, down.Group)
		}
	}
	report.Warnings, report.DryRun = slices.Concat(warnings, report.Warnings), flags.dryRun != dryRunOff
	return report
}

// missingNamespaces catches a typo, to which a list request would answer with no objects. An
// identity that may not look gets no warning.
func missingNamespaces(ctx context.Context, client *discovery.DiscoveryClient, namespaces []string) (warnings []string) {
	for _, name := range namespaces {
		if apistatus.IsAbsent(client.RESTClient().Get().AbsPath("/api/v1/namespaces", name).MaxRetries(0).Do(ctx).Error(), name) {
			warnings = append(warnings, fmt.Sprintf("namespace %q does not exist", name))
		}
	}
	return warnings
}
