package fakeapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"k8s.io/utils/ptr"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// write applies a delete, an eviction or a patch, of which one of a subresource goes to the object.
// A deleted object stays while it has finalizers.
func (s *Server) write(request *http.Request, resource *kubeapi.Resource, old *unstructured.Unstructured) (runtime.Object, *apierrors.StatusError) {
	var options metav1.DeleteOptions
	next, err := applied(request, old, &options)
	switch {
	case err != nil:
		return nil, apierrors.NewBadRequest(err.Error())
	case next.GetUID() != old.GetUID() || next.GetResourceVersion() != old.GetResourceVersion():
		return nil, apierrors.NewConflict(resource.GroupResource(), old.GetName(), errors.New("a precondition failed"))
	case request.URL.Query().Has("dryRun"):
		return next, nil
	}
	if request.Method == http.MethodPatch {
		err = s.Store.Update(request.Context(), resource, next)
	} else {
		err = s.Store.Delete(request.Context(), resource, next, &options)
	}
	if err != nil {
		return nil, statusOf(err)
	}
	if request.Method == http.MethodPost {
		return &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}, nil
	}
	return next, nil
}

func statusOf(err error) *apierrors.StatusError {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status
	}
	return apierrors.NewBadRequest(err.Error())
}

// applied returns the object after a write, with the UID and resourceVersion that the write expects.
// It fills in the options of a deletion.
func applied(request *http.Request, old *unstructured.Unstructured, options *metav1.DeleteOptions) (*unstructured.Unstructured, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	next := old.DeepCopy()
	if request.Method != http.MethodPatch {
		if request.Method == http.MethodPost {
			err = json.Unmarshal(body, &policyv1.Eviction{DeleteOptions: options})
		} else {
			err = json.Unmarshal(body, options)
		}
		if err != nil {
			return nil, err
		}
		next.SetUID(*options.Preconditions.UID)
		next.SetResourceVersion(ptr.Deref(options.Preconditions.ResourceVersion, old.GetResourceVersion()))
		next.SetDeletionTimestamp(new(metav1.Now()))
		return next, nil
	}
	document, err := old.MarshalJSON()
	if err == nil {
		document, err = jsonpatch.MergePatch(document, body)
	}
	if err != nil {
		return nil, err
	}
	return next, next.UnmarshalJSON(document)
}
