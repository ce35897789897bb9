package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

var shared kubetest.Shared

func TestMain(m *testing.M) { shared.Main(m) }

// sweeper deletes ConfigMaps but for those named "stay", and gives their note as the reason.
// It does not pass the label selector on, which must hold all the same.
func sweeper() cli.Program {
	var age time.Duration
	resource := cleanup.ConfigMaps
	return cli.Program{
		Name: "sweeper", Summary: "Sweeps.",
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.Duration(&age), "min-age", "how old")
			flags.StringVar((*string)(&resource), "resource", string(resource), "what")
		},
		Build: func(options cli.Options) (cleanup.Task, error) {
			return cleanup.Pipeline{
				Scope: options.Scope, Selector: cleanup.Query{Resource: resource}, Deleter: cleanup.Delete{Cascade: cleanup.Background},
				Predicate: cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
					if item.Ref().Name == "stay" {
						return cleanup.Keep("is wanted")
					}
					return cleanup.Match("note: %s", item.Object().GetAnnotations()["note"])
				}),
			}, nil
		},
	}
}

func configMap(namespace, name, note string, labels ...string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(namespace, name)}
	object.Annotations, object.Labels = map[string]string{"note": note}, map[string]string{}
	for _, label := range labels {
		object.Labels[label] = "true"
	}
	return object
}

func TestBadUsageIsOneLineAndExit2(t *testing.T) {
	proxy := kubetest.NewProxy(t, shared.Env(t).Config, nil)
	for want, args := range map[string][]string{
		"say where":                         {},
		"not both":                          {"-A", "-n", "a"},
		"--namespace is empty":              {"-n", ""},
		"element of the list is empty":      {"-n", "a,"},
		"not a namespace name":              {"-n", "Prod"},
		"--selector is empty":               {"-A", "-l", " "},
		"--label-selector is empty":         {"-A", "--label-selector="},
		"--exclude-namespace is empty":      {"-A", "--exclude-namespace="},
		"--context is empty":                {"-A", "--context="},
		`context "absent" does not exist`:   {"-A", "--context=absent"},
		"--exclude-namespace needs a value": {"-A", "--exclude-namespace", "--dry-run"},
		`label selector "a in"`:             {"-A", "-l", "a in"},
		"unknown flag -nmespace":            {"-nmespace=a"},
		"unknown flag --api-key:":           {"-A", "--api-key=hunter2"},
		`unexpected argument "false"`:       {"-A", "--dry-run", "false"},
		"use client, server or none":        {"-A", "--dry-run=maybe"},
		`--min-age "15"`:                    {"-A", "--min-age", "15"},
		`--min-age "-1h"`:                   {"-A", "--min-age", "-1h"},
		"--timeout must be positive":        {"-A", "--timeout=0"},
		"use a whole number":                {"-A", "--max-deletions=ten"},
		"must not be negative":              {"-A", "--max-deletions=-1"},
		"at least 1":                        {"-A", "--workers=0"},
		"choose 1 to 1024":                  {"-A", "--workers=99999"},
		"--qps must be":                     {"-A", "--qps=NaN"},
		"use table, json, yaml or html":     {"-A", "-o", "wide"},
		"write --dry-run=client":            {"-A", "--dry-run", "client"},
		"did you mean --dry-run?":           {"-A", "--dryrun"},
		"did you mean --namespace?":         {"-namepsace", "a"},
		"-l needs a value":                  {"-l", "-nteam-a"},
		"add --dry-run":                     {"-A", "--tree"},
		"are cluster-scoped":                {"-n", "default", "--resource=nodes"},
	} {
		result := kubetest.Run(t, sweeper(), proxy.Config, args...)
		assert.Equal(t, 2, result.Code, want)
		assert.Contains(t, result.Stderr, want)
		assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
		assert.Empty(t, result.Stdout)
	}
	assert.Empty(t, proxy.Writes())
}

func TestNoClusterIsOneLine(t *testing.T) {
	listen := func() net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		return listener
	}
	closed, silent := listen(), listen()
	require.NoError(t, closed.Close())
	t.Cleanup(func() { assert.NoError(t, silent.Close()) })
	stranger := rest.AnonymousClientConfig(shared.Env(t).Config)
	stranger.BearerToken = "hunter2"

	for want, test := range map[string]struct {
		config *rest.Config
		code   int
	}{
		"no such file":                    {nil, 2},
		"connection refused":              {&rest.Config{Host: "https://" + closed.Addr().String()}, 1},
		"does not answer":                 {&rest.Config{Host: "https://" + silent.Addr().String()}, 1},
		"does not accept the credentials": {stranger, 1},
	} {
		result := kubetest.Run(t, sweeper(), test.config, "-A")
		assert.Equal(t, test.code, result.Code, want)
		assert.Contains(t, result.Stderr, want)
		assert.NotContains(t, result.Stderr, "hunter2")
		assert.Equal(t, 1, strings.Count(result.Stdout+result.Stderr, "\n"), result)
	}
}

