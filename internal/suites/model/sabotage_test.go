package model

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
)

func TestTheModelsChecksCanFail(t *testing.T) {
	remove := cleanup.Delete{Cascade: cleanup.Background}
	for violation, sabotage := range map[string]func(*game){
		"had to stay, and was lost":    func(g *game) { g.pipeline.SkipCascadeGuard = true },
		"and the tree did not show it": func(g *game) { g.pipeline.Preview = false },
		"the rehearsal wrote": func(g *game) {
			g.rehearses, g.nesting = true, append(g.nesting, func(cleanup.Deleter) cleanup.Deleter { return remove })
		},
		"the rehearsal posted": func(g *game) {
			post := cleanup.SideEffect(func(context.Context, cleanup.Item) error { g.posts.Add(1); return nil })
			g.rehearses, g.pipeline.Deleter = true, cleanup.Then(cleanup.DryRunSafe(post), remove)
		},
		"after the restore": func(g *game) {
			g.folder = g.t.TempDir()
			g.backup = &backup.Backup{Store: backup.Dir(g.folder)}
			g.pipeline.Deleter = cleanup.Then(cleanup.SideEffect(func(ctx context.Context, _ cleanup.Item) error {
				return g.Client.Patch(ctx, g.parent, client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"unsaved"}}`)))
			}), remove)
			g.pipeline, g.patience = g.backup.Wrap(g.pipeline), time.Second
		},
		"is in no backup": func(g *game) {
			g.folder = g.t.TempDir()
			g.backup = &backup.Backup{Store: backup.Dir(g.folder)}
		},
	} {
		t.Run(violation, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, shared.Env(t), 0)
			defer w.tidy()
			guarded, free := w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)}), w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)})
			w.mark(w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)}, guarded))
			w.create(&corev1.ConfigMap{ObjectMeta: w.meta(w.ns)}, free)
			g := &game{world: w, options: &options{cascade: remove.Cascade, nesting: []func(cleanup.Deleter) cleanup.Deleter{nil}, pipeline: cleanup.Pipeline{
				Scope: cleanup.In(w.ns), Selector: cleanup.Objects(cleanup.ConfigMaps, guarded, free), Predicate: cleanup.Everything(), Deleter: remove, Preview: true,
			}}}
			sabotage(g)
			assert.Contains(t, strings.Join(g.play(), "\n"), violation)
		})
	}
}
