package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

var manifestFile = flag.String("manifest", "", "the rewrite scenario reads this `file`, in place of its own")

func rewriting(ctx context.Context, a arena) error {
	if *manifestFile != "" {
		return a.rewrite(ctx, *manifestFile)
	}
	for _, megabytes := range []int{5, 20} {
		file := filepath.Join(a.programs, "install.yaml")
		if err := os.WriteFile(file, installs(megabytes*1e6), 0o600); err != nil {
			return err
		}
		if err := a.rewrite(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

func (a arena) rewrite(ctx context.Context, file string) error {
	ours := contender{"kubesweep", "image-check", "rewrite", "-f", file, "--registry", "corp.example", "--pull-secret", "login"}
	result, err := exec.CommandContext(ctx, filepath.Join(a.programs, ours[0]), ours[1:]...).Output()
	if err != nil || !bytes.Contains(result, []byte("corp.example/")) {
		return errors.Join(errors.New("no image was moved"), err)
	}
	return a.race(ctx, race{
		objects:    bytes.Count(slices.Concat([]byte("\n"), result), []byte("\nkind:")),
		contenders: []contender{ours, {"kubectl", "annotate", "--local", "-o", "yaml", "-f", file, "a=b"}},
		after:      func(context.Context) error { return nil }, // the race discards the output, so it is checked above
	})
}

// installs writes operators, each with a CRD, a ConfigMap that holds YAML, and five Deployments.
func installs(size int) (text []byte) {
	for n := 0; len(text) < size; n++ {
		text = fmt.Appendf(text, "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: things.p%d.example\n"+
			"spec:\n  versions:\n  - schema:\n      openAPIV3Schema:\n        properties:\n", n)
		for i := range 200 {
			text = fmt.Appendf(text, "          field%d:\n            description: Field %x says how the operator runs its Pods.\n            type: string\n", i, n*i)
		}
		text = fmt.Appendf(text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: p%d\ndata:\n  values: |\n"+
			"    hub: quay.io/p%[1]d\n    tag: v1\n    proxy:\n      image: proxy\n", n)
		for i := range 5 {
			text = fmt.Appendf(text, deployment, n, i)
		}
	}
	return text
}

const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: p%d-%d
spec:
  template:
    spec:
      containers:
      - name: main
        image: quay.io/p%[1]d/part%[2]d:v1
        args:
        - --listen=:8080
        - --helper-image=quay.io/p%[1]d/helper:v1
        env:
        - name: LOG_LEVEL
          value: info
`