func TestKubeconfigFromTheEnvironment(t *testing.T) {
	env := shared.Env(t)
	run := func(kubeconfig string) (int, string) {
		t.Setenv("KUBECONFIG", kubeconfig)
		t.Setenv("KUBERNETES_SERVICE_HOST", "")
		var output strings.Builder
		return sweeper().Run(t.Context(), []string{"-n", "absent"}, cli.Streams{Out: &output, Err: &output}), output.String()
	}
	absent := filepath.Join(t.TempDir(), "absent")

	code, output := run(absent + string(os.PathListSeparator) + env.Kubeconfig)
	assert.Equal(t, 0, code)
	assert.Equal(t, "sweeper: warning: namespace \"absent\" does not exist\nno objects found\n", output)

	code, output = run(absent)
	assert.Equal(t, 2, code)
	assert.Contains(t, output, "no kubeconfig")
}

func TestTheTableIsAlignedAndEscaped(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Create(t, configMap(ns, "a", "\x1b[2J\n\tfake\u009b\u202e"), configMap(ns, "marked", "é", cleanup.KeepMark), configMap(ns, "stay", ""))

	plan := kubetest.Run(t, sweeper(), env.Config, "-namespace", ns, "-dry-run", "-ojson")
	assert.Equal(t, "note: \x1b[2J\n\tfake\u009b\u202e", plan.Entries(t)[0].Reason)
	assert.False(t, strings.ContainsAny(plan.Stdout, "\x1b\u009b\u202e"))

	result := kubetest.Run(t, sweeper(), env.Config, "-n", ns, "-v")
	assert.Equal(t, 0, result.Code)
	assert.Equal(t, strings.ReplaceAll(`OUTCOME    KIND       NAMESPACE   NAME    REASON
deleted    ConfigMap  test-xxxxx  a       note: \x1b[2J\n\tfake\u009b\u202e
protected  ConfigMap  test-xxxxx  marked  note: é; has the keep mark kubesweep.io/keep
1 deleted, 1 protected, 1 kept
`, "test-xxxxx", ns), result.Stdout)
	assert.Contains(t, result.Stderr, "kept ConfigMap "+ns+"/stay: is wanted\n")
	assert.NotContains(t, result.Stderr, "\x1b")

	assert.Equal(t, 1, kubetest.Run(t, sweeper(), env.Config, "-n", ns, "--strict").Code)
}

