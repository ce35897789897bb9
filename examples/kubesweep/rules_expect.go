package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/rules/rulestest"
)

var objectsInput = cli.Input{Many: true, MaxBytes: 64 << 20}

type rulesTest struct {
	names   ruleNames
	paths   []string
	verbose bool
}

func testRules() cli.Tool {
	var test rulesTest
	return cli.Tool{
		Name: "kubesweep test", Summary: "Plans rules over objects in files, and checks each one's " + rulestest.ExpectKey + ". Needs no cluster.",
		Examples: []string{"-f rules.yaml --objects objects.yaml --now 2030-01-15 # Check a dump from kubectl get -o yaml, as at that date"},
		Input:    rulesInput, Takes: cli.ScopeFlags | cli.NowFlag, Flags: test.declare, Do: test.run,
	}
}

func (t *rulesTest) declare(flags *flag.FlagSet) {
	flags.Func("objects", "the objects: a `file`, a folder, or - for standard input; repeats", func(path string) error {
		t.paths = append(t.paths, path)
		return nil
	})
	t.names.declare(flags)
	flags.BoolVar(&t.verbose, "v", false, "list every object, with its reasons")
}

func (t *rulesTest) run(ctx context.Context, call cli.Invocation) error {
	if len(t.paths) == 0 {
		return cli.Usagef("give the objects: --objects FILE")
	}
	file, err := t.names.parse(call.Files)
	if err != nil {
		return err
	}
	files, err := objectsInput.Read(ctx, "--objects", t.paths, call.In)
	if err != nil {
		return err
	}
	var objects rulestest.Objects
	for _, file := range files {
		if err := objects.Add(file.Name, file.Content); err != nil {
			return asUsage(err)
		}
	}
	scope := cleanup.WholeCluster().Except(call.Excluded...)
	if len(call.Namespaces) > 0 {
		scope, objects.Namespace = call.Scope, call.Namespaces[0]
	}
	now := time.Now()
	if call.Clock != nil {
		now = call.Clock.Now()
	}
	results, warnings, err := objects.Plan(ctx, file, scope, now)
	for _, warning := range warnings {
		fmt.Fprintln(call.Err, "warning:", warning)
	}
	if err != nil {
		return asUsage(err)
	}
	return t.print(call, results)
}

func (t *rulesTest) print(call cli.Invocation, results []rulestest.Result) error {
	var expected, missed int
	for _, result := range results {
		mark := ""
		if result.Expected != "" {
			mark, expected = "ok", expected+1
		}
		if result.Missed() {
			mark, missed = "FAIL", missed+1
		}
		if mark != "" || result.Outcome != cleanup.Kept || t.verbose {
			fmt.Fprintf(call.Out, "%-5s %s\n", mark, result)
		}
	}
	switch {
	case expected == 0:
		return fmt.Errorf("nothing was tested: no object has the annotation %s", rulestest.ExpectKey)
	case missed > 0:
		return fmt.Errorf("%d of %d expectations missed", missed, expected)
	}
	_, err := fmt.Fprintf(call.Out, "%d of %[1]d expectations met.\n", expected)
	return err
}
