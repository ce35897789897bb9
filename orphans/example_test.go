package orphans_test

import (
	"context"
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/orphans"
)

func ExampleOwnersGone() {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web", OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "1"}},
	}}
	fmt.Println(cleanuptest.Cluster{}.Judge(context.Background(), orphans.OwnersGone(cleanup.Deployments), config))
	// Output: match: its owner Deployment web is gone <nil>
}

func ExampleCounterpartGone() {
	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "agent-1"}}}}
	nodeGone := orphans.CounterpartGone{Resource: cleanup.Nodes, Key: orphans.Key{Label: "example.com/node"}}
	for _, node := range []string{"agent-1", "agent-2"} {
		certificate := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "mesh", Name: "cert", Labels: map[string]string{"example.com/node": node}}}
		fmt.Println(cluster.Judge(context.Background(), nodeGone, certificate))
	}
	// Output:
	// keep: Node agent-1 exists <nil>
	// match: Node agent-2 is gone <nil>
}

func ExampleUnreferenced() {
	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
	}}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "registry"}}
	fmt.Println(cluster.Judge(context.Background(), orphans.Unreferenced{}, secret))
	// Output: keep: is used by Pod shop/web <nil>
}

func ExampleLonghornNodes() {
	permissions, err := orphans.LonghornNodes(cleanup.In("longhorn-system"), time.Hour).Permissions()
	if err != nil {
		panic(err)
	}
	for _, rule := range permissions.Cluster {
		fmt.Println(rule.Resources, rule.Verbs)
	}
	// Output: [nodes] [get list]
}

func ExampleStrandedCordon() {
	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Status: corev1.PodStatus{Phase: corev1.PodPending}},
	}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "server"}, Spec: corev1.NodeSpec{Unschedulable: true}}
	fmt.Println(cluster.Judge(context.Background(), orphans.StrandedCordon{}, node))
	// Output: keep: cordoned at an unrecorded time; Pending with nowhere else to go: shop/web; no upgrade Job is on record for it, so a person may have cordoned it <nil>
}

func ExampleLeftover() {
	autoscaler := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	autoscaler.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}
	verdict, err := cleanuptest.Cluster{}.Judge(context.Background(), orphans.Leftover{}, autoscaler)
	fmt.Printf("%s (%s) %v\n", verdict, verdict.Grade(), err)
	// Output: match: its Deployment shop/web is gone (proven) <nil>
}
