package cli_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// byFile has a rule for each word in its file, which deletes the ConfigMaps that start with it.
func byFile() cli.Program {
	return cli.Program{Name: "by-file", Input: cli.Input{Usage: "the names"}, Build: func(options cli.Options) (cleanup.Task, error) {
		var group cleanup.Group
		for word := range strings.FieldsSeq(string(options.Files[0].Content)) {
			group.Rules = append(group.Rules, cleanup.Rule{Name: word, Pipeline: cleanup.Pipeline{
				Scope: options.Scope, Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: cleanup.Name(word + "*"), Deleter: cleanup.Delete{Cascade: cleanup.Background},
			}})
		}
		return group, nil
	}}
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "my names.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAGroupFromAFile(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	long := configMap(ns, "b"+strings.Repeat("x", 99), "")
	env.Create(t, configMap(ns, "a1", ""), configMap(ns, "a2", ""), long)
	args := []string{"-n" + ns, "-f", saved(t, "\xff\xfea\x00\r\x00\n\x00b\x00")}

	checked := byFile()
	checked.Check = func(context.Context, *rest.Config, *cleanup.Cluster) error {
		return errors.Join(errors.New("line 1"), errors.New("line\n2"))
	}
	assert.Equal(t, kubetest.Result{Code: 2, Stderr: "by-file: line 1\nby-file: line\\n2\n"}, kubetest.Run(t, checked, env.Config, args...))
	assert.Equal(t, 2, kubetest.Run(t, byFile(), env.Config, append(args, "--max-deletions=2")...).Code)
	assert.Equal(t, 0, kubetest.Run(t, byFile(), env.Config, append(args, "--dry-run=server")...).Code)
	env.AssertKept(t, long)

	assert.Regexp(t, `^RULE  OUTCOME  KIND       NAMESPACE   NAME  REASON\na     deleted  ConfigMap  \S+  a1    \S`, env.RunWithPrintedRBAC(t, byFile(), args...).Stdout)
	env.AssertGone(t, long)
}

func TestInput(t *testing.T) {
	file, empty := saved(t, "\uFEFFtext"), t.TempDir()
	endless, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	tool := cli.Tool{Name: "cat", Input: cli.Input{Usage: "the text", Many: true, MaxBytes: 8}, Takes: cli.OutputFlag, Do: func(_ context.Context, call cli.Invocation) error {
		return call.Encode([]string{string(call.Files[0].Content) + "\u009b😀\U000e0001"})
	}}
	for want, args := range map[string][]string{
		`- "text\x9B`:        {"-f", filepath.Dir(file), "-oyaml"},
		"give the text: -f":  {},
		"larger than 8B":     {"-f", file, "-f", file, "-f", file},
		"has no .yaml":       {"-f", empty},
		"no such file":       {"-f", file + "~"},
		"input did not end":  {"-f", "-", "--timeout=1s"},
		"give one --context": {"-f", file, "--context=a", "--context=b"},
	} {
		var output strings.Builder
		tool.Run(t.Context(), args, cli.Streams{In: endless, Out: &output, Err: &output})
		assert.Contains(t, output.String(), want)
	}
}

func TestASubcommandsManifestCarriesItsFileAndNoSecret(t *testing.T) {
	env := shared.Env(t)
	t.Setenv("KUBESWEEP_WEBHOOK_URL", "https://127.0.0.1/hunter2")
	suite := cli.Commands{Name: "suite", Commands: map[string]cli.Command{"by-file": byFile()}}
	for _, content := range []string{"a\n  b\n\n---\n\n", "a {{ b }}\r\n"} {
		ns := env.Namespace(t)
		documents := printManifest(t, suite, "by-file", "-n", ns, "-f", saved(t, content), "--print-manifest=helm-hook", "--timeout=1m",
			"--mount-claim=saved:/backup", "--notify=summary", "--webhook-secret=hook")
		for _, document := range documents {
			assert.NotRegexp(t, `hunter2|\{\{`, document)
			object := lastDocument[unstructured.Unstructured](t, []string{document})
			assert.Equal(t, "pre-delete", object.GetAnnotations()["helm.sh/hook"])
			require.NoError(t, env.Client.Create(t.Context(), &object, client.FieldValidation("Strict")))
		}
		pod := lastDocument[batchv1.Job](t, documents).Spec.Template.Spec
		program := pod.Containers[0]
		assert.Equal(t, []string{"by-file", "--namespace=" + ns, "--timeout=1m", "--notify=summary", "--filename=/etc/kubesweep/1-my-names.yaml"}, program.Args)
		assert.Equal(t, []corev1.VolumeMount{{Name: "files", MountPath: "/etc/kubesweep"}, {Name: "claim-1", MountPath: "/backup"}}, program.VolumeMounts)
		assert.Equal(t, "saved", pod.Volumes[1].PersistentVolumeClaim.ClaimName)
		assert.Equal(t, "hook", program.Env[0].ValueFrom.SecretKeyRef.Name)
		var files corev1.ConfigMap
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: pod.Volumes[0].ConfigMap.Name}, &files))
		assert.Equal(t, map[string]string{"1-my-names.yaml": content}, files.Data)
	}
}

func TestSeveralContexts(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	victim := configMap(ns, "victim", "\u009b")
	env.Create(t, victim)
	config, err := clientcmd.LoadFromFile(kubetest.Kubeconfig(t, env.Config))
	require.NoError(t, err)
	config.AuthInfos["stranger"] = &clientcmdapi.AuthInfo{Token: "wrong"}
	config.Contexts["twin"], config.Contexts["locked"] = config.Contexts["test"], &clientcmdapi.Context{Cluster: "test", AuthInfo: "stranger"}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	run := func(args ...string) (code int, output string) {
		var both strings.Builder
		return sweeper().Run(t.Context(), append(args, "-n", ns, "--kubeconfig", path, "--context=test"), cli.Streams{Out: &both, Err: &both}), both.String()
	}

	code, output := run("--context=twin", "--context=twin", "--dry-run", "-oyaml")
	var plan cleanup.Report
	require.NoError(t, yaml.Unmarshal([]byte(output), &plan))
	require.Len(t, plan.Entries, 2)
	assert.Equal(t, []any{0, "test", "twin", "note: \u009b"}, []any{code, plan.Entries[0].Cluster, plan.Entries[1].Cluster, plan.Entries[1].Reason})

	code, _ = run("--context=absent")
	assert.Equal(t, 2, code)
	env.AssertKept(t, victim)

	code, output = run("--context=locked")
	assert.Equal(t, 1, code)
	assert.Regexp(t, `(?s)^CLUSTER .*\ntest +deleted .*cluster "locked": .* does not accept`, output)
	env.AssertGone(t, victim)
}

func TestCompletion(t *testing.T) {
	suite := cli.Commands{Name: "suite", Commands: map[string]cli.Command{"sweeper": sweeper(), "by-file": byFile()}}
	for typed, want := range map[string]string{"sw": "sweeper\n", "sweeper --min": "--min-age\n", "sweeper -o y": "yaml\n", "by-file -f ": "", "absent -": ""} {
		var output strings.Builder
		suite.Run(t.Context(), strings.Split("__complete "+typed, " "), cli.Streams{Out: &output})
		assert.Equal(t, want+":0\n", output.String(), typed)
	}
}
