package cli

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"
)

// flagGroups sorts the common flags for the help, by globs of their names.
var flagGroups = []struct{ title, globs string }{
	{"Scope", "filename namespace all-namespaces exclude-namespace selector"},
	{"Dry runs and plans", "dry-run now plan tree"},
	{"Safety", "max-deletions guard-cascade strict ignore-*"},
	{"Backups", "backup*"},
	{"Warnings and messages", "warn* notify webhook-* owner-key cluster-name"},
	{"Serving", "every listen leader-elect*"},
	{"Metrics", "push*"},
	{"Time and load", "wait timeout workers qps gentle"},
	{"Output", "output verbose show-doubtful version"},
	{"Running in a cluster", "print-* image registry layout pull-secret schedule job-* service-account " +
		"fs-group limits mount-claim node-selector pod-* requests run-as-user toleration"},
	{"Connection", "kubeconfig context"},
}

// groupOf returns "" for a flag that is the command's own.
func groupOf(name string) string {
	for _, group := range flagGroups {
		for glob := range strings.FieldsSeq(group.globs) {
			if matches, _ := path.Match(glob, name); matches {
				return group.title
			}
		}
	}
	return ""
}

func (c *commandLine) printHelp(out io.Writer) {
	fmt.Fprintf(out, "%s\n", c.summary)
	printExamples(out, c.name, c.examples)
	fmt.Fprintf(out, "\nUsage:\n  %s\n", c.usage)
	groups := map[string]*pflag.FlagSet{}
	add := func(title string, f *pflag.Flag) {
		if groups[title] == nil {
			groups[title] = newFlagSet()
		}
		groups[title].AddFlag(f)
	}
	c.own.VisitAll(func(f *pflag.Flag) { add("", f) })
	c.VisitAll(func(f *pflag.Flag) { add(groupOf(f.Name), f) })
	printFlags(out, "Flags", groups[""])
	for _, group := range flagGroups {
		printFlags(out, group.title, groups[group.title])
	}
	var kubectls []string
	c.kubectl.VisitAll(func(f *pflag.Flag) {
		if c.find(f.Name) == f {
			kubectls = append(kubectls, "--"+f.Name)
		}
	})
	fmt.Fprint(out, "\nAs for kubectl:\n")
	for row := range slices.Chunk(kubectls, 6) {
		fmt.Fprintf(out, "      %s\n", strings.Join(row, ", "))
	}
}

func printFlags(out io.Writer, title string, flags *pflag.FlagSet) {
	if flags != nil && flags.HasAvailableFlags() {
		fmt.Fprintf(out, "\n%s:\n%s", title, flags.FlagUsages())
	}
}

func printExamples(out io.Writer, name string, examples []string) {
	if len(examples) > 0 {
		fmt.Fprint(out, "\nExamples:\n")
	}
	for _, example := range examples {
		args, purpose, _ := strings.Cut(example, "# ")
		if purpose != "" {
			fmt.Fprintf(out, "  # %s\n", purpose)
		}
		fmt.Fprintf(out, "  %s\n", strings.TrimSpace(name+" "+args))
	}
}

// Heading is a part of the list of commands in the help.
type Heading struct {
	Title    string
	Commands []string
}

func (c Commands) printHelp(out io.Writer, at route) error {
	fmt.Fprintf(out, "%s\n\nUsage:\n  %s COMMAND [flags]\n", c.Summary, at.name)
	rest := Heading{"Commands", c.names()}
	for _, heading := range c.Headings {
		rest = Heading{"Other commands", slices.DeleteFunc(rest.Commands, func(name string) bool { return slices.Contains(heading.Commands, name) })}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, heading := range append(slices.Clone(c.Headings), rest) {
		if len(heading.Commands) > 0 {
			fmt.Fprintf(table, "\n%s:\n", heading.Title)
		}
		for _, name := range heading.Commands {
			var summary string
			if command, ok := c.Commands[name].(described); ok {
				summary, _, _ = strings.Cut(command.summary(), ". ")
			}
			fmt.Fprintf(table, "  %s\t%s\n", name, strings.TrimSuffix(summary, "."))
		}
	}
	fmt.Fprintf(table, "\n\"%s COMMAND --help\" gives a command's examples and flags.\n", at.name)
	if len(at.path) == 0 {
		fmt.Fprintf(table, "There are also \"%[1]s --version\" and \"%[1]s completion bash|zsh|fish\".\n", at.name)
	}
	return table.Flush()
}
