package cleanup

import "context"

// Guard protects an object if the pipeline's write to it could take along one that precious matches,
// through chains of any length. Otherwise it matches. Unlike [CascadeGuard] it shares the reads of the
// guard that every pipeline has, and so passes over a kind that may not be listed.
func (p *Pass) Guard(ctx context.Context, item Item, precious func(Ref) Verdict) Verdict {
	how := p.needs.impactOn(item, item.cascade)
	if how == (impact{}) {
		return Match("nothing is deleted")
	}
	taken, judged := p.takingsOf(ctx, plainGuard, item, how), newReading()
	expireBy(ctx, taken.expires)
	for _, n := range taken.Taken {
		judged.precious[n.UID] = precious(Ref(n.Ref))
	}
	// Keep marks are left to the pipeline, which may be told to get past them.
	judged.gaps = taken.gaps()
	taken.readings = []*reading{judged}
	return taken.guarded(false)
}
