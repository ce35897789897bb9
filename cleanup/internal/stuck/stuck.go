// Package stuck follows a terminating object to what holds it.
package stuck

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// The kinds of cause.
const (
	APIService        = "apiservice"
	Webhook           = "webhook"
	ConversionWebhook = "conversion-webhook"
	Policy            = "policy"
	Namespace         = "namespace"
	Finalizer         = "finalizer"
	Node              = "node"
	InUse             = "in-use"
	Dependant         = "dependant"
	Unknown           = "unknown"
	// stopping is a Pod in its grace period, for which all is well.
	stopping = "stopping"
)

// Cause is one thing that holds up deletions. Equal causes are one.
type Cause struct {
	Kind, Name                     string
	Problem, Remedy, Command, Leak string
	// Fix is zero unless the cause is proven to be a backend that is gone.
	Fix Fix
	// doubtful is true if it may hold nothing, and so rules out no other cause.
	doubtful bool
}

// Fix is a write to the version of an object that was diagnosed.
type Fix struct {
	Object          owners.Ref
	ResourceVersion string
	// Webhook is the one to take out. If it is empty, the object is deleted.
	Webhook string
	// Services must all still be gone. They are NAMESPACE/NAME, with spaces between.
	Services string
}

// Hold is a cause, with the object at the end of the chain that it applies to.
type Hold struct {
	Cause Cause
	At    *owners.Node
}

// Inquiry diagnoses the objects of one graph. It reads the rest as it needs it, once.
type Inquiry struct {
	API     *kubeapi.Client
	Catalog *kubeapi.Catalog
	Now     time.Time
	// MinAge is how long a backend must have been gone, as far as the API shows, to be proven gone.
	MinAge time.Duration

	Graph *owners.Graph
	// Unread has the error of each resource that could not be listed.
	Unread map[*kubeapi.Resource]error

	lists    map[kubeapi.Listing]listed
	holds    map[*owners.Node][]Hold
	parents  map[string]*owners.Node // by UID, and nil until one is sought
	policies *[]boundPolicy          // nil until they are read
}

// Holds returns the root causes of a terminating object. It has none only if the object is not
// overdue: it is, or only waits for, a Pod in its grace period.
func (q *Inquiry) Holds(ctx context.Context, n *owners.Node) []Hold {
	return slices.DeleteFunc(slices.Clone(q.follow(ctx, n)), func(hold Hold) bool { return hold.Cause.Kind == stopping })
}

func (q *Inquiry) follow(ctx context.Context, n *owners.Node) []Hold {
	if holds, seen := q.holds[n]; seen {
		return holds
	}
	if q.holds == nil {
		q.holds = map[*owners.Node][]Hold{}
	}
	q.holds[n] = []Hold{{blockingDependant(n, "waits for its own owner in turn"), n}} // only a cycle finds this

	var holds []Hold
	if n.Resource.String() == "pods" {
		if holds = q.pod(ctx, n); len(holds) == 1 && holds[0].Cause.Kind == stopping {
			q.holds[n] = holds
			return holds
		}
	}
	if n.IsNamespace() {
		holds = q.namespace(ctx, n)
	}
	for _, finalizer := range n.Finalizers {
		holds = append(holds, q.finalizer(ctx, n, finalizer)...)
	}
	if len(holds) == 0 && n.IsNamespace() {
		// Its controller goes on without its conditions, but then cannot say what else is wrong.
		holds = q.refusals(ctx, update(n, "status"))
	}
	if len(holds) == 0 {
		holds = []Hold{{q.unexplained(ctx, n), n}}
	}
	q.holds[n] = distinct(holds)
	return q.holds[n]
}

func distinct(holds []Hold) []Hold {
	seen := map[Cause]bool{}
	return slices.DeleteFunc(holds, func(hold Hold) bool {
		repeated := seen[hold.Cause]
		seen[hold.Cause] = true
		return repeated
	})
}

func (q *Inquiry) finalizer(ctx context.Context, n *owners.Node, name string) (holds []Hold) {
	var waitsFor []*owners.Node
	switch name {
	case metav1.FinalizerDeleteDependents:
		waitsFor = q.Graph.Blocking(n.UID)
		holds = q.followAll(ctx, waitsFor, func(dependant *owners.Node) Cause {
			return blockingDependant(dependant, "blocks its owner's deletion, and is not being deleted")
		})
	case "customresourcecleanup.apiextensions.k8s.io":
		waitsFor = q.Graph.Contents(n.Ref)
		holds = slices.Concat(q.conversions(ctx, n), q.followAll(ctx, waitsFor, nil), q.refusals(ctx, update(n, "status")))
	case "kubernetes.io/pvc-protection", "kubernetes.io/pv-protection":
		var known bool
		if waitsFor, known = q.usersOf(ctx, n); !known {
			return nil
		}
		for _, user := range waitsFor {
			if user.Deleted == nil {
				holds = append(holds, Hold{inUse(n, user), n})
			} else {
				holds = append(holds, q.follow(ctx, user)...)
			}
		}
	}
	if len(waitsFor)+len(holds) > 0 {
		return holds
	}
	// While the update is refused, the finalizer's controller may be alive and trying.
	if holds = q.refusals(ctx, update(n, "")); slices.ContainsFunc(holds, func(hold Hold) bool { return !hold.Cause.doubtful }) {
		return holds
	}
	if strings.HasPrefix(name, TeardownPrefix) {
		return append(holds, Hold{q.teardownFinalizer(name), n})
	}
	return append(holds, Hold{leftFinalizer(n, name), n})
}

