package registry_test

import (
	"fmt"
	"log"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/registry"
)

func ExamplePrivate_Resolve() {
	for _, layout := range []registry.Layout{registry.Replace, registry.KeepHost, registry.Rancher} {
		image, err := registry.Private{Address: "corp.example", Layout: layout}.Resolve("shell:v1")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(image)
	}
	// Output:
	// corp.example/library/shell:v1
	// corp.example/docker.io/library/shell:v1
	// corp.example/rancher/shell:v1
}

func ExampleKeyring_For() {
	keyring, err := registry.NewKeyring(corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "pull"},
		Type:       corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths": {"*.corp.example": {"username": "ann", "password": "secret"}}}`},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(keyring.For("eu.corp.example/tool:v1"))
	// Output: ["*.corp.example" in Secret ci/pull]
}

func ExampleMirrors_Endpoints() {
	mirrors, err := registry.ParseMirrors(strings.NewReader(`
mirrors:
  docker.io:
    endpoint: [mirror.example]
    rewrite: {"^(.+)": "hub/$1"}
`))
	if err != nil {
		log.Fatal(err)
	}
	endpoints, err := mirrors.Endpoints("busybox:1")
	if err != nil {
		log.Fatal(err)
	}
	for _, endpoint := range endpoints {
		fmt.Println(endpoint.Root.String(), endpoint.Repositories)
	}
	// Output:
	// https://mirror.example/v2 [hub/library/busybox]
	// https://registry-1.docker.io/v2 [library/busybox]
}

func ExampleReadManifest() {
	manifest, err := registry.ReadManifest(strings.NewReader(`kind: Pod
metadata: {name: manager}
spec:
  containers:
    - image: example/manager:v1 # comments stay
      args: [--engine-image=example/engine:v1]
`))
	if err != nil {
		log.Fatal(err)
	}
	private := registry.Private{Address: "corp.example"}
	images, err := private.List(manifest.Uses)
	if err != nil {
		log.Fatal(err)
	}
	for _, image := range images {
		fmt.Println("copy", image.Image, image.Destination)
	}
	moved, err := manifest.Rewrite(registry.RewriteOptions{Registry: private})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(moved))
	// Output:
	// copy example/engine:v1 corp.example/example/engine:v1
	// copy example/manager:v1 corp.example/example/manager:v1
	// kind: Pod
	// metadata: {name: manager}
	// spec:
	//   containers:
	//     - image: corp.example/example/manager:v1 # comments stay
	//       args: [--engine-image=corp.example/example/engine:v1]
}
