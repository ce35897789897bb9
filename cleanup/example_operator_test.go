package cleanup_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// drain cordons a Node and evicts its Pods, as their budgets allow.
func drain(node string) cleanup.Sequence {
	own := cleanup.Override{KeepMarks: []string{cleanup.AnyKeepMark}, SystemNamespaces: true}
	movable := cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, pod cleanup.Item) cleanup.Verdict {
		if owner := metav1.GetControllerOf(pod.Object()); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			return cleanup.Keep("belongs on the Node")
		}
		return cleanup.Match("runs on %s", node)
	})
	return cleanup.Sequence{Steps: []cleanup.Step{
		{Name: "cordon", Timeout: time.Minute, Pipeline: cleanup.Pipeline{
			Scope: cleanup.WholeCluster(), Override: own, Selector: cleanup.Query{Resource: cleanup.Nodes, Names: cleanup.Only(node)},
			Predicate: cleanup.Everything(), Deleter: cleanup.Cordon(),
		}},
		{Name: "evict", Timeout: 10 * time.Minute, Pipeline: cleanup.Pipeline{
			Scope: cleanup.AllNamespaces(), Override: own, Selector: cleanup.Query{Resource: cleanup.Pods, Fields: "spec.nodeName=" + node},
			Predicate: movable, Deleter: cleanup.Evict{},
		}},
	}}
}

func Example_drain() {
	dns := metav1.ObjectMeta{Namespace: "kube-system", Name: "dns", Labels: map[string]string{cleanup.KeepMark: "true"}}
	cluster := inMemory(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, &corev1.Pod{ObjectMeta: dns, Spec: corev1.PodSpec{NodeName: "n1"}})
	show(drain("n1").Run(context.Background(), cluster))
	// Output:
	// patched Node n1: is a Node; selected
	// deleted Pod kube-system/dns: runs on n1
}

// A collector that only asks another controller to delete what has expired, and then waits for it.
func Example_requestOnly() {
	expired := cleanup.Pipeline{Scope: cleanup.In("shop"), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: cleanup.Labels("expired")}
	request, await := expired, expired
	await.Deleter, request.Deleter = cleanup.Await{}, cleanup.SideEffect(func(_ context.Context, item cleanup.Item) error {
		backup, err := cleanup.As[*corev1.ConfigMap](item)
		if err == nil {
			fmt.Println("create a request for", backup.Data["location"]) // and take AlreadyExists for success
		}
		return err
	})
	collector := cleanup.Sequence{Steps: []cleanup.Step{{Name: "request", Pipeline: request}, {Name: "await", Pipeline: await}}}

	monday := metav1.ObjectMeta{Namespace: "shop", Name: "monday", Labels: map[string]string{"expired": ""}}
	show(collector.Advance(context.Background(), inMemory(&corev1.ConfigMap{ObjectMeta: monday, Data: map[string]string{"location": "s3://monday"}})))
	// Output:
	// create a request for s3://monday
	// handled ConfigMap shop/monday: labels match expired
	// planned ConfigMap shop/monday: labels match expired; waiting for something else to remove or change it
}
