package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/standin"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// world is one seed's objects. Its names begin with that of its first namespace.
type world struct {
	*kubetest.Env
	t      *testing.T
	random *rand.Rand
	// ns holds most objects, and excluded is left out of the scope.
	ns, excluded string
	namespaces   []string
	kinds        []schema.GroupVersionKind
	// parent owns some of the targets, for Override.Parent.
	parent client.Object
	// targets are what the task selects, and beneath has what each can take along, by the test's own account.
	targets []client.Object
	beneath map[types.UID][]client.Object
	marked  []client.Object
	names   int
	// files has one on each volume.
	files   []string
	operate sync.Once
}

func newWorld(t *testing.T, env *kubetest.Env, seed uint64) *world {
	w := &world{Env: env, t: t, random: rand.New(rand.NewPCG(seed, 24)), beneath: map[types.UID][]client.Object{}}
	for line := range strings.SplitSeq("v1 Namespace,v1 ConfigMap,v1 Secret,v1 Service,v1 Endpoints,v1 ServiceAccount,v1 Pod,v1 PersistentVolumeClaim,v1 PersistentVolume,"+
		"apps/v1 StatefulSet,apps/v1 ControllerRevision,discovery.k8s.io/v1 EndpointSlice,rbac.authorization.k8s.io/v1 ClusterRole,"+
		"apiextensions.k8s.io/v1 CustomResourceDefinition,example.com/v1 Widget,example.com/v1 Database", ",") {
		apiVersion, kind, _ := strings.Cut(line, " ")
		w.kinds = append(w.kinds, schema.FromAPIVersionAndKind(apiVersion, kind))
	}
	w.ns = env.Namespace(t)
	w.namespaces = []string{w.ns}
	w.excluded = w.namespace().GetName()
	w.parent = w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)})
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) name() string {
	w.names++
	return fmt.Sprint(w.ns, "-", w.names)
}

func (w *world) meta(namespace string) metav1.ObjectMeta { return kubetest.Meta(namespace, w.name()) }

func (w *world) create(object client.Object, owners ...client.Object) client.Object {
	for _, owner := range owners {
		w.Own(w.t, owner, object)
	}
	w.Create(w.t, object)
	return object
}

// apply creates one object, in whose text $NAME and $NS are replaced.
func (w *world) apply(namespace, name, text string) client.Object {
	return w.Apply(w.t, namespace, strings.ReplaceAll(text, "$NAME", name))[name]
}

func (w *world) namespace() client.Object {
	namespace := w.create(&corev1.Namespace{ObjectMeta: w.meta("")})
	w.namespaces = append(w.namespaces, namespace.GetName())
	return namespace
}

func (w *world) mark(object client.Object) {
	w.Patch(w.t, object, `{"metadata":{"annotations":{"`+cleanup.KeepMark+`":"true"}}}`)
	w.marked = append(w.marked, object)
}

// target selects an object, and puts a keep mark on it or on one of its dependants now and then.
func (w *world) target(object client.Object, dependants ...client.Object) {
	w.Patch(w.t, object, `{"metadata":{"labels":{"target-`+object.GetName()+`":"true"}}}`)
	w.targets, w.beneath[object.GetUID()] = append(w.targets, object), dependants
	if w.oneIn(3) {
		w.mark(pick(w, append(dependants, object)...))
	}
}

// await returns an object that a controller makes, once it is as the controller leaves it.
func (w *world) await(apiVersion, kind, namespace, name string, ready func(*unstructured.Unstructured) bool) client.Object {
	object := kubetest.Custom(apiVersion, kind, namespace, name)
	kubetest.Eventually(w.t, kind+" "+name+" is ready", func() bool {
		return w.Client.Get(w.t.Context(), client.ObjectKeyFromObject(object), object) == nil && (ready == nil || ready(object))
	})
	return object
}

func isBound(object *unstructured.Unstructured) bool {
	phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
	return phase == "Bound"
}

// volumeFor reserves a volume for a claim. The controller manager deletes one under /tmp by itself.
func (w *world) volumeFor(namespace, claim string) (volume client.Object, goesWithClaim bool) {
	name, policy := w.name(), pick(w, "Delete", "Delete", "Retain")
	volume, file := w.Volume(w.t, name, policy, namespace, claim)
	w.files = append(w.files, file)
	return volume, policy == "Delete"
}

