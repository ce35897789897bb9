package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector", "namespace", "pvc-protection", "clusterrole-aggregation"},
	CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

// kubesweep runs a command line whose words have no spaces.
func kubesweep(t *testing.T, config *rest.Config, line ...string) kubetest.Result {
	return kubetest.Run(t, program(), config, strings.Fields(strings.Join(line, " "))...)
}

// editor has Kubernetes' own role "edit" in one namespace.
func editor(t *testing.T, env *kubetest.Env, namespace string) *rest.Config {
	edit := &rbacv1.ClusterRole{}
	kubetest.Eventually(t, "the edit role is aggregated", func() bool {
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "edit"}, edit))
		return len(edit.Rules) > 20
	})
	return env.UserWith(t, cleanup.Permissions{Namespaces: map[string][]rbacv1.PolicyRule{namespace: edit.Rules}})
}
