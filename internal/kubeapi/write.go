package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/apistatus"
)

var (
	// ErrAbsent means that the object was gone before the write.
	ErrAbsent = errors.New("the object does not exist")
	// ErrChanged means that the object is no longer the version that the write was meant for.
	ErrChanged = errors.New("the object has changed")
	// ErrNoSubresource means that the object is gone, or has no such subresource.
	ErrNoSubresource = errors.New("it has no such subresource")
	// ErrExpired means that the write waited until its evidence was too old, and was not sent.
	ErrExpired = errors.New("the evidence was over a minute old, or from before an outage, when the write could be sent")
	// ErrUncertain is the error of a failed write that the server may have applied all the same.
	ErrUncertain = errors.New("it may have been applied")
	// ErrRepeated is the error of a failed write that client-go has already retried, as the server asked.
	ErrRepeated = errors.New("after retries")
)

// Write addresses one version of one object. No write can be sent without one.
type Write struct {
	Resource        *Resource
	Namespace, Name string
	// Subresource, if set, is what a patch goes to. Only metadata comes back.
	Subresource     string
	UID             types.UID
	ResourceVersion string
	Whole           bool // return spec and status too
	DryRun          bool
	// Manager, if set, is a patch's field manager.
	Manager string
	// AnyVersion makes a DELETE conditional on the UID alone.
	AnyVersion bool
	// Expired, if set, is asked just before each attempt is sent.
	Expired func() bool
}

// Delete sends one conditional DELETE. It returns the object if something still holds it, else nil.
func (c *Client) Delete(ctx context.Context, w Write, policy metav1.DeletionPropagation, graceSeconds *int64) (Object, error) {
	body, err := json.Marshal(w.deleteOptions(policy, graceSeconds))
	if err != nil {
		return nil, err
	}
	return c.write(ctx, "delete", http.MethodDelete, w, runtime.ContentTypeJSON, body)
}

// Evict sends one conditional eviction. Its reply does not say whether the Pod is gone.
func (c *Client) Evict(ctx context.Context, w Write, graceSeconds *int64) error {
	body, err := json.Marshal(&policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name},
		DeleteOptions: w.deleteOptions(metav1.DeletePropagationBackground, graceSeconds),
	})
	if err == nil {
		w.Subresource = "eviction"
		_, err = c.write(ctx, "evict", http.MethodPost, w, runtime.ContentTypeJSON, body)
	}
	return err
}

