// Agent launches the cleaner as a Job, from a private registry.
package main

import (
	"context"
	"flag"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/registry"

	"example.com/user/preview"
)

var namespace, address, dockerConfig string

func launch(ctx context.Context, call cli.Invocation) error {
	config, err := call.Config(ctx)
	if err != nil {
		return err
	}
	logins, err := registry.ReadDockerConfig(dockerConfig)
	if err != nil {
		return err
	}
	credentials, err := registry.NewKeyring(logins)
	if err != nil {
		return err
	}
	permissions, err := preview.Merged(cleanup.In(namespace), time.Hour).Permissions()
	if err != nil {
		return err
	}
	return job.Launcher{Config: config}.Start(ctx, job.Spec{
		Name: "cleaner", Namespace: namespace, Permissions: permissions,
		Image: "quay.io/acme/cleaner:v1", Args: []string{"-n", namespace, "--after", "1h"},
		Registry: registry.Private{Address: address}, Credentials: credentials,
	})
}

func main() {
	cli.Main(cli.Tool{Name: "agent", Do: launch, Flags: func(flags *flag.FlagSet) {
		flags.StringVar(&namespace, "namespace", "default", "the namespace to clean")
		flags.StringVar(&address, "registry", "", "the private registry")
		flags.StringVar(&dockerConfig, "docker-config", "", "the file with its login")
	}})
}
