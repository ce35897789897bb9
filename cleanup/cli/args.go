package cli

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

var errHelp = errors.New("help was asked for")

// commandLine is a command's flags and help.
type commandLine struct {
	*pflag.FlagSet
	usage, summary string
	own            *pflag.FlagSet
}

// setting is one flag as it was given, under its long name.
type setting struct {
	name, value string
	own         bool // the command declares it
}

// arg writes the setting as a single argument.
func (s setting) arg() string { return "--" + s.name + "=" + s.value }

// newCommandLine takes the command's own flags from the standard library's FlagSet, so that
// programs need not import pflag. A flag without a usage text is hidden.
func newCommandLine(name, arguments, summary string, declare func(*flag.FlagSet)) *commandLine {
	line := &commandLine{
		FlagSet: pflag.NewFlagSet(name, pflag.ContinueOnError), own: pflag.NewFlagSet(name, pflag.ContinueOnError),
		usage: strings.TrimSpace(name + " [flags] " + arguments), summary: summary,
	}
	line.SortFlags = false
	if declare != nil {
		own := flag.NewFlagSet(name, flag.ContinueOnError)
		declare(own)
		line.own.AddGoFlagSet(own)
		line.own.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Usage == "" })
	}
	return line
}

// parse sets the flags. Long ones take one dash or two.
//
// pflag's own parser is too lenient for a program that deletes: it reads the typo -nmespace as
// "-n mespace", and lets a flag whose value is missing swallow the --dry-run after it.
func (c *commandLine) parse(args []string, help io.Writer) (given []setting, positional []string, err error) {
	if err := c.checkClashes(); err != nil {
		return nil, nil, err
	}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if arg == "--" {
			return given, append(positional, args...), nil
		}
		if len(arg) < 2 || arg[0] != '-' {
			positional = append(positional, arg)
			continue
		}
		name, value, hasValue := splitFlag(arg)
		f := c.find(name)
		switch {
		case f == nil && (name == "h" || name == "help"):
			c.printHelp(help)
			return nil, nil, errHelp
		case f == nil:
			typed, _, _ := strings.Cut(arg, "=") // the value could be a secret
			return nil, nil, Usagef("unknown flag %s: see --help", typed)
		case hasValue:
		case f.NoOptDefVal != "":
			value = f.NoOptDefVal
		case len(args) == 0 || c.isFlag(args[0]):
			return nil, nil, Usagef("%s needs a value", arg)
		default:
			value, args = args[0], args[1:]
		}
		if strings.TrimSpace(value) == "" {
			// An unset shell variable must not widen a run, or send it to another cluster.
			return nil, nil, Usagef("--%s is empty: give it a value, or leave it out", f.Name)
		}
		if err := f.Value.Set(value); err != nil {
			return nil, nil, Usagef("--%s %q: %w", f.Name, value, plainly(f, err))
		}
		f.Changed = true
		given = append(given, setting{f.Name, value, c.own.Lookup(f.Name) == f})
	}
	return given, positional, nil
}

// checkClashes refuses a command's own flag that would disarm a common one, such as --dry-run.
func (c *commandLine) checkClashes() (err error) {
	c.own.VisitAll(func(own *pflag.Flag) {
		if lookUp(c.FlagSet, own.Name) != nil {
			err = Usagef("the program declares --%s, which is a common flag already", own.Name)
		}
	})
	return err
}

// addUnlessTaken adds common flags that are newer than the first release. A command that has a
// flag of the same name keeps it, and does without the common one.
func (c *commandLine) addUnlessTaken(declare func(*pflag.FlagSet)) {
	newer := pflag.NewFlagSet("newer", pflag.ContinueOnError)
	newer.SortFlags = false
	declare(newer)
	newer.VisitAll(func(f *pflag.Flag) {
		if c.find(f.Name) == nil {
			c.AddFlag(f)
		}
	})
}

func splitFlag(arg string) (name, value string, hasValue bool) {
	if format, attached := strings.CutPrefix(arg, "-o"); attached && (format == formatJSON || format == formatTable) {
		return "o", format, true
	}
	return strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
}

func (c *commandLine) find(name string) *pflag.Flag {
	return cmp.Or(lookUp(c.own, name), lookUp(c.FlagSet, name))
}

func lookUp(flags *pflag.FlagSet, name string) *pflag.Flag {
	if f := flags.Lookup(name); f != nil || len(name) != 1 {
		return f
	}
	return flags.ShorthandLookup(name)
}

func (c *commandLine) isFlag(arg string) bool {
	if len(arg) < 2 || arg[0] != '-' {
		return false
	}
	name, _, _ := splitFlag(arg)
	return arg[1] == '-' || c.find(name) != nil
}

// plainly replaces the parsers' words for values of the basic types.
func plainly(f *pflag.Flag, err error) error {
	switch f.Value.Type() {
	case "bool":
		return errors.New("use true or false")
	case "int":
		return errors.New("use a whole number")
	case "float32", "float64":
		return errors.New("use a number")
	}
	return err
}

func (c *commandLine) printHelp(out io.Writer) {
	fmt.Fprintf(out, "%s\n\nUsage:\n  %s\n", c.summary, c.usage)
	if c.own.HasAvailableFlags() {
		fmt.Fprintf(out, "\nFlags:\n%s", c.own.FlagUsages())
	}
	fmt.Fprintf(out, "\nCommon flags:\n%s", c.FlagUsages())
}
