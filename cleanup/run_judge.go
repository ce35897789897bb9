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
	verdict := s.ask(ctx, s.present, item)
	if overlooked && verdict.IsMatch() {
		return Protect("%s; is in a system namespace, which the scope neither includes nor excludes", verdict.Reason())
	}
	return verdict
}

// outlook is the evidence at one time. Its screen, if it has one, takes that from the Cache and adds the glimpses.
type outlook struct{ pass, screen *Pass }

func (s *sweep) outlookOf(pass *Pass) outlook {
	glimpses := s.round.glimpses()
	if s.Cache == nil && len(glimpses) == 0 {
		return outlook{pass: pass}
	}
	var key variantKey // the rules without a Cache share theirs
	if s.Cache != nil {
		key.cacheOf = pass
	}
	screen := pass.variant(key)
	screen.cache, screen.glimpses = s.Cache, glimpses
	return outlook{pass, screen}
}

// ask takes only a Keep from the screen. An explanation shows the server's evidence alone.
func (s *sweep) ask(ctx context.Context, by outlook, item Item) Verdict {
	if (s.Cache != nil || s.round.wasGlimpsed(item.ref.UID)) && !by.pass.explains {
		if verdict := judge(ctx, by.screen, s.predicate(), item); verdict.IsKeep() {
			return verdict
		}
	}
	return judge(ctx, by.pass, s.predicate(), item)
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
