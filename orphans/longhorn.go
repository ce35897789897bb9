package orphans

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
)

const longhornNodeLabel = "longhornnode"

// LonghornNodes is the pipeline that removes the Longhorn Node objects whose Kubernetes Node is
// gone now, whatever their status says, and that have no Replica or Engine left. A minAge other
// than zero counts from the last transition of the Ready condition.
//
// It turns spec.allowScheduling off, as Longhorn demands, and then deletes. If Longhorn's webhook
// refuses, the report gives its words, and scheduling stays off.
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
	return l.node.judge(ctx, pass, item, cleanup.PredicateFunc(holdsNoInstance))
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
	if allowed, _, _ := unstructured.NestedBool(node.Object, "spec", "allowScheduling"); !allowed || node.GetDeletionTimestamp() != nil {
		return nil
	}
	return target.Patch(ctx, []byte(`{"spec":{"allowScheduling":false}}`))
}
