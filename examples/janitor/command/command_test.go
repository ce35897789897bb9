package command

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"deployment", "garbagecollector"},
	CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget")},
}}

// The tests are not parallel: some sweep the whole cluster, and one breaks its discovery.
func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

func withTTL(apiVersion, kind, namespace, name, key, value string) client.Object {
	object := kubetest.Custom(apiVersion, kind, namespace, name)
	object.SetAnnotations(map[string]string{key: value})
	return object
}

func expired(apiVersion, kind, namespace, name string) client.Object {
	return withTTL(apiVersion, kind, namespace, name, "kubesweep.io/expires", "2020-01-01")
}

func TestANamespaceWithExactlyThePrintedRole(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	kept := []client.Object{
		withTTL("v1", "ConfigMap", ns, "malformed", "kubesweep.io/ttl", "1M"), withTTL("v1", "ConfigMap", ns, "young", "janitor/ttl", "1d"),
		kubetest.Custom("v1", "Secret", ns, "unmarked"), expired("v1", "ConfigMap", env.Namespace(t), "elsewhere"),
	}
	gone := []client.Object{
		expired("example.com/v1", "Widget", ns, "widget"), withTTL("v1", "Secret", ns, "secret", "janitor/expires", "2020-01-01"),
		withTTL("v1", "ConfigMap", ns, "config", "k8s-ttl-controller.twin.sh/ttl", "0s"),
	}
	env.Create(t, append(kept, gone...)...)

	result := env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json")
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"widget": cleanup.Deleted, "secret": cleanup.Deleted, "config": cleanup.Deleted, "malformed": cleanup.Undecided}, kubetest.Outcomes(result.Entries(t)))
	assert.Contains(t, kubetest.Reasons(result.Entries(t))["malformed"], "minutes or months")
	env.AssertKept(t, kept...)
	env.AssertGone(t, gone...)
}

func TestTheWholeClusterIncludesNamespaces(t *testing.T) {
	env := shared.Env(t)
	env.Create(t, expired("v1", "Namespace", "", "preview-42"), expired("rbac.authorization.k8s.io/v1", "ClusterRole", "", "temporary"), expired("v1", "Node", "", "unnamed-kind"))

	result := env.RunWithPrintedRBAC(t, New(), "-A", "--exclude-namespace", "test-*", "-o", "json")
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, outcomes{"preview-42": cleanup.Terminating, "temporary": cleanup.Deleted}, kubetest.Outcomes(result.Entries(t)))
}

func TestNamingResourcesNarrowsTheRole(t *testing.T) {
	rules := kubetest.PrintedRBAC(t, New(), "-n", "ci", "--resources", "cm").Namespaces["ci"]
	require.Len(t, rules, 1)
	assert.Equal(t, []string{"configmaps"}, rules[0].Resources)
	assert.ElementsMatch(t, []string{"list", "delete"}, rules[0].Verbs)
}

func TestTheTTLThatADeploymentCopiesIsNotActedOn(t *testing.T) {
	env := shared.Env(t)
	ns, labels := env.Namespace(t), map[string]string{"app": "web"}
	env.Create(t, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "web", Annotations: map[string]string{"kubesweep.io/ttl": "0s"}},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "example.com/web:1"}}},
		}},
	})
	kubetest.Eventually(t, "the Deployment has a ReplicaSet", func() bool {
		var sets appsv1.ReplicaSetList
		return env.Client.List(t.Context(), &sets, client.InNamespace(ns)) == nil && len(sets.Items) > 0
	})

	result := kubetest.Run(t, New(), env.Config, "-n", ns, "--exclude-resources", "deploy", "-v")
	assert.Regexp(t, "kept ReplicaSet .* is left to Deployment web", result.Stderr)
	assert.NotContains(t, result.Stdout, "deleted")
	assert.Contains(t, kubetest.Run(t, New(), env.Config, "-n", ns, "--resources", "rs", "--include-controlled").Stdout, "1 deleted")
}

func TestABrokenGroupAndAForbiddenKindStopNothingElse(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	broken := kubetest.Custom("apiregistration.k8s.io/v1", "APIService", "", "v1beta1.vault.example.com")
	broken.Object["spec"] = map[string]any{
		"group": "vault.example.com", "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
		"service": map[string]any{"namespace": ns, "name": "absent"},
	}
	config := expired("v1", "ConfigMap", ns, "config")
	env.Create(t, broken, config)
	awaitDiscovery := func(what string, failing bool) {
		kubetest.Eventually(t, what, func() bool {
			_, _, err := discovery.NewDiscoveryClientForConfigOrDie(env.Config).ServerGroupsAndResources()
			return (err != nil) == failing
		})
	}
	awaitDiscovery("the API group is down", true)
	proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "secrets" {
			kubetest.WriteStatus(w, apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New("no role allows it")))
			return
		}
		forward.ServeHTTP(w, r)
	})

	result := kubetest.Run(t, New(), proxy.Config, "-n", ns)
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "--ignore-api-group vault.example.com")
	assert.Contains(t, result.Stderr, "secrets is forbidden")
	env.AssertGone(t, config)

	result = kubetest.Run(t, New(), proxy.Config, "-n", ns, "--exclude-resources", "secrets,*.vault.example.com")
	assert.Zero(t, result.Code, result.Stderr)
	result = kubetest.Run(t, New(), env.Config, "-n", ns, "--ignore-api-group", "vault.example.com/v1beta1")
	assert.Zero(t, result.Code, result.Stderr)

	require.NoError(t, env.Client.Delete(t.Context(), broken))
	awaitDiscovery("the API group is forgotten", false)
}

func TestAnUnknownDialectIsBadUsage(t *testing.T) {
	result := kubetest.Run(t, New(), nil, "-A", "--dialects", "janitor")
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "kube-janitor")
}

func TestKyvernosPropagationPolicyIsHonoured(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	dependants := map[string]client.Object{}
	for _, policy := range []string{"Orphan", "Foreground", "orphan", ""} {
		owner := withTTL("v1", "ConfigMap", ns, fmt.Sprint("owner-", len(dependants)), "cleanup.kyverno.io/propagation-policy", policy)
		owner.SetLabels(map[string]string{"cleanup.kyverno.io/ttl": "2020-01-01"})
		dependants[policy] = kubetest.Custom("v1", "Secret", ns, owner.GetName()+"-child")
		env.Create(t, owner)
		env.Own(t, owner, dependants[policy])
		if policy == "Orphan" {
			dependants[policy].SetLabels(map[string]string{cleanup.KeepMark: "true"})
		}
		env.Create(t, dependants[policy])
	}

	plan := kubetest.Run(t, New(), env.Config, "-n", ns, "--dry-run", "--tree")
	assert.NotContains(t, plan.Stdout, "owner-0-child")
	assert.Contains(t, plan.Stdout, "owner-1-child")

	entries := kubetest.Run(t, New(), env.Config, "-n", ns, "--guard-cascade", "--wait", "-o", "json").Entries(t)
	assert.Equal(t, outcomes{"owner-0": cleanup.Deleted, "owner-1": cleanup.Deleted, "owner-2": cleanup.Undecided, "owner-3": cleanup.Deleted}, kubetest.Outcomes(entries))
	env.AssertGone(t, dependants["Foreground"])
	env.AwaitGone(t, dependants[""])
	env.AssertKept(t, dependants["Orphan"], dependants["orphan"])
}
