package recipes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// onDeadNode matches a Pod whose Node is missing or not ready, and a Namespace that has such a Pod.
// Their deletion does not finish, since no kubelet confirms that the Pod has stopped.
type onDeadNode struct{}

func (onDeadNode) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Whole: []cleanup.Resource{cleanup.Pods}, Lists: []cleanup.Read{{Resource: cleanup.Nodes}, {Resource: cleanup.Pods}}}, nil
}

func (onDeadNode) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	ready, err := readyNodes(ctx, pass)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	pods, err := podsOf(ctx, pass, item)
	if err != nil {
		return cleanup.Unknown("%v", err)
	}
	var stuck []string
	for _, pod := range pods {
		if node := pod.Spec.NodeName; node != "" && !evidence.PodEnded(pod) && !ready.Has(node) {
			stuck = append(stuck, fmt.Sprintf("Pod %s on Node %s", pod.Name, node))
		}
	}
	if len(stuck) == 0 {
		return cleanup.Keep("waits for no dead Node")
	}
	return cleanup.Match("is held up by %s: a Node that is not ready must come back or be deleted", phrase.Some(stuck))
}

// podsOf returns a Pod itself, or a Namespace's Pods.
func podsOf(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) ([]*corev1.Pod, error) {
	if pod, ok := item.Object().(*corev1.Pod); ok {
		return []*corev1.Pod{pod}, nil
	}
	return listAs[*corev1.Pod](ctx, pass, cleanup.Read{Resource: cleanup.Pods, Namespace: item.Ref().Name, Whole: true})
}

func readyNodes(ctx context.Context, pass *cleanup.Pass) (sets.Set[string], error) {
	return cleanup.Evidence(ctx, pass, onDeadNode{}, func(ctx context.Context) (sets.Set[string], error) {
		nodes, err := listAs[*corev1.Node](ctx, pass, cleanup.Read{Resource: cleanup.Nodes, Whole: true})
		ready := sets.New[string]()
		for _, node := range nodes {
			if kubeapi.IsReady(node) {
				ready.Insert(node.Name)
			}
		}
		return ready, err
	})
}

func listAs[T cleanup.Object](ctx context.Context, pass *cleanup.Pass, read cleanup.Read) (objects []T, _ error) {
	err := evidence.Each(ctx, pass, read, func(object T) { objects = append(objects, object) })
	return objects, err
}
