package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
)

const defaultTimeout = 30 * time.Minute

// Tool is a command that runs no pipeline, but shares the programs' flag syntax, exit codes,
// connection flags and --timeout.
type Tool struct {
	Name, Summary string
	// Examples lead the help, as for a [Program].
	Examples []string
	// Arguments describes the positional arguments for the help, as in "IMAGE". If it is empty,
	// none are accepted.
	Arguments string
	// Flags declares the tool's own flags, as for a [Program].
	Flags func(*flag.FlagSet)
	// Takes adds common flags, as in ScopeFlags | OutputFlag.
	Takes CommonFlags
	// Input, if set, adds -f.
	Input Input
	// Timeout is the default of --timeout: 30 minutes if zero.
	Timeout time.Duration
	// Do does the work. Its error gives exit code 1, or 2 if it comes from [Usagef].
	Do func(context.Context, Invocation) error
}

// CommonFlags is a set of the programs' flags that a [Tool] takes too.
type CommonFlags int

const (
	// ScopeFlags are -n, -A and --exclude-namespace. None is required.
	ScopeFlags CommonFlags = 1 << iota
	// NamespaceFlag is -n alone.
	NamespaceFlag
	// SelectorFlag is -l.
	SelectorFlag
	// OutputFlag is -o, with table, json and yaml.
	OutputFlag
	// DryRunFlag is --dry-run, which the tool must obey itself.
	DryRunFlag
	// NowFlag is --now. See Options.Clock.
	NowFlag
	// HTMLFlag is -o with html among its formats, for a tool that prints a report.
	HTMLFlag
)

// Invocation is one call of a command.
type Invocation struct {
	Streams
	// Options has the common flags. Without -n and -A, its Scope is not valid.
	Options
	// Args are the positional arguments.
	Args []string
	// Path is the arguments that lead to the tool in its binary, as in {"agent-teardown", "launch"}.
	Path []string
	// AllNamespaces is -A.
	AllNamespaces bool
	// ServerDryRun is true, as DryRun is, for --dry-run=server.
	ServerDryRun bool
	// Structured is true for -o json, yaml and html, which print one document and nothing beside it. HTML is true for the last.
	Structured, HTML bool
	// Details may be set to give the table each entry's owner, age and size, as the other formats have them.
	Details bool

	name, whyKept string
	flags         *commonFlags
}

// Config loads the cluster's config, and checks that the server answers.
func (i Invocation) Config(ctx context.Context) (*rest.Config, error) {
	config, _, err := i.flags.open(ctx, i.flags.contextNames()[0])
	return config, err
}

// Cluster connects with [Invocation.Config].
func (i Invocation) Cluster(ctx context.Context) (*cleanup.Cluster, error) {
	config, err := i.Config(ctx)
	if err != nil {
		return nil, err
	}
	return cleanup.Connect(config)
}

// Run implements [Command].
func (t Tool) Run(ctx context.Context, args []string, streams Streams) int {
	at := routeTo(ctx, t.Name)
	return exit(streams.hidingURLs(args), at.name, t.run(ctx, at, args, streams))
}

func (t Tool) commandLine(name string, flags *commonFlags) *commandLine {
	line := newCommandLine(name, t.Arguments, t.Summary, t.Flags)
	line.examples = t.Examples
	flags.declareKubectls(line.kubectl)
	t.Input.declare(line.FlagSet, &flags.filenames)
	if t.Takes&ScopeFlags != 0 {
		flags.declareScope(line.FlagSet)
	} else if t.Takes&NamespaceFlag != 0 {
		flags.declareNamespace(line.FlagSet)
	}
	if t.Takes&SelectorFlag != 0 {
		flags.declareSelector(line.FlagSet)
	}
	if t.Takes&DryRunFlag != 0 {
		flags.declareDryRun(line.FlagSet)
	}
	if t.Takes&NowFlag != 0 {
		flags.review.declareNow(line.FlagSet)
	}
	if t.Takes&HTMLFlag != 0 {
		flags.declareOutput(line.FlagSet, formatHTML)
	} else if t.Takes&OutputFlag != 0 {
		flags.declareOutput(line.FlagSet)
	}
	flags.connection.declare(line.FlagSet, "")
	flags.timeout = declareTimeout(line.FlagSet, t.Timeout)
	line.addCommon(func(*pflag.FlagSet) {})
	return line
}

func (t Tool) run(ctx context.Context, at route, args []string, streams Streams) error {
	var flags commonFlags
	given, positional, err := t.commandLine(at.name, &flags).parse(args, streams.Out)
	switch flags.given = given; {
	case err != nil:
		return err
	case t.Arguments == "" && len(positional) > 0:
		return unexpected(positional)
	case len(flags.contextNames()) > 1:
		return Usagef("give one --context: this command works on one cluster")
	}
	if err := flags.validateShared(); err != nil {
		return err
	}
	ctx, cancel, err := flags.timeout.start(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	if flags.files, err = t.Input.read(ctx, flags.filenames, streams.In); err != nil {
		return err
	}
	call := flags.invocation(at, streams, false)
	call.Args = positional
	return t.Do(ctx, call)
}

func (f *commonFlags) invocation(at route, streams Streams, clusterWide bool) Invocation {
	return Invocation{
		Streams: streams, Options: f.options(at.name, clusterWide), Path: at.path, AllNamespaces: f.allNamespaces,
		ServerDryRun: f.dryRun == dryRunServer, Structured: f.format != "" && f.format != formatTable, HTML: f.format == formatHTML, name: at.name, flags: f,
	}
}

func unexpected(positional []string) error {
	if len(positional) == 0 {
		return nil
	}
	return Usagef("unexpected argument %q: this command takes only flags; see --help", shown(positional[0]))
}

type timeoutFlag struct{ time.Duration }

func declareTimeout(flags *pflag.FlagSet, byDefault time.Duration) *timeoutFlag {
	timeout := &timeoutFlag{cmp.Or(byDefault, defaultTimeout)}
	flags.Var(durationValue{&timeout.Duration}, "timeout", "bounds the whole run, waits included")
	return timeout
}

func (t *timeoutFlag) start(ctx context.Context) (context.Context, context.CancelFunc, error) {
	if t.Duration <= 0 {
		return nil, nil, Usagef("--timeout must be positive: every run has a deadline")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.Duration, fmt.Errorf("the timeout of %s ran out", durationValue{&t.Duration}))
	return ctx, cancel, nil
}
