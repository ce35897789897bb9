package cleanup

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// CascadeGuard protects an object if deleting it could take along something that bears a keep mark,
// or that one of the given predicates matches. Otherwise it matches, so put it last in an [All].
//
// It needs to list every kind, and is Unknown if one cannot be read. A shared dependant guards each
// of its owners, since another worker or another run may be deleting the rest of them.
func CascadeGuard(precious ...Predicate) Predicate {
	marked := metadataRule(nil, func(object Object) Verdict {
		if mark := keepMarkOn(object); mark != "" {
			return Match("bears the keep mark %s", mark)
		}
		return Verdict{decision: keep}
	})
	return &cascadeGuard{Any(slices.Concat([]Predicate{marked}, precious)...)}
}

type cascadeGuard struct{ precious Predicate }

func (c *cascadeGuard) Needs() (Needs, error) {
	needs, err := c.precious.Needs()
	needs.Whole = nil // that is for the dependants, not for the candidates
	return needs.And(Needs{Lists: []Read{{Resource: AnyResource}}}), err
}

func (c *cascadeGuard) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	if pass.needs.Deletes == "" {
		return Match("nothing is deleted")
	}
	g, err := Evidence(ctx, pass, c, func(ctx context.Context) (*graph, error) { return c.read(ctx, pass) })
	if err != nil {
		return Unknown("its cascade cannot be checked: %v", err)
	}
	root := g.find(item.ref)
	if root == nil {
		return Unknown("its cascade cannot be checked: it is newer than the list of dependants")
	}
	if root.ref.UID != item.ref.UID && root.precious.IsMatch() {
		return Protect("its cascade would take %s: %s", root.ref, root.precious.Reason())
	}

	verdict := Match("its cascade takes nothing protected")
	seen := map[types.UID]bool{root.ref.UID: true}
	for queue := []Ref{root.ref}; len(queue) > 0; queue = queue[1:] {
		taken := slices.Clone(g.contents(queue[0]))
		if queue[0] != root.ref || pass.needs.Deletes.narrowedBy(item.cascade) != Orphan {
			taken = slices.AppendSeq(taken, g.owned(queue[0]))
		}
		for _, n := range taken {
			switch {
			case seen[n.ref.UID]:
				continue
			case n.precious.IsMatch():
				return Protect("its cascade would take %s: %s", n.ref, n.precious.Reason())
			case n.precious.IsUnknown():
				verdict = Unknown("its cascade would take %s: %s", n.ref, n.precious.Reason())
			}
			seen[n.ref.UID], queue = true, append(queue, n.ref)
		}
	}
	return verdict
}

func (c *cascadeGuard) read(ctx context.Context, pass *Pass) (*graph, error) {
	needs, err := c.precious.Needs()
	if err != nil {
		return nil, err
	}
	g := readGraph(ctx, pass, needs.Whole, func(item Item, n *node) {
		if n.precious = judge(ctx, pass, c.precious, item); n.precious.IsKeep() {
			n.precious.reason = "" // most objects are not precious, and nobody asks why
		}
	})
	for _, gap := range slices.Backward(g.gaps()) {
		err = pass.noted(ctx, gap)
	}
	return g, err
}
