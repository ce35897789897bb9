package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Program is a command that runs one task.
type Program struct {
	// Name is the command as it is typed: "janitor", or "agent-teardown run" for a subcommand.
	Name, Summary string
	// Examples lead the help. Each is arguments and a comment, as in "-A --dry-run # See what would go".
	Examples []string
	// Flags declares the program's own flags. See [Duration] and [List]. No flag accepts an empty
	// value, and one without a usage text is hidden from the help. The name of a common flag is an error.
	Flags func(*flag.FlagSet)
	// Build returns a cleanup.Pipeline, Sequence or Group, once the flags are parsed. The common
	// flags are then applied to it. Its error is bad usage.
	Build func(Options) (cleanup.Task, error)
	// Check, if set, is called after Build for each cluster, before anything is written to any. It
	// is also called in a dry run. Its error is bad usage.
	Check func(context.Context, *rest.Config, *cleanup.Cluster) error
	// Print, if set, takes the place of [Invocation.Print], which it may call.
	Print func(context.Context, Invocation, *cleanup.Report) error
	// Input, if set, adds -f. Build gets the content as Options.Files.
	Input Input
	// CanWarn adds --warn, which wraps the Deleter in a [cleanup.Warn]. See Options.Warn.
	CanWarn bool

	// Serve keeps the program running as a [cleanup.Watch], with --every, --listen and --leader-elect.
	// Build must return a Group. It and Check are called again whenever the files of the Input change.
	Serve bool

	// Home is the namespace to work in if neither -n nor -A is given. Otherwise one is required.
	Home string
	// ClusterWide is for a program that always works on the whole cluster, and so takes no -n.
	ClusterWide bool
	// NamespaceUsage lets a ClusterWide program take -n after all, in a meaning of its own. It is
	// the flag's help. See Options.Namespaces.
	NamespaceUsage string
	// Confirm, if set, makes the program only report unless this switch is given.
	Confirm Switch
	// ReadOnly makes every run a dry run, and refuses the flags that only matter to writes.
	ReadOnly bool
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
	// Namespaces are those of -n, and Excluded the globs of --exclude-namespace. Scope has both.
	Namespaces, Excluded []string
	// Labels is the label selector, or empty. It is enforced in any case; passing it to the
	// Selector lets the server do the filtering.
	Labels string
	// DryRun is true if nothing will be changed.
	DryRun bool
	// Command is the program's name with the flags that chose the cluster, quoted for a shell. It
	// starts a command that a reason suggests, so that pasting it reaches the same cluster.
	Command string
	// ClusterFlags are those flags alone, each after a space. kubectl takes them too.
	ClusterFlags string
	// Files are what -f named. There is at least one if the command has an [Input] that is not Optional.
	Files []File
	// Paths are the values of -f, for a command that reads them again with [Input.Read].
	Paths []string
	// Warn is the period of --warn. Unless it is zero, the Selector must also yield the objects that
	// have stopped matching, and so cannot take Labels.
	Warn time.Duration
	// Clock stands at --now, or is nil. A Program's pipelines get it in any case.
	Clock clock.PassiveClock
}

// Run implements [Command].
func (p Program) Run(ctx context.Context, args []string, streams Streams) int {
	at, streams := routeTo(ctx, p.Name), streams.hidingURLs(args)
	return exit(streams, at.name, p.run(ctx, at, args, streams))
}

func (p Program) commandLine(name string, flags *commonFlags) *commandLine {
	line := newCommandLine(name, "", p.Summary, p.Flags)
	line.examples = p.Examples
	flags.declareKubectls(line.kubectl)
	if p.Confirm.Flag != "" {
		line.BoolVar(&flags.confirmed, p.Confirm.Flag, false, p.Confirm.Usage)
	}
	line.addCommon(func(common *pflag.FlagSet) { flags.declare(common, p) })
	return line
}

func (p Program) run(ctx context.Context, at route, args []string, streams Streams) error {
	var flags commonFlags
	given, positional, err := p.commandLine(at.name, &flags).parse(args, streams.Out)
	if flags.given = given; err != nil {
		return err
	}
	if err := cmp.Or(unexpected(positional), flags.validate(p)); err != nil {
		return err
	}
	bounded, cancel, err := flags.timeout.start(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	if flags.files, err = p.Input.read(bounded, flags.filenames, streams.In); err != nil {
		return err
	}
	if err := flags.review.loadPlan(bounded, streams.In); err != nil {
		return err
	}
	task, err := p.Build(flags.options(at.name, p.ClusterWide))
	if err != nil {
		return usageError{err}
	}
	watcher := &watcher{stderr: streams.Err, listKept: p.ListKept, verbose: flags.verbose}
	if task, err = flags.apply(task, p, watcher); err != nil {
		return err
	}
	if flags.printRBAC || flags.manifest.requested() {
		return p.printSetup(streams.Out, at, &flags, task)
	}
	if err := cmp.Or(flags.notices.loadAddress(bounded, &flags), flags.push.loadAddress(bounded)); err != nil {
		return err
	}
	if flags.backups.backup.Context = flags.onlyContext(); p.Serve {
		return p.serve(ctx, at.name, &flags, streams.Err)
	}
	return p.runOnce(bounded, at, &flags, task, watcher, streams)
}

func (p Program) runOnce(ctx context.Context, at route, flags *commonFlags, task cleanup.Task, watcher *watcher, streams Streams) error {
	began := time.Now()
	measured := flags.push.measure(flags, task, p.objectName())
	report := p.execute(ctx, flags, measured, watcher)
	ofClusters := len(report.Errors)
	flags.backups.finish(streams.Err, at, flags, report, began)
	backupFailed := len(report.Errors) > ofClusters
	watcher.addKept(report)
	flags.review.warnOfUnseen(report)
	if flags.strict {
		report.Errors = append(report.Errors, strictly(report)...)
	}
	undelivered := flags.notices.summarize(ctx, report)
	if undelivered != nil {
		report.Errors = append(report.Errors, undelivered)
	}
	measured.push(ctx, report, backupFailed || undelivered != nil)
	call := flags.invocation(at, streams, p.ClusterWide)
	if call.whyKept = watcher.whyKept.describe(report); p.Print != nil {
		return p.Print(ctx, call, report)
	}
	return call.Print(report)
}

// strictly has the errors of --strict.
func strictly(report *cleanup.Report) (errs []error) {
	if doubtful := report.Counts[cleanup.Protected] + report.Counts[cleanup.Undecided]; doubtful > 0 {
		errs = append(errs, fmt.Errorf("--strict: %d protected or unknown", doubtful))
	}
	if postponed := report.Counts[cleanup.Planned]; postponed > 0 && !report.DryRun && len(report.Errors) == 0 {
		errs = append(errs, fmt.Errorf("--strict: %d put off, as by a disruption budget", postponed))
	}
	return errs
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

func (p Program) permissions(flags *commonFlags, task cleanup.Task) (cleanup.Permissions, error) {
	if group, isGroup := task.(cleanup.Group); isGroup && p.Serve {
		return flags.serving.permissions(group, flags.dryRun == dryRunClient)
	}
	permissions, err := task.Permissions()
	if flags.dryRun == dryRunClient {
		permissions = permissions.ReadOnly()
	}
	return permissions, err
}

func (p Program) printSetup(out io.Writer, at route, flags *commonFlags, task cleanup.Task) error {
	if flags.manifest.requested() {
		return flags.manifest.print(out, p, at.path, flags, task)
	}
	permissions, err := p.permissions(flags, task)
	if err != nil {
		return err
	}
	roles, err := permissions.YAML(p.objectName())
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, roles)
	return err
}
