package rules

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// homeOf is the namespace that an object is in, or that it is. It is empty for other cluster-scoped objects.
func homeOf(item cleanup.Item) string {
	if ref := item.Ref(); ref.Namespace != "" || item.Resource() != cleanup.Namespaces {
		return ref.Namespace
	}
	return item.Ref().Name
}

func inNamespaces(globs []string) cleanup.Predicate {
	inside, outside := cleanup.Match(""), cleanup.Skip("is in none of the namespaces %s", strings.Join(globs, ", "))
	return cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		home := homeOf(item)
		if home != "" && slices.ContainsFunc(globs, func(glob string) bool { matched, _ := path.Match(glob, home); return matched }) {
			return inside
		}
		return outside
	})
}

// namespacedOrAmong keeps "*" from taking in ClusterRoles, or a Namespace with all that is younger in it.
func namespacedOrAmong(resources []cleanup.Resource) cleanup.Predicate {
	named := slices.DeleteFunc(slices.Clone(resources), func(r cleanup.Resource) bool { return r == cleanup.AnyResource })
	return cleanup.PredicateFunc(func(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if item.Ref().Namespace != "" || evidence.IsAmong(pass, item.Resource(), named) {
			return cleanup.Match("")
		}
		return cleanup.Skip(`is cluster-scoped, and "*" stands for namespaced resources`)
	})
}

func deployedBefore(annotation string, period time.Duration) cleanup.Predicate {
	return cleanup.PredicateFunc(func(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		at, err := evidence.AnnotatedTime(item.Object(), annotation)
		if err != nil {
			return cleanup.Unknown("%v", err)
		} else if at.IsZero() {
			return cleanup.Match("")
		}
		return cleanup.Elapsed(pass, "deployed", at, period)
	})
}

// namespaceLabels matches by the labels of the Namespace that an object is in, or that it is.
type namespaceLabels struct {
	selector labels.Selector
	yes, no  cleanup.Verdict
	// lists is false if the rule only judges Namespaces.
	lists bool
}

func (c compiler) namespaceSelector() cleanup.Predicate {
	text := c.NamespaceSelector
	valid(c, &c.NamespaceSelector, cleanup.Labels(text))
	selector, _ := labels.Parse(text) // its mistake was just reported
	return namespaceLabels{
		selector, cleanup.Match("its namespace's labels match %s", text), cleanup.Skip("its namespace's labels do not match %s", text),
		len(c.Resources) > 1 || !c.selects(cleanup.Namespaces),
	}
}

var allNamespaces = cleanup.Read{Resource: cleanup.Namespaces}

func (n namespaceLabels) Needs() (needs cleanup.Needs, _ error) {
	if n.lists {
		needs.Lists = []cleanup.Read{allNamespaces}
	}
	return needs, nil
}

func (n namespaceLabels) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	home, set := homeOf(item), labels.Set(item.Object().GetLabels())
	if home == "" {
		return cleanup.Skip("is in no namespace")
	}
	if item.Resource() != cleanup.Namespaces {
		all, err := labelsByNamespace(ctx, pass)
		if err != nil {
			return cleanup.Unknown("cannot read the labels of Namespace %s: %v", home, err)
		}
		var found bool
		if set, found = all[home]; !found {
			return cleanup.Unknown("there is no Namespace %s to read the labels of", home)
		}
	}
	if n.selector.Matches(set) {
		return n.yes
	}
	return n.no
}

func labelsByNamespace(ctx context.Context, pass *cleanup.Pass) (map[string]labels.Set, error) {
	type key struct{}
	return cleanup.Evidence(ctx, pass, key{}, func(ctx context.Context) (map[string]labels.Set, error) {
		all := map[string]labels.Set{}
		for namespace, err := range pass.List(ctx, allNamespaces) {
			if err != nil {
				return nil, err
			}
			all[namespace.Ref().Name] = namespace.Object().GetLabels()
		}
		return all, nil
	})
}
