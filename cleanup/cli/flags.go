package cli

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubesweep/kubesweep/cleanup"
)

// commonFlags are the flags that every Program takes.
type commonFlags struct {
	connection
	namespaces, excluded, selectors []string
	ignoredGroups                   []string
	filenames                       []string
	allNamespaces, showDoubtful     bool
	gentle                          bool

	dryRun                dryRun
	confirmed             bool
	tree, guard, wait     bool
	strict, ignoreMissing bool
	verbose, printRBAC    bool
	maxDeletions, workers int
	qps                   float32
	format                string
	formats               []string
	timeout               *timeoutFlag
	manifest              manifestFlags
	notices               noticeFlags
	push                  pushFlags
	backups               backupFlags
	serving               serveFlags
	review                reviewFlags
	given                 []setting
	files                 []File
}

func (f *commonFlags) declare(flags *pflag.FlagSet, p Program) {
	if p.Home != "" {
		f.namespaces = []string{p.Home}
	}
	p.Input.declare(flags, &f.filenames)
	f.declareScope(flags)
	namespace := flags.Lookup("namespace")
	namespace.Usage, namespace.Hidden = cmp.Or(p.NamespaceUsage, namespace.Usage), p.ClusterWide && p.NamespaceUsage == ""
	flags.Lookup("all-namespaces").Hidden = p.ClusterWide
	f.declareSelector(flags)
	flags.AddFlag(&pflag.Flag{Name: "label-selector", Value: flags.Lookup("selector").Value, Hidden: true})

	f.declareDryRun(flags)
	f.review.declare(flags)
	flags.BoolVar(&f.tree, "tree", false, "in a dry run, also show what would go with each object")
	flags.BoolVar(&f.guard, "guard-cascade", false, "delete nothing unless every resource can be checked for keep marks in its cascade; =false switches that check off")
	flags.IntVar(&f.maxDeletions, "max-deletions", 0, "refuse the run if more than `N` objects would be deleted or changed")
	flags.BoolVar(&f.wait, "wait", false, "wait until what was deleted is gone; a program with steps always does")
	flags.BoolVar(&f.strict, "strict", false, "exit 1 if an object is protected or unknown, or a disruption budget has refused its eviction")
	flags.BoolVar(&f.ignoreMissing, "ignore-missing", false, "only warn of a resource that the cluster does not serve")

	f.timeout = declareTimeout(flags, p.Timeout)
	flags.IntVar(&f.workers, "workers", 0, "work on `N` objects at once (default 64, or 96 with --backup)")
	flags.Float32Var(&f.qps, "qps", 0, "send at most `N` requests a second (default: as the server allows)")
	f.connection.declare(flags, "; repeats, to work on several clusters")

	f.declareOutput(flags, formatHTML)
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log each outcome, and why each object was kept, to stderr")
	flags.BoolVar(&f.printRBAC, "print-rbac", false, "print the roles that this command line needs, without contacting a cluster")
	flags.Var(&listValue[string]{into: &f.ignoredGroups}, "ignore-api-group", "API groups to do without while they are down; their objects then count as neither users nor dependants")
	flags.BoolVar(&f.showDoubtful, "show-doubtful", false, "list every doubtful object in the table, and not only likely litter and claims")
	flags.BoolVar(&f.gentle, "gentle", false, "slow down whenever the API server does, so that its other clients hardly notice")
	if p.Serve {
		f.serving.declare(flags, p)
	}
	f.backups.declare(flags)
	f.notices.declare(flags, p)
	f.push.declare(flags, p)
	f.manifest.declare(flags, p)
	if p.ReadOnly {
		hideWriteFlags(flags)
	}
}

func (f *commonFlags) declareSelector(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.selectors, "selector", "l", nil, "only objects that match this label `selector`")
}

func (f *commonFlags) declareNamespace(flags *pflag.FlagSet) {
	flags.VarP(&listValue[string]{into: &f.namespaces}, "namespace", "n", "the namespaces to work in; repeats or takes commas")
}

func (f *commonFlags) declareScope(flags *pflag.FlagSet) {
	f.declareNamespace(flags)
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "the whole cluster, but for kube-system, kube-public and kube-node-lease")
	flags.Var(&listValue[string]{into: &f.excluded}, "exclude-namespace", "globs of namespaces to leave alone; always wins")
}

