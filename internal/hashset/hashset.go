// Package hashset remembers very many values in about ten bytes each, and does not hold on to them.
package hashset

import (
	"hash/maphash"
	"maps"
	"slices"
)

var seed = maphash.MakeSeed()

// Set keeps hashes of 64 bits, so among a million values the chance that one is taken for another is
// one in ten million. Use it only where that keeps an object. The zero Set is empty.
type Set[T comparable] struct {
	sorted []uint64
	recent map[uint64]struct{}
}

// Has reports whether the value was inserted.
func (s *Set[T]) Has(value T) bool {
	hash := maphash.Comparable(seed, value)
	_, isRecent := s.recent[hash]
	_, isEarlier := slices.BinarySearch(s.sorted, hash)
	return isRecent || isEarlier
}

// Insert adds a value.
func (s *Set[T]) Insert(value T) {
	const fewest, share = 1000, 8
	if s.recent == nil {
		s.recent = map[uint64]struct{}{}
	}
	if s.recent[maphash.Comparable(seed, value)] = struct{}{}; len(s.recent) > max(fewest, len(s.sorted)/share) {
		s.sorted = slices.AppendSeq(slices.Grow(s.sorted, len(s.recent)), maps.Keys(s.recent))
		slices.Sort(s.sorted)
		clear(s.recent)
	}
}