const claimSpec = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

// claim returns a bound claim, and its volume if that goes with it.
func (w *world) claim(namespace string) []client.Object {
	name := w.name()
	volume, goes := w.volumeFor(namespace, name)
	w.apply(namespace, name, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $NAME}, spec: `+claimSpec+`}`)
	objects := []client.Object{w.await("v1", "PersistentVolumeClaim", namespace, name, isBound)}
	if goes {
		objects = append(objects, volume)
	}
	return objects
}

func (w *world) leaf(namespace string, owners ...client.Object) client.Object {
	object := pick[client.Object](w, &corev1.ConfigMap{Data: map[string]string{"a": "b"}}, &corev1.Secret{StringData: map[string]string{"a": "b"}}, kubetest.Custom("example.com/v1", "Widget", "", ""))
	object.SetNamespace(namespace)
	object.SetName(w.name())
	return w.create(object, owners...)
}

func (w *world) drawOwners() {
	first, second := w.leaf(w.ns, w.parent), w.leaf(w.ns)
	child := w.leaf(w.ns, first)
	shared := w.leaf(w.ns, first, second)
	w.target(first, child, w.leaf(w.ns, child), shared)
	if w.oneIn(2) {
		w.target(second, shared)
	}
}

func (w *world) drawService() {
	name := w.name()
	if w.oneIn(2) {
		service := w.apply(w.ns, name, `{apiVersion: v1, kind: Service, metadata: {name: $NAME}, spec: {clusterIP: None, selector: {app: $NAME}}}`)
		kubetest.Eventually(w.t, name+" has its slice", func() bool {
			return slices.ContainsFunc(w.snapshot(), func(o client.Object) bool { return o.GetLabels()["kubernetes.io/service-name"] == name })
		})
		w.target(service, w.await("v1", "Endpoints", w.ns, name, nil))
		return
	}
	service := w.apply(w.ns, name, `{apiVersion: v1, kind: Service, metadata: {name: $NAME}, spec: {clusterIP: None}}`)
	w.target(service, w.apply(w.ns, name, `{apiVersion: v1, kind: Endpoints, metadata: {name: $NAME}, subsets: [{addresses: [{ip: 192.0.2.1}]}]}`))
}

func (w *world) drawAccount() {
	account := w.create(&corev1.ServiceAccount{ObjectMeta: w.meta(w.ns)})
	secret := func(kind corev1.SecretType) string {
		meta := w.meta(w.ns)
		meta.Annotations = map[string]string{corev1.ServiceAccountNameKey: account.GetName()}
		return w.create(&corev1.Secret{ObjectMeta: meta, Type: kind}).GetName()
	}
	secret(corev1.SecretTypeOpaque) // it only looks like a token
	w.target(account, w.await("v1", "Secret", w.ns, secret(corev1.SecretTypeServiceAccountToken), func(token *unstructured.Unstructured) bool { return token.Object["data"] != nil }))
}

func (w *world) drawClaim() {
	objects := w.claim(w.ns)
	w.target(objects[0], objects[1:]...)
}

// drawSet has a StatefulSet of two, whose last Pod is all that a scale-down takes.
func (w *world) drawSet(scaled bool) {
	name, whenScaled, whenDeleted := w.name(), pick(w, "Delete", "Delete", "Retain"), pick(w, "Delete", "Retain")
	var volumes [2][]client.Object
	for i := range volumes {
		if volume, goes := w.volumeFor(w.ns, fmt.Sprint("data-", name, "-", i)); goes {
			volumes[i] = []client.Object{volume}
		}
	}
	w.apply(w.ns, name, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: $NAME}, spec: {replicas: 2, podManagementPolicy: Parallel, serviceName: $NAME,
persistentVolumeClaimRetentionPolicy: {whenScaled: %s, whenDeleted: %s}, selector: {matchLabels: {app: $NAME}}, volumeClaimTemplates: [{metadata: {name: data}, spec: %s}],
template: {metadata: {labels: {app: $NAME}}, spec: {containers: [{name: db, image: db}]}}}}`, whenScaled, whenDeleted, claimSpec))
	var dependants []client.Object
	for i := range volumes {
		pod := w.await("v1", "Pod", w.ns, fmt.Sprint(name, "-", i), nil)
		claim := w.await("v1", "PersistentVolumeClaim", w.ns, "data-"+pod.GetName(), func(claim *unstructured.Unstructured) bool {
			return isBound(claim) && (whenDeleted == "Retain" || len(claim.GetOwnerReferences()) > 0)
		})
		switch {
		case scaled && i == 0:
		case (scaled && whenScaled == "Delete") || (!scaled && whenDeleted == "Delete"):
			dependants = slices.Concat(dependants, []client.Object{pod, claim}, volumes[i])
		default:
			dependants = append(dependants, pod)
		}
	}
	w.target(w.await("apps/v1", "StatefulSet", w.ns, name, func(set *unstructured.Unstructured) bool {
		replicas, _, _ := unstructured.NestedInt64(set.Object, "status", "replicas")
		return replicas == 2
	}), dependants...)
}

