package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Explanation says what a pipeline makes of one object, and why.
type Explanation struct {
	// Entry is what a plan would say. Its reason names the scope, selector or keep mark that stops the object.
	Entry Entry
	// Judgement has every predicate's verdict, even if the object is out of reach.
	Judgement Judgement
}

// String is the entry, with the verdicts beneath it as an indented tree. Those on one level must all
// match, unless they are beneath an Any. A Match that has nothing to say is left out.
func (e Explanation) String() string {
	var text strings.Builder
	text.WriteString(phrase.Printable(fmt.Sprint(e.Entry)))
	var draw func(j Judgement, indent string, ofSeveral bool)
	draw = func(j Judgement, indent string, ofSeveral bool) {
		line := j.Verdict.decision.String()
		if j.Predicate != "" {
			line += " (" + j.Predicate + ")"
		}
		if len(j.Parts) == 0 || j.Predicate == "" {
			line += ": " + j.Verdict.Reason()
		}
		onlyPassesOn := len(j.Parts) == 1 && j.Parts[0].Verdict.decision == j.Verdict.decision
		if saysNothing := len(j.Parts) == 0 && j.Verdict.IsMatch() && j.Verdict.reason == ""; !saysNothing && !onlyPassesOn && (j.Predicate != "All" || ofSeveral) {
			text.WriteString("\n" + indent + phrase.Printable(line))
			indent, ofSeveral = indent+"  ", j.Predicate == "Any"
		}
		for _, part := range j.Parts {
			draw(part, indent, ofSeveral)
		}
	}
	draw(e.Judgement, "  ", false)
	return text.String()
}

// Explain judges one object, and writes nothing. A cluster-scoped resource ignores the namespace.
// The error is for an object that does not exist, or a read that failed.
func (p Pipeline) Explain(ctx context.Context, cluster *Cluster, resource Resource, namespace, name string) (Explanation, error) {
	p.Observers = nil
	s := sweep{Pipeline: p, cluster: cluster, dryRun: true}
	if err := s.prepare(ctx); err != nil {
		return Explanation{}, err
	}
	if err := s.nextPass(ctx); err != nil {
		return Explanation{}, err
	}
	item, err := s.pass.readOne(ctx, resource, namespace, name)
	if err != nil {
		return Explanation{}, err
	}
	selected := false
	if s.Scope.covers(item) && mayYield(s.pass, s.needs, item.resource) {
		for candidate, err := range reselect(ctx, s.pass, s.Selector, []Ref{item.ref}) {
			if err != nil {
				s.excuses(ctx, err)
			} else if candidate.ref.UID == item.ref.UID {
				item, selected = candidate, true
			}
		}
	}

	var root Judgement
	s.pass.explains = true
	tracing := context.WithValue(ctx, judgementKey{}, &root)
	res := result{ref: item.ref, outcome: Kept, verdict: Keep("the selector does not select it")}
	if !s.Scope.covers(item) {
		res.verdict = Keep("outside the scope")
	}
	if selected {
		res = s.decide(tracing, item)
		res.outcome = cmp.Or(res.outcome, Planned)
	}
	if len(root.Parts) == 0 {
		judge(tracing, s.pass, s.Predicate, item)
	}
	if marked := s.pass.keepMark(item); marked.IsMatch() && !res.verdict.IsMatch() {
		res.note = "it also " + marked.Reason()
	}
	return Explanation{res.entry(origin{}), root.Parts[0]}, s.record.report().Err()
}

// Explain is [Pipeline.Explain] for each rule that selects the object's resource. Each entry names its rule.
func (g Group) Explain(ctx context.Context, cluster *Cluster, resource Resource, namespace, name string) (explanations []Explanation, _ error) {
	if err := g.Validate(); err != nil {
		return nil, err
	}
	wanted, err := cluster.Resolve(ctx, resource)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, rule := range g.Rules {
		needs, _ := rule.Pipeline.Selector.Needs() // Validate has checked it
		if !slices.ContainsFunc(needs.Selects, func(read Read) bool {
			selected, err := cluster.Resolve(ctx, read.Resource)
			return read.Resource == AnyResource || (err == nil && selected.Resource == wanted.Resource)
		}) {
			continue
		}
		rule.Pipeline.Name = rule.Name
		explanation, err := rule.Pipeline.Explain(ctx, cluster, resource, namespace, name)
		if explanation.Entry.Outcome == "" {
			return explanations, err
		}
		explanation.Entry.Rule = rule.Name
		explanations, errs = append(explanations, explanation), append(errs, err)
	}
	return explanations, errors.Join(errs...)
}

func (p *Pass) readOne(ctx context.Context, resource Resource, namespace, name string) (Item, error) {
	served, err := p.resolve(resource)
	if errors.Is(err, ErrNotServed) && p.rediscover(ctx, p.runBegan) == nil {
		served, err = p.resolve(resource)
	}
	if err != nil {
		return Item{}, err
	}
	if !served.Namespaced {
		namespace = ""
	} else if err := validateNamespace(namespace); err != nil {
		return Item{}, invalid(err)
	}
	if err := validateName(name); err != nil {
		return Item{}, invalid(err)
	}
	for item, err := range listItems(ctx, p.api, kubeapi.Listing{Resource: served, Namespace: namespace, Name: name, Whole: p.wantsFull(served)}) {
		return item, err
	}
	return Item{}, fmt.Errorf("%s does not exist", Ref{Kind: served.Kind, Namespace: namespace, Name: name})
}

// intent is the outcome that a planned write would have.
func (r *result) intent(action Action) Outcome {
	switch {
	case r.action == giveWarning:
		return Warned
	case action == withdrawsWarning:
		return Kept
	case action == deletes:
		return Deleted
	}
	return Patched
}
