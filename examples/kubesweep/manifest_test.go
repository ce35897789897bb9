package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// printDeployment returns all objects of a server's manifest, and the Deployment.
func printDeployment(t *testing.T, line ...string) (objects []client.Object, deployment appsv1.Deployment) {
	printed := kubesweep(t, nil, append([]string{"serve --print-manifest deployment --image example.com/kubesweep:v1"}, line...)...)
	require.Zero(t, printed.Code, printed.Stderr)
	parsed := kubetest.Parse(t, printed.Stdout)
	for _, object := range parsed {
		objects = append(objects, object)
	}
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(parsed[len(parsed)-1].Object, &deployment))
	return objects, deployment
}

// serveAsPodOf runs a Deployment's arguments with the token of a Pod of it, once its roles are in effect.
func serveAsPodOf(t *testing.T, env *kubetest.Env, deployment appsv1.Deployment, rules string) (*served, *corev1.Pod) {
	pod := &corev1.Pod{ObjectMeta: kubetest.Meta(deployment.Namespace, deployment.Name+"-5d8f7c9b6d-x2x4z"), Spec: deployment.Spec.Template.Spec}
	env.Create(t, pod)
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name}}}
	require.NoError(t, env.Client.SubResource("token").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(pod.Namespace, pod.Spec.ServiceAccountName)}, token))
	config := rest.AnonymousClientConfig(env.Config)
	config.BearerToken = token.Status.Token
	kubetest.Eventually(t, "the roles are in effect", func() bool { return kubesweep(t, config, "run --dry-run -f", rules, "-n", pod.Namespace).Code == 0 })
	args := slices.DeleteFunc(slices.Clone(pod.Spec.Containers[0].Args[1:]), regexp.MustCompile(`^--(filename|listen)=`).MatchString)
	return serve(t, config, append(args, "-f", rules)...), pod
}

func TestAPrintedDeploymentKeepsWhatItRunsOn(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	rules := kubetest.File(t, rulesOf("{name: all, resources: [configmaps, secrets, services, serviceaccounts, deployments, pods, leases, roles, rolebindings], names: ['*']}"))
	objects, deployment := printDeployment(t, "-f", rules, "-n", ns, "--pull-secret login")
	objects = append(objects, &corev1.Secret{ObjectMeta: kubetest.Meta(ns, "login")})
	for _, object := range objects {
		require.NoError(t, env.Client.Create(t.Context(), object, client.FieldValidation("Strict")))
	}
	other := &corev1.Secret{ObjectMeta: kubetest.Meta(ns, "other")}
	env.Create(t, other)

	s, pod := serveAsPodOf(t, env, deployment, rules)

	env.AwaitGone(t, other)
	s.awaitMetric("kubesweep_leader 1")
	s.awaitMetric("kubesweep_permissions_missing 0")
	s.stop()
	env.AssertKept(t, append(objects, pod)...)
}