// drawDatabase has an operator, which would give a restored Database a new password and a blank claim.
func (w *world) drawDatabase() {
	root, database := w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)}), standin.Database(w.ns, w.name())
	name := "data-" + database.GetName() + "-0"
	volume, goes := w.volumeFor(w.ns, name)
	w.operate.Do(func() { standin.Run(w.t, w.Client, w.ns) })
	dependants := []client.Object{
		w.create(database, root), w.await("v1", "PersistentVolumeClaim", w.ns, name, isBound), w.await("v1", "Secret", w.ns, database.GetName(), nil),
	}
	w.await("v1", "Pod", w.ns, database.GetName()+"-0", nil)
	if goes {
		dependants = append(dependants, volume)
	}
	w.target(root, dependants...)
}

func (w *world) drawNamespace() {
	namespace := w.namespace()
	owner := w.leaf(namespace.GetName())
	w.target(namespace, append(w.claim(namespace.GetName()), owner, w.leaf(namespace.GetName(), owner), w.create(&rbacv1.ClusterRole{ObjectMeta: w.meta("")}, namespace))...)
}

func (w *world) drawDefinition() {
	apiVersion := w.name() + ".example.org/v1"
	definition := testcluster.CRD(apiVersion, "Thing")
	w.Install(w.t, definition)
	w.kinds = append(w.kinds, schema.FromAPIVersionAndKind(apiVersion, "Thing"))
	w.target(definition, w.create(kubetest.Custom(apiVersion, "Thing", w.ns, w.name())), w.create(kubetest.Custom(apiVersion, "Thing", pick(w, w.ns, w.ns, w.excluded), w.name())))
}

func (w *world) drawClusterRole() {
	role := w.create(&rbacv1.ClusterRole{ObjectMeta: w.meta("")})
	w.target(role, w.leaf(pick(w, w.ns, w.excluded), role))
}

// snapshot lists the metadata of all the world's objects, those that controllers have made included.
func (w *world) snapshot() (objects []client.Object) {
	for _, kind := range w.kinds {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := w.Client.List(w.t.Context(), &list); kind.Kind != "Thing" { // whose CRD may be gone
			require.NoError(w.t, err)
		}
		for _, object := range list.Items {
			if slices.Contains(w.namespaces, object.Namespace) || (object.Namespace == "" && strings.Contains(object.Name, w.ns)) {
				object.SetGroupVersionKind(kind)
				objects = append(objects, &object)
			}
		}
	}
	return objects
}

// awaitCollector sends a chain of deletions through some kinds, behind all that the collector has queued.
func (w *world) awaitCollector() {
	name := string(uuid.NewUUID())
	root := w.create(&rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", name)})
	secret := w.create(&corev1.Secret{ObjectMeta: kubetest.Meta("default", name)}, w.create(&corev1.ConfigMap{ObjectMeta: kubetest.Meta("default", name)}, root))
	last := w.create(kubetest.Custom("example.com/v1", "Widget", "default", name), secret)
	require.NoError(w.t, w.Client.Delete(w.t.Context(), root))
	w.AwaitGone(w.t, last)
}

// tidy keeps later seeds' cluster-wide reads short.
func (w *world) tidy() {
	for _, object := range w.snapshot() {
		if object.GetNamespace() == "" {
			assert.NoError(w.t, client.IgnoreNotFound(w.Client.Delete(w.t.Context(), object)))
		}
	}
}
