package cleanup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

// All matches if every predicate does. One Keep keeps, and ends the judging, so put cheap
// predicates first. Otherwise one Unknown makes it Unknown. All() is an error.
//
//	All      Match    Keep  Unknown
//	Match    Match    Keep  Unknown
//	Keep     Keep     Keep  Keep
//	Unknown  Unknown  Keep  Unknown
//
// A Keep that gets an entry, such as a [Doubt], does not end the judging: a plain Keep wins over
// it, so that only the objects are reported that would have gone otherwise.
func All(predicates ...Predicate) Predicate { return allOf(slices.Clone(predicates)) }

type allOf []Predicate

func (a allOf) Needs() (Needs, error) {
	if len(a) == 0 {
		return Needs{}, errors.New("an All has no predicates")
	}
	return NeedsOf(a...)
}

func (a allOf) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	var reasons, unknowns []string
	var notable Verdict
	joined := Verdict{decision: match}
	for _, predicate := range a {
		switch verdict := judge(ctx, pass, predicate, item); {
		case verdict.isNotableKeep():
			if !notable.IsKeep() || verdict.grade == Doubtful {
				notable = verdict
			}
		case verdict.IsKeep():
			return verdict
		case verdict.IsUnknown():
			unknowns = appendNew(unknowns, verdict.Reason())
		default:
			if verdict.reason != "" {
				reasons = appendNew(reasons, verdict.reason)
			}
			if joined = joined.WithCascade(verdict.cascade); joined.grade != Proven {
				joined.grade = cmp.Or(verdict.grade, joined.grade)
			}
			item.cascade = item.cascade.narrowedBy(verdict.cascade)
		}
	}
	switch {
	case notable.protects:
		notable.reason, notable.grade = strings.Join(append(reasons, notable.Reason()), "; "), joined.grade
		return notable
	case notable.IsKeep():
		return notable
	case len(a) == 0 || len(unknowns) > 0:
		return Verdict{reason: strings.Join(unknowns, "; ")}
	}
	joined.reason = strings.Join(reasons, "; ")
	return joined
}

// Any matches if one predicate does, which ends the judging. Otherwise one Unknown makes it
// Unknown, and failing that a Keep that gets an entry, such as a [Doubt], stands. Any() is an error.
//
//	Any      Match  Keep     Unknown
//	Match    Match  Match    Match
//	Keep     Match  Keep     Unknown
//	Unknown  Match  Unknown  Unknown
func Any(predicates ...Predicate) Predicate { return anyOf(slices.Clone(predicates)) }

type anyOf []Predicate

func (a anyOf) Needs() (Needs, error) {
	if len(a) == 0 {
		return Needs{}, errors.New("an Any has no predicates")
	}
	return NeedsOf(a...)
}

func (a anyOf) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	var reasons, unknowns []string
	var notable Verdict
	joined := Verdict{decision: keep}
	for _, predicate := range a {
		verdict := judge(ctx, pass, predicate, item)
		switch {
		case verdict.IsMatch():
			return verdict
		case verdict.IsUnknown():
			unknowns = appendNew(unknowns, verdict.Reason())
		case verdict.grade == Doubtful || (verdict.isNotableKeep() && !notable.IsKeep()):
			notable = verdict
		default:
			reasons = appendNew(reasons, verdict.Reason())
		}
		joined.until, joined.unset = earliest(joined.until, verdict.until), joined.unset || verdict.unset
	}
	switch {
	case len(unknowns) > 0 || len(a) == 0:
		return Verdict{reason: strings.Join(unknowns, "; ")}
	case notable.IsKeep():
		notable.until, notable.unset = joined.until, joined.unset
		return notable
	}
	joined.reason = strings.Join(reasons, "; ")
	return joined
}

// Not swaps Match and Keep, and keeps the reason. Unknown and a [Doubt] stay as they are. The Keep
// of a period that is not set becomes Unknown: forgetting a duration must not match everything.
func Not(predicate Predicate) Predicate { return not{predicate} }

type not struct{ predicate Predicate }

func (n not) Needs() (Needs, error) { return NeedsOf(n.predicate) }

func (n not) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	verdict := judge(ctx, pass, n.predicate, item)
	switch {
	case verdict.IsKeep() && verdict.grade != "" && !verdict.protects:
		return verdict
	case verdict.unset:
		return Verdict{reason: verdict.reason}
	case verdict.IsMatch():
		return Verdict{decision: keep, reason: verdict.reason, until: verdict.until}
	case verdict.IsKeep():
		return Verdict{decision: match, reason: verdict.reason}
	}
	return Verdict{reason: verdict.reason}
}

// ByResource judges each object by the predicate for its resource, or else by the one for
// [AnyResource]. An object with neither is Unknown.
type ByResource map[Resource]Predicate

// Needs implements [Stage]. A predicate that needs full objects gets them for its own resource only.
func (b ByResource) Needs() (Needs, error) {
	if len(b) == 0 {
		return Needs{}, errors.New("a ByResource has no predicates")
	}
	var merged Needs
	for _, resource := range slices.Sorted(maps.Keys(b)) {
		needs, err := NeedsOf(b[resource])
		if err == nil {
			err = Read{Resource: resource}.validate()
		}
		if err != nil {
			return Needs{}, err
		}
		if slices.Contains(needs.Whole, AnyResource) {
			needs.Whole = []Resource{resource}
		}
		merged = merged.And(needs).And(Needs{compared: []Resource{resource}})
	}
	return merged, nil
}

// Judge implements [Predicate].
func (b ByResource) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	var chosen []Predicate
	for resource, predicate := range b {
		if resource != AnyResource && pass.is(resource, item.resource) {
			chosen = append(chosen, predicate)
		}
	}
	switch fallback := b[AnyResource]; {
	case len(chosen) == 1:
		return judge(ctx, pass, chosen[0], item)
	case len(chosen) == 0 && fallback != nil:
		return judge(ctx, pass, fallback, item)
	}
	return Unknown("there are %d predicates for %s", len(chosen), item.resource)
}
