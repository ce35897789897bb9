package cli_test

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAsHasOnlyThatUsersRights(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	object, tenant := configMap(ns, "old", ""), "https://issuer.example/users#"+ns
	env.Create(t, object)

	denied := kubetest.Run(t, sweeper(), env.Config, "-n", ns, "--as", tenant)
	assert.Equal(t, 1, denied.Code)
	env.AssertKept(t, object)

	env.Grant(t, tenant, kubetest.PrintedRBAC(t, sweeper(), "-n", ns))
	assert.Zero(t, kubetest.Run(t, sweeper(), env.Config, "-n", ns, "--as", tenant).Code)
	env.AssertGone(t, object)
	assert.Zero(t, kubetest.Run(t, sweeper(), env.Config, "-n", ns, "--as", "nobody", "--as-group", "system:masters").Code)
}

func TestHintsReachTheSameServerWithoutItsCredentials(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Create(t, configMap(ns, "old", ""))
	proxy := kubetest.NewProxy(t, env.Config, func(_ kubetest.Request, w http.ResponseWriter, request *http.Request, forward http.Handler) {
		request.URL.Path = strings.TrimPrefix(request.URL.Path, "/clusters/c-1")
		forward.ServeHTTP(w, request)
	})
	server := proxy.Config.Host + "/clusters/c-1"
	args := []string{"-n", ns, "--server", server, "--token", kubetest.SecretValue, "--as", "me", "--as-group", "system:masters"}

	swept := kubetest.Run(t, sweeper(), proxy.Config, append(args, "--backup", t.TempDir())...)
	require.Zero(t, swept.Code, swept.Stderr)
	assert.Regexp(t, `to undo this run: .*--server=`+server+`'? --as=me '?--as-group=system:masters`, swept.Stderr)
	assert.Contains(t, swept.Stderr, "give it the --token of this run")
	assert.NotContains(t, swept.Stderr, "--context", "the context has another server")

	suggesting := cli.Program{Name: "suggest", Build: func(options cli.Options) (cleanup.Task, error) { return nil, errors.New(options.Command) }}
	hint := kubetest.Run(t, suggesting, nil, append(args, "--proxy-url", "http://me:"+kubetest.SecretValue+"@proxy.example")...)
	assert.Regexp(t, `--server=`+server+` --as=me --as-group=system:masters --kubeconfig \S+\n`, hint.Stderr)

	manifest := kubetest.Run(t, sweeper(), nil, slices.Concat(args, []string{"--print-manifest", "job", "--image", "sweeper:v1"})...)
	require.Zero(t, manifest.Code, manifest.Stderr)
	assert.NotRegexp(t, "--server|--as", manifest.Stdout)
	assert.NotContains(t, swept.Stdout+swept.Stderr+hint.Stderr+manifest.Stdout, kubetest.SecretValue)

	assert.Contains(t, kubetest.Run(t, sweeper(), nil, append(args, "--context", "a", "--context", "b")...).Stderr, "name one cluster")
}

func TestACommandsOwnFlagHidesKubectls(t *testing.T) {
	var user string
	tool := cli.Tool{
		Name: "tool", Flags: func(flags *flag.FlagSet) { flags.StringVar(&user, "user", "", "whose") },
		Do: func(ctx context.Context, call cli.Invocation) error {
			_, err := call.Config(ctx)
			return err
		},
	}
	assert.Zero(t, kubetest.Run(t, tool, shared.Env(t).Config, "--user", "in-no-kubeconfig"))
	assert.Equal(t, "in-no-kubeconfig", user)
	assert.NotContains(t, kubetest.Run(t, tool, nil, "--help").Stdout, "--user,")
}

func TestHelpLeadsWithExamplesAndGroupsEveryCommonFlag(t *testing.T) {
	program := cli.Program{Name: "tidy", Summary: "Tidies.", Examples: []string{"-A --dry-run # Look first"}, CanWarn: true, Serve: true, Input: cli.Input{Usage: "rules"}}
	help := kubetest.Run(t, program, nil, "--help").Stdout
	assert.Contains(t, help, "Tidies.\n\nExamples:\n  # Look first\n  tidy -A --dry-run\n\nUsage:\n  tidy [flags]\n\nScope:\n  -f, ")
	assert.NotContains(t, help, "\nFlags:", "it has none of its own")

	suite := cli.Commands{
		Name: "suite", Commands: map[string]cli.Command{"a": program, "b": program, "c": program},
		Headings: []cli.Heading{{Title: "First", Commands: []string{"c", "a"}}},
	}
	assert.Contains(t, kubetest.Run(t, suite, nil, "--help").Stdout, "First:\n  c  Tidies\n  a  Tidies\n\nOther commands:\n  b  Tidies\n")
}
