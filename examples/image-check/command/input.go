package command

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

func (c *checker) readInput(call cli.Invocation) error {
	if len(c.files) == 0 {
		return errors.New("say what to check: -f FILE, or -f - for standard input")
	}
	if c.useCluster && len(c.platforms) > 0 {
		return errors.New("give --cluster or --platform, not both")
	}
	if err := c.private.Validate(); err != nil {
		return err
	}
	for _, platform := range c.platforms {
		system, architecture, _ := strings.Cut(platform, "/")
		if system == "" || architecture == "" || strings.Contains(architecture, "/") {
			return fmt.Errorf("--platform %q: use OS/ARCH, as in linux/arm64", platform)
		}
		info := corev1.NodeSystemInfo{OperatingSystem: system, Architecture: architecture}
		c.nodes = append(c.nodes, corev1.Node{Status: corev1.NodeStatus{NodeInfo: info}})
	}
	if c.dockerConfig != "" {
		secret, err := registry.ReadDockerConfig(c.dockerConfig)
		if err != nil {
			return err
		}
		c.logins = append(c.logins, secret)
		if c.prober.NodeLogins, err = registry.NewKeyring(secret); err != nil {
			return err
		}
	}
	return readFiles(c.files, call.In, func(name string, input io.Reader) error {
		var seen bytes.Buffer
		if err := c.manifest.Read(io.TeeReader(input, &seen)); err != nil {
			return err
		}
		manifest, err := new(scan).read(call, name, &seen)
		if err == nil {
			c.uses = append(c.uses, manifest.Uses...)
			c.skipped += len(manifest.Warnings)
		}
		return err
	})
}

func declareFiles(flags *flag.FlagSet, into *[]string, usage string) {
	files := cli.List(into)
	flags.Var(files, "filename", "or -f: "+usage)
	flags.Var(files, "f", "")
}

// readFiles opens each file in turn. The name - stands for standard input.
func readFiles(names []string, stdin io.Reader, read func(name string, input io.Reader) error) error {
	for _, name := range names {
		input := io.NopCloser(stdin)
		if name == "-" {
			name = "standard input"
		} else {
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			input = file
		}
		if err := errors.Join(read(name, input), input.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (c *checker) readCluster(ctx context.Context, call cli.Invocation) error {
	config, err := call.Config(ctx)
	if err != nil {
		return err
	}
	if c.cluster, err = corev1client.NewForConfig(config); err != nil {
		return err
	}
	nodes, err := c.cluster.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	c.nodes = nodes.Items
	return nil
}
