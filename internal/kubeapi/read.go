package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/internal/apistatus"
)

const (
	// PageSize is how many objects one request asks for, unless the collection is huge or they are large.
	PageSize = 500
	// These bound the pages of a huge collection; see nextPageSize.
	fewPages, maxPageSize, maxPageBytes = 50, 3000, 1 << 20
	// maxReplyBytes is where a page is dropped for a smaller one, so that memory stays flat.
	maxReplyBytes = 4 << 20
	// maxResumes bounds the expired page tokens and broken replies in a row that a listing survives.
	maxResumes = 3
)

// Listing says what to list.
type Listing struct {
	Resource       *Resource
	Namespace      string // empty for all
	Name           string // empty for all
	Labels, Fields string
	Whole          bool // spec and status too
	// Unstructured reads full objects as the server has them, with the fields that client-go does not know.
	Unstructured bool
	// Resume goes on after a page token has expired. Such a list can miss objects, so it finds
	// candidates but never proves an absence.
	Resume bool
}

// Page is one reply to a list request.
type Page struct {
	Objects       []Object
	Remaining     int64 // zero if the server does not say
	next, version string
	bytes         int
}

// IsLast reports whether a listing's first page is all of it.
func (p Page) IsLast() bool { return p.next == "" }

func (p Page) objectBytes() int { return max(p.bytes/max(len(p.Objects), 1), 1) }

// Fitting is how many objects like these the next page can hold, with room for larger ones.
func (p Page) Fitting() int { return maxReplyBytes / 3 / p.objectBytes() }

// Pages lists lazily, and nothing older than the call. An object that exists all along is in exactly
// one page. Nothing follows an error.
func (c *Client) Pages(ctx context.Context, l Listing) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for page, err := range c.pages(ctx, l) {
			if err != nil {
				err = fmt.Errorf("list %s: %w", describe(l.Resource, l.Namespace, l.Name), c.explainNotFound(ctx, l.Resource, err))
			}
			if !yield(page, err) {
				return
			}
		}
	}
}

// PageAfter is for a reader that sets its own pace. After the zero Page comes the first.
func (c *Client) PageAfter(ctx context.Context, l Listing, last Page, size int) (Page, error) {
	return c.page(ctx, l, last.next, size)
}

func (c *Client) pages(ctx context.Context, l Listing) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var faster *shortcut
		for token, resumes, size := "", 0, PageSize; ; {
			page, err := c.page(ctx, l, token, size)
			switch fresh := resumeToken(err); {
			case l.Resume && fresh != "" && resumes < maxResumes:
				token, resumes = fresh, resumes+1
				continue
			case errors.Is(err, errCutShort) && resumes < maxResumes && ctx.Err() == nil:
				resumes++
				continue
			case errors.Is(err, errTooLarge):
				size = max(1, size/64)
				continue
			case err != nil:
				yield(Page{}, err)
				return
			case token == "":
				faster = c.newShortcut(l, page)
			}
			token, resumes, size = page.next, 0, nextPageSize(size, page)
			if (faster == nil && !yield(page, nil)) || (faster != nil && !faster.offer(ctx, page, yield)) || token == "" {
				return
			}
		}
	}
}

// nextPageSize shrinks the pages of large objects. It grows those of a huge collection of small ones:
// etcd walks all the remaining keys for each page, so with a fixed size the time grows with the count squared.
func nextPageSize(size int, last Page) int {
	wanted := max(size, int(min(last.Remaining/fewPages, maxPageSize)))
	grown := max(PageSize, min(wanted, maxPageBytes/last.objectBytes()))
	return max(1, min(grown, 8*size, last.Fitting()))
}

var (
	errTooLarge = errors.New("the page is too large")
	errCutShort = errors.New("the reply broke off")
)

