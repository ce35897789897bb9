package cleanup

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// readAhead serves [Target.Full] from pages where many objects of a collection are asked for, since a
// read by name costs the server more than the deletion. They are asked for roughly in the server's order.
type readAhead struct {
	asked   atomic.Int64
	reading sync.Mutex
	pages   atomic.Pointer[readPages]
}

// readPages never changes, so that the other workers go on with it while one reads the next page.
type readPages struct {
	page    kubeapi.Page
	read    int64
	stopped bool
	// latest has that page's objects. Some workers are still on the one before.
	latest, before map[types.UID]Object
	// middle and end are positions in that page.
	middle, end string
}

func positionOf(object Object) string { return object.GetNamespace() + "/" + object.GetName() }

// fullFromPage returns that very version of an item, or nil if it must be read by name.
func (p *Pass) fullFromPage(ctx context.Context, item Item) Object {
	listing := kubeapi.Listing{Resource: item.resource, Labels: p.selectedLabels(item.resource), Whole: true, Unstructured: true}
	if !p.grants.allow(listGrant(listing)) {
		listing.Namespace = item.ref.Namespace
	}
	if !p.grants.allow(listGrant(listing)) {
		return nil
	}
	stored, _ := p.readingAhead.LoadOrStore(listing, new(readAhead))
	r, _ := stored.(*readAhead)
	asked, position := r.asked.Add(1), positionOf(item.object)
	if asked <= fewRefs {
		return nil
	}
	r.pages.CompareAndSwap(nil, &readPages{})
	if pages := r.pages.Load(); position > pages.end {
		r.reading.Lock()
	} else if position <= pages.middle || !r.reading.TryLock() {
		return pages.find(item)
	}
	defer r.reading.Unlock()

	const leastPage, worthReadingPerObject = 200, 16
	pages := r.pages.Load()
	for position > pages.middle && !pages.stopped && pages.read < leastPage+asked*worthReadingPerObject {
		size := leastPage
		if pages.read > 0 {
			size = max(size, min(pages.page.Fitting(), kubeapi.PageSize))
		}
		next, err := p.api.PageAfter(ctx, listing, pages.page, size)
		pages = pages.followedBy(next)
		pages.read, pages.stopped = pages.read+int64(size), err != nil || next.IsLast() // large objects are an error too
		r.pages.Store(pages)
	}
	return pages.find(item)
}

func (r *readPages) followedBy(page kubeapi.Page) *readPages {
	next := &readPages{page: page, read: r.read, latest: make(map[types.UID]Object, len(page.Objects)), before: r.latest}
	for _, object := range page.Objects {
		next.latest[object.GetUID()] = object
	}
	if n := len(page.Objects); n > 0 {
		next.middle, next.end = positionOf(page.Objects[n/2]), positionOf(page.Objects[n-1])
	}
	return next
}

func (r *readPages) find(item Item) Object {
	for _, object := range []Object{r.latest[item.ref.UID], r.before[item.ref.UID]} {
		if object != nil && object.GetResourceVersion() == item.resourceVersion {
			return object
		}
	}
	return nil
}
