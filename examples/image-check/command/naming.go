package command

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/registry"
)

// naming holds the flags that say where an image is found.
type naming struct {
	private                  registry.Private
	registriesYAML           string
	hostsFolders, mirrorSets []string
}

func declareRegistry(flags *flag.FlagSet, private *registry.Private) {
	flags.StringVar(&private.Address, "registry", "", "the private registry that holds copies of the images, by `address`")
	flags.StringVar((*string)(&private.Layout), "layout", "replace", "the registry's `layout`: replace, keep-host or rancher")
}

func (n *naming) declare(flags *flag.FlagSet) {
	declareRegistry(flags, &n.private)
	flags.StringVar(&n.registriesYAML, "registries-yaml", "", "the nodes' k3s or RKE2 registries.yaml `file`")
	flags.Var(cli.List(&n.hostsFolders), "hosts-dir", "the folders in the nodes' containerd config_path, such as /etc/containerd/certs.d")
	flags.Var(cli.List(&n.mirrorSets), "mirror-sets", "files with OpenShift's ImageDigestMirrorSets, ImageTagMirrorSets or ImageContentSourcePolicies")
}

func (n *naming) resolve(_ context.Context, call cli.Invocation) error {
	if len(call.Args) != 1 {
		return cli.Usagef("give one image")
	}
	if _, err := n.mirrors(call); err != nil {
		return err
	}
	image, err := n.private.Resolve(call.Args[0])
	if err != nil {
		return cli.Usagef("%w", err)
	}
	_, err = fmt.Fprintln(call.Out, image)
	return err
}

func (n *naming) mirrors(call cli.Invocation) (mirrors registry.Mirrors, err error) {
	var source string
	switch k3s, containerd, openShift := n.registriesYAML != "", len(n.hostsFolders) > 0, len(n.mirrorSets) > 0; {
	case k3s && (containerd || openShift), containerd && openShift:
		return mirrors, cli.Usagef("a node has one source of mirrors: give --registries-yaml, --hosts-dir or --mirror-sets")
	case k3s:
		source = n.registriesYAML
		mirrors, err = parseFiles([]string{source}, func(files ...io.Reader) (registry.Mirrors, error) { return registry.ParseMirrors(files[0]) })
	case containerd:
		source = "--hosts-dir"
		mirrors, err = registry.ReadContainerdHosts(n.hostsFolders...)
	case openShift:
		source = strings.Join(n.mirrorSets, ", ")
		mirrors, err = parseFiles(n.mirrorSets, registry.ParseMirrorSets)
	}
	if err != nil {
		return mirrors, cli.Usagef("%s: %w", source, err)
	}
	for _, warning := range mirrors.Warnings {
		warn(call, "%s: %s", source, warning)
	}
	return mirrors, nil
}

func parseFiles(names []string, parse func(...io.Reader) (registry.Mirrors, error)) (registry.Mirrors, error) {
	var files []io.Reader
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return registry.Mirrors{}, err
		}
		defer file.Close() //nolint:errcheck // only read
		files = append(files, file)
	}
	return parse(files...)
}
