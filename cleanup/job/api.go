package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/apistatus"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

var errJobGone = errors.New("the Job was deleted or replaced")

// api reads Jobs and Pods as their own types, and writes every kind in one way.
type api struct {
	core    corev1client.CoreV1Interface
	batch   batchv1client.BatchV1Interface
	dynamic dynamic.Interface
}

func connect(config *rest.Config) (api, error) {
	if config == nil {
		return api{}, errors.New("connect: no config")
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS = -1 // the requests go one at a time
	}
	core, errCore := corev1client.NewForConfig(config)
	batch, errBatch := batchv1client.NewForConfig(config)
	generic, errGeneric := dynamic.NewForConfig(config)
	if err := cmp.Or(errCore, errBatch, errGeneric); err != nil {
		return api{}, fmt.Errorf("connect: %w", err)
	}
	return api{core, batch, generic}, nil
}

// resource serves the few kinds of this package, all of which have a regular plural.
func (c api) resource(ref cleanup.Ref) dynamic.ResourceInterface {
	version := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupVersion()
	return c.dynamic.Resource(version.WithResource(strings.ToLower(ref.Kind) + "s")).Namespace(ref.Namespace)
}

// create creates an object and sets its UID.
func (c api) create(ctx context.Context, object cleanup.Object) error {
	ref := refOf(object)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return fmt.Errorf("create %s: %w", ref, err)
	}
	created, err := c.resource(ref).Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create %s: %w", ref, err)
	}
	object.SetUID(created.GetUID())
	return nil
}

// delete deletes that very UID. It is no error if the name is free, or belongs to a successor.
// A pipeline would not do: it needs to list, and would keep the Job's own account and roles.
func (c api) delete(ctx context.Context, ref cleanup.Ref) error {
	err := c.resource(ref).Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &ref.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil && !apistatus.IsAbsent(err, ref.Name) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete %s: %w", ref, err)
	}
	return nil
}

// jobPatch is the part of a Job that changes after its creation.
type jobPatch struct {
	Metadata struct {
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Suspend  *bool  `json:"suspend,omitempty"`
		Deadline *int64 `json:"activeDeadlineSeconds,omitempty"`
		TTL      *int64 `json:"ttlSecondsAfterFinished,omitempty"`
	} `json:"spec"`
}

// patchJob changes that very UID, or fails with errJobGone.
func (c api) patchJob(ctx context.Context, job cleanup.Ref, patch jobPatch) error {
	patch.Metadata.UID = job.UID
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.batch.Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	if apistatus.IsAbsent(err, job.Name) || kubeapi.IsUIDMismatch(err) {
		err = errJobGone
	}
	if err != nil {
		return fmt.Errorf("patch %s: %w", job, err)
	}
	return nil
}
