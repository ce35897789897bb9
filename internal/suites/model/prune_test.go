package model

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func TestPruneIsRightWithTheOtherFeatures(t *testing.T) {
	const share = 3 // of the seeds, to keep the suite short
	for seed := *firstSeed; seed < *firstSeed+(*seeds+share-1)/share; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, shared.Env(t), seed)
			defer w.tidy()
			o := &options{cascade: pick(w, cleanup.Background, cleanup.Foreground), rehearses: w.oneIn(2), warns: w.oneIn(3)}
			p := w.drawPrune(seed)
			o.pipeline = p.Pipeline(cleanup.In(w.ns))
			o.pipeline.Deleter, o.pipeline.Clock, o.pipeline.Preview = cleanup.Delete{Cascade: o.cascade}, o, true
			if w.drawNesting(o); o.backup != nil {
				o.backup.PlainSecrets = o.key == nil // or the stale Secrets would rightly stay
			}
			g := &game{world: w, options: o}

			g.awaitCollector()
			before := g.contents()
			if o.warns {
				g.round()
				g.ahead = 2 * time.Hour
			}
			g.round()
			w.AssertGone(t, p.stale...)
			if o.backup != nil {
				g.checkRestore(before)
			}
			assert.Empty(t, g.violations, o.String())
		})
	}
}

// pruning is a Prune, and the members that it must take by the test's own account.
type pruning struct {
	recipes.Prune
	stale []client.Object
}

// drawPrune fills the world with a set. All that must stay is among the world's marked objects.
func (w *world) drawPrune(seed uint64) *pruning {
	p := &pruning{Prune: recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, "widgets.example.com"}}}
	ways := []func(){
		func() { p.Owner = w.parent },
		func() { p.Labels = "set=" + w.ns },
		func() { p.Owner, p.Inventory = w.parent, &cleanup.Inventory{} },
	}
	ways[seed%uint64(len(ways))]()
	member := func(owners ...client.Object) client.Object {
		if p.Owner != nil {
			owners = slices.Concat(owners, []client.Object{w.parent})
		}
		object := w.leaf(w.ns, owners...)
		w.Patch(w.t, object, `{"metadata":{"labels":{"set":"`+w.ns+`"}}}`)
		if p.Inventory != nil {
			p.Inventory.Objects = append(p.Inventory.Objects, object)
		}
		return object
	}
	stays := func(object client.Object) client.Object {
		w.marked = append(w.marked, object)
		return object
	}
	desire := func(object client.Object) client.Object {
		p.Desired = append(p.Desired, object)
		return stays(object)
	}
	holds := func(precious func(client.Object) client.Object) {
		owner := member()
		last := owner
		for range 1 + w.random.IntN(2) {
			last = w.leaf(w.ns, last)
		}
		w.beneath[owner.GetUID()] = []client.Object{precious(last)}
	}
	shapes := []func(){
		func() { desire(member()) },
		func() { stays(w.leaf(w.ns)) },
		func() { stays(member(w.leaf(w.ns))) },
		func() { holds(desire) },
		func() { holds(func(object client.Object) client.Object { w.mark(object); return object }) },
		func() { owner := member(); p.stale = append(p.stale, owner, w.leaf(w.ns, owner)) },
	}
	for _, shape := range shapes {
		for range 1 + w.random.IntN(2) {
			shape()
		}
	}
	return p
}
