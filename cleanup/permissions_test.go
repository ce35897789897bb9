package cleanup_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAPipelineKnowsItsPermissions(t *testing.T) {
	w := newWorld(t)
	pipeline := w.deleteAll()
	pipeline.Predicate, pipeline.Wait = counting(cleanup.Read{Resource: "no"}), kubetest.Patience
	pipeline.Deleter = cleanup.Then(cleanup.Strip{Labels: []string{"a"}}, cleanup.Delete{Cascade: cleanup.Foreground})
	w.configMap("one", labelled("a", ""))
	w.configMap("two", labelled("a", ""))

	for _, verb := range []string{"list", "patch", "delete"} {
		rights, err := pipeline.Permissions()
		require.NoError(t, err)
		rule := &rights.Namespaces[w.ns][0]
		require.Equal(t, []string{"delete", "list", "patch"}, rule.Verbs)
		rule.Verbs = slices.DeleteFunc(rule.Verbs, func(v string) bool { return v == verb })

		report, err := pipeline.Run(t.Context(), kubetest.Connect(t, w.UserWith(t, rights)))
		assert.True(t, apierrors.IsForbidden(err), err)
		assert.ErrorContains(t, err, verb+" configmaps")
		assert.Len(t, report.Errors, 1, "one cause is one error")
	}

	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	w.cluster = kubetest.Connect(t, w.UserWith(t, rights))
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2}, w.run(pipeline).Counts)
}

func TestPermissionsOfCustomResourcesNeedTheirFullName(t *testing.T) {
	for resource, want := range map[cleanup.Resource]string{
		"hr": "API group", "HelmRelease.helm.toolkit.fluxcd.io": "the plural", "helmreleases.helm.toolkit.fluxcd.io": "", "sheep.v1.farm.io": "",
	} {
		pipeline := world{ns: "ci"}.deleteAll()
		pipeline.Selector = cleanup.Query{Resource: resource}
		if _, err := pipeline.Permissions(); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestNamedAndUnnamedRulesStayApart(t *testing.T) {
	pipeline := unguarded(world{ns: "ci"}.deleteAll())
	pipeline.Selector = cleanup.Union(cleanup.Query{Resource: "cm", Names: cleanup.Only("b", "a")}, cleanup.Query{Resource: "sa"}, cleanup.Query{Resource: "svc"})
	pipeline.Predicate = counting(cleanup.Read{Resource: cleanup.ConfigMaps})
	rights, err := pipeline.Permissions()
	require.NoError(t, err)

	var rules [][3][]string
	for _, rule := range rights.Namespaces["ci"] {
		rules = append(rules, [3][]string{rule.Verbs, rule.Resources, rule.ResourceNames})
	}
	assert.Equal(t, [][3][]string{
		{{"list"}, {"configmaps"}, nil}, {{"delete"}, {"configmaps"}, {"a", "b"}}, {{"delete", "list"}, {"serviceaccounts", "services"}, nil},
	}, rules)
	assert.Empty(t, rights.Cluster)
}

func TestTheOfflineTableAgreesWithTheServer(t *testing.T) {
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(shared.Env(t).Config).ServerPreferredResources()
	require.NoError(t, err)
	checked := 0
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		for _, served := range list.APIResources {
			name := served.Name + "." + group
			if !slices.Contains(served.Verbs, "delete") || strings.HasSuffix(group, "example.com") {
				continue
			}
			for _, alias := range append(served.ShortNames, served.Name, served.Kind) {
				parsed, err := kubeapi.ParseName(alias + "." + group)
				require.NoError(t, err)
				guessed, err := kubeapi.Guess(parsed)
				require.NoError(t, err)
				assert.Equal(t, served.Name, guessed.Plural)
				assert.Equal(t, served.Kind, guessed.Kind, name)
				assert.Equal(t, served.Namespaced, guessed.Namespaced, name)
			}
			checked++
		}
	}
	assert.Greater(t, checked, 40)
}
