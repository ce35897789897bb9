package cleanup

import (
	"context"
	"slices"
	"strings"
)

// judge is the verdict of the scope and the predicate.
func (s *sweep) judge(ctx context.Context, item Item) Verdict {
	overlooked := s.overlooks(item)
	if !s.Scope.covers(item) && !overlooked {
		return Verdict{decision: keep, reason: "outside the scope", unselected: true}
	}
	if err := s.pass.permit(grant{verbSelect, item.resource.GroupResource(), item.ref.Namespace, item.ref.Name}); err != nil {
		s.record.fail(err)
		return Unknown("%v", err)
	}
	if s.screen != nil && (s.Cache != nil || s.round.wasGlimpsed(item.ref.UID)) && ctx.Value(judgementKey{}) == nil {
		if verdict := judge(ctx, s.screen, s.predicate(), item); verdict.IsKeep() {
			return verdict
		}
	}
	verdict := judge(ctx, s.pass, s.predicate(), item)
	if overlooked && verdict.IsMatch() {
		return Protect("%s; is in a system namespace, which the scope neither includes nor excludes", verdict.Reason())
	}
	return verdict
}

func (s *sweep) predicate() Predicate {
	if s.needs.Applies != nil {
		return allOf{s.needs.Applies, s.Predicate}
	}
	return s.Predicate
}

// overlooks reports whether a drain would pass over a Pod only since nobody has thought of the system
// namespaces. Its Node is not empty while that Pod stays.
func (s *sweep) overlooks(item Item) bool {
	return s.Scope.reach != namedNamespaces && !s.Scope.covers(item) && !s.Scope.excludes(item.ref.Namespace) && item.Resource() == Pods &&
		(s.needs.Evicts || slices.ContainsFunc(s.needs.Selects, func(read Read) bool { return strings.Contains(read.Fields, "spec.nodeName=") }))
}
