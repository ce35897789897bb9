package recipes_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

const manifest = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {names: {kind: Widget}}}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {is: secret}}
`

func ExampleUninstall() {
	uninstall := recipes.Uninstall{Namespace: "shop"}
	if err := uninstall.Manifest.Add(strings.NewReader(manifest)); err != nil {
		panic(err)
	}
	sequence, err := uninstall.Sequence()
	if err != nil {
		panic(err)
	}
	for _, step := range sequence.Steps {
		fmt.Println(step.Name)
	}
	// Output:
	// custom resources
	// workloads
	// rest
	// crds
}

func FuzzAnOutlineMeansWhatItsManifestDoes(f *testing.F) {
	f.Add(manifest)
	f.Fuzz(func(t *testing.T, text string) {
		var read, outlined recipes.Manifest
		if read.Add(strings.NewReader(text)) != nil || !utf8.ValidString(text) {
			return
		}
		require.NoError(t, outlined.Add(bytes.NewReader(read.Outline())))
		require.Equal(t, string(read.Outline()), string(outlined.Outline()))
	})
}
