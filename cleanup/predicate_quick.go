package cleanup

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// quickTest spares a Group the judging of an object that a rule would skip.
type quickTest struct {
	passes func(Object) bool
	// Every object that passes has this label, if it is set, and a name with these ends. They cost far less to test.
	label, prefix, suffix string
}

// glance is read once from an object, for the quick tests of all rules.
type glance struct {
	object    Object
	name      string
	labelKeys []string
}

func glanceAt(object Object) glance {
	return glance{object, object.GetName(), slices.Collect(maps.Keys(object.GetLabels()))}
}

func (t *quickTest) fails(at *glance) bool {
	return !strings.HasPrefix(at.name, t.prefix) || !strings.HasSuffix(at.name, t.suffix) ||
		(t.label != "" && !slices.Contains(at.labelKeys, t.label)) || !t.passes(at.object)
}

// quickTests are those of which any failure makes the predicate skip an object.
func quickTests(predicate Predicate) (tests []quickTest) {
	switch predicate := predicate.(type) {
	case allOf:
		for _, part := range predicate {
			tests = append(tests, quickTests(part)...)
		}
	case named:
		return quickTests(predicate.predicate)
	case rule:
		if predicate.selects != nil {
			tests = append(tests, *predicate.selects)
		}
	}
	return tests
}

// requiredLabel is a key without which nothing matches, if there is one.
func requiredLabel(selector labels.Selector) string {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !requirement.Matches(labels.Set{}) {
			return requirement.Key()
		}
	}
	return ""
}
