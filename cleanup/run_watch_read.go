package cleanup

import (
	"context"
	"iter"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// remember schedules a judged object. If it comes due in this period, its metadata is kept, which saves a read then.
func (r *round) remember(item Item, from kubeapi.Listing, rule string, due time.Time) {
	if r == nil || due.IsZero() {
		return
	}
	s := r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.expect(item.ref, rule, due)
	object.modified = later(object.modified, r.modifiedAt(item.ref.UID))
	if metadata, partial := item.object.(*metav1.PartialObjectMetadata); partial && !object.urgent && due.Before(s.period.ends) {
		object.packed, _ = metadata.Marshal() // without it, the object is read again
		object.fields = from.Fields
	}
}

func (f *followed) metadata() *metav1.PartialObjectMetadata {
	if f.changed != nil || f.packed == nil {
		return f.changed.DeepCopy() // each list gives it its own version
	}
	var metadata metav1.PartialObjectMetadata
	if metadata.Unmarshal(f.packed) != nil {
		return nil
	}
	return &metadata
}

// readChanged takes the place of a list. What is remembered is judged as it is, since a stale object's write conflicts.
func (r *round) readChanged(ctx context.Context, list *sharedList) iter.Seq2[listedItem, error] {
	const worthAList = kubeapi.PageSize / 2
	listing, kind := list.listing, list.listing.Resource.GroupVersionKind()
	return func(yield func(listedItem, error) bool) {
		var unread []Ref
		for _, object := range r.batch {
			ref := object.ref
			if ref.groupKind() != kind.GroupKind() || (listing.Namespace != "" && listing.Namespace != ref.Namespace) || (listing.Name != "" && listing.Name != ref.Name) {
				continue
			}
			switch metadata := object.metadata(); {
			case metadata == nil || (listing.Fields != "" && listing.Fields != object.fields) ||
				slices.ContainsFunc(list.readers, func(reader listReader) bool {
					return reader.selects(metadata) && reader.pass.wantsFull(listing.Resource)
				}):
				unread = append(unread, ref)
			default:
				metadata.SetGroupVersionKind(kind)
				item := newItem(listing.Resource, metadata)
				if item.watched = true; !yield(listedItem{item, list}, nil) {
					return
				}
			}
		}
		read := workers.Merge(ctx, unread, func(ctx context.Context, ref Ref) iter.Seq2[listedItem, error] {
			return func(yield func(listedItem, error) bool) {
				if item, exists := list.reread(ctx, ref); exists {
					yield(listedItem{item, list}, nil)
				}
			}
		})
		if len(unread) > worthAList {
			read = readShared(ctx, list)
		}
		wanted := groupBy(unread, func(ref Ref) types.UID { return ref.UID })
		for next := range read {
			if wanted[next.ref.UID] != nil && !yield(next, nil) {
				return
			}
		}
	}
}

// reread reports false if the list no longer has the object, or fails, of which it tells each reader.
func (l *sharedList) reread(ctx context.Context, ref Ref) (Item, bool) {
	listing := l.listing
	listing.Namespace, listing.Name = ref.Namespace, ref.Name
	for item, err := range listItems(ctx, l.readers[0].cluster.api, listing) {
		if err != nil {
			l.fail(ctx, err)
		}
		return item, err == nil && item.ref.UID == ref.UID
	}
	return Item{}, false
}
