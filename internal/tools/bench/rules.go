package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// ruling has five sorts of rule in equal shares. Four sorts judge every object, two of them in CEL.
func ruling(ctx context.Context, a arena) error {
	const n = 20000
	conditions := []string{
		`when: 'object.metadata.name.startsWith("pr-%d-")'`,
		`selector: team=team-%d, olderThan: 3d`,
		`names: ["tmp-%d-*"], olderThan: 1d`,
		`olderThan: 1%dd`,
		`when: 'object.metadata.labels["tier"] == "scratch-%d"'`,
	}
	r := race{objects: n, after: a.left(n)}
	for _, count := range []int{1, 50} {
		text := []byte("apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n")
		for i := range count {
			text = fmt.Appendf(text, "- {name: rule-%d, resources: [configmaps], %s}\n", i, fmt.Sprintf(conditions[i%len(conditions)], i))
		}
		file := filepath.Join(a.programs, fmt.Sprint(count, ".yaml"))
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
		r.contenders = append(r.contenders, contender{"kubesweep", "run", "-n", namespace, "-f", file})
	}
	if err := a.configMaps(ctx, namespace, n, 2*kiB, map[string]string{"tier": "web"}); err != nil {
		return err
	}
	return a.race(ctx, r)
}
