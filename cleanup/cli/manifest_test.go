package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// printManifest needs no cluster. It returns the documents, of which the Job is the last.
func printManifest(t *testing.T, program cli.Command, args ...string) []string {
	result := kubetest.Run(t, program, nil, append(args, "--image", "acme/sweeper:v1")...)
	require.Zero(t, result.Code, result.Stderr)
	return strings.Split(result.Stdout, "\n---\n")
}

func lastDocument[T any](t *testing.T, documents []string) (object T) {
	require.NoError(t, yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), &object))
	return object
}

func TestAManifestRunsItsCommandLineFromAnotherNamespace(t *testing.T) {
	env := shared.Env(t)
	runsIn, cleaned := env.Namespace(t), env.Namespace(t)
	selected, unselected := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(cleaned, "selected")}, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(cleaned, "unselected")}
	selected.Labels = map[string]string{"tier": "b"}
	env.Create(t, selected, unselected)

	documents := printManifest(t, sweeper(), "-n", cleaned, "-l", "tier in (a, b)", "--timeout", "1m", "--context", "laptop",
		"--print-manifest", "cronjob", "--schedule", "0 3 * * *", "--job-namespace", runsIn, "--job-name", "nightly",
		"--registry", "https://corp.example/", "--layout", "keep-host", "--pull-secret", "a,b")
	for _, document := range documents {
		object := lastDocument[unstructured.Unstructured](t, []string{document})
		require.NoError(t, env.Client.Create(t.Context(), &object, client.FieldValidation("Strict")))
	}
	cron := lastDocument[batchv1.CronJob](t, documents)
	job := cron.Spec.JobTemplate.Spec
	pod := job.Template.Spec
	assert.Equal(t, runsIn+"/nightly 0 3 * * *", cron.Namespace+"/"+cron.Name+" "+cron.Spec.Schedule)
	assert.EqualValues(t, 6*60, *job.ActiveDeadlineSeconds)
	assert.Equal(t, "corp.example/docker.io/acme/sweeper:v1", pod.Containers[0].Image)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "a"}, {Name: "b"}}, pod.ImagePullSecrets)
	assert.Equal(t, []string{"--namespace=" + cleaned, "--selector=tier in (a, b)", "--timeout=1m"}, pod.Containers[0].Args)

	account, err := env.User("system:serviceaccount:" + runsIn + ":" + pod.ServiceAccountName)
	require.NoError(t, err)
	kubetest.Eventually(t, "the manifest's roles to let its arguments run", func() bool {
		return kubetest.Run(t, sweeper(), account, pod.Containers[0].Args...).Code == 0
	})
	env.AssertGone(t, selected)
	env.AssertKept(t, unselected)
}

func TestManifestDefaults(t *testing.T) {
	subcommand := sweeper()
	subcommand.Name = "sweeper run"
	job := lastDocument[batchv1.Job](t, printManifest(t, subcommand, "-A", "--print-manifest", "helm-hook"))
	assert.Equal(t, "default/sweeper pre-delete", job.Namespace+"/"+job.Name+" "+job.Annotations["helm.sh/hook"])
	assert.Equal(t, []string{"run", "--all-namespaces=true", "--timeout=4m30s"}, job.Spec.Template.Spec.Containers[0].Args)

	rehearsal := printManifest(t, sweeper(), "-n", "ci,qa", "--dry-run", "--print-manifest", "job")
	assert.Equal(t, "ci", lastDocument[batchv1.Job](t, rehearsal).Namespace)
	assert.NotContains(t, strings.Join(rehearsal, ""), "- delete", "a dry run gets no right to delete")
}

