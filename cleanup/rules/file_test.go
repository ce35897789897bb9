package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubesweep/kubesweep/cleanup"
)

const header = "apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n"

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/v1.yaml")
	require.NoError(t, err)
	return string(text)
}

func revisions(t *testing.T, text string) (all []string) {
	file, err := Parse("rules.yaml", strings.NewReader(text))
	require.NoError(t, err)
	require.NoError(t, file.Group(cleanup.WholeCluster()).Validate())
	for _, r := range file.rules {
		all = append(all, r.revision())
	}
	return all
}

func TestVersion1IsReadAsItWas(t *testing.T) {
	released := []string{
		"47458f6073cc61b3", "e8ed4ed475f5692f", "3f5c3fd32b815689", "9c6bf3fff20eaa6a", "48f2fecad1c5f8b9", "a2211919d44997f5", "f3c5871174892277", "6f5e3380d1d9594e",
	}
	frozen := strings.NewReplacer("\nrules:", "\nnotDuring: [2026-12-20/2027-01-04]\nrules:", "    warn: 1d", "    during: [Mon]").Replace(sample(t))
	for _, text := range []string{sample(t), frozen} {
		assert.Equal(t, released, revisions(t, text)[:len(released)], "another revision would void the warnings that were given")
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide, "---\n" + clean + "---\n", strings.TrimSpace(clean)} {
		assert.Equal(t, revisions(t, clean), revisions(t, saved))
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	const rule = "  - name: a\n    resources: [pods]\n"
	for text, want := range map[string]string{
		rule:                         `:4: rule "a" has no condition`,
		rule + "    namespaces: [a]": `:4: rule "a" has no condition`,
		rule + "    olderThen: 1d":   `:6: unknown key "olderThen": did you mean "olderThan"?`,
		rule + "    during: [Mon]":   `:4: rule "a" has no condition`,
		rule + "    names: [a]\n    during:\n    - Mon\n    - Mo":          `:9: the window "Mo": `,
		rule + "    names: [a]\nnotDuring: [xmas]":                         `:7: the window "xmas": `,
		rule + "    namespaceSelector: 'a b'":                              ":6: label selector",
		rule + "    onlyIf: [{key: object.metadata.name}]":                 ":6: an entry of unless or onlyIf names one resource",
		rule + "    names: [a]\n    action: {scale: -1}":                   `:7: scale: "-1" is neither a number of replicas nor previous`,
		rule + "    when: has(object.spec.a)\n    mayBeAbsent: [spec.b]":   `:7: no expression tests for "spec.b"`,
		rule + "    when: object.spec.size > '50Gi'":                       `write quantity(…) on both sides`,
		rule + "    when: quantity(object.spec.size) > quantity('50GB')":   `"50GB" is not a quantity`,
		rule + "    when: object.status.startTime < now - duration('1h')":  ":6: status.startTime is text, and cannot be compared with a timestamp: write timestamp(…) around it",
		rule + "    when: now != object.metadata.creationTimestamp":        "write timestamp(…) around it",
		rule + "    when: object.spec.timeout != period('1d')":             "write duration(…) around it",
		rule + "    when: object.metadata.labels.size > 5":                 "write quantity(…) around it",
		rule + "    when: time.now() > now":                                "the time is the variable now",
		rule + "    when: has(namespaceObject.metadata)":                   "use the rule's key namespaceSelector",
		rule + "    when: object.metadata.name.find('a') == 'a'":           "use matches(…)",
		rule + "    olderThan:":                                            ":6: olderThan is empty",
		rule + "    olderThan: 0":                                          ":6: olderThan: zero could mean",
		rule + "    olderThan: soon":                                       ":6: olderThan: ",
		rule + "    selector: 'a b'":                                       ":6: label selector",
		rule + "    names: a":                                              ":6: names takes a list",
		rule + "    when: object.":                                         ":6: the expression, at 1:",
		rule + "    when: now":                                             ":6: the expression gives",
		rule + "    when: ! has(a.b)":                                      ":6: when begins with !",
		rule + "    orphaned: proven":                                      ":6: orphaned needs olderThan",
		rule + "    ttl: [janitor]":                                        ":6: ",
		rule + "    keepNewest: {count: 0}":                                ":6: cannot keep the newest 0",
		rule + "    when: has(object.metadata.lables)":                     `did you mean "labels"?`,
		rule + "    olderThan: 1d\n    olderThan: 2d":                      ":7: the key \"olderThan\" is already on line 6",
		rule + "    olderThan: 1d\n" + rule + "    olderThan: 1d":          `:7: the name "a" is already on line 4`,
		rule + "    olderThan: 1d\n    action: {scale: 0, evict: {}}":      ":7: action takes exactly one",
		rule + "    olderThan: 1d\n    action: {strip: {finalizers: [a]}}": ":7: finalizers needs terminatingFor",
		rule + "    olderThan: 1d\n---\nrules: []":                         "a second document",
		strings.Repeat("# padding\n", 30_000):                              "larger than 256 KiB",
	} {
		_, err := Parse("rules.yaml", strings.NewReader(header+text))
		assert.ErrorIs(t, err, cleanup.ErrInvalid, "%.200s", text)
		assert.ErrorContains(t, err, want)
	}
	_, err := Parse("rules.yaml", strings.NewReader(strings.Replace(header, "v1", "v2", 1)+"  - newKey: 1"))
	assert.EqualError(t, err, `rules.yaml:1: the apiVersion is "kubesweep.io/v2", and this release reads kubesweep.io/v1`)
}

func TestBuiltInKindsAndFieldsAreCheckedWithoutACluster(t *testing.T) {
	const cpu = `resources: [pods], when: 'object.spec.containers.exists(i, c, c.resources.requests.cpu `
	for rule, want := range map[string]string{
		`resources: [replicaset5], names: [a]`:                             `did you mean "replicasets.apps"?`,
		`resources: [deployments.app], names: [a]`:                         `did you mean "deployments.apps"?`,
		`resources: [deployments.v2.apps], names: [a]`:                     "is not a built-in resource",
		`resources: [widgets.apps], names: [a]`:                            "is not a built-in resource",
		`resources: ["*"], exceptResources: [secretts], names: [a]`:        `did you mean "secrets"?`,
		`resources: [cm], onlyIf: [{resource: pdos}]`:                      `did you mean "pods"?`,
		`resources: [deploy], when: object.spec.replcas == 0`:              `in a Deployment, spec has no field "replcas": did you mean "replicas"?`,
		`resources: [cm], onlyIf: [{resource: po, when: has(other.sepc)}]`: `did you mean "spec"?`,
		`resources: [leases], olderThan: 1h, since: {field: spec.renewed}`: `has no field "renewed"`,
		cpu + `!= 1)'`:                     "requests.cpu is a quantity",
		cpu + `!= "1000m")'`:               "requests.cpu is a quantity",
		cpu + `< c.resources.limits.cpu)'`: "is a quantity",
	} {
		_, err := parse(t, "  - {name: a, "+rule+"}").CheckBuiltIn()
		assert.ErrorIs(t, err, cleanup.ErrInvalid, rule)
		assert.ErrorContains(t, err, "rules.yaml:4: ")
		assert.ErrorContains(t, err, want)
	}
	custom, err := parse(t, `
  - {name: a, resources: [routes, vpa, kservice, services.serving.knative.dev, gateways.gateway.networking.k8s.io], when: has(object.spec.any)}
  - {name: b, resources: [hpa.v1.autoscaling], when: object.spec.targetCPUUtilizationPercentage > 50}
  - {name: c, resources: [crds], when: has(object.spec.group)}
  - {name: d, `+cpu+`== "500m")'}`).CheckBuiltIn()
	require.NoError(t, err)
	assert.Equal(t, []cleanup.Resource{"routes", "vpa", "kservice", "services.serving.knative.dev", "gateways.gateway.networking.k8s.io"}, custom)
}

func TestAliasesWorkAndAreBounded(t *testing.T) {
	first := header + "  - {name: a, resources: &r [pods], names: &n [" + strings.Repeat("x,", 2000) + "x]}\n"
	assert.Len(t, revisions(t, first+"  - {name: b, resources: *r, names: *n}"), 2)
	_, err := Parse("rules.yaml", strings.NewReader(first+strings.Repeat("  - {name: b, resources: *r, names: *n}\n", 400)))
	assert.ErrorContains(t, err, "with its aliases written out")
}

type jsonSchema struct {
	Properties map[string]*jsonSchema
	Items      *jsonSchema
}

func TestTheSchemaAndTheSampleHaveEveryKey(t *testing.T) {
	text, err := os.ReadFile("schema.json")
	require.NoError(t, err)
	var root jsonSchema
	require.NoError(t, json.Unmarshal(text, &root))
	var compare func(*jsonSchema, reflect.Type)
	compare = func(schema *jsonSchema, goType reflect.Type) {
		switch goType.Kind() {
		case reflect.Pointer:
			compare(schema, goType.Elem())
		case reflect.Slice:
			compare(schema.Items, goType.Elem())
		case reflect.Struct:
			keys := keysOf(goType)
			require.ElementsMatch(t, slices.Collect(maps.Keys(keys)), slices.Collect(maps.Keys(schema.Properties)))
			for key, field := range keys {
				assert.Contains(t, sample(t), key+":")
				compare(schema.Properties[key], field.Type)
			}
		}
	}
	compare(&root, reflect.TypeFor[document]())
}

func FuzzParse(f *testing.F) {
	for _, rule := range strings.Split(sample(f), "\n  - ")[1:] {
		f.Add(header + "  - " + rule)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("rules.yaml", strings.NewReader(text))
		if err != nil {
			require.ErrorIs(t, err, cleanup.ErrInvalid)
			return
		}
		require.NoError(t, file.Group(cleanup.WholeCluster()).Validate())
	})
}

func ExampleParse() {
	_, err := Parse("rules.yaml", strings.NewReader(`apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: scratch
    resources: [configmaps]
    olderThen: 30d
`))
	fmt.Println(err)
	// Output: rules.yaml:6: unknown key "olderThen": did you mean "olderThan"?
}
