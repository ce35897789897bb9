package cli

import (
	"cmp"
	"errors"
	"flag"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

var errHelp = errors.New("help was asked for")

// commandLine is a command's flags and help.
type commandLine struct {
	*pflag.FlagSet
	name, usage, summary string
	examples             []string
	// own are the command's flags. One of them may hide one of kubectl's, but no other common flag.
	own, kubectl *pflag.FlagSet
}

func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}

// setting is one flag as it was given, under its long name.
type setting struct {
	name, value string
	own         bool // the command declares it
	kubectls    bool // it is one of kubectl's connection flags, beyond --kubeconfig and --context
}

// arg writes the setting as a single argument.
func (s setting) arg() string { return "--" + s.name + "=" + s.value }

// newCommandLine takes the command's own flags from the standard library's FlagSet, so that
// programs need not import pflag. A flag without a usage text is hidden.
func newCommandLine(name, arguments, summary string, declare func(*flag.FlagSet)) *commandLine {
	line := &commandLine{
		FlagSet: newFlagSet(), own: newFlagSet(), kubectl: newFlagSet(),
		name: name, usage: strings.TrimSpace(name + " [flags] " + arguments), summary: summary,
	}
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
		f, value, hasValue := c.resolve(arg)
		switch {
		case f == nil:
			return nil, nil, c.answerUnknown(arg, help)
		case f == c.Lookup("version"):
			printVersion(help, c.name)
			return nil, nil, errHelp
		case hasValue:
		case f.NoOptDefVal != "" && len(args) > 0 && slices.Contains([]string{"true", "false", "client", "server", "none"}, args[0]):
			return nil, nil, Usagef("unexpected argument %q: write %s=%[1]s", args[0], arg)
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
		own, kubectls := c.own.Lookup(f.Name) == f, c.kubectl.Lookup(f.Name) == f
		if err := refuseURL(f.Name, value); err != nil && !own && !kubectls {
			return nil, nil, err
		}
		if err := f.Value.Set(value); err != nil {
			return nil, nil, Usagef("--%s %q: %w", f.Name, value, plainly(f, err))
		}
		f.Changed = true
		given = append(given, setting{f.Name, value, own, kubectls})
	}
	return given, positional, nil
}

// checkClashes refuses a command's own flag that would disarm a common one, such as --backup.
func (c *commandLine) checkClashes() (err error) {
	c.own.VisitAll(func(own *pflag.Flag) {
		if lookUp(c.FlagSet, own.Name) != nil {
			err = Usagef("the program declares --%s, which is a common flag already", own.Name)
		}
	})
	return err
}

// addCommon adds the flags that follow the command's own switch, and --version.
func (c *commandLine) addCommon(declare func(*pflag.FlagSet)) {
	common := newFlagSet()
	declare(common)
	common.Bool("version", false, "print the version")
	c.VisitAll(func(own *pflag.Flag) {
		if lookUp(common, own.Name) != nil {
			c.own.AddFlag(own) // for checkClashes to find
		}
	})
	c.AddFlagSet(common)
}

// resolve finds an argument's flag, or nil. A value may be attached to a short flag, as in
// -nteam-a, unless the whole looks like a misspelled long flag.
func (c *commandLine) resolve(arg string) (f *pflag.Flag, value string, hasValue bool) {
	if len(arg) < 2 || arg[0] != '-' {
		return nil, "", false
	}
	name, value, hasValue := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	if f := c.find(name); f != nil || arg[1] == '-' {
		return f, value, hasValue
	}
	if short := c.find(arg[1:2]); short != nil && short.NoOptDefVal == "" && !strings.HasPrefix(phrase.Closest(name, c.names()), arg[1:2]) {
		return short, arg[2:], true
	}
	return nil, "", false
}

func (c *commandLine) answerUnknown(arg string, help io.Writer) error {
	typed, _, _ := strings.Cut(arg, "=") // the value could be a secret
	name := strings.TrimLeft(typed, "-")
	if name == "h" || name == "help" {
		c.printHelp(help)
		return errHelp
	}
	if closest := phrase.Closest(name, c.names()); closest != "" {
		return Usagef("unknown flag %s: did you mean --%s?", typed, closest)
	}
	return Usagef("unknown flag %s: see --help", shown(typed))
}

// names lists the long flags that the help shows.
func (c *commandLine) names() (names []string) {
	for _, flags := range []*pflag.FlagSet{c.own, c.FlagSet, c.kubectl} {
		flags.VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && len(f.Name) > 1 && c.find(f.Name) == f {
				names = append(names, f.Name)
			}
		})
	}
	return names
}

func (c *commandLine) find(name string) *pflag.Flag {
	return cmp.Or(lookUp(c.own, name), lookUp(c.FlagSet, name), c.kubectl.Lookup(name))
}

func lookUp(flags *pflag.FlagSet, name string) *pflag.Flag {
	if f := flags.Lookup(name); f != nil || len(name) != 1 {
		return f
	}
	return flags.ShorthandLookup(name)
}

func (c *commandLine) isFlag(arg string) bool {
	f, _, _ := c.resolve(arg)
	return f != nil || strings.HasPrefix(arg, "--")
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
