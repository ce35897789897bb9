package orphans

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const longhornNodeLabel = "longhornnode"

// LonghornNodes is the pipeline that removes the Longhorn Node objects whose Kubernetes Node is
// gone. minAge is how long an object must not have been Ready: nothing records when the Node went.
//
// It sets spec.allowScheduling to false, as Longhorn demands, and then deletes. An object that
// Longhorn's webhook is known to refuse is kept unchanged: one that has a Replica or an Engine,
// whose Ready condition does not yet show the removal, or whose disks are being synchronized.
// After any other refusal the report quotes the webhook, and scheduling stays off.
func LonghornNodes(scope cleanup.Scope, minAge time.Duration) cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope:     scope,
		Selector:  cleanup.Query{Resource: "nodes.v1beta2.longhorn.io"},
		Predicate: longhornNodeGone{CounterpartGone{Resource: cleanup.Nodes, Grace: minAge, GraceCondition: "Ready"}},
		Deleter:   cleanup.Then(cleanup.DryRunSafe(stopScheduling{}), cleanup.Delete{Cascade: cleanup.Background}),
	}
}

type longhornNodeGone struct{ node CounterpartGone }

func longhornInstances() []cleanup.Read {
	return []cleanup.Read{{Resource: "replicas.longhorn.io"}, {Resource: "engines.longhorn.io"}}
}

func (l longhornNodeGone) Needs() (cleanup.Needs, error) {
	needs, err := l.node.Needs()
	return needs.And(cleanup.Needs{Lists: longhornInstances()}), err
}

func (l longhornNodeGone) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	return l.node.judge(ctx, pass, item, cleanup.All(cleanup.PredicateFunc(holdsNoInstance), cleanup.PredicateFunc(passesWebhook)))
}

// passesWebhook checks what Longhorn's webhook demands of the object itself, so that scheduling is
// not switched off for a deletion that would be refused. An object without a Ready condition was
// never handled by Longhorn's manager, so it is left to the webhook, if there is one.
func passesWebhook(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	node, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	switch ready, found := kubeapi.ConditionOf(node, "Ready"); {
	case found && (ready.Status == "True" || (ready.Reason != "KubernetesNodeGone" && ready.Reason != "ManagerPodMissing")):
		return cleanup.Keep("Longhorn would refuse the deletion until it notices that: the Ready condition is %s with reason %q", ready.Status, ready.Reason)
	case allowsScheduling(node) && !keysAt(node, "spec", "disks").Equal(keysAt(node, "status", "diskStatus")):
		return cleanup.Keep("Longhorn would refuse to switch scheduling off: spec.disks and status.diskStatus name different disks")
	}
	return cleanup.Match("no refusal is foreseen")
}

func allowsScheduling(node *unstructured.Unstructured) bool {
	allowed, _, _ := unstructured.NestedBool(node.Object, "spec", "allowScheduling")
	return allowed
}

func keysAt(object *unstructured.Unstructured, path ...string) sets.Set[string] {
	content, _, _ := unstructured.NestedMap(object.Object, path...)
	return sets.KeySet(content)
}

type longhornInstancesKey struct{}

func holdsNoInstance(ctx context.Context, pass *cleanup.Pass, node cleanup.Item) cleanup.Verdict {
	byNode, err := cleanup.Evidence(ctx, pass, longhornInstancesKey{}, func(ctx context.Context) (map[types.NamespacedName]sample, error) {
		byNode := map[types.NamespacedName]sample{}
		for _, read := range longhornInstances() {
			for instance, err := range pass.List(ctx, read) {
				if err != nil {
					return nil, err
				}
				ref := instance.Ref()
				key := types.NamespacedName{Namespace: ref.Namespace, Name: instance.Object().GetLabels()[longhornNodeLabel]}
				byNode[key] = byNode[key].with(ref.Kind + " " + ref.Name)
			}
		}
		return byNode, nil
	})
	if err != nil {
		return cleanup.Unknown("its Replicas and Engines cannot be read: %v", err)
	}
	if left := byNode[types.NamespacedName{Namespace: node.Ref().Namespace, Name: node.Ref().Name}]; left.count > 0 {
		return cleanup.Keep("it still has %s", left)
	}
	return cleanup.Match("it has no Replica or Engine")
}

type stopScheduling struct{}

func (stopScheduling) Needs() (cleanup.Needs, error) { return cleanup.Needs{Patches: true}, nil }

func (stopScheduling) Delete(ctx context.Context, target *cleanup.Target) error {
	node, err := cleanup.As[*unstructured.Unstructured](target.Item())
	if err != nil {
		return err
	}
	if !allowsScheduling(node) || node.GetDeletionTimestamp() != nil {
		return nil
	}
	return target.Patch(ctx, []byte(`{"spec":{"allowScheduling":false}}`))
}
