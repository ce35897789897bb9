package cleanup

import (
	"context"
	"sync"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// readAhead serves [Target.Full] from pages where many objects of a collection are asked for, since a
// read by name costs the server more than the deletion. They are asked for roughly in the server's order.
type readAhead struct {
	mu          sync.Mutex
	asked, read int
	stopped     bool
	// page is the latest. Some workers are still on the one before.
	page, before kubeapi.Page
}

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
	r.mu.Lock()
	defer r.mu.Unlock()

	const pageSize, worthReadingPerObject = 200, 16
	for r.asked++; r.asked > fewRefs && !r.stopped && r.read < pageSize+r.asked*worthReadingPerObject && !r.hasReached(item); {
		next, err := p.api.PageAfter(ctx, listing, r.page, pageSize)
		r.before, r.page = r.page, next
		r.read, r.stopped = r.read+pageSize, err != nil || next.IsLast() // large objects are an error too
	}
	for _, page := range []kubeapi.Page{r.page, r.before} {
		for _, object := range page.Objects {
			if object.GetUID() == item.ref.UID && object.GetResourceVersion() == item.resourceVersion {
				return object
			}
		}
	}
	return nil
}

func (r *readAhead) hasReached(item Item) bool {
	if len(r.page.Objects) == 0 {
		return false
	}
	last := r.page.Objects[len(r.page.Objects)-1]
	return last.GetNamespace()+"/"+last.GetName() >= item.ref.Namespace+"/"+item.ref.Name
}