func (f *commonFlags) declareDryRun(flags *pflag.FlagSet) {
	flags.VarPF(&f.dryRun, "dry-run", "", "only show what would happen; with =server, have the server check each write").NoOptDefVal = "true"
}

func (f *commonFlags) declareOutput(flags *pflag.FlagSet, further ...string) {
	f.formats = append([]string{formatTable, formatJSON, formatYAML}, further...)
	flags.StringVarP(&f.format, "output", "o", formatTable, "the report's `format`: "+f.describeFormats())
	flags.Lookup("output").Annotations = map[string][]string{choices: f.formats}
}

func (f *commonFlags) describeFormats() string {
	last := len(f.formats) - 1
	return strings.Join(f.formats[:last], ", ") + " or " + f.formats[last]
}

func (f *commonFlags) gave(name string) bool {
	return slices.ContainsFunc(f.given, func(s setting) bool { return s.name == name })
}

func (f *commonFlags) validate(p Program) error {
	if p.ReadOnly {
		if err := f.onlyRead(); err != nil {
			return err
		}
	}
	if p.Confirm.Flag != "" && !f.confirmed && f.dryRun == dryRunOff {
		f.dryRun = dryRunClient
	}
	switch {
	case p.ClusterWide && p.NamespaceUsage == "" && f.gave("namespace"):
		return Usagef("--namespace does not apply: this program works on the whole cluster")
	case !p.ClusterWide && !f.allNamespaces && len(f.namespaces) == 0:
		return Usagef("say where: -n NAMESPACE, or -A for all namespaces")
	case len(f.contextNames()) > 1 && f.leavesContext():
		return Usagef("--server and --cluster name one cluster: give one --context with them")
	case f.maxDeletions < 0:
		return Usagef("--max-deletions must not be negative")
	case f.gave("workers") && f.workers < 1:
		return Usagef("--workers must be at least 1")
	case f.gave("qps") && !(f.qps > 0 && f.qps < math.MaxFloat32):
		return Usagef("--qps must be a positive number")
	case f.tree && f.dryRun != dryRunClient:
		return Usagef("--tree draws a plan: add --dry-run")
	}
	if p.Serve {
		if err := f.serving.validate(f); err != nil {
			return err
		}
	}
	for _, selector := range f.selectors {
		if _, err := cleanup.Labels(selector).Needs(); err != nil {
			return usageError{err}
		}
	}
	return cmp.Or(f.validateShared(), f.review.validate(f), f.notices.validate(f), f.push.validate(f, p), f.backups.validate(&f.manifest))
}

// validateShared checks the flags that a Tool may have too.
func (f *commonFlags) validateShared() error {
	switch {
	case f.allNamespaces && f.gave("namespace"):
		return Usagef("give -n or -A, not both")
	case f.format != "" && !slices.Contains(f.formats, f.format):
		return Usagef("--output %q: use %s", f.format, f.describeFormats())
	}
	return nil
}

func (f *commonFlags) options(name string, clusterWide bool) Options {
	options := Options{Scope: cleanup.WholeCluster(), Paths: f.filenames, Labels: strings.Join(f.selectors, ","), DryRun: f.dryRun != dryRunOff}
	options.ClusterFlags = f.shellFlags(f.given)
	options.Command, options.Files, options.Warn = name+options.ClusterFlags, f.files, f.notices.period
	if !f.allNamespaces {
		options.Namespaces = f.namespaces
	}
	if !f.allNamespaces && !clusterWide {
		options.Scope = cleanup.In(f.namespaces...)
	}
	options.Scope, options.Excluded, options.Clock = options.Scope.Except(f.excluded...), f.excluded, f.review.clock
	return options
}

// dryRun takes kubectl's values as well as a switch's.
type dryRun int

const (
	dryRunOff dryRun = iota
	dryRunClient
	dryRunServer
)

func (*dryRun) Type() string { return "mode" }

func (d *dryRun) String() string { return [...]string{"false", "true", "server"}[*d] }

func (d *dryRun) Set(text string) error {
	switch on, err := strconv.ParseBool(text); {
	case text == "server":
		*d = dryRunServer
	case text == "client" || on:
		*d = dryRunClient
	case text == "none" || err == nil:
		*d = dryRunOff
	default:
		return errors.New("use client, server or none")
	}
	return nil
}
