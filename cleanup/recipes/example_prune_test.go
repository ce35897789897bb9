package recipes_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func ExamplePrune() {
	settings := func(name string) cleanup.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": "web"}}}
	}
	prune := recipes.Prune{
		Resources: []cleanup.Resource{cleanup.ConfigMaps}, Labels: "app=web",
		Desired: []cleanup.Object{settings("v2")},
	}
	plan, _ := cleanuptest.Cluster{Objects: []cleanup.Object{settings("v1"), settings("v2")}}.Plan(context.Background(), prune.Pipeline(cleanup.In("shop")))
	fmt.Println(plan.Entries)
	// Output: [planned ConfigMap shop/v1: labels match app=web; is not desired]
}