// followAll finds what holds the objects that another waits for. Live gives the cause for one that
// nothing keeps from being deleted.
func (q *Inquiry) followAll(ctx context.Context, nodes []*owners.Node, live func(*owners.Node) Cause) (holds []Hold) {
	for _, n := range nodes {
		if n.Deleted != nil {
			holds = append(holds, q.follow(ctx, n)...)
		} else if refused := q.refusals(ctx, deletion(n)); len(refused) > 0 || live == nil {
			holds = append(holds, refused...)
		} else {
			holds = append(holds, Hold{live(n), n})
		}
	}
	return holds
}

func (q *Inquiry) namespace(ctx context.Context, n *owners.Node) []Hold {
	holds := slices.Concat(q.apiServices(ctx, n), q.conversions(ctx, n), q.followAll(ctx, q.Graph.Contents(n.Ref), nil))
	if namespace, found := get[*corev1.Namespace](ctx, q, "namespaces", "", n.Name); found {
		if len(namespace.Spec.Finalizers) > 0 {
			holds = append(holds, q.refusals(ctx, update(n, "finalize"))...)
		}
		for _, name := range namespace.Spec.Finalizers {
			if name != corev1.FinalizerKubernetes {
				holds = append(holds, Hold{Cause{
					Kind: Unknown, Name: string(name), Problem: fmt.Sprintf("%s is in a Namespace's spec.finalizers, and its controller has not taken it out", name),
					Remedy: "bring that controller back", Leak: "emptying spec.finalizers strands the contents, which come back when the name is used again",
				}, n})
			}
		}
	}
	return holds
}

// Complaints returns the conditions with which the namespace controller explains a delay.
func (q *Inquiry) Complaints(ctx context.Context, name string) (complaints []string) {
	if namespace, found := get[*corev1.Namespace](ctx, q, "namespaces", "", name); found {
		for _, condition := range namespace.Status.Conditions {
			if condition.Status == corev1.ConditionTrue {
				complaints = append(complaints, fmt.Sprintf("%s: %s", condition.Type, condition.Message))
			}
		}
	}
	return complaints
}

func (q *Inquiry) unexplained(ctx context.Context, n *owners.Node) Cause {
	cause := Cause{
		Kind: Unknown, Problem: "nothing that could be read explains the delay",
		Remedy: "wait a minute, and then read the log of kube-controller-manager", Leak: "whatever it still holds or stands for",
	}
	if n.IsNamespace() {
		if complaints := q.Complaints(ctx, n.Name); len(complaints) > 0 {
			cause.Problem = "the namespace controller reports " + strings.Join(complaints, "; ")
		}
	}
	return cause
}

func leftFinalizer(n *owners.Node, name string) Cause {
	leak := "whatever the controller would have removed, such as a load balancer, a disk, a DNS record or a database"
	if name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents {
		leak = "the order or the orphaning that the deletion asked of the garbage collector"
	} else if n.Kind == "PersistentVolume" || n.Kind == "VolumeAttachment" {
		leak = "the disk, which may stay provisioned or attached"
	}
	return Cause{
		Kind: Finalizer, Name: name, Problem: "no controller has removed the finalizer " + name,
		Remedy: "bring its controller back; if that is gone for good, remove this one finalizer", Leak: leak,
	}
}

func blockingDependant(n *owners.Node, problem string) Cause {
	cause := Cause{
		Kind: Dependant, Name: n.String(), Problem: n.String() + " " + problem,
		Remedy: "delete it, or take out its owner reference if it is to stay", Command: kubectl("delete", n), Leak: "the owner would go before its dependant",
	}
	if n.Deleted != nil {
		cause.Remedy, cause.Command = "take out its owner reference, which ends the cycle", kubectl("edit", n)
	}
	return cause
}

func kubectl(verb string, n *owners.Node, more ...string) string {
	words := []string{"kubectl", verb, n.Resource.String() + "/" + n.Name}
	if n.Namespace != "" {
		words = append(words, "-n", n.Namespace)
	}
	return phrase.Shell(append(words, more...)...)
}
