// Command barelist is the yardstick for a scan: one unpaged list of metadata, which is thrown away.
//
//	barelist KUBECONFIG NAMESPACE [LABELS]
package main

import (
	"context"
	"io"
	"log"
	"os"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	check(err)
	config.DisableCompression = true
	body, err := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Get().Namespace(os.Args[2]).Resource("configmaps").
		Param("labelSelector", strings.Join(os.Args[3:], ",")).
		SetHeader("Accept", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").Stream(context.Background())
	check(err)
	_, err = io.Copy(io.Discard, body)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
