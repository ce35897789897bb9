package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/cleanup/rules"
)

var rulesInput = cli.Input{Usage: "the rules"}

func parseRules(options cli.Options) (*rules.File, error) {
	file, err := rules.Parse(options.Files[0].Name, bytes.NewReader(options.Files[0].Content))
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	return file, nil
}

func runRules() cli.Program {
	var file *rules.File
	return cli.Program{
		Name: "kubesweep run", Summary: "Carries out a rules file.", Input: rulesInput,
		Build: func(options cli.Options) (_ cleanup.Task, err error) {
			if file, err = parseRules(options); err != nil {
				return nil, err
			}
			return file.Group(options.Scope), nil
		},
		Check: func(ctx context.Context, _ *rest.Config, cluster *cleanup.Cluster) error {
			return file.Check(ctx, cluster)
		},
	}
}

func validateRules() cli.Tool {
	var online bool
	return cli.Tool{
		Name: "kubesweep validate", Summary: "Checks a rules file.", Input: rulesInput,
		Flags: func(flags *flag.FlagSet) {
			flags.BoolVar(&online, "cluster", false, "also check resources and fields against the cluster's schemas")
		},
		Do: func(ctx context.Context, call cli.Invocation) error {
			file, err := parseRules(call.Options)
			if err != nil {
				return err
			}
			result := "The rules are well formed. Add --cluster to check their resources and fields too."
			if online {
				if _, err := checkRules(ctx, call, file); err != nil {
					return err
				}
				result = "The rules are valid for this cluster."
			}
			_, err = fmt.Fprintln(call.Out, result)
			return err
		},
	}
}

func checkRules(ctx context.Context, call cli.Invocation, file *rules.File) (*cleanup.Cluster, error) {
	cluster, err := call.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if err = file.Check(ctx, cluster); errors.Is(err, cleanup.ErrInvalid) {
		err = cli.Usagef("%w", err)
	}
	return cluster, err
}

func explainRules() cli.Tool {
	return cli.Tool{
		Name: "kubesweep explain", Summary: "Says what each rule makes of one object, and why. Writes nothing.",
		Arguments: "RESOURCE/NAME", Input: rulesInput, Takes: cli.ScopeFlags, Do: explain,
	}
}

func explain(ctx context.Context, call cli.Invocation) error {
	resource, name, _ := strings.Cut(strings.Join(call.Args, "/"), "/") // kubectl also takes RESOURCE NAME
	if name == "" || strings.Contains(name, "/") || len(call.Namespaces) > 1 {
		return cli.Usagef("name one object, as in: configmap/scratch -n team-a")
	}
	file, err := parseRules(call.Options)
	if err != nil {
		return err
	}
	cluster, err := checkRules(ctx, call, file)
	if err != nil {
		return err
	}
	if cleanup.Resource(resource) == recipes.HelmReleases {
		if name, err = recordOf(ctx, cluster, call.Namespaces, name); err != nil {
			return err
		}
		resource = string(cleanup.Secrets)
	}
	served, err := cluster.Resolve(ctx, cleanup.Resource(resource))
	if err != nil {
		return err
	}
	scope, namespace := call.Scope, ""
	switch {
	case served.Namespaced && len(call.Namespaces) == 0:
		return cli.Usagef("give the namespace of %s: -n NAMESPACE", name)
	case served.Namespaced:
		namespace = call.Namespaces[0]
	case !call.AllNamespaces:
		scope = cleanup.WholeCluster()
	}
	explanations, err := file.Group(scope).Explain(ctx, cluster, cleanup.Resource(resource), namespace, name)
	for _, explanation := range explanations {
		fmt.Fprintf(call.Out, "rule %s: %s\n", explanation.Entry.Rule, explanation)
	}
	if err == nil && len(explanations) == 0 {
		fmt.Fprintf(call.Out, "No rule selects %s.\n", served.Resource)
	}
	return err
}

// recordOf names the Secret that stands for a Helm release.
func recordOf(ctx context.Context, cluster *cleanup.Cluster, namespaces []string, release string) (string, error) {
	if len(namespaces) == 0 {
		return "", cli.Usagef("give the namespace of %s: -n NAMESPACE", release)
	}
	named := cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if item.Ref().Name == release {
			return cleanup.Protect("is asked about") // which gives it an entry, and plans nothing
		}
		return cleanup.Keep("is another release")
	})
	found, err := recipes.Releases{}.Pipeline(cleanup.In(namespaces...), named).Plan(ctx, cluster)
	if err != nil || len(found.Entries) == 0 {
		return "", cmp.Or(err, fmt.Errorf("there is no Helm release %s in namespace %s", release, namespaces[0]))
	}
	return found.Entries[0].Name, nil
}
