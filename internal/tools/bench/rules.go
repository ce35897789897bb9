package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// ruling races one rule against fifty, most of which judge every object, and then fifty against
// five hundred, most of which a selector or a name rules out.
func ruling(ctx context.Context, a arena) error {
	const n = 20000
	ruledOut := []string{`selector: team=team-%d, olderThan: 3d`, `names: ["tmp-%d-*"], olderThan: 1d`, `selector: stage=stage-%d, warn: 1d`, `names: ["*-old-%d"], when: 'has(object.metadata.labels)'`}
	judging := []string{`when: 'object.metadata.name.startsWith("pr-%d-")'`, ruledOut[0], ruledOut[1], `olderThan: 1%dd`, `when: 'object.metadata.labels["tier"] == "scratch-%d"'`}
	if err := a.configMaps(ctx, namespace, n, 2*kiB, map[string]string{"tier": "web"}); err != nil {
		return err
	}
	for _, pair := range []struct {
		conditions []string
		counts     []int
	}{{judging, []int{1, 50}}, {ruledOut, []int{50, 500}}} {
		r := race{objects: n, after: a.left(n)}
		for _, count := range pair.counts {
			text := []byte("apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n")
			for i := range count {
				text = fmt.Appendf(text, "- {name: rule-%d, resources: [configmaps], %s}\n", i, fmt.Sprintf(pair.conditions[i%len(pair.conditions)], i))
			}
			file := filepath.Join(a.programs, fmt.Sprint(count, ".yaml"))
			if err := os.WriteFile(file, text, 0o600); err != nil {
				return err
			}
			r.contenders = append(r.contenders, contender{"kubesweep", "run", "-n", namespace, "-f", file})
		}
		if err := a.race(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
