package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestEachShippedRulesFilePassesItsTest(t *testing.T) {
	t.Parallel()
	shipped, err := filepath.Glob("rules/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, shipped)
	for _, rules := range shipped {
		tests, err := filepath.Glob("rules/tests/" + strings.TrimSuffix(filepath.Base(rules), "yaml") + "*yaml")
		require.NoError(t, err)
		require.NotEmpty(t, tests, rules)
		for _, test := range tests {
			text, err := os.ReadFile(test)
			require.NoError(t, err)
			command, _, _ := strings.Cut(strings.TrimPrefix(string(text), "# kubesweep "), "\n")
			require.Contains(t, command, "test -f "+rules+" --objects "+test)
			result := kubesweep(t, nil, command)
			assert.Zero(t, result.Code, result.Stdout)
			assert.Empty(t, result.Stderr)
		}
	}
}

func TestTestSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	rules := kubetest.File(t, scratchRules+`  - {name: old, resources: [cm], olderThan: 1d}
  - {name: idle, resources: [gateways.example.com], when: '!has(object.spec.routes)'}
  - {name: dev, resources: [secrets], namespaceSelector: kubernetes.io/metadata.name=dev, when: object.data.a == "eA=="}
  - {name: scalers, resources: [hpa], when: object.spec.maxReplicas > 5}
`)
	object := func(kind, metadata, expect, rest string) string {
		return "---\n{" + kind + ", metadata: {" + metadata + ", annotations: {test.kubesweep.io/expect: " + expect + "}}, " + rest + "}\n"
	}
	const (
		cm      = "apiVersion: v1, kind: ConfigMap"
		gateway = "apiVersion: example.com/v1, kind: Gateway"
		secret  = "apiVersion: v1, kind: Secret"
		scratch = "name: a, labels: {use: scratch}"
		crd     = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gateways.example.com}, spec: {group: example.com, scope: Namespaced,
names: {kind: Gateway, plural: gateways}, versions: [{name: v1, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {routes: {}}}}}}}]}}
`
	)
	for _, c := range []struct {
		objects string
		code    int
		want    string
	}{
		{object(cm, scratch, "Deleted", ""), 0, "1 of 1 expectations met"},
		{object(cm, scratch, "planned", "") + object(cm, scratch, "planned", ""), 0, "1 of 1 expectations met"},
		{`{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a", "annotations": {"test.kubesweep.io/expect": "unknown"}}}]}`, 0, "no record of when"},
		{object(cm, scratch, "kept", ""), 1, "FAIL  deleted ConfigMap default/a, expected kept: rule scratch: labels match use=scratch"},
		{object(cm, scratch, "patched", ""), 1, "1 of 1 expectations missed"},
		{object(cm, "name: a, creationTimestamp: '2026-06-10T11:00:00Z'", "deleted", ""), 1, "due in 23h\n      rule scratch: labels do not match"},
		{"{" + cm + ", metadata: {" + scratch + "}}", 1, "nothing was tested"},
		{"# nothing\n", 1, "nothing was tested"},
		{object(cm, scratch, "delete", ""), 2, `ConfigMap a: test.kubesweep.io/expect is "delete": choose from`},
		{object(cm, scratch, "null", ""), 2, "choose from"},
		{strings.Replace(object(cm, scratch, "kept", ""), "expect", "expected", 1), 2, `it has the key "test.kubesweep.io/expected"`},
		{strings.Replace(object(cm, "name: a", "kept", ""), "annotations", "labels", 1), 2, "in the object's own metadata.annotations"},
		{object("apiVersion: v1, kind: Configmap", scratch, "kept", ""), 2, "v1 has no kind Configmap"},
		{object(cm, "name: a, labels: {use: true}", "kept", ""), 2, "metadata.labels takes a value of type string"},
		{object(cm, "name: a, lables: {use: scratch}", "unknown", ""), 0, `unknown field "metadata.lables"`},
		{object(cm, scratch, "deleted", "") + object(cm, "name: a", "deleted", ""), 2, "differs from an earlier one"},
		{object(cm, "name: a, uid: x", "kept", "") + object(cm, "name: b, uid: x", "kept", ""), 2, "has the uid of"},
		{object("apiVersion: v1, kind: Event", "name: a, uid: x", "kept", "") + object("apiVersion: events.k8s.io/v1, kind: Event", "name: a, uid: x", "kept", ""), 0, "1 of 1"},
		{object(cm, "name: a, creationTimestamp: 2026-01-01", "kept", ""), 2, `"2026-01-01" is not a time as Kubernetes takes it, such as 2006-01-02T15:04:05Z`},
		{object(cm, "labels: {}", "kept", ""), 2, "needs an apiVersion, a kind and a metadata.name"},
		{object(gateway, "name: a", "unknown", "spec: {}"), 0, "list it in the rule's mayBeAbsent"},
		{object(gateway, "name: a", "deleted", "spec: {}") + object(gateway, "name: b", "kept", "spec: {routes: []}"), 0, "2 of 2"},
		{crd + object(gateway, "name: a", "deleted", "spec: {}"), 0, "deleted Gateway default/a"},
		{strings.Replace(crd, "routes", "rules", 1) + object(gateway, "name: a", "deleted", "spec: {}"), 2, `spec has no field "routes"`},
		{object(secret, "name: a, namespace: dev", "unknown", "stringData: {a: x}"), 0, "there is no Namespace dev"},
		{"{apiVersion: v1, kind: Namespace, metadata: {name: dev}}\n" + object(secret, "name: a, namespace: dev", "deleted", "stringData: {a: x}"), 0, "1 of 1"},
		{object("apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler", "name: a", "deleted", "spec: {maxReplicas: 9}"), 0, "1 of 1"},
	} {
		result := kubesweep(t, nil, "test --now 2026-06-10T12:00Z -f", rules, "--objects", kubetest.File(t, c.objects))
		assert.Equal(t, c.code, result.Code, c.objects)
		assert.Contains(t, result.Stdout+result.Stderr, c.want)
	}
}
