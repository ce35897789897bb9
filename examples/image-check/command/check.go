package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

type checker struct {
	naming
	files, platforms, ignoredKinds []string
	dockerConfig                   string
	useCluster, noOrigin, strict   bool

	manifest probe.Manifest
	uses     []registry.ImageUse
	skipped  int // places with no valid image name
	prober   probe.Prober
	logins   []corev1.Secret
	cluster  corev1client.CoreV1Interface
	nodes    []corev1.Node
}

func (c *checker) declare(flags *flag.FlagSet) {
	declareFiles(flags, &c.files, "the manifests to check, in YAML or JSON; - is standard input")
	c.naming.declare(flags)
	flags.BoolVar(&c.noOrigin, "disable-default-registry-endpoint", false, "the nodes ask only the mirrors of a registry that has any")
	flags.StringVar(&c.dockerConfig, "docker-config", "", "a Docker config `file` with logins beyond the Pods' pull secrets")
	flags.Var(cli.List(&c.platforms), "platform", "the nodes' platforms, such as linux/arm64 (default: amd64 and arm64, where the image has them)")
	flags.BoolVar(&c.useCluster, "cluster", false, "read nodes and pull secrets from the cluster; --kubeconfig and --context choose it")
	flags.StringVar(&c.manifest.Namespace, "namespace", "default", "or -n: the `namespace` of objects that name none")
	flags.StringVar(&c.manifest.Namespace, "n", "default", "")
	flags.BoolVar(&c.strict, "strict", false, "exit 1 also if an answer is unknown, or a custom resource could not be checked")
	flags.Var(cli.List(&c.ignoredKinds), "ignore-kind", "kinds of custom resource that are known to make no Pods, such as ServiceMonitor")
}

func (c *checker) check(ctx context.Context, call cli.Invocation) (err error) {
	if c.prober.Mirrors, err = c.mirrors(call); err != nil {
		return err
	}
	c.prober.Mirrors.DisableDefaultEndpoint = c.noOrigin
	if err := c.readInput(call); err != nil {
		return cli.Usagef("%w", err)
	}
	if c.useCluster {
		if err := c.readCluster(ctx, call); err != nil {
			return err
		}
	}

	counts := map[registry.Answer]int{}
	report := func(object string, findings []registry.Finding) {
		var warnings []string
		for _, finding := range findings {
			counts[finding.Answer]++
			subject := strings.TrimSuffix(object+", "+finding.Container, ", ")
			fmt.Fprintf(call.Out, "%-8s%s\n", finding.Answer, cli.Escape(subject+": "+finding.Reason))
			warnings = append(warnings, finding.Warnings...)
		}
		for _, warning := range slices.Compact(slices.Sorted(slices.Values(warnings))) {
			warn(call, "%s: %s", object, warning)
		}
	}
	others := c.usesByObject()
	unchecked := c.warnOfCustomResources(call, others)
	for _, workload := range c.manifest.Workloads {
		key := objectKey{workload.Kind, workload.Namespace, workload.Name}
		report(workload.String(), c.checkWorkload(ctx, call, workload, others[key]))
		delete(others, key)
	}
	for _, use := range c.uses {
		if key := c.keyOf(use); others[key] != nil {
			object := probe.Workload{Kind: key.kind, Namespace: key.namespace, Name: key.name}
			report(object.String(), c.checkWorkload(ctx, call, object, others[key]))
			delete(others, key)
		}
	}

	summary := fmt.Sprintf("%d failed, %d unknown, %d passed", counts[registry.Fails], counts[registry.Unknown], counts[registry.Passes])
	if unchecked += c.skipped; unchecked > 0 {
		summary += fmt.Sprintf(", %d not checked", unchecked)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case counts[registry.Fails] > 0 || (c.strict && counts[registry.Unknown]+unchecked > 0):
		return errors.New(summary)
	case len(counts) == 0:
		warn(call, "the input has no Pods to check")
	}
	return nil
}

// checkWorkload checks an object's Pod, if it has one, and the images that it names elsewhere.
func (c *checker) checkWorkload(ctx context.Context, call cli.Invocation, workload probe.Workload, uses []registry.ImageUse) []registry.Finding {
	fails := func(reason string) []registry.Finding {
		return []registry.Finding{{Answer: registry.Fails, Reason: reason}}
	}
	uses = outsideContainers(&workload.Pod, uses)
	if err := c.private.Apply(&workload.Pod); err != nil {
		return fails(err.Error())
	}
	secrets, err := c.manifest.PullSecrets(ctx, workload, c.cluster)
	if err != nil {
		warn(call, "%s: %v", workload, err)
	}
	keyring, err := registry.NewKeyring(slices.Concat(secrets, c.logins)...)
	if err != nil {
		return fails(err.Error())
	}
	others := c.checkUses(ctx, uses, keyring)
	if !c.useCluster || len(workload.Pod.Containers) == 0 {
		return append(c.prober.Check(ctx, &workload.Pod, c.nodes, keyring), others...)
	}
	placement := job.Place(&workload.Pod, c.nodes)
	findings := c.prober.Check(ctx, &workload.Pod, placement.Eligible, keyring)
	// A DaemonSet gains tolerations of its own, and may rightly match no node.
	if placement.Impossible() && workload.Kind != "DaemonSet" {
		findings = append(findings, fails("no node can take its Pod: "+placement.String())...)
	}
	return append(findings, others...)
}
