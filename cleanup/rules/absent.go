package rules

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// unconfirmed holds the fields of custom resources that a rule tests for. One that no schema declares and
// no object has may be misspelled, and under !has would match everything. So that is Unknown.
type unconfirmed []testedField

type testedField struct {
	field
	of cleanup.Read
	// judged is false for a field of the others in a join.
	judged bool
}

// unconfirmedFields is nil if there are none.
func (c compiler) unconfirmedFields() (fields unconfirmed) {
	var tested []string
	for _, read := range c.reads {
		if !read.optional {
			continue
		}
		path := spell(read.steps)
		tested = append(tested, path)
		if slices.ContainsFunc(c.MayBeAbsent, func(meant string) bool {
			return strings.HasPrefix(meant+".", path+".") || strings.HasPrefix(meant, path+"[")
		}) {
			continue
		}
		for _, resource := range read.resources {
			if _, isBuiltIn := builtInKind(resource); !isBuiltIn {
				of := cleanup.Read{Resource: resource, ClusterWide: read.anyNamespace, Whole: true, IfServed: true}
				fields = append(fields, testedField{read.field, of, read.variable == objectVariable})
			}
		}
	}
	for i, path := range c.MayBeAbsent {
		if tested == nil {
			c.at(&c.MayBeAbsent, "mayBeAbsent needs an expression that tests for a field outside metadata, with has, .? or in")
		} else if !slices.Contains(tested, path) {
			c.at(&c.MayBeAbsent[i], "no expression tests for %.64q: %s", path, suggest(path, tested))
		}
	}
	return fields
}

func (u unconfirmed) Needs() (needs cleanup.Needs, _ error) {
	for _, f := range u {
		needs.Lists = append(needs.Lists, f.of)
	}
	return needs, nil
}

func (u unconfirmed) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	type key struct {
		resource    cleanup.Resource
		clusterWide bool
		path        string
	}
	for _, f := range u {
		if f.judged && !evidence.IsAmong(pass, item.Resource(), []cleanup.Resource{f.of.Resource}) {
			continue
		}
		path := spell(f.steps)
		switch doubtful, err := cleanup.Evidence(ctx, pass, key{f.of.Resource, f.of.ClusterWide, path}, func(ctx context.Context) (bool, error) { return f.isDoubtful(ctx, pass) }); {
		case errors.Is(err, cleanup.ErrNotServed): // the join says so
		case err != nil:
			return cleanup.Unknown("cannot tell whether %s have the field %s: %v", f.of.Resource, path, err)
		case doubtful:
			return cleanup.Unknown("none of the %s has the field %s, nor does their schema: if it is spelled right, list it in the rule's mayBeAbsent", f.of.Resource, path)
		}
	}
	return cleanup.Match("")
}

func (f testedField) isDoubtful(ctx context.Context, pass *cleanup.Pass) (doubtful bool, _ error) {
	served, err := pass.Resolve(f.of.Resource)
	if err != nil {
		return false, err
	}
	version := served.Kind.GroupVersion()
	type schemasOf struct{ version string }
	// Without the schemas, the objects can still confirm the field.
	schemas, _ := cleanup.Evidence(ctx, pass, schemasOf{version.String()}, func(ctx context.Context) (definitions, error) {
		return parseDefinitions(pass.OpenAPI(ctx, version))
	})
	if _, open, err := schemas.find(schemas.rootOf(served.Kind), f.field); !open && err == nil {
		return false, nil
	}
	for item, err := range pass.List(ctx, f.of) {
		if err != nil {
			return false, err
		}
		if object, err := cleanup.As[*unstructured.Unstructured](item); err != nil || f.isIn(object.Object, f.steps) {
			return false, err
		}
		doubtful = true
	}
	return doubtful, nil
}

// isIn follows steps through JSON.
func (f field) isIn(value any, steps []string) bool {
	if len(steps) == 0 || (len(steps) == 1 && steps[0] == element) {
		return true
	}
	switch value := value.(type) {
	case []any:
		return (f.sought && len(steps) == 1) || (steps[0] == element && slices.ContainsFunc(value, func(entry any) bool { return f.isIn(entry, steps[1:]) }))
	case map[string]any:
		for key, entry := range value {
			if (steps[0] == key || steps[0] == element) && f.isIn(entry, steps[1:]) {
				return true
			}
		}
	}
	return false
}
