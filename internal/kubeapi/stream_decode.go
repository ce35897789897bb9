package kubeapi

import (
	"bufio"
	"encoding/binary"
	"io"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// streamPage is how many of a stream's objects are handed on at once.
const streamPage = 250

// A list in protobuf is a prefix, its type as the first field and the list as the second, whose own
// first field is its metadata and whose second repeats for each item.
const firstField, secondField = 1<<3 | 2, 2<<3 | 2

type message interface {
	Object
	Unmarshal([]byte) error
}

// decodeAhead is decodeStream on another core than its caller's. abort must end the body.
func decodeAhead(l Listing, body *bufio.Reader, abort func(), each func(Page) bool) (complete bool) {
	pages := make(chan Page, 1)
	var decodedAll bool
	go func() {
		defer close(pages)
		decodedAll = decodeStream(l, body, func(page Page) bool {
			pages <- page
			return true
		})
	}()
	defer func() {
		abort()
		for range pages { //nolint:revive // draining lets the decoder end
		}
	}()
	for page := range pages {
		if !each(page) {
			return false
		}
	}
	return decodedAll
}

// decodeStream hands on a list in short pages, and reports whether it got through all of it.
func decodeStream(l Listing, body *bufio.Reader, each func(Page) bool) (complete bool) {
	kind, blank := metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"), runtime.Object(&metav1.PartialObjectMetadata{})
	if l.Whole {
		kind = l.Resource.GroupVersionKind()
		blank, _ = scheme.Scheme.New(kind) // another kind is no message
	}
	left, ok := enterList(body, runtime.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind + "List"})
	if _, isMessage := blank.(message); !ok || !isMessage {
		return false
	}
	itemType := reflect.TypeOf(blank).Elem()
	var page Page
	var next field
	for left > 0 {
		if !next.read(body) || next.size() > left {
			return false
		}
		if left -= next.size(); next.tag == secondField {
			item, _ := reflect.TypeAssert[message](reflect.New(itemType))
			if item.Unmarshal(next.value) != nil {
				return false
			}
			object, err := asObject(l.Resource, item)
			if page.Objects = append(page.Objects, object); err != nil {
				return false
			}
		} else if metadata := new(metav1.ListMeta); next.tag != firstField || metadata.Unmarshal(next.value) != nil || metadata.Continue != "" {
			return false
		}
		if len(page.Objects) == streamPage || left == 0 {
			if !each(page) {
				return false
			}
			page.Objects = make([]Object, 0, streamPage)
		}
	}
	return true
}

// enterList reads up to the list's own fields, and returns their size.
func enterList(body *bufio.Reader, wanted runtime.TypeMeta) (size uint64, ok bool) {
	prefix := make([]byte, len(protobufPrefix))
	if _, err := io.ReadFull(body, prefix); err != nil || string(prefix) != protobufPrefix {
		return 0, false
	}
	var next field
	var sent runtime.TypeMeta
	if !next.read(body) || next.tag != firstField || sent.Unmarshal(next.value) != nil || sent != wanted {
		return 0, false
	}
	size, ok = next.readHeader(body)
	return size, ok && next.tag == secondField && size > 0
}

// field is one that has a length. Reading the next overwrites its value.
type field struct {
	tag   byte
	value []byte
}

func (f *field) readHeader(body *bufio.Reader) (length uint64, ok bool) {
	var err error
	if f.tag, err = body.ReadByte(); err == nil {
		length, err = binary.ReadUvarint(body)
	}
	return length, err == nil
}

func (f *field) read(body *bufio.Reader) bool {
	length, ok := f.readHeader(body)
	if !ok || length > maxReplyBytes {
		return false
	}
	f.value = slices.Grow(f.value[:0], int(length))[:length]
	_, err := io.ReadFull(body, f.value)
	return err == nil
}

func (f *field) size() uint64 {
	var length [binary.MaxVarintLen64]byte
	return uint64(1 + binary.PutUvarint(length[:], uint64(len(f.value))) + len(f.value))
}
