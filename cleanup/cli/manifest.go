package cli

import (
	"cmp"
	"context"
	"flag"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/registry"
)

const (
	// startAllowance is what a Job's deadline adds to --timeout, so that the program stops first and
	// prints its report. A Helm hook has less time to give.
	startAllowance, hookStartAllowance = 5 * time.Minute, 20 * time.Second
	// exitInterrupted is how a launched program ends if its Job is to try again.
	exitInterrupted = 128 + int(syscall.SIGTERM)
)

var manifestKinds = []string{"job", "cronjob", "helm-hook"}

// manifestFlags are --print-manifest and the flags that go with it.
type manifestFlags struct {
	kind, schedule, layout string
	spec                   job.Spec
	flags                  *pflag.FlagSet
}

func (m *manifestFlags) declare(common *pflag.FlagSet) {
	m.flags = pflag.NewFlagSet("manifest", pflag.ContinueOnError)
	m.flags.SortFlags = false
	m.flags.StringVar(&m.kind, "print-manifest", "", "print all that runs this command line in a cluster, as a `kind`: job, cronjob or helm-hook")
	m.flags.StringVar(&m.spec.Image, "image", "", "the manifest's `image`, whose entrypoint is this program")
	m.flags.StringVar(&m.spec.Registry.Address, "registry", "", "the private registry that holds a copy of the image, by `address`")
	m.flags.StringVar(&m.layout, "layout", "", "the registry's `layout`: replace (default), keep-host or rancher")
	m.flags.Var(&listValue[string]{into: &m.spec.PullSecrets}, "pull-secret", "Secrets in the Job's namespace to pull the image with")
	m.flags.StringVar(&m.schedule, "schedule", "", "the CronJob's `schedule`, as in '0 3 * * *'")
	m.flags.StringVar(&m.spec.Name, "job-name", "", "the Job's `name` (default: the program's)")
	m.flags.StringVar(&m.spec.Namespace, "job-namespace", "", "the `namespace` to run in (default: the first to clean, or else \"default\")")
	m.flags.Lookup("print-manifest").Annotations = map[string][]string{choices: manifestKinds}
	pod := flag.NewFlagSet("pod", flag.ContinueOnError)
	PodFlags(pod, &m.spec)
	m.flags.AddGoFlagSet(pod)
	common.AddFlagSet(m.flags)
}

func (m *manifestFlags) gave(name string) bool { return m.flags.Changed(name) }

// requested reports whether any of the flags was given, so that nothing must run.
func (m *manifestFlags) requested() (given bool) {
	m.flags.VisitAll(func(f *pflag.Flag) { given = given || f.Changed })
	return given
}

// print writes all that runs the command line in a cluster.
func (m *manifestFlags) print(out io.Writer, p Program, path []string, common *commonFlags, permissions cleanup.Permissions) error {
	if err := m.validate(common); err != nil {
		return err
	}
	spec := m.spec
	spec.Name, spec.Permissions = cmp.Or(spec.Name, p.objectName()), permissions
	spec.Registry.Layout, spec.Deadline = registry.Layout(m.layout), common.timeout.Duration+startAllowance
	if len(common.namespaces) > 0 && !common.allNamespaces {
		spec.Namespace = cmp.Or(spec.Namespace, common.namespaces[0])
	}
	spec.Namespace = cmp.Or(spec.Namespace, "default")
	spec.Args = slices.Clone(path)
	for _, given := range common.given {
		// The Pod has its own credentials, files and secrets.
		if given.own || (!m.gave(given.name) && !slices.Contains([]string{"kubeconfig", "context", "filename", "webhook-secret"}, given.name)) {
			spec.Args = append(spec.Args, given.arg())
		}
	}
	if p.Input.Reduce != nil {
		common.files = p.Input.Reduce()
	}
	carry(&spec, common.files)
	common.notices.addSecret(&spec)

	build := spec.Job
	switch m.kind {
	case "cronjob":
		build = func() ([]cleanup.Object, error) { return spec.CronJob(m.schedule) }
	case "helm-hook":
		timeout := common.timeout.Duration
		if longest := job.HookDeadline - hookStartAllowance; timeout > longest && !common.gave("timeout") {
			timeout = longest
			spec.Args = append(spec.Args, setting{name: "timeout", value: durationValue{&timeout}.String()}.arg())
		}
		spec.Deadline = max(job.HookDeadline, timeout+hookStartAllowance)
		build = spec.HelmHook
	}
	objects, err := build()
	if err != nil {
		return err
	}
	documents, err := job.YAML(objects)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, documents)
	return err
}

func (m *manifestFlags) validate(common *commonFlags) error {
	switch {
	case m.kind == "":
		i := slices.IndexFunc(common.given, func(s setting) bool { return m.gave(s.name) })
		return Usagef("--%s and the manifest's other flags go with --print-manifest", common.given[i].name)
	case !slices.Contains(manifestKinds, m.kind):
		return Usagef("--print-manifest %q: use job, cronjob or helm-hook", m.kind)
	case common.printRBAC:
		return Usagef("give --print-rbac or --print-manifest, not both: the manifest has the roles")
	case m.spec.Image == "":
		return Usagef("--print-manifest needs --image")
	case m.layout != "" && m.spec.Registry.Address == "":
		return Usagef("--layout needs --registry")
	case m.kind == "cronjob" && m.schedule == "":
		return Usagef("--print-manifest cronjob needs --schedule")
	case m.kind != "cronjob" && m.schedule != "":
		return Usagef("--schedule goes with --print-manifest cronjob")
	}
	return nil
}

// finishJob lets a program that a [job.Launcher] started remove its Job's objects, and returns
// the exit code to end with.
func finishJob(ctx context.Context, streams Streams, code int) int {
	if code == exitFailure && ctx.Err() != nil && job.WillRetry(ctx, nil) {
		return exitInterrupted
	}
	return max(code, exit(streams, "kubesweep", job.Finish(ctx, nil, code == exitOK)))
}