func TestYAMLEscapesWhatTheTableDoesAndReadsBack(t *testing.T) {
	texts := []string{"plain \u202e", "two\nlines\u200b\n", "it's \\0 \U000e0001", "\x1b[2J\u009b\u2028", "yes", "1:30", "é"}
	tool := cli.Tool{Name: "tool", Takes: cli.OutputFlag, Do: func(_ context.Context, call cli.Invocation) error { return call.Encode(texts) }}

	printed := kubetest.Run(t, tool, nil, "-o", "yaml").Stdout

	for line := range strings.SplitSeq(printed, "\n") {
		assert.Equal(t, -1, strings.IndexFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", line)
	}
	var read []string
	require.NoError(t, yaml.Unmarshal([]byte(printed), &read))
	assert.Equal(t, texts, read)
}

func TestTree(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	objects := map[string]client.Object{"root": configMap(ns, "root", "old")}
	env.Create(t, objects["root"])
	for _, edge := range [][2]string{{"root", "a"}, {"a", "deep"}, {"root", "b"}} {
		secret := &corev1.Secret{ObjectMeta: kubetest.Meta(ns, edge[1])}
		env.Own(t, objects[edge[0]], secret)
		env.Create(t, secret)
		objects[edge[1]] = secret
	}

	result := env.RunWithPrintedRBAC(t, sweeper(), "-n", ns, "--dry-run", "--tree")
	assert.Equal(t, strings.ReplaceAll(`OUTCOME  KIND          NAMESPACE   NAME  REASON
planned  ConfigMap     test-xxxxx  root  note: old
         ├─ Secret     test-xxxxx  a     goes with ConfigMap root
         │  └─ Secret  test-xxxxx  deep  goes with Secret a
         └─ Secret     test-xxxxx  b     goes with ConfigMap root
1 planned; 3 more would go with them (dry run: nothing was changed)
`, "test-xxxxx", ns), result.Stdout, result.Stderr)

	env.Patch(t, objects["deep"], `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
	assert.Regexp(t, `protected +ConfigMap .* root .*its cascade would take Secret \S+/deep`, env.RunWithPrintedRBAC(t, sweeper(), "-n", ns, "--guard-cascade").Stdout)
}

func TestNarrowingFlagsAllHold(t *testing.T) {
	env := shared.Env(t)
	one, two, excluded := env.Namespace(t), env.Namespace(t), env.Namespace(t)
	env.Create(t, configMap(one, "both", "", "a", "b"), configMap(two, "also", "", "a", "b"), configMap(two, "half", "", "b"), configMap(excluded, "out", "", "a", "b"))

	result := kubetest.Run(t, sweeper(), env.Config, "-n", one+", "+two, "-n", excluded, "--exclude-namespace", excluded, "-l", "a", "-label-selector", "b", "-o", "json")
	assert.Equal(t, map[string]cleanup.Outcome{"both": cleanup.Deleted, "also": cleanup.Deleted}, kubetest.Outcomes(result.Entries(t)))
}

func TestWhatWritesNothing(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	victim := configMap(ns, "victim", "")
	env.Create(t, victim)
	reporter := sweeper()
	reporter.Confirm = cli.Switch{Flag: "delete", Usage: "really"}
	proxy := kubetest.NewProxy(t, env.Config, nil)

	assert.Equal(t, 0, kubetest.Run(t, sweeper(), proxy.Config, "-n", ns, "--dry-run=client").Code)
	assert.Equal(t, 0, kubetest.Run(t, reporter, proxy.Config, "-n", ns).Code)
	assert.Equal(t, 0, kubetest.Run(t, reporter, proxy.Config, "-n", ns, "--delete", "--dry-run").Code)
	refusal := kubetest.Run(t, sweeper(), proxy.Config, "-n", ns, "--max-deletions", "0")
	assert.Equal(t, 2, refusal.Code)
	assert.Equal(t, "sweeper: refused: 1 object would be deleted or changed, and the limit is 0\n", refusal.Stderr)
	assert.Empty(t, proxy.Writes())

	assert.Contains(t, kubetest.Run(t, sweeper(), proxy.Config, "-n", ns, "--dry-run=server").Stdout, "the server would accept it")
	env.AssertKept(t, victim)
	assert.Equal(t, []string{"list"}, kubetest.PrintedRBAC(t, reporter, "-n", ns).Namespaces[ns][0].Verbs)
	assert.Equal(t, 0, env.RunWithPrintedRBAC(t, reporter, "-n", ns, "--delete").Code)
	env.AssertGone(t, victim)
}

func TestFailuresExit1AndStillGiveJSON(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	stuck := configMap(ns, "stuck", "")
	stuck.Finalizers = []string{"example.com/hold"}
	env.Create(t, stuck)

	readOnly := env.UserWith(t, kubetest.PrintedRBAC(t, sweeper(), "-n", ns, "--dry-run"))
	result := kubetest.Run(t, sweeper(), readOnly, "-n", ns, "-o", "json")
	var report struct {
		Counts map[string]int
		Errors []string
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, map[string]int{"failed": 1}, report.Counts)
	assert.Contains(t, report.Errors[0], `cannot delete resource "configmaps"`)

	missing := []string{"-n", ns, "--resource", "gadgets.example.com"}
	assert.Equal(t, 1, kubetest.Run(t, sweeper(), env.Config, missing...).Code)
	assert.Equal(t, 0, kubetest.Run(t, sweeper(), env.Config, slices.Concat(missing, []string{"--ignore-missing"})...).Code)

	assert.Equal(t, 0, kubetest.Run(t, sweeper(), env.Config, "-n", ns).Code, "terminating is no failure without a wait")
	result = kubetest.Run(t, sweeper(), env.Config, "-n", ns, "--wait", "--timeout", "4s")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "the wait ran out")
}

func TestAnInterruptedRunPrintsTheReportSoFar(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	kept := configMap(ns, "b", "")
	env.Create(t, configMap(ns, "a", ""), kept)
	ctx, interrupt := context.WithCancel(t.Context())
	proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() {
			interrupt()
		}
		forward.ServeHTTP(w, r)
	})
	var stdout, stderr strings.Builder

	code := sweeper().Run(ctx, []string{"-n", ns, "--workers=1", "--kubeconfig", kubetest.Kubeconfig(t, proxy.Config)}, cli.Streams{Out: &stdout, Err: &stderr})

	assert.Equal(t, 1, code)
	assert.Contains(t, stdout.String(), "1 deleted; errors: 1\n")
	assert.Contains(t, stderr.String(), "cut short")
	env.AssertKept(t, kept)
}

func TestCommands(t *testing.T) {
	tool := cli.Tool{Name: "tools echo", Arguments: "WORD", Do: func(_ context.Context, call cli.Invocation) error {
		return cli.Usagef("got %q", call.Args)
	}}
	commands := cli.Commands{Name: "tools", Summary: "Tools.", Commands: map[string]cli.Command{"echo": tool, "sweep": sweeper()}}

	assert.Equal(t, kubetest.Result{Code: 2, Stderr: "tools echo: got [\"a\" \"-\"]\n"}, kubetest.Run(t, commands, nil, "echo", "a", "-"))
	assert.Contains(t, kubetest.Run(t, commands, nil, "swep").Stderr, `"swep" is not a command: did you mean sweep?`)
	assert.Contains(t, kubetest.Run(t, commands, nil, "--help").Stdout, "  sweep  Sweeps\n")
	assert.Contains(t, kubetest.Run(t, commands, nil, "sweep", "-h").Stdout, "--min-age duration")
}

func TestASuggestedCommandStaysTextInAShell(t *testing.T) {
	const hostile = `it's $(here) "; x`
	program := cli.Program{Name: "printf '%s\n'", Build: func(options cli.Options) (cleanup.Task, error) {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", options.Command).Output()
		assert.Contains(t, string(output), "\n--context\n"+hostile+"\n")
		return nil, errors.Join(err, errors.New("built"))
	}}
	assert.Contains(t, kubetest.Run(t, program, nil, "-A", "--context", hostile).Stderr, ": built\n")
}

func TestAProgramCannotDisarmTheCommonFlags(t *testing.T) {
	env := shared.Env(t)
	asked, other := env.Namespace(t), env.Namespace(t)
	victim, bystander := configMap(asked, "victim", ""), configMap(other, "bystander", "")
	env.Create(t, victim, bystander)

	for _, name := range []string{"dry-run", "n", "registry", "backup", "gentle", "pod-label", "version"} {
		shadowing := sweeper()
		shadowing.Flags = func(flags *flag.FlagSet) { flags.Bool(name, false, "its own") }
		assert.Contains(t, kubetest.Run(t, shadowing, env.Config, "--namespace", asked).Stderr, "declares --"+name+", which is a common flag")
		shadowing.Flags, shadowing.Confirm = nil, cli.Switch{Flag: name, Usage: "go ahead"}
		assert.Contains(t, kubetest.Run(t, shadowing, env.Config, "--namespace", asked).Stderr, "declares --"+name+", which is a common flag")
	}

	careless := sweeper()
	careless.Build = func(cli.Options) (cleanup.Task, error) {
		return sweeper().Build(cli.Options{Scope: cleanup.In(asked, other)})
	}
	assert.Equal(t, 0, kubetest.Run(t, careless, env.Config, "-n", asked).Code)
	env.AssertGone(t, victim)
	env.AssertKept(t, bystander)
}

func TestDoubtfulObjectsAreSummedUp(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Create(t, configMap(ns, "one", "Pod a"), configMap(ns, "two", "Pod a"), configMap(ns, "litter", ""))
	program := sweeper()
	program.Build = func(options cli.Options) (cleanup.Task, error) {
		return cleanup.Pipeline{
			Scope: options.Scope, Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Deleter: cleanup.Delete{Cascade: cleanup.Background},
			Predicate: cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
				if reader := item.Object().GetAnnotations()["note"]; reader != "" {
					return cleanup.Doubt(reader, "may be read")
				}
				return cleanup.Match("left behind").WithGrade(cleanup.Proven)
			}),
		}, nil
	}

	assert.Equal(t, kubetest.Result{Stdout: `OUTCOME  GRADE   KIND       NAMESPACE   NAME    REASON
deleted  proven  ConfigMap  ` + ns + `  litter  left behind

NAMESPACE   DOUBTFUL  MAY BE READ BY
` + ns + `  2         Pod a
Doubtful objects are kept. --show-doubtful lists them.

1 deleted, 2 kept: 2 doubtful
`}, kubetest.Run(t, program, env.Config, "-n", ns, "--strict"))
	assert.Regexp(t, `kept +doubtful +ConfigMap +\S+ +two +may be read`, kubetest.Run(t, program, env.Config, "-n", ns, "--show-doubtful").Stdout)
	assert.Equal(t, cleanup.Doubtful, kubetest.Run(t, program, env.Config, "-n", ns, "-o", "json").Entries(t)[1].Grade)
}
