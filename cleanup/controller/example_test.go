package controller_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
)

func webSecrets() cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope: cleanup.AllNamespaces(), Selector: cleanup.Query{Resource: cleanup.Secrets},
		Predicate: cleanup.Labels("app=web"), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}
}

func secret(finalizers ...string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login", Labels: map[string]string{"app": "web"}, Finalizers: finalizers}}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleFinalizer() {
	ctx := context.Background()
	parent, child := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}, secret("example.com/slow")
	c := fake.NewClientBuilder().WithObjects(parent, child).Build()
	cluster, err := controller.ConnectFake(c)
	check(err)
	finalizer := controller.Finalizer{Name: "example.com/teardown", Client: c, Cluster: cluster, Condition: "Finalizing"}
	reconcile := func() {
		check(c.Get(ctx, client.ObjectKeyFromObject(parent), parent))
		result, stop, err := finalizer.Reconcile(ctx, parent, cleanup.Sequence{Steps: []cleanup.Step{{Name: "secrets", Pipeline: webSecrets()}}})
		fmt.Println(parent.Finalizers, result.RequeueAfter, stop, err)
	}

	reconcile()
	check(c.Delete(ctx, parent))
	reconcile()
	fmt.Println(parent.Status.Conditions[0].Message)
	check(c.Patch(ctx, child, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`))))
	reconcile()
	// Output:
	// [example.com/teardown] 0s false <nil>
	// [example.com/teardown] 5s true <nil>
	// waiting for Secret shop/login (terminating in step secrets)
	// [] 0s true <nil>
}

func ExampleConnectFake() {
	c := fake.NewClientBuilder().WithObjects(secret()).Build()
	cluster, err := controller.ConnectFake(c)
	check(err)
	fmt.Println(controller.Result(webSecrets().Run(context.Background(), cluster)))
	fmt.Println(c.Get(context.Background(), client.ObjectKeyFromObject(secret()), secret()))
	// Output:
	// {false 0s <nil>} <nil>
	// secrets "login" not found
}

func ExampleFromCache() {
	c := fake.NewClientBuilder().WithObjects(secret()).Build() // in an operator, the manager's client
	cluster, err := controller.ConnectFake(c)
	check(err)
	pipeline := webSecrets()
	pipeline.Selector = controller.FromCache(c, cleanup.Secrets, &corev1.SecretList{}, client.InNamespace("shop"))
	report, err := pipeline.Run(context.Background(), cluster)
	fmt.Println(report.Entries, err)
	// Output: [deleted Secret shop/login: labels match app=web] <nil>
}

func ExampleRBACMarkers() {
	evict := webSecrets()
	evict.Scope, evict.Selector, evict.Deleter = cleanup.In("shop"), cleanup.Query{Resource: cleanup.Pods}, cleanup.Evict{}
	markers, err := controller.RBACMarkers(webSecrets(), evict)
	check(err)
	fmt.Print(strings.ReplaceAll(markers, "// +", ""))
	// Output:
	// kubebuilder:rbac:groups="",resources=persistentvolumeclaims;pods,verbs=list,namespace=shop
	// kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create,namespace=shop
	// kubebuilder:rbac:groups="",resources=secrets,verbs=delete;list
	// kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaims,verbs=list,namespace=shop
}
