package kubetest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// Patience bounds a wait for a condition. Only a failing test ever waits that long.
const Patience = 2 * time.Minute

// Eventually waits, on the test's own goroutine, until a condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.NoError(t, wait.PollUntilContextTimeout(context.Background(), 25*time.Millisecond, Patience, true,
		func(context.Context) (bool, error) { return condition(), nil }), "waiting until %s", what)
}

// Meta is an object's name.
func Meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// Custom is an object of any kind, with nothing but a name.
func Custom(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Namespace creates a namespace for one test.
func (e *Env) Namespace(t testing.TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	e.Create(t, namespace)
	return namespace.Name
}

// Create creates objects in order, Jobs and Pods with their status, and updates them in place.
func (e *Env) Create(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		require.NoError(t, testcluster.Create(t.Context(), e.Client, object))
	}
}

// CreateMany creates n objects in parallel.
func (e *Env) CreateMany(t testing.TB, n int, object func(i int) client.Object) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return testcluster.Create(ctx, e.Client, object(i)) })
	}
	require.NoError(t, group.Wait())
}

// Patch applies a merge patch. It may be called from any goroutine.
func (e *Env) Patch(t testing.TB, object client.Object, mergePatch string) {
	t.Helper()
	assert.NoError(t, e.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

// Live reads an object's metadata, or returns nil if its UID no longer exists.
func (e *Env) Live(t testing.TB, object client.Object) *metav1.PartialObjectMetadata {
	t.Helper()
	kind, err := e.Client.GroupVersionKindFor(object)
	require.NoError(t, err)
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(kind)
	err = e.Client.Get(t.Context(), client.ObjectKeyFromObject(object), live)
	if apierrors.IsNotFound(err) || (err == nil && live.UID != object.GetUID()) {
		return nil
	}
	require.NoError(t, err)
	return live
}

// AssertKept checks that the objects exist and are not terminating.
func (e *Env) AssertKept(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		live := e.Live(t, object)
		assert.True(t, live != nil && live.DeletionTimestamp == nil, "%s was deleted", describe(object))
	}
}

// AssertGone checks that the objects are gone by now.
func (e *Env) AssertGone(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		assert.True(t, e.Live(t, object) == nil, "%s still exists", describe(object)) //nolint:testifylint // Nil would print the object
	}
}

// AwaitGone waits for a controller to remove the objects.
func (e *Env) AwaitGone(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		Eventually(t, describe(object)+" is gone", func() bool { return e.Live(t, object) == nil })
	}
}

// Own adds a blocking controller reference, or a plain one if the object has an owner already.
func (e *Env) Own(t testing.TB, owner, dependant client.Object) {
	t.Helper()
	kind, err := e.Client.GroupVersionKindFor(owner)
	require.NoError(t, err)
	reference := metav1.NewControllerRef(owner, kind)
	reference.Controller = new(len(dependant.GetOwnerReferences()) == 0)
	dependant.SetOwnerReferences(append(dependant.GetOwnerReferences(), *reference))
}

func describe(object client.Object) string {
	return fmt.Sprintf("%T %s", object, client.ObjectKeyFromObject(object))
}

// Parse reads YAML documents.
func Parse(t testing.TB, documents string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects = append(objects, object)
	}
}

// Apply creates the objects of a manifest with their status, and returns them by name. The namespace
// is their default, and what $NS stands for.
func (e *Env) Apply(t testing.TB, namespace, documents string) map[string]client.Object {
	t.Helper()
	created := map[string]client.Object{}
	for _, object := range Parse(t, strings.ReplaceAll(documents, "$NS", namespace)) {
		object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		status, hasStatus := object.Object["status"]
		if e.Create(t, object); hasStatus && !reflect.DeepEqual(status, object.Object["status"]) {
			patch, err := json.Marshal(map[string]any{"status": status})
			require.NoError(t, err)
			require.NoError(t, e.Client.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
		}
		created[object.GetName()] = object
	}
	return created
}

// File writes a temporary file, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
