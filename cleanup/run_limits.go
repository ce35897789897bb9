package cleanup

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// pending returns the objects that are yet to be written.
func (s *sweep) pending() sets.Set[types.UID] {
	pending := sets.New[types.UID]()
	for _, res := range slices.Concat(s.record.inState(""), s.record.inState(Planned)) {
		if !s.needs.waits {
			pending.Insert(res.ref.UID)
		}
		if parts := res.partsReport(); parts != nil {
			maps.Copy(pending, parts.toWrite)
		}
	}
	return pending
}

func (s *sweep) toCount() sets.Set[types.UID] { return s.pending().Difference(s.round.counted(s.rule)) }

func (s *sweep) checkLimits() error {
	if s.needs.waits || (!s.Limit.set && !s.sharedLimit.set) {
		return nil
	}
	own := s.toCount()
	for _, entry := range s.earlier.Entries {
		if entry.Step == s.step && s.earlier.written.Has(entry.UID) {
			own.Insert(entry.UID)
		}
	}
	return cmp.Or(s.Limit.check(len(own)), s.sharedLimit.check(len(own.Union(s.earlier.written))))
}
