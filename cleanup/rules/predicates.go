package rules

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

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
	inside, outside := cleanup.Match(""), cleanup.Keep("is in none of the namespaces %s", strings.Join(globs, ", "))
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
		return cleanup.Keep(`is cluster-scoped, and "*" stands for namespaced resources`)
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
