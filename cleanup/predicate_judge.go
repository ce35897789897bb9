package cleanup

import (
	"context"
	"fmt"
	"go/token"
	"slices"
	"strings"
)

// judge asks a predicate, taking its panic as Unknown and as a failure of the run.
func judge(ctx context.Context, pass *Pass, predicate Predicate, item Item) (verdict Verdict) {
	if parent := pass.judgementIn(ctx); parent != nil {
		node := &Judgement{Predicate: predicateName(predicate)}
		ctx = context.WithValue(ctx, judgementKey{}, node)
		defer func() { parent.add(ctx, pass, predicate, item, node, verdict) }()
	}
	if err := recovered("predicate", func() { verdict = predicate.Judge(ctx, pass, item) }); err != nil {
		pass.problems.fail(err)
		return Unknown("%v", err)
	}
	return verdict
}

// Judgement is one predicate's verdict, with those of the predicates that it is made of.
type Judgement struct {
	// Predicate is such as "All" or "ttl.Finished". It is empty for one that is only a function.
	Predicate string
	Verdict   Verdict
	Parts     []Judgement
}

// judgementIn is nil outside an explanation.
func (p *Pass) judgementIn(ctx context.Context) (filling *Judgement) {
	if p != nil && p.explains {
		filling, _ = ctx.Value(judgementKey{}).(*Judgement)
	}
	return filling
}

// add also asks the parts that an All or Any had no need to ask.
func (j *Judgement) add(ctx context.Context, pass *Pass, predicate Predicate, item Item, node *Judgement, verdict Verdict) {
	var parts []Predicate
	switch predicate := predicate.(type) {
	case allOf:
		parts = predicate
	case anyOf:
		parts = predicate
	}
	for _, part := range parts[min(len(parts), len(node.Parts)):] {
		judge(ctx, pass, part, item)
	}
	node.Verdict = verdict
	j.Parts = append(j.Parts, *node)
}

func predicateName(predicate Predicate) string {
	switch predicate.(type) {
	case allOf:
		return "All"
	case anyOf:
		return "Any"
	case not:
		return "Not"
	case rule, PredicateFunc:
		return ""
	}
	name := strings.TrimPrefix(strings.TrimPrefix(fmt.Sprintf("%T", predicate), "*"), "cleanup.")
	if !token.IsExported(name[strings.LastIndex(name, ".")+1:]) {
		return ""
	}
	return name
}

// restsOnIdentity reports whether no change to an object can alter a predicate's verdict.
func restsOnIdentity(predicate Predicate) bool {
	var parts []Predicate
	switch predicate := predicate.(type) {
	case allOf:
		parts = predicate
	case anyOf:
		parts = predicate
	case not:
		parts = []Predicate{predicate.predicate}
	default:
		basic, _ := predicate.(rule)
		return basic.fixed
	}
	return !slices.ContainsFunc(parts, func(part Predicate) bool { return !restsOnIdentity(part) })
}

// Named gives a predicate one line of an [Explanation], under a name that its reader knows.
func Named(name string, predicate Predicate) Predicate { return named{name, predicate} }

type named struct {
	name      string
	predicate Predicate
}

func (n named) Needs() (Needs, error) { return NeedsOf(n.predicate) }

func (n named) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	if node := pass.judgementIn(ctx); node != nil {
		node.Predicate, ctx = n.name, context.WithValue(ctx, judgementKey{}, nil)
	}
	return n.predicate.Judge(ctx, pass, item)
}
