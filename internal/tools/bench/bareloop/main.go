// Command bareloop is the yardstick: the least that client-go must do to delete safely. It reads
// metadata in pages, and 32 workers delete with UID and resourceVersion preconditions, unthrottled.
//
//	bareloop KUBECONFIG NAMESPACE
//
// It deletes the ConfigMaps that have the label kubesweep.io/expires.
package main

import (
	"context"
	"log"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	check(err)
	config.QPS = -1
	configMaps := metadata.NewForConfigOrDie(config).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(os.Args[2])

	queue := make(chan *metav1.PartialObjectMetadata, 500)
	var workers sync.WaitGroup
	for range 32 {
		workers.Go(func() {
			for object := range queue {
				check(configMaps.Delete(ctx, object.Name, metav1.DeleteOptions{
					Preconditions:     &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
					PropagationPolicy: new(metav1.DeletePropagationBackground),
				}))
			}
		})
	}
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := configMaps.List(ctx, options)
		check(err)
		for i := range page.Items {
			if page.Items[i].Labels["kubesweep.io/expires"] != "" {
				queue <- &page.Items[i]
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	close(queue)
	workers.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
