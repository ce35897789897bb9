package main

import (
	_ "embed"
	"encoding/json"
	"slices"
	"text/template"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

//go:embed report_rules.tmpl
var starterTemplate string

// starter is what the template of a starter file sees. Its Options narrow each rule as they did the
// report, so that the file takes no more under -A.
type starter struct {
	cli.Options
	Period, Run                    string
	Dialects                       []ttl.Dialect
	Orphaned, Unreferenced, Claims []cleanup.Resource
}

func (r *reportCommand) writeRules(call cli.Invocation, findings []cleanup.Entry) error {
	parsed, err := template.New("rules").Funcs(template.FuncMap{"json": func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	}}).Parse(starterTemplate)
	if err != nil {
		return err
	}
	return parsed.Execute(call.Out, starter{
		Options: call.Options, Period: r.period(), Dialects: everyDialect,
		Run:          cli.Escape(call.Sibling([]string{"namespace", "all-namespaces"}, "run", "-f", "rules.yaml")),
		Orphaned:     append([]cleanup.Resource{cleanup.AnyResource}, checkedResources(findings, groupOrphans)...),
		Unreferenced: checkedResources(findings, groupUnreferenced), Claims: checkedResources(findings, groupStorage),
	})
}

// checkedResources are those of a group that have a check of their own, which a rule makes only if it names them.
func checkedResources(findings []cleanup.Entry, group string) (resources []cleanup.Resource) {
	found := map[cleanup.Resource]bool{}
	for _, entry := range findings {
		if entry.Rule == group && entry.Grade != cleanup.Doubtful {
			plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind))
			found[cleanup.Resource(plural.GroupResource().String())] = true
		}
	}
	for _, check := range slices.DeleteFunc(orphans.Checks(), func(check orphans.Check) bool { return check.HoldsData || !found[check.Resource] }) {
		resources = append(resources, check.Resource)
	}
	return resources
}
