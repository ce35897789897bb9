package kubeapi

import (
	"bufio"
	"context"
	"encoding/binary"
	"hash/maphash"
	"io"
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
	// streamAfterPages is when a reader's pace shows, past its queue and its first evidence.
	streamAfterPages = 3
	// A stream holds a seat in the server's flow control. So it is only opened for a quick reader,
	// and dropped for one that turns slow.
	quickPage, slowPage = 100 * time.Millisecond, 500 * time.Millisecond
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
	pages          int
	tried          bool

	// yielded holds hashes of names. Those of the earlier source are sorted, and come first.
	seed    maphash.Seed
	yielded []uint64
	earlier int
}

// newShortcut returns nil for a listing that is better paged.
func (c *Client) newShortcut(l Listing, first Page) *shortcut {
	if first.next == "" || len(first.Objects) == 0 || c.transport.writes.gentle {
		return nil
	}
	objectBytes := int64(first.bytes / len(first.Objects))
	isProtobuf := !l.Unstructured && (!l.Whole || scheme.Scheme.Recognizes(l.Resource.GroupVersionKind()))
	isLong := first.Remaining == 0 || first.Remaining >= streamFromObjects // a selector hides the count
	isCached := l.Resource.Plural != "events"
	if !isProtobuf || !isLong || !isCached || objectBytes > maxStreamedObjectBytes || first.Remaining*objectBytes > maxStreamBytes {
		return nil
	}
	return &shortcut{client: c, listing: l, version: first.version, seed: maphash.MakeSeed()}
}

// askCache lists one name, while the paging goes on. With an old etcd the cache may never learn of
// the version, and the server then lets a request hang for three seconds.
func (s *shortcut) askCache(ctx context.Context, about Object) {
	one := Listing{Resource: s.listing.Resource, Namespace: about.GetNamespace(), Name: about.GetName()}
	go func() { s.cacheIsCurrent.Store(s.request(one).Do(ctx).Error() == nil) }()
}

func (s *shortcut) request(l Listing) *rest.Request {
	return s.client.listRequest(l).MaxRetries(0).
		Param("resourceVersion", s.version).Param("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
}

// offer yields a page and, if the time has come, all the rest. It reports whether to go on paging.
func (s *shortcut) offer(ctx context.Context, page Page, yield func(Page, error) bool) bool {
	if s.pages++; s.pages == streamAfterPages-1 && page.next != "" && len(page.Objects) > 0 {
		s.askCache(ctx, page.Objects[0])
	}
	took, more := s.yieldNew(page, yield)
	if !more || s.tried || page.next == "" || s.pages < streamAfterPages || took > quickPage || !s.cacheIsCurrent.Load() {
		return more
	}
	s.tried = true
	body, err := s.request(s.listing).Stream(ctx)
	if err != nil {
		return true
	}
	defer body.Close()
	s.changeSource()
	complete := splitList(bufio.NewReaderSize(body, 64<<10), func(part []byte) bool {
		page, err := decodePage(s.listing.Resource, s.listing.Whole, part)
		if err != nil || page.next != "" {
			return false
		}
		took, more = s.yieldNew(page, yield)
		return more && took < slowPage
	})
	if complete || !more {
		return false
	}
	s.changeSource()
	return true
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

// splitList cuts a list in protobuf into short ones, and reports whether it got through all of it.
// The format is a prefix, the type as field 1, and the list as field 2, whose own fields are its
// metadata and its items.
func splitList(body *bufio.Reader, each func(part []byte) bool) (complete bool) {
	const typeField, listField, partBytes = 1<<3 | 2, 2<<3 | 2, 128 << 10
	header := make([]byte, len(protobufPrefix))
	if _, err := io.ReadFull(body, header); err != nil || string(header) != protobufPrefix {
		return false
	}
	header, ok := appendField(header, body)
	if !ok || header[len(protobufPrefix)] != typeField {
		return false
	}
	tag, left, ok := fieldHeader(body)
	if !ok || tag != listField || left == 0 {
		return false
	}
	var fields []byte
	for left > 0 {
		if fields, ok = appendField(fields, body); !ok || uint64(len(fields)) > left {
			return false
		}
		if len(fields) >= partBytes || uint64(len(fields)) == left {
			if !each(slices.Concat(header, binary.AppendUvarint([]byte{listField}, uint64(len(fields))), fields)) {
				return false
			}
			left, fields = left-uint64(len(fields)), fields[:0]
		}
	}
	return true
}

// fieldHeader reads the start of a field that has a length.
func fieldHeader(body *bufio.Reader) (tag byte, length uint64, ok bool) {
	tag, err := body.ReadByte()
	if err == nil {
		length, err = binary.ReadUvarint(body)
	}
	return tag, length, err == nil && tag&0x87 == 2
}

func appendField(to []byte, body *bufio.Reader) ([]byte, bool) {
	tag, length, ok := fieldHeader(body)
	if !ok || length > maxReplyBytes {
		return nil, false
	}
	to = binary.AppendUvarint(append(to, tag), length)
	start := len(to)
	to = append(to, make([]byte, length)...)
	_, err := io.ReadFull(body, to[start:])
	return to, err == nil
}
