package rules

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestANamespaceSleepsAtNight(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	const spec = "spec: {replicas: 3, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}"
	objects := env.Apply(t, "", namespace("name: sleepy, labels: {env: dev}")+namespace("name: sleepless")+
		object("apps/v1", "Deployment", "name: dev, namespace: sleepy", spec)+object("apps/v1", "Deployment", "name: live, namespace: sleepless", spec))
	file, err := Load("../../examples/kubesweep/rules/sleep-at-night.yaml")
	require.NoError(t, err)
	scope := cleanup.In("sleepy", "sleepless")
	permissions, err := file.Group(scope).Permissions()
	require.NoError(t, err)
	user, today := env.UserWith(t, permissions), time.Now().UTC().Truncate(24*time.Hour)
	friday := today.AddDate(0, 0, -int(today.Weekday())-9) // in the past, which the server's clock does not hold back
	for _, step := range []struct {
		hours    int
		replicas int32
	}{{12, 3}, {20, 0}, {22, 0}, {24 + 12, 0}, {72 + 3, 0}, {72 + 8, 3}} {
		_, err := runLater(t, user, file, scope, time.Until(friday.Add(time.Duration(step.hours)*time.Hour)))
		require.NoError(t, err)
		for name, want := range map[string]int32{"dev": step.replicas, "live": 3} {
			var live appsv1.Deployment
			require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(objects[name]), &live))
			assert.Equal(t, want, *live.Spec.Replicas, "%s, %d hours after Friday began", name, step.hours)
		}
	}
}

func TestAFieldThatNothingConfirmsDeletesNothing(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	typed := testcluster.CRD("typed.example.com/v1", "Gadget")
	typed.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{
		"spec": {Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"pinned": {Type: "boolean"}}},
	}
	env.Install(t, typed)
	kubetest.Eventually(t, "the schema is published", func() bool {
		return parse(t, "  - {name: a, resources: [gadgets], when: has(object.spec.pinned)}").Check(t.Context(), kubetest.Connect(t, env.Config)) == nil
	})
	const workflows = "resources: [workflows.argoproj.io], "
	doubted := outcomes{"pinned": cleanup.Undecided, "plain": cleanup.Undecided}
	for rule, want := range map[string]outcomes{
		workflows + `when: '!has(object.spec.pined)'`:                                                                                     doubted,
		workflows + `when: '!object.spec.?pined.orValue(false)'`:                                                                          doubted,
		workflows + `when: '!("pined" in object.spec)'`:                                                                                   doubted,
		workflows + `when: '!object.spec.steps.exists(s, has(s.pined))'`:                                                                  doubted,
		workflows + `when: '!object.spec.steps.exists(s, has(s.pinned))'`:                                                                 {"plain": cleanup.Deleted},
		workflows + `when: '!has(object.spec.pinned)'`:                                                                                    {"plain": cleanup.Deleted},
		workflows + `when: '!has(object.spec.rare)', mayBeAbsent: [spec.rare]`:                                                            {"pinned": cleanup.Deleted, "plain": cleanup.Deleted},
		`resources: [gadgets.typed.example.com], when: '!has(object.spec.pinned)'`:                                                        {"gadget": cleanup.Deleted},
		`resources: [gadgets.typed.example.com], olderThan: 1d, unless: [{resource: workflows.argoproj.io, when: has(other.spec.pined)}]`: {"gadget": cleanup.Undecided},
	} {
		ns := env.Namespace(t)
		env.Apply(t, ns, object("argoproj.io/v1alpha1", "Workflow", "name: pinned", "spec: {pinned: true, steps: [{pinned: true}]}")+
			object("argoproj.io/v1alpha1", "Workflow", "name: plain", "spec: {steps: []}")+object("typed.example.com/v1", "Gadget", "name: gadget", "spec: {}"))
		report, err := runLater(t, env.Config, parse(t, "  - {name: a, "+rule+"}"), cleanup.In(ns), aMonth)
		require.Equal(t, report.Counts[cleanup.Undecided] > 0, err != nil, "%s: %v", rule, err)
		assert.Equal(t, want, kubetest.Outcomes(report.Entries), rule)
	}
}

func TestConditionsOnOtherObjects(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	for rule, want := range map[string]outcomes{
		`keepNewest: {count: 2}`: {"a": cleanup.Deleted},
		`onlyIf: [{resource: pods, key: object.metadata.name, otherKey: other.metadata.name}]`: {"b": cleanup.Deleted},
		`onlyIf: [{resource: pods}, {resource: secrets}]`:                                      {},
		`names: [a], onlyIf: [{resource: pods, when: other.metadata.labels.absent == "x"}]`:    {"a": cleanup.Undecided},
	} {
		ns := env.Namespace(t)
		env.Apply(t, ns, configMap("name: a")+configMap("name: b")+configMap("name: c")+pod("name: b", ""))
		report, err := runLater(t, env.Config, parse(t, "  - {name: a, resources: [cm], "+rule+"}"), cleanup.In(ns), 0)
		require.Equal(t, report.Counts[cleanup.Undecided] > 0, err != nil, "%s: %v", rule, err)
		assert.Equal(t, want, kubetest.Outcomes(report.Entries), rule)
	}
}
