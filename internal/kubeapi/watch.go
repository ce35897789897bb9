package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// watchLength is how long one request of a watch lasts. A connection that has died silently is
// noticed after twice that.
const watchLength = 2 * time.Minute

// Version returns a collection's current resourceVersion, from which to watch.
func (c *Client) Version(ctx context.Context, l Listing) (string, error) {
	l.Labels, l.Fields, l.Whole = "", "", false // the server would search for the first match
	page, err := c.page(ctx, l, "", 1)
	if err != nil {
		return "", fmt.Errorf("list %s: %w", describe(l.Resource, l.Namespace, l.Name), err)
	}
	return page.version, nil
}

// Change is one event of a watch.
type Change struct {
	Type     watch.EventType
	Metadata *metav1.PartialObjectMetadata
	// JSON has spec and status too, if the listing is Whole.
	JSON []byte
}

// Watch reports each object that changes, or leaves the listing, after a version, which it keeps
// current. It only returns with an error.
func (c *Client) Watch(ctx context.Context, l Listing, version *string, changed func(Change)) error {
	for {
		began := time.Now()
		if err := c.watchOnce(ctx, l, version, changed); err != nil {
			return fmt.Errorf("watch %s: %w", describe(l.Resource, l.Namespace, l.Name), err)
		}
		if !Sleep(ctx, time.Second-time.Since(began)) {
			return ctx.Err()
		}
	}
}

func (c *Client) watchOnce(ctx context.Context, l Listing, version *string, changed func(Change)) error {
	ctx, cancel := context.WithTimeout(ctx, 2*watchLength)
	defer cancel()
	form := "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	if l.Whole {
		form = "application/json"
	}
	stream, err := c.selecting(l).SetHeader("Accept", form).
		Param("watch", "true").Param("resourceVersion", *version).Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.Itoa(int(watchLength.Seconds()))).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var event metav1.WatchEvent
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		kind := watch.EventType(event.Type)
		var status metav1.Status
		if kind == watch.Error && json.Unmarshal(event.Object.Raw, &status) == nil {
			return &apierrors.StatusError{ErrStatus: status}
		}
		object := &metav1.PartialObjectMetadata{}
		if kind == watch.Error || json.Unmarshal(event.Object.Raw, object) != nil {
			return errGarbled
		}
		if *version = object.ResourceVersion; kind != watch.Bookmark {
			object.SetGroupVersionKind(l.Resource.GroupVersionKind())
			changed(Change{kind, object, event.Object.Raw})
		}
	}
}
