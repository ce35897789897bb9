package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

const longestStartDelay = 5 * time.Minute

type launcher struct {
	spec                      job.Spec
	dockerConfig              string
	patience, startDelay      time.Duration
	dryRun, detach, skipImage bool
}

func launch() cli.Command {
	l := &launcher{
		spec:     job.Spec{Name: "agent-teardown", Deadline: 15 * time.Minute},
		patience: 5 * time.Second, startDelay: 15 * time.Second,
	}
	return cli.Tool{
		Name:     "agent-teardown launch",
		Summary:  `Runs "agent-teardown run" in a Job, follows it to its end, and leaves nothing of the Job behind.`,
		Examples: []string{"--image kubesweep/agent-teardown:v1 --registry corp.example # Run it from a private registry"},
		Flags:    l.declare,
		Do:       l.launch,
	}
}

func (l *launcher) declare(flags *flag.FlagSet) {
	flags.StringVar(&l.spec.Image, "image", "", "this program's `image`; required")
	flags.StringVar(&l.spec.Registry.Address, "registry", "", "the private registry that holds a copy of the image, by `address`")
	flags.StringVar((*string)(&l.spec.Registry.Layout), "layout", "replace", "the registry's `layout`: replace, keep-host or rancher")
	flags.Var(cli.List(&l.spec.PullSecrets), "pull-secret", "Secrets in the Job's namespace to pull the image with")
	flags.StringVar(&l.dockerConfig, "docker-config", "", "a Docker config `file`; the Job gets a copy of the logins for its image")
	flags.StringVar(&l.spec.Namespace, "job-namespace", "default", "the `namespace` to run in")
	flags.Var(cli.Duration(&l.patience), "patience", "how long the Pod may stay unschedulable or unable to pull")
	flags.BoolVar(&l.skipImage, "skip-image-check", false, "do not ask the registry first, as for an image that the nodes have preloaded")
	flags.BoolVar(&l.detach, "detach", false, "return once the Job's Pod has started")
	flags.BoolVar(&l.dryRun, "dry-run", false, "only check that the Job could start")
	flags.Var(cli.Duration(&l.startDelay), "start-delay", "how long the Job waits, so that this command sees it start before the agent's tunnel closes")
	cli.PodFlags(flags, &l.spec)
}

func (l *launcher) launch(ctx context.Context, call cli.Invocation) (err error) {
	if l.spec.Image == "" {
		return cli.Usagef("--image is required")
	}
	l.spec.Args = slices.Concat(call.Path[:len(call.Path)-1], []string{"run"}) // beside "launch", in whichever binary
	if l.startDelay > longestStartDelay {
		return cli.Usagef("--start-delay must be at most %s, since it counts towards the Job's timeout", longestStartDelay)
	} else if l.startDelay > 0 {
		l.spec.Args = append(l.spec.Args, "--start-delay="+l.startDelay.String())
	}
	if l.spec.Permissions, err = recipes.RancherTeardown().Permissions(); err != nil {
		return err
	}
	if l.spec.Credentials, err = l.credentials(); err != nil {
		return cli.Usagef("--docker-config: %w", err)
	}
	if _, err := l.spec.Job(); err != nil {
		return err
	}

	launcher := job.Launcher{Patience: l.patience, Log: call.Out, Warn: func(message string) {
		fmt.Fprintln(call.Err, "agent-teardown launch: warning:", cli.Escape(message))
	}}
	if !l.skipImage {
		launcher.Prober = &probe.Prober{Timeout: 20 * time.Second}
	}
	if launcher.Config, err = call.Config(ctx); err != nil {
		return err
	}
	do, outcome := launcher.Run, "has succeeded, and is removed"
	if l.dryRun {
		do, outcome = launcher.Check, "has no known obstacle; nothing was created"
	} else if l.detach {
		do, outcome = launcher.Start, "has started, and will remove itself"
	}
	if err := do(ctx, l.spec); errors.Is(err, job.ErrContactLost) && throughRancher(launcher.Config) {
		outcome = "has started and goes on. The connection through Rancher has ended, as expected, so its result is not known"
	} else if err != nil {
		return err
	}
	fmt.Fprintf(call.Out, "Job %s/%s %s\n", l.spec.Namespace, l.spec.Name, outcome)
	return nil
}

// throughRancher recognises the address of Rancher's proxy, which reaches the cluster through the agent.
func throughRancher(config *rest.Config) bool { return strings.Contains(config.Host, "/k8s/clusters/") }

func (l *launcher) credentials() (registry.Keyring, error) {
	if l.dockerConfig == "" {
		return registry.Keyring{}, nil
	}
	secret, err := registry.ReadDockerConfig(l.dockerConfig)
	if err != nil {
		return registry.Keyring{}, err
	}
	return registry.NewKeyring(secret)
}
