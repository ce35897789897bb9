package kubeapi

import (
	"bufio"
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const (
	// A stream pays from streamFromObjects on. A server that builds its reply in memory must be able to afford it.
	streamFromObjects, maxStreamedObjectBytes, maxStreamBytes = 10_000, 2 << 10, 256 << 20
	// longAfterPages is when a list counts as long whose selector hides the count.
	longAfterPages = 3
	// A stream holds a seat in the server's flow control. So it is only opened for a quick reader,
	// and dropped for one that turns slow.
	quickPage, slowPage = 100 * time.Millisecond, 500 * time.Millisecond
	// cachePatience is how long the paging waits for the cache's answer, which would save it a page.
	cachePatience = 20 * time.Millisecond
)

// shortcut finishes a long listing with one unpaged list from the server's watch cache, which costs
// the server far less than its pages. That list is no older than the first page, which is current.
// If it cannot be had or breaks off, the paging goes on. No object is yielded twice.
type shortcut struct {
	client  *Client
	listing Listing
	version string
	// cacheIsCurrent is set once the cache has shown that it has reached that version.
	cacheIsCurrent atomic.Bool
	// answerIsDue is nil until the cache is asked.
	answerIsDue <-chan struct{}
	// pagesLeft come before the stream is tried.
	pagesLeft int
	tried     bool

	// yielded holds hashes of names. Only those of the earlier source are searched, so they alone are sorted, and come first.
	seed    maphash.Seed
	yielded []uint64
	earlier int
}

// newShortcut returns nil for a listing that is better paged.
func (c *Client) newShortcut(l Listing, first Page) *shortcut {
	if first.next == "" || len(first.Objects) == 0 || c.transport.writes.gentle {
		return nil
	}
	objectBytes := int64(first.objectBytes())
	isProtobuf := !l.Unstructured && (!l.Whole || scheme.Scheme.Recognizes(l.Resource.GroupVersionKind()))
	isLong := first.Remaining == 0 || first.Remaining >= streamFromObjects // a selector hides the count
	isCached := l.Resource.Plural != "events"
	if !isProtobuf || !isLong || !isCached || objectBytes > maxStreamedObjectBytes || first.Remaining > maxStreamBytes/objectBytes {
		return nil
	}
	s := &shortcut{client: c, listing: l, version: first.version, seed: maphash.MakeSeed(), yielded: make([]uint64, 0, PageSize+first.Remaining)}
	if first.Remaining == 0 {
		s.pagesLeft = longAfterPages
	}
	return s
}

// askCache lists one name, while the paging goes on. With an old etcd the cache may never learn of
// the version, and the server then lets a request hang for three seconds.
func (s *shortcut) askCache(ctx context.Context, about Object) {
	one := Listing{Resource: s.listing.Resource, Namespace: about.GetNamespace(), Name: about.GetName()}
	patience, answered := context.WithTimeout(ctx, cachePatience)
	s.answerIsDue = patience.Done()
	go func() {
		defer answered()
		s.cacheIsCurrent.Store(s.request(one).Do(ctx).Error() == nil)
	}()
}

func (s *shortcut) awaitCache() (isCurrent bool) {
	if s.answerIsDue != nil {
		<-s.answerIsDue
	}
	return s.cacheIsCurrent.Load()
}

func (s *shortcut) request(l Listing) *rest.Request {
	return s.client.listRequest(l).MaxRetries(0).
		Param("resourceVersion", s.version).Param("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
}

// offer yields a page and, if the time has come, all the rest. It reports whether to go on paging.
func (s *shortcut) offer(ctx context.Context, page Page, yield func(Page, error) bool) bool {
	if s.pagesLeft--; s.answerIsDue == nil && s.pagesLeft <= 1 && page.next != "" && len(page.Objects) > 0 {
		s.askCache(ctx, page.Objects[0])
	}
	took, more := s.yieldNew(page, yield)
	if !more || s.tried || page.next == "" || s.pagesLeft > 0 || took > quickPage || !s.awaitCache() {
		return more
	}
	s.tried = true
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	body, err := s.request(s.listing).Stream(ctx)
	if err != nil {
		return true
	}
	defer body.Close()
	s.changeSource()
	complete := decodeAhead(s.listing, bufio.NewReaderSize(body, bufferFor(page)), abort, func(page Page) bool {
		took, more = s.yieldNew(page, yield)
		return more && took < slowPage
	})
	if complete || !more {
		return false
	}
	s.changeSource()
	return true
}

// bufferFor grows with the rest of a list, since HTTP/2 acknowledges each read.
func bufferFor(last Page) int {
	const least, most, bytesPerObject = 64 << 10, 512 << 10, 3
	return int(min(max(last.Remaining*bytesPerObject, least), most))
}

func (s *shortcut) changeSource() {
	slices.Sort(s.yielded)
	s.earlier = len(s.yielded)
}

func (s *shortcut) yieldNew(page Page, yield func(Page, error) bool) (took time.Duration, more bool) {
	page.Objects = slices.DeleteFunc(page.Objects, func(object Object) bool {
		hash := maphash.Comparable(s.seed, [2]string{object.GetNamespace(), object.GetName()})
		_, seen := slices.BinarySearch(s.yielded[:s.earlier], hash)
		if !seen {
			s.yielded = append(s.yielded, hash)
		}
		return seen
	})
	began := time.Now()
	more = yield(page, nil)
	return time.Since(began), more
}
