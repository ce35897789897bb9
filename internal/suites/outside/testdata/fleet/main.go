// Command fleet evicts the Pods labelled "drain" in one namespace of every cluster that it is given.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubesweep/kubesweep/cleanup"
)

func main() {
	fleet := cleanup.Fleet{Clusters: map[string]*cleanup.Cluster{}}
	for i, path := range os.Args[2:] {
		config, err := clientcmd.BuildConfigFromFlags("", path)
		if err == nil {
			fleet.Clusters[fmt.Sprint("cluster-", i)], err = cleanup.Connect(config)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	report, err := fleet.Run(context.Background(), cleanup.Pipeline{
		Scope: cleanup.In(os.Args[1]), Selector: cleanup.Query{Resource: cleanup.Pods, Labels: "drain"},
		Predicate: cleanup.Everything(), Deleter: cleanup.Evict{},
	})
	for _, entry := range report.Entries {
		fmt.Println(entry.Cluster, entry)
	}
	if err != nil {
		log.Fatal(err)
	}
}