func (w Write) deleteOptions(policy metav1.DeletionPropagation, graceSeconds *int64) *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{
		TypeMeta:           metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:      &metav1.Preconditions{UID: &w.UID, ResourceVersion: &w.ResourceVersion},
		PropagationPolicy:  &policy,
		GracePeriodSeconds: graceSeconds,
	}
	if w.AnyVersion {
		options.Preconditions.ResourceVersion = nil
	}
	if w.DryRun {
		// In the body: the server ignores the query parameter when a DELETE has one.
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// Patch sends one conditional JSON merge patch. It returns the object, or nil if the patch
// released its last finalizer.
func (c *Client) Patch(ctx context.Context, w Write, mergePatch []byte) (Object, error) {
	body, err := withPreconditions(mergePatch, w)
	if err != nil {
		return nil, fmt.Errorf("patch %s: the patch is not a JSON object: %w", describe(w.Resource, w.Namespace, w.Name), err)
	}
	return c.write(ctx, "patch", http.MethodPatch, w, string(types.MergePatchType), body)
}

func withPreconditions(mergePatch []byte, w Write) ([]byte, error) {
	var patch, metadata map[string]json.RawMessage
	if err := json.Unmarshal(mergePatch, &patch); err != nil {
		return nil, err
	}
	if patch == nil {
		return nil, errors.New("it is null")
	}
	conditions, err := json.Marshal(map[string]string{"uid": string(w.UID), "resourceVersion": w.ResourceVersion})
	if err != nil {
		return nil, err
	}
	// Decoding both into one map lets the conditions overwrite whatever the patch says.
	for _, part := range []json.RawMessage{patch["metadata"], conditions} {
		if part != nil {
			if err := json.Unmarshal(part, &metadata); err != nil {
				return nil, err
			}
		}
	}
	if patch["metadata"], err = json.Marshal(metadata); err != nil {
		return nil, err
	}
	return json.Marshal(patch)
}

func (c *Client) write(ctx context.Context, verb, method string, w Write, contentType string, body []byte) (Object, error) {
	fail := func(err error) (Object, error) {
		return nil, fmt.Errorf("%s %s: %w", verb, describe(w.Resource, w.Namespace, w.Name), err)
	}
	// The server takes either resourceVersion as "unconditionally".
	if w.UID == "" || w.ResourceVersion == "" || w.ResourceVersion == "0" {
		return fail(errors.New("the object has no UID and resourceVersion to make the write conditional on"))
	}
	if err := ctx.Err(); err != nil {
		return fail(fmt.Errorf("%w: %w", ErrNotSent, err))
	}
	request := c.request(method, w.Resource, w.Namespace).Name(w.Name).Body(body).
		SetHeader("Content-Type", contentType).SetHeader("Accept", accept(w.Resource, w.Whole, "PartialObjectMetadata"))
	if w.Subresource != "" {
		request.SubResource(w.Subresource).SetHeader("Accept", runtime.ContentTypeJSON)
	}
	if method == http.MethodPost { // a disruption budget refuses with a 429, which the caller schedules
		request.MaxRetries(0)
	}
	if w.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if w.Manager != "" {
		request.Param("fieldManager", w.Manager)
	}
	tried, outages := &attempts{expired: w.Expired}, c.Outages()
	reply, err := send(context.WithValue(ctx, attemptsKey{}, tried), request)
	switch {
	case errors.Is(err, ErrExpired) && tried.sent == 0:
		return fail(ErrExpired)
	case errors.Is(err, ErrExpired):
		return fail(fmt.Errorf("%w; %w", ErrExpired, ErrUncertain))
	case w.Subresource != "" && method == http.MethodPatch && apierrors.IsNotFound(err):
		return fail(fmt.Errorf("%w: %w", ErrNoSubresource, err)) // which a custom resource answers as if the object were gone
	case err != nil && tried.sent > 1 && c.Outages() == outages:
		return fail(fmt.Errorf("%w: %w", ErrRepeated, classify(err, w.Name, tried.sent)))
	case err != nil:
		return fail(classify(err, w.Name, tried.sent))
	}

	object, err := decodeObject(w.Resource, w.Whole, reply)
	switch {
	case errors.Is(err, errStatusReply) && method != http.MethodPatch:
		return nil, nil
	case err != nil:
		return fail(fmt.Errorf("%w; %w", err, ErrUncertain))
	case (method == http.MethodDelete || object.GetDeletionTimestamp() != nil) && !isHeld(w.Resource, object):
		return nil, nil
	}
	return object, nil
}

// isHeld reads the reply to a write on a deleted object; many kinds come back in full even when gone.
func isHeld(resource *Resource, object Object) bool {
	return len(object.GetFinalizers()) > 0 ||
		ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) > 0 ||
		resource.IsNamespace() // held by spec.finalizers, which metadata does not show
}

func classify(err error, name string, attempts int) error {
	var status apierrors.APIStatus
	switch {
	case apistatus.IsAbsent(err, name):
		return ErrAbsent
	case apierrors.IsConflict(err), IsUIDMismatch(err):
		return fmt.Errorf("%w: %w", ErrChanged, err)
	case attempts == 0 && errors.Is(err, ErrNotSent):
		return err
	case attempts == 0:
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	case errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError && !apierrors.IsNotFound(err),
		strings.Contains(err.Error(), "more than one PodDisruptionBudget"): // a 500 that has no reason or cause
		return err // a refusal
	}
	return fmt.Errorf("%w; %w", err, ErrUncertain)
}

// IsUIDMismatch recognises a patch of a recreated object, which fails validation, not a precondition.
func IsUIDMismatch(err error) bool {
	cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return ok && cause.Field == "metadata.uid"
}
