package cli

import (
	"cmp"
	"context"
	"flag"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"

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

// manifestKinds are the workloads that can run a program.
func (p Program) manifestKinds() (kinds []string, inWords string) {
	if p.Serve {
		return []string{"deployment"}, "deployment"
	}
	return []string{"job", "cronjob", "helm-hook"}, "job, cronjob or helm-hook"
}

// manifestFlags are --print-manifest and the flags that go with it.
type manifestFlags struct {
	kind, schedule, layout string
	spec                   job.Spec
	flags                  *pflag.FlagSet
}

func (m *manifestFlags) declare(common *pflag.FlagSet, p Program) {
	kinds, inWords := p.manifestKinds()
	m.flags = newFlagSet()
	m.flags.StringVar(&m.kind, "print-manifest", "", "print all that runs this command line in a cluster, as a `kind`: "+inWords)
	m.flags.StringVar(&m.spec.Image, "image", "", "the manifest's `image`, whose entrypoint is this program")
	m.flags.StringVar(&m.spec.Registry.Address, "registry", "", "the private registry that holds a copy of the image, by `address`")
	m.flags.StringVar(&m.layout, "layout", "", "the registry's `layout`: replace (default), keep-host or rancher")
	m.flags.Var(&listValue[string]{into: &m.spec.PullSecrets}, "pull-secret", "Secrets in the Job's namespace to pull the image with")
	m.flags.StringVar(&m.schedule, "schedule", "", "the CronJob's `schedule`, as in '0 3 * * *'")
	m.flags.StringVar(&m.spec.Name, "job-name", "", "the Job's `name` (default: the program's)")
	m.flags.StringVar(&m.spec.Namespace, "job-namespace", "", "the `namespace` to run in (default: the first to clean, or else \"default\")")
	m.flags.StringVar(&m.spec.ServiceAccount, "service-account", "", "run as the existing ServiceAccount of this `name`, and print no account and no roles")
	m.flags.Lookup("print-manifest").Annotations, m.flags.Lookup("schedule").Hidden = map[string][]string{choices: kinds}, p.Serve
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
func (m *manifestFlags) print(out io.Writer, p Program, path []string, common *commonFlags, task cleanup.Task) error {
	if err := m.validate(common, p); err != nil {
		return err
	}
	spec := m.spec
	spec.Name = cmp.Or(spec.Name, p.objectName())
	spec.Registry.Layout, spec.Deadline = registry.Layout(m.layout), common.timeout.Duration+startAllowance
	if len(common.namespaces) > 0 && !common.allNamespaces {
		spec.Namespace = cmp.Or(spec.Namespace, common.namespaces[0])
	}
	spec.Namespace = cmp.Or(spec.Namespace, "default")
	spec.Args = slices.Clone(path)
	for _, given := range common.given {
		// The Pod has its own credentials, files and secrets.
		if given.own || (!m.gave(given.name) && !given.connects() && !slices.Contains([]string{"filename", "webhook-secret", "pushgateway-secret"}, given.name)) {
			spec.Args = append(spec.Args, given.arg())
		}
	}
	if p.Input.Reduce != nil {
		common.files = p.Input.Reduce()
	}
	carry(&spec, common.files)
	common.notices.address.addSecret(&spec)
	common.push.address.addSecret(&spec)
	if len(common.contexts) == 1 && (common.gave("notify") || common.gave("push-metrics")) {
		common.imply(&spec, "cluster-name", common.contexts[0])
	}
	var server job.Server
	var err error
	if p.Serve {
		if server, err = common.serverIn(&spec); err != nil {
			return err
		}
	}
	if spec.Permissions, err = p.permissions(common, task); err != nil {
		return err
	}

	build := spec.Job
	switch m.kind {
	case "deployment":
		build = func() ([]cleanup.Object, error) { return spec.Deployment(server) }
	case "cronjob":
		if common.gave("push-metrics") {
			common.imply(&spec, "push-period", durationValue{new(longestGap(m.schedule))}.String())
		}
		build = func() ([]cleanup.Object, error) { return spec.CronJob(m.schedule) }
	case "helm-hook":
		timeout := common.timeout.Duration
		if longest := job.HookDeadline - hookStartAllowance; timeout > longest && !common.gave("timeout") {
			timeout = longest
			common.imply(&spec, "timeout", durationValue{&timeout}.String())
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

// imply gives the Pod a flag that the command line has left out.
func (f *commonFlags) imply(spec *job.Spec, name, value string) {
	if !f.gave(name) {
		spec.Args = append(spec.Args, setting{name: name, value: value}.arg())
	}
}

// serverIn adds what a Deployment needs: a port for its probes, and a Lease, since Pods overlap in a rollout.
func (f *commonFlags) serverIn(spec *job.Spec) (server job.Server, _ error) {
	serving := &f.serving
	listen := cmp.Or(serving.listen, ":8080")
	host, port, _ := net.SplitHostPort(listen) // it was validated
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || !slices.Contains([]string{"", "0.0.0.0", "::"}, host) {
		return server, Usagef("--listen %q: the kubelet's probes must reach it, so give only a port, as in :8080", listen)
	}
	f.imply(spec, "listen", listen)
	server.Port = int32(number)
	if serving.elect = serving.elect || !f.gave("leader-elect"); serving.elect {
		if !f.gave("leader-elect-name") {
			serving.leaseName = spec.Name
		}
		serving.leaseNamespace = cmp.Or(serving.leaseNamespace, spec.Namespace)
		server.Lease = types.NamespacedName{Namespace: serving.leaseNamespace, Name: serving.leaseName}
		f.imply(spec, "leader-elect", "true")
		f.imply(spec, "leader-elect-name", serving.leaseName)
		f.imply(spec, "leader-elect-namespace", serving.leaseNamespace)
	}
	return server, nil
}

// longestGap is the most time between two runs of a schedule. It is zero for one that the CronJob refuses.
func longestGap(schedule string) (longest time.Duration) {
	const runs = 11_000 // more than a week's minutes
	if strings.Contains(schedule, "TZ") {
		return 0
	}
	parsed, err := cron.ParseStandard(strings.TrimSpace(schedule))
	if err != nil {
		return 0
	}
	last := parsed.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC))
	for i := 0; i < runs && last.Year() < 2030; i++ {
		next := parsed.Next(last)
		longest, last = max(longest, next.Sub(last)), next
		if next.IsZero() {
			break
		}
	}
	return longest
}

func (m *manifestFlags) validate(common *commonFlags, p Program) error {
	switch kinds, inWords := p.manifestKinds(); {
	case m.kind == "":
		i := slices.IndexFunc(common.given, func(s setting) bool { return m.gave(s.name) })
		return Usagef("--%s and the manifest's other flags go with --print-manifest", common.given[i].name)
	case p.Serve && m.kind != "deployment":
		return Usagef("--print-manifest %q: this command keeps running, so use deployment", m.kind)
	case !p.Serve && m.kind == "deployment":
		return Usagef("--print-manifest deployment: this command runs once, so use %s", inWords)
	case !slices.Contains(kinds, m.kind):
		return Usagef("--print-manifest %q: use %s", m.kind, inWords)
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
