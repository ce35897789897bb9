package cleanup

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"k8s.io/client-go/features"
)

// Store is the part of an informer's cache.Store that [FromStore] reads.
type Store interface {
	List() []any
}

// FromStore selects from an informer's store, without a list request. A stale object does no
// harm: its write conflicts, and it is judged again once the store has caught up. It is not read
// live instead, since only the informer knows whether it still selects the object.
//
// A store that has not synced is an error. It shows that by a HasSynced method, or as client-go's
// do, by being empty without a resourceVersion.
//
// The informer must not have a transform that drops what the stages judge. A match's keep marks are
// read from the server.
func FromStore(resource Resource, source Store) Selector { return store{resource, source} }

type store struct {
	resource Resource
	source   Store
}

func (s store) hasSynced() bool {
	switch source := s.source.(type) {
	case interface{ HasSynced() bool }:
		return source.HasSynced()
	case interface{ LastStoreSyncResourceVersion() string }:
		// Without that feature, client-go's stores never tell their resourceVersion.
		return source.LastStoreSyncResourceVersion() != "" || len(s.source.List()) > 0 || !features.FeatureGates().Enabled(features.AtomicFIFO)
	}
	return true
}

func (s store) Needs() (Needs, error) {
	if s.source == nil {
		return Needs{}, errors.New("FromStore has no store")
	}
	return selects(Read{Resource: s.resource})
}

func (s store) Select(_ context.Context, pass *Pass) iter.Seq2[Item, error] {
	if !s.hasSynced() {
		return onlyError(fmt.Errorf("the store of %s has not synced yet", s.resource))
	}
	return func(yield func(Item, error) bool) {
		for _, stored := range s.source.List() {
			item, err := Item{}, fmt.Errorf("the store of %s holds something that is not an object", s.resource)
			if object, ok := stored.(Object); ok {
				item, err = pass.Item(s.resource, object)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}
