package rules

import (
	"context"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
)

// join matches an object by whether one of some others is related to it.
type join struct {
	other
	// required is true for onlyIf, and false for unless.
	required            bool
	when, key, otherKey *expression
}

func (c compiler) join(o *other, required bool) cleanup.Predicate {
	if o.Resource == "" || o.Resource == cleanup.AnyResource {
		c.at(o, "an entry of unless or onlyIf names one resource")
		return cleanup.Everything()
	}
	if (o.Key == "") != (o.OtherKey == "") {
		c.at(o, "give both key and otherKey, or neither")
	}
	valid(c, o, cleanup.Query{Resource: o.Resource, Labels: o.Selector})
	others := subject{otherVariable, []cleanup.Resource{o.Resource}, o.AnyNamespace}
	return join{
		other: *o, required: required, key: c.expression(&o.Key, c.judged(), yieldsText),
		when: c.expression(&o.When, others, yieldsBool), otherKey: c.expression(&o.OtherKey, others, yieldsText),
	}
}

func (j join) read() cleanup.Read {
	return cleanup.Read{Resource: j.Resource, Labels: j.Selector, ClusterWide: j.AnyNamespace, Whole: j.when.needsWhole() || j.otherKey.needsWhole()}
}

func (j join) Needs() (cleanup.Needs, error) {
	needs := j.key.needs()
	needs.Lists = []cleanup.Read{j.read()}
	return needs, nil
}

// joinIndex holds up to two of the others for each namespace and key, since an object does not
// count as its own other. The empty namespace stands for all.
type joinIndex struct {
	found map[joinKey][]cleanup.Ref
	// unread has, by namespace, the verdict for want of an other that could not be evaluated.
	unread     map[string]cleanup.Verdict
	namespaced bool
}

type joinKey struct{ namespace, key string }

func (j join) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	keys, err := j.key.texts(pass, item)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	if j.key != nil && (len(keys) == 0 || slices.Contains(keys, "")) {
		return cleanup.Unknown("its key %s is empty", j.key)
	}
	shared := j.other // rules that ask about the same others share one read
	shared.Key = ""
	index, err := cleanup.Evidence(ctx, pass, shared, func(ctx context.Context) (joinIndex, error) { return j.index(ctx, pass) })
	if err != nil {
		return cleanup.Unknown("cannot look for related %s: %v", j.Resource, err)
	}
	namespace := ""
	if index.namespaced && !j.AnyNamespace {
		namespace = homeOf(item)
	}
	for _, key := range keys {
		for _, ref := range index.found[joinKey{namespace, key}] {
			if ref.UID != item.Ref().UID {
				return verdictOf(j.required)("the related %s exists", ref)
			}
		}
	}
	if verdict, unread := index.unread[namespace]; unread {
		return verdict
	}
	return verdictOf(!j.required)("has no related %s", j.Resource)
}

func verdictOf(matches bool) func(string, ...any) cleanup.Verdict {
	if matches {
		return cleanup.Match
	}
	return cleanup.Keep
}

func (j join) index(ctx context.Context, pass *cleanup.Pass) (joinIndex, error) {
	index := joinIndex{found: map[joinKey][]cleanup.Ref{}, unread: map[string]cleanup.Verdict{}}
	for item, err := range pass.List(ctx, j.read()) {
		if err != nil {
			return index, err
		}
		ref := item.Ref()
		index.namespaced = ref.Namespace != ""
		var keys []string
		counts, err := j.when.holds(pass, item)
		if counts {
			keys, err = j.otherKey.texts(pass, item)
		}
		for _, namespace := range slices.Compact([]string{"", ref.Namespace}) {
			if err != nil {
				index.unread[namespace] = cleanup.Unknown("cannot tell whether %s is related: %v", ref, err)
			}
			for _, key := range keys {
				if at := (joinKey{namespace, key}); len(index.found[at]) < 2 && !slices.Contains(index.found[at], ref) {
					index.found[at] = append(index.found[at], ref)
				}
			}
		}
	}
	return index, nil
}
