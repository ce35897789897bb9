// Package standin runs an operator that acts as quickly and as rudely as real ones do.
package standin

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const apiVersion, kind = "example.com/v1", "Database"

// CRD defines Databases, whose status is a subresource.
func CRD() *apiextensionsv1.CustomResourceDefinition {
	crd := testcluster.CRD(apiVersion, kind)
	crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	return crd
}

// Database gets a Secret and a StatefulSet of its own name, and so the claim data-NAME-0.
func Database(namespace, name string) *unstructured.Unstructured {
	return kubetest.Custom(apiVersion, kind, namespace, name)
}

// Distant delays each request by 30 ms, so that the controllers always act first.
func Distant(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return delayed{next} })
	return config
}

type delayed struct{ next http.RoundTripper }

func (d delayed) RoundTrip(request *http.Request) (*http.Response, error) {
	<-time.After(30 * time.Millisecond)
	return d.next.RoundTrip(request)
}

// Run operates the Databases of one namespace until the test ends. It mints a missing password at
// once, adopts what has no owner, and rewrites the status all the time.
func Run(t testing.TB, c client.Client, namespace string) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	t.Cleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			databases := unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
			_ = c.List(ctx, &databases, client.InNamespace(namespace)) // as an operator does, it tries again after any error
			for _, database := range databases.Items {
				if database.GetDeletionTimestamp() == nil {
					reconcile(ctx, c, &database)
				}
			}
		}, 15*time.Millisecond)
	}()
}

func reconcile(ctx context.Context, c client.Client, database *unstructured.Unstructured) {
	_ = c.Status().Patch(ctx, database, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"checked":%q}}`, rand.Text())))
	owners := []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: database.GetName(), UID: database.GetUID(), Controller: new(true)}}
	meta := metav1.ObjectMeta{Namespace: database.GetNamespace(), Name: database.GetName(), OwnerReferences: owners}
	labels := map[string]string{"database": database.GetName()}
	for _, child := range []client.Object{
		&corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"password": rand.Text()}},
		&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db"}}}},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data", OwnerReferences: owners},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
				},
			}},
		}},
	} {
		live, _ := child.DeepCopyObject().(client.Object)
		live.SetOwnerReferences(nil)
		if err := c.Get(ctx, client.ObjectKeyFromObject(child), live); apierrors.IsNotFound(err) {
			if c.Get(ctx, client.ObjectKeyFromObject(database), database) == nil && database.GetDeletionTimestamp() == nil {
				_ = c.Create(ctx, child)
			}
		} else if err == nil && len(live.GetOwnerReferences()) == 0 {
			live.SetOwnerReferences(owners)
			_ = c.Update(ctx, live)
		}
	}
}
