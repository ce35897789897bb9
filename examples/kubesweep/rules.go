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

var rulesInput = cli.Input{Usage: "the rules", Many: true}

// ruleNames is the value of --rule. Without it, all rules apply.
type ruleNames []string

func (names *ruleNames) declare(flags *flag.FlagSet) {
	flags.Var(cli.List((*[]string)(names)), "rule", "only the rule of this `name`; repeats")
}

// parse makes one set of rules of the files. To follow changes, call it with what rulesInput.Read gives.
func (names *ruleNames) parse(files []cli.File) (*rules.File, error) {
	parsed, errs := make([]*rules.File, len(files)), make([]error, len(files))
	for i, file := range files {
		parsed[i], errs[i] = rules.Parse(file.Name, bytes.NewReader(file.Content))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, asUsage(err)
	}
	all, err := rules.Join(parsed...)
	if err == nil && len(*names) > 0 {
		all, err = all.Only(*names...)
	}
	return all, asUsage(err)
}

// asUsage gives a mistake in the input its exit code.
func asUsage(err error) error {
	if errors.Is(err, cleanup.ErrInvalid) {
		return cli.Usagef("%w", err)
	}
	return err
}

func runRules() cli.Program {
	return carryOut(cli.Program{
		Name: "kubesweep run", Summary: "Carries out a rules file.",
		Examples: []string{
			"-f rules.yaml -A --dry-run --tree # See what would be deleted, and what with it",
			"-f rules.yaml -n shop --backup backups --max-deletions 100 # Delete, and keep a way back",
			"-f rules.yaml -A --print-manifest cronjob --schedule @hourly --image corp.example/kubesweep:v1 # Print a CronJob that does it",
		},
	}, (*rules.File).Check)
}

func serveRules() cli.Program {
	return carryOut(cli.Program{
		Name: "kubesweep serve", Summary: "Carries out a rules file continuously, and serves metrics.", Serve: true,
		Examples: []string{
			"-f rules.yaml -A --listen :8080 --max-deletions 500 # Delete each object when it is due, up to 500 an hour",
			"-f rules.yaml -A --print-manifest deployment --image corp.example/kubesweep:v1 # Print a Deployment that does it",
		},
	}, (*rules.File).CheckServed)
}

func carryOut(program cli.Program, check func(*rules.File, context.Context, *cleanup.Cluster) error) cli.Program {
	var file *rules.File
	var names ruleNames
	program.Input, program.Flags = rulesInput, names.declare
	program.Build = func(options cli.Options) (_ cleanup.Task, err error) {
		if file, err = names.parse(options.Files); err != nil {
			return nil, err
		}
		return file.Group(options.Scope), nil
	}
	program.Check = func(ctx context.Context, _ *rest.Config, cluster *cleanup.Cluster) error {
		return check(file, ctx, cluster)
	}
	return program
}

func validateRules() cli.Tool {
	var online bool
	var names ruleNames
	return cli.Tool{
		Name: "kubesweep validate", Summary: "Checks a rules file.", Input: rulesInput,
		Examples: []string{
			"-f rules.yaml # Check without a cluster",
			"-f rules.yaml --cluster # Check custom resources too",
		},
		Flags: func(flags *flag.FlagSet) {
			names.declare(flags)
			flags.BoolVar(&online, "cluster", false, "check against the cluster's schemas, which cover custom resources too")
		},
		Do: func(ctx context.Context, call cli.Invocation) error {
			file, err := names.parse(call.Files)
			if err != nil {
				return err
			}
			var custom []cleanup.Resource
			result := "The rules are valid for this cluster."
			if online {
				_, err = checkRules(ctx, call, file)
			} else if custom, err = file.CheckBuiltIn(); len(custom) > 0 {
				result = fmt.Sprintf("The rules are well formed. Add --cluster to check what is not built in: %q", custom)
			} else {
				result = "The rules are valid."
			}
			if err == nil {
				_, err = fmt.Fprintln(call.Out, result)
			}
			return asUsage(err)
		},
	}
}

func checkRules(ctx context.Context, call cli.Invocation, file *rules.File) (*cleanup.Cluster, error) {
	cluster, err := call.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	return cluster, asUsage(file.Check(ctx, cluster))
}

func explainRules() cli.Tool {
	var names ruleNames
	return cli.Tool{
		Name: "kubesweep explain", Summary: "Says what each rule makes of one object, and why. Writes nothing.",
		Examples: []string{
			"-f rules.yaml configmap/scratch -n shop # Why does it stay?",
			"-f rules.yaml namespace/pr-41 --now 2030-01-15 # Would it be deleted by then?",
		},
		Arguments: "RESOURCE/NAME", Input: rulesInput, Takes: cli.ScopeFlags | cli.NowFlag, Flags: names.declare,
		Do: func(ctx context.Context, call cli.Invocation) error { return explain(ctx, call, &names) },
	}
}

func explain(ctx context.Context, call cli.Invocation, names *ruleNames) error {
	resource, name, _ := strings.Cut(strings.Join(call.Args, "/"), "/") // kubectl also takes RESOURCE NAME
	if name == "" || strings.Contains(name, "/") || len(call.Namespaces) > 1 {
		return cli.Usagef("name one object, as in: configmap/scratch -n team-a")
	}
	file, err := names.parse(call.Files)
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
	group := file.Group(scope)
	for i := range group.Rules {
		group.Rules[i].Pipeline.Clock = call.Clock
	}
	explanations, err := group.Explain(ctx, cluster, cleanup.Resource(resource), namespace, name)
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