func TestManifestFlagsAreChecked(t *testing.T) {
	for args, want := range map[string]string{
		"--image x":       "go with --print-manifest",
		"--pod-label a=b": "--pod-label and the manifest's other flags go with",
		"--print-manifest job --image x --pod-label a":                   "use key=value",
		"--print-manifest job --image x --node-selector a=b/c":           "a valid label must",
		"--print-manifest job --image x --toleration a:Never":            "the effect is",
		"--print-manifest job --image x --limits gpu=1":                  "use cpu=AMOUNT",
		"--print-manifest job --image x --limits cpu=-1":                 "not an amount",
		"--print-manifest job --image x --run-as-user 0":                 "does not run as root",
		"--print-manifest job --image x --limits cpu=1 --requests cpu=2": "above its limit",
		"--print-manifest pod --image x":                                 "use job, cronjob or helm-hook",
		"--print-manifest job":                                           "needs --image",
		"--print-manifest job --image X":                                 "not an image name",
		"--print-manifest job --image x --print-rbac":                    "not both",
		"--print-manifest job --image x --layout rancher":                "needs --registry",
		"--print-manifest job --image x --registry internal":             "Docker Hub namespace",
		"--print-manifest job --image x --schedule @daily":               "goes with --print-manifest cronjob",
		"--print-manifest cronjob --image x":                             "needs --schedule",
		"--print-manifest cronjob --image x --schedule 0":                "five cron fields",
	} {
		result := kubetest.Run(t, sweeper(), nil, strings.Fields("-n ci "+args)...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, result.Stdout)
	}
}

func TestEachSubcommandHasItsOwnName(t *testing.T) {
	for name, want := range map[string]string{"tool jobs": "tool-jobs", "tool Old_Pods": "tool-old-pods", "tool run": "tool", "tool jobs run": "tool-jobs-run"} {
		subcommand := sweeper()
		subcommand.Name = name
		assert.Equal(t, want, lastDocument[batchv1.Job](t, printManifest(t, subcommand, "-A", "--print-manifest", "job")).Name)
	}
}

func TestAHookEndsBeforeHelmGivesUp(t *testing.T) {
	for flag, want := range map[string]string{"-v": "290 --timeout=4m30s", "--timeout=1m": "290 --timeout=1m", "--timeout=20m": "1220 --timeout=20m"} {
		job := lastDocument[batchv1.Job](t, printManifest(t, sweeper(), "-A", flag, "--print-manifest", "helm-hook")).Spec
		args := job.Template.Spec.Containers[0].Args
		assert.Equal(t, want, fmt.Sprint(*job.ActiveDeadlineSeconds, " ", args[len(args)-1]))
	}
}

func TestFlagsShapeThePod(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	job := lastDocument[batchv1.Job](t, printManifest(t, sweeper(), "-n", ns, "--print-manifest", "job",
		"--pod-label", "sidecar.istio.io/inject=false,team=a", "--pod-annotation", "note=a, b={{ c }}", "--node-selector", "pool=ops",
		"--toleration", "gpu,dedicated=ops:NoSchedule", "--requests", "memory=1Gi", "--limits", "cpu=0", "--run-as-user", "1000"))
	require.NoError(t, env.Client.Create(t.Context(), job.DeepCopy()))

	pod := job.Spec.Template
	program := pod.Spec.Containers[0]
	assert.Subset(t, pod.Labels, map[string]string{"sidecar.istio.io/inject": "false", "team": "a"})
	assert.Equal(t, map[string]string{"note": "a, b={{ c }}"}, pod.Annotations)
	assert.Equal(t, map[string]string{"pool": "ops", corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	assert.Subset(t, pod.Spec.Tolerations, []corev1.Toleration{{Key: "gpu", Operator: "Exists"}, {Key: "dedicated", Operator: "Equal", Value: "ops", Effect: "NoSchedule"}})
	assert.Equal(t, "1Gi 0", fmt.Sprint(program.Resources.Limits.Memory(), program.Resources.Limits.Cpu()), "the default limit gives way to the request")
	assert.Equal(t, []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "966367638"}}, program.Env)
	assert.EqualValues(t, 1000, *pod.Spec.SecurityContext.RunAsUser)
	assert.Equal(t, []string{"--namespace=" + ns}, program.Args)
}
