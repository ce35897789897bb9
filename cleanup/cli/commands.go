package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Commands picks a command by the first argument. A command's help, errors and manifests follow
// the way by which it was reached, so one that has its own binary can also be a subcommand.
// Commands also answers to help, version and completion.
type Commands struct {
	Name, Summary string
	Commands      map[string]Command
	// Headings, if set, order the help. Commands under none come last.
	Headings []Heading
}

// Run implements [Command].
func (c Commands) Run(ctx context.Context, args []string, streams Streams) int {
	at := routeTo(ctx, c.Name)
	if len(args) == 0 {
		return exit(streams, at.name, Usagef("give a command: one of %s", strings.Join(c.names(), ", ")))
	}
	word, rest := args[0], args[1:]
	if command := c.Commands[word]; command != nil {
		return command.Run(context.WithValue(ctx, routeKey{}, route{at.name + " " + word, slices.Concat(at.path, args[:1])}), rest, streams)
	}
	switch word {
	case "help", "-h", "-help", "--help":
		if word == "help" && len(rest) > 0 && c.Commands[rest[0]] != nil {
			return c.Run(ctx, slices.Concat(rest, []string{"--help"}), streams)
		}
		return exit(streams, at.name, c.printHelp(streams.Out, at))
	case "version", "-version", "--version":
		printVersion(streams.Out, at.name)
	case "completion":
		return exit(streams, at.name, printCompletionScript(streams.Out, at.name, rest))
	case completeWord:
		printCompletions(streams.Out, c, rest)
	default:
		hint := "the first argument is one of " + strings.Join(c.names(), ", ")
		if closest := phrase.Closest(word, c.names()); closest != "" {
			hint = "did you mean " + closest + "?"
		}
		typed, _, _ := strings.Cut(word, "=") // the value could be a secret
		return exit(streams, at.name, Usagef("%q is not a command: %s", shown(typed), hint))
	}
	return exitOK
}

func (c Commands) names() []string { return slices.Sorted(maps.Keys(c.Commands)) }

// described is a command of this package.
type described interface {
	summary() string
	// complete offers replacements for the last of the words.
	complete(words []string) []string
}

func (c Commands) summary() string { return c.Summary }
func (p Program) summary() string  { return p.Summary }
func (t Tool) summary() string     { return t.Summary }

// route is how a command was reached.
type route struct {
	// name is what was typed, as in "kubectl sweep janitor".
	name string
	// path is the arguments that lead to the command in its binary.
	path []string
}

// product is the command that has restore.
func (r route) product() string {
	if strings.HasPrefix(r.name, "kubectl sweep ") {
		return "kubectl sweep"
	}
	return "kubesweep"
}

type routeKey struct{}

// routeTo goes by a command's own name, unless another has called it.
func routeTo(ctx context.Context, name string) route {
	if at, ok := ctx.Value(routeKey{}).(route); ok {
		return at
	}
	_, subcommand, _ := strings.Cut(name, " ")
	return route{name, strings.Fields(subcommand)}
}

// asPlugin follows kubectl's conventions for the files of a plugin, and returns the arguments.
func asPlugin(ctx context.Context, osArgs []string) (context.Context, []string) {
	file, args := strings.TrimSuffix(filepath.Base(osArgs[0]), ".exe"), osArgs[1:]
	if strings.HasPrefix(file, "kubectl_complete-") {
		return ctx, slices.Concat([]string{completeWord}, args)
	}
	if strings.HasPrefix(file, "kubectl-") {
		ctx = context.WithValue(ctx, routeKey{}, route{name: strings.NewReplacer("-", " ", "_", "-").Replace(file)})
	}
	return ctx, args
}

// version replaces the module's: -ldflags '-X github.com/kubesweep/kubesweep/cleanup/cli.version=v1'.
var version string

func printVersion(out io.Writer, name string) {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	fmt.Fprintln(out, name, cmp.Or(version, built, "(devel)"))
}