func TestATeamWithEditRunsItsOwnServer(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, rules := env.Namespace(t), kubetest.File(t, rulesOf(staleRule))
	team, err := client.New(editor(t, env, ns), client.Options{})
	require.NoError(t, err)
	env.Apply(t, ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer},
  roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}`)
	objects, deployment := printDeployment(t, "-f", rules, "-n", ns, "--service-account deployer")
	for _, object := range objects {
		require.NoError(t, team.Create(t.Context(), object))
	}

	s, _ := serveAsPodOf(t, env, deployment, rules)

	env.AwaitGone(t, labelledMap(t, env, ns, "one", "stale", ""))
	assert.NotContains(t, s.logged(), "ERROR")
}

func TestAChangedManifestReloadsOrRolls(t *testing.T) {
	rules, changed := kubetest.File(t, rulesOf(staleRule)), kubetest.File(t, rulesOf("{name: old, resources: [configmaps], olderThan: 1d}"))
	_, first := printDeployment(t, "-A -f", rules)
	_, reloaded := printDeployment(t, "-A -f", changed)
	_, rolled := printDeployment(t, "-A --dry-run -f", changed)
	_, withClaim := printDeployment(t, "-A --backup /b --mount-claim b:/b -f", rules)

	assert.Equal(t, first.Spec, reloaded.Spec)
	assert.NotEqual(t, first.Spec.Template.Spec.Volumes, rolled.Spec.Template.Spec.Volumes, "the old Pod would carry out rules that were meant for a dry run")
	assert.Equal(t, "0 100%", withClaim.Spec.Strategy.RollingUpdate.MaxSurge.String()+" "+withClaim.Spec.Strategy.RollingUpdate.MaxUnavailable.String())
}

func TestAPrintedCronJobKnowsItsPeriodAndCluster(t *testing.T) {
	printed := kubetest.Run(t, program(), nil, append(strings.Fields("janitor -A --print-manifest cronjob --image a/b:1 --context prod --push-metrics janitor --pushgateway-secret gateway"),
		"--schedule", "0 3 * * 1-5")...)
	for _, want := range []string{"--push-period=72h\n", "--cluster-name=prod\n", "KUBESWEEP_PUSHGATEWAY_URL"} {
		assert.Contains(t, printed.Stdout, want, printed.Stderr)
	}
	assert.NotContains(t, printed.Stdout, "--pushgateway-secret")
}

func TestFlagsThatDoNotFitTheCommand(t *testing.T) {
	rules := kubetest.File(t, rulesOf(staleRule))
	for line, want := range map[string]string{
		"serve --image a/b:1 --print-manifest cronjob --schedule @daily":           "keeps running, so use deployment",
		"serve --image a/b:1 --print-manifest job":                                 "keeps running, so use deployment",
		"run --image a/b:1 --print-manifest deployment":                            "runs once, so use job",
		"serve --image a/b:1 --print-manifest deployment --listen localhost:80":    "probes must reach it",
		"run --image a/b:1 --print-manifest job --service-account Ann":             "the ServiceAccount's name",
		"run --image a/b:1 --print-manifest job --push-metrics a":                  "give --pushgateway-secret",
		"serve --push-metrics a":                                                   "a server does not push",
		"run --push-period 1h":                                                     "--push-metrics JOB",
		"run --push-metrics a --pushgateway-url-file " + kubetest.File(t, "gw:80"): "not an http or https URL",
		"run --cluster-name a --context b --context c":                             "is for one cluster",
	} {
		result := kubesweep(t, nil, line, "-A -f", rules)
		assert.Equal(t, 2, result.Code, line)
		assert.Contains(t, result.Stderr, want)
	}
}

func TestARunThatIsDeniedNamesWhatItLacks(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	before := []string{"run", "-n", ns, "-f", kubetest.File(t, rulesOf(staleRule))}
	now := []string{"run", "-n", ns, "-f", kubetest.File(t, rulesOf(staleRule, "{name: keys, resources: [secrets], selector: stale}"))}
	proxy := kubetest.NewProxy(t, env.UserWith(t, kubetest.PrintedRBAC(t, program(), before...)), nil)
	assert.Zero(t, kubesweep(t, proxy.Config, before...).Code)
	assert.Empty(t, proxy.Writes(), "a good run sends no review")
	stale := labelledMap(t, env, ns, "one", "stale", "")

	denied := kubesweep(t, proxy.Config, now...)

	assert.Equal(t, 1, denied.Code, "it has written, so it is no refusal")
	env.AssertGone(t, stale)
	_, roles, found := strings.Cut(denied.Stderr, "These roles hold what is missing:\n")
	require.True(t, found, denied.Stderr)
	missing := kubetest.ParseRoles(t, roles)
	assert.Equal(t, cleanup.Permissions{Namespaces: missing.Namespaces}, missing)
	require.Len(t, missing.Namespaces[ns], 1)
	assert.Equal(t, []string{"secrets"}, missing.Namespaces[ns][0].Resources)
	assert.Subset(t, missing.Namespaces[ns][0].Verbs, []string{"list", "delete"})

	labelledMap(t, env, ns, "two", "stale", "")
	reader := env.UserWith(t, kubetest.PrintedRBAC(t, program(), append(before, "--dry-run")...))
	assert.Contains(t, kubesweep(t, reader, before...).Stderr, "kubesweep run: not allowed to delete configmaps.")
}
