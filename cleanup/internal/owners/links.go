package owners

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/undo"
)

const (
	pods    = "pods"
	claims  = "persistentvolumeclaims"
	volumes = "persistentvolumes"
	sets    = "statefulsets.apps"

	snapshots        = "volumesnapshots.snapshot.storage.k8s.io"
	snapshotContents = "volumesnapshotcontents.snapshot.storage.k8s.io"
)

// Link is a way in which Kubernetes deletes one object after another, without an owner reference.
type Link struct {
	// To is the dependants' resource.
	To string
	// Fields, if set, narrows their list, and Whole reads them with spec and status, unstructured.
	Fields func(holder Ref) string
	Whole  bool
	// An object goes with the holder if HolderOf the one equals KeyOf the other.
	HolderOf func(dependant kubeapi.Object) string
	KeyOf    func(holder Ref) string
}

// LinkFrom returns the link that starts at a resource, or nil.
func LinkFrom(resource *kubeapi.Resource) *Link { return links[resource.String()] }

var links = map[string]*Link{
	// The API server itself deletes them.
	"services": {To: "endpoints", KeyOf: byName, HolderOf: func(endpoints kubeapi.Object) string {
		return endpoints.GetNamespace() + "/" + endpoints.GetName()
	}},
	"serviceaccounts": {
		To: "secrets", KeyOf: byName, Fields: func(Ref) string { return "type=" + string(corev1.SecretTypeServiceAccountToken) },
		HolderOf: func(token kubeapi.Object) string {
			return token.GetNamespace() + "/" + token.GetAnnotations()[corev1.ServiceAccountNameKey]
		},
	},
	claims:    {To: volumes, Whole: true, KeyOf: byUID, HolderOf: deletedWith("claimRef", "persistentVolumeReclaimPolicy")},
	snapshots: {To: snapshotContents, Whole: true, KeyOf: byUID, HolderOf: deletedWith("volumeSnapshotRef", "deletionPolicy")},
	// The Pod garbage collector deletes the Pods of a Node that is gone.
	"nodes": {
		To: pods, Fields: func(node Ref) string { return "spec.nodeName=" + node.Name },
		KeyOf: func(Ref) string { return "" }, HolderOf: func(kubeapi.Object) string { return "" },
	},
}

// ClaimsBeside finds the claims in an object's namespace. Only their names tie them to a StatefulSet.
var ClaimsBeside = &Link{To: claims, KeyOf: func(ref Ref) string { return ref.Namespace }, HolderOf: kubeapi.Object.GetNamespace}

// NamespaceOfView finds the Namespace that a view such as OpenShift's Project shows.
var NamespaceOfView = &Link{To: "namespaces", KeyOf: func(ref Ref) string { return ref.Name }, HolderOf: kubeapi.Object.GetName}

func byName(ref Ref) string { return ref.Namespace + "/" + ref.Name }

func byUID(ref Ref) string { return string(ref.UID) }

func deletedWith(reference, policy string) func(kubeapi.Object) string {
	return func(object kubeapi.Object) (uid string) {
		if whole, ok := object.(*unstructured.Unstructured); ok {
			_, retained := undo.RetainedOf(whole) // only for a while
			if policy, _, _ := unstructured.NestedString(whole.Object, "spec", policy); policy == "Delete" || policy == "Recycle" || retained {
				uid, _, _ = unstructured.NestedString(whole.Object, "spec", reference, "uid")
			}
		}
		return uid
	}
}

// HoldsData reports whether deleting one of the resource's objects in a cascade destroys a disk or a snapshot.
func HoldsData(resource *kubeapi.Resource) bool {
	return resource.String() == volumes || resource.String() == snapshotContents
}

// made has the dependants that Kubernetes' own controllers give to the objects of a resource.
var made = map[string]string{
	pods:                     claims + " resourceclaims.resource.k8s.io",
	"jobs.batch":             pods,
	"cronjobs.batch":         "jobs.batch",
	"replicationcontrollers": pods,
	"replicasets.apps":       pods,
	"deployments.apps":       "replicasets.apps",
	"daemonsets.apps":        pods + " controllerrevisions.apps",
	sets:                     pods + " controllerrevisions.apps " + claims + " " + volumes,
	"services":               "endpointslices.discovery.k8s.io",
	"endpoints":              "endpointslices.discovery.k8s.io",
	"nodes":                  "leases.coordination.k8s.io csinodes.storage.k8s.io resourceslices.resource.k8s.io",
}

// Usual names the resources that go directly with an object of a resource, by Kubernetes' own doing.
func Usual(resource string) []string {
	usual := strings.Fields(made[resource])
	if link := links[resource]; link != nil {
		usual = append(usual, link.To)
	}
	return usual
}

// Reachable is [Usual] through chains of any length.
func Reachable(resource string) []string {
	reached := Usual(resource)
	for i := 0; i < len(reached); i++ {
		for _, next := range Usual(reached[i]) {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return reached
}