func (c *Client) page(ctx context.Context, l Listing, token string, size int) (Page, error) {
	request := c.listRequest(l).Param("limit", strconv.Itoa(size))
	if token != "" {
		request.Param("continue", token)
	}
	reply, err := request.Stream(ctx)
	if err != nil {
		return Page{}, err
	}
	defer reply.Close()
	limit := int64(maxReplyBytes)
	if size == 1 { // it cannot be smaller, and some servers do not page
		limit = math.MaxInt64
	}
	switch body, err := io.ReadAll(io.LimitReader(reply, limit)); {
	case errors.Is(err, context.DeadlineExceeded):
		return Page{}, err
	case err != nil:
		return Page{}, fmt.Errorf("%w: %w", errCutShort, err)
	case int64(len(body)) == limit:
		return Page{}, errTooLarge
	case l.Unstructured || (l.Whole && !scheme.Scheme.Recognizes(l.Resource.GroupVersionKind())):
		decoded, err := decodeUnstructuredList(l.Resource, body)
		return pageOf(l.Resource, decoded, err, body)
	default:
		return decodePage(l.Resource, l.Whole, body)
	}
}

func (c *Client) listRequest(l Listing) *rest.Request {
	if l.Unstructured {
		return c.selecting(l).SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return c.selecting(l).SetHeader("Accept", accept(l.Resource, l.Whole, "PartialObjectMetadataList"))
}

func (c *Client) selecting(l Listing) *rest.Request {
	request := c.request(http.MethodGet, l.Resource, l.Namespace)
	if l.Name != "" {
		l.Fields = strings.TrimSuffix(fields.OneTermEqualSelector("metadata.name", l.Name).String()+","+l.Fields, ",")
	}
	for name, value := range map[string]string{"labelSelector": l.Labels, "fieldSelector": l.Fields} {
		if value != "" {
			request.Param(name, value)
		}
	}
	return request
}

func resumeToken(err error) string {
	var status apierrors.APIStatus
	if apierrors.IsResourceExpired(err) && errors.As(err, &status) {
		return status.Status().Continue
	}
	return ""
}

// Get reads one object. It reports false only when the server says that this very object is absent.
func (c *Client) Get(ctx context.Context, resource *Resource, namespace, name string, full bool) (Object, bool, error) {
	return c.GetOne(ctx, Listing{Resource: resource, Namespace: namespace, Name: name, Whole: full})
}

// GetOne is Get for the one object that a listing names.
func (c *Client) GetOne(ctx context.Context, l Listing) (Object, bool, error) {
	request := c.request(http.MethodGet, l.Resource, l.Namespace).Name(l.Name).SetHeader("Accept", accept(l.Resource, l.Whole, "PartialObjectMetadata"))
	if l.Unstructured {
		request.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	body, err := send(ctx, request)
	if apistatus.IsAbsent(err, l.Name) {
		return nil, false, nil
	}
	var object Object
	if err == nil {
		object, err = decodeObject(l.Resource, l.Whole, body)
	}
	if err == nil && l.Unstructured {
		generic := &unstructured.Unstructured{}
		if object = generic; generic.UnmarshalJSON(body) != nil {
			err = errGarbled
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("get %s: %w", describe(l.Resource, l.Namespace, l.Name), c.explainNotFound(ctx, l.Resource, err))
	}
	return object, true, nil
}

// explainNotFound turns a 404 into ErrNotServed, but only if a new and complete discovery agrees.
// That may take a moment after a CRD has gone.
func (c *Client) explainNotFound(ctx context.Context, resource *Resource, err error) error {
	for _, pause := range []time.Duration{0, 250 * time.Millisecond} {
		if !apierrors.IsNotFound(err) || !Sleep(ctx, pause) {
			break
		}
		catalog, discoveryErr := c.CompleteCatalog(ctx, time.Now())
		if discoveryErr != nil {
			break
		}
		if catalog.incomplete != nil {
			return fmt.Errorf("%w: %w", err, catalog.incomplete)
		}
		if _, kindErr := catalog.ForKind(resource.GroupVersionKind().GroupKind().WithVersion("")); errors.Is(kindErr, ErrNotServed) {
			return ErrNotServed
		}
	}
	return err
}

func describe(resource *Resource, namespace, name string) string {
	text := resource.String()
	if name != "" {
		text += " " + strconv.Quote(name)
	}
	if namespace != "" && resource.Namespaced {
		text += " in namespace " + namespace
	}
	return text
}
