package model

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
)

// options are one seed's task, and what it tells the world outside the cluster.
type options struct {
	pipeline cleanup.Pipeline
	// cascade is empty if the action deletes nothing itself.
	cascade          cleanup.Cascade
	scales           bool
	rehearses, warns bool
	backup           *backup.Backup
	folder           string
	key              *age.X25519Identity
	// nesting has the wrappers of the Deleter, innermost first. Nil stands for the rehearsal.
	nesting []func(cleanup.Deleter) cleanup.Deleter

	posts, sideEffects atomic.Int64
	ahead              time.Duration
}

func (o *options) Now() time.Time                  { return time.Now().Add(o.ahead) }
func (o *options) Since(t time.Time) time.Duration { return o.Now().Sub(t) }

func (o *options) String() string {
	return fmt.Sprintf("%#v, limit %v, release %t, rehearsal %t, warning %t, backup %t, key %t",
		o.pipeline.Deleter, o.pipeline.Limit, o.pipeline.Override.Parent != nil, o.rehearses, o.warns, o.backup != nil, o.key != nil)
}

// draw fills the world, and returns a task for it.
func (w *world) draw() *options {
	o := &options{pipeline: cleanup.Pipeline{Scope: cleanup.In(w.ns)}, rehearses: w.oneIn(2), warns: w.oneIn(3), scales: w.oneIn(6)}
	w.drawAction(o)
	shapes := []func(){w.drawOwners, w.drawOwners, w.drawService, w.drawAccount, w.drawClaim, w.drawDatabase, func() { w.drawSet(false) }}
	if w.oneIn(2) {
		o.pipeline.Scope, shapes = cleanup.WholeCluster(), append(shapes, w.drawNamespace, w.drawNamespace, w.drawDefinition, w.drawClusterRole, w.drawClusterRole)
	}
	if o.scales {
		shapes = []func(){func() { w.drawSet(true) }}
	}
	for range 2 + w.random.IntN(3) {
		pick(w, shapes...)()
	}
	var selectors []cleanup.Selector
	for _, target := range w.targets {
		kind, err := w.Client.GroupVersionKindFor(target)
		require.NoError(w.t, err)
		selectors = append(selectors, cleanup.Objects(cleanup.Resource(kind.GroupKind().String()), target))
	}
	o.pipeline.Scope, o.pipeline.Selector = o.pipeline.Scope.Except(w.excluded), cleanup.Union(selectors...)
	o.pipeline.Predicate, o.pipeline.Clock, o.pipeline.Preview = cleanup.Everything(), o, true
	if w.oneIn(3) {
		o.pipeline.Limit = cleanup.AtMost(w.random.IntN(len(w.targets) + 2))
	}
	if w.oneIn(3) {
		o.pipeline.Override.Parent = w.parent
	}
	w.drawNesting(o)
	return o
}

func (w *world) drawAction(o *options) {
	switch {
	case o.scales:
		o.pipeline.Deleter = cleanup.Scale{Replicas: 1}
	case w.oneIn(8):
		o.pipeline.Deleter = cleanup.Set{Labels: map[string]string{"stale": "true"}}
	default:
		o.cascade = pick(w, cleanup.Background, cleanup.Background, cleanup.Foreground, cleanup.Orphan)
		o.pipeline.Deleter = cleanup.Delete{Cascade: o.cascade}
	}
}

// own is a caller's Deleter that only wraps another.
type own struct{ cleanup.Deleter }

func (w *world) drawNesting(o *options) {
	o.nesting = append(o.nesting, nil, pick(w,
		func(d cleanup.Deleter) cleanup.Deleter { return own{d} },
		func(d cleanup.Deleter) cleanup.Deleter { return cleanup.Then(d) },
		func(d cleanup.Deleter) cleanup.Deleter {
			return cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { o.sideEffects.Add(1); return nil }), d)
		},
	))
	if o.warns {
		o.nesting = append(o.nesting, func(d cleanup.Deleter) cleanup.Deleter {
			return cleanup.Warn{Name: "model", Period: time.Hour, Deleter: d, Notify: func(context.Context, string, []cleanup.Entry) error { o.posts.Add(1); return nil }}
		})
	}
	if !w.oneIn(3) {
		o.folder = filepath.Join(w.t.TempDir(), "backups")
		if o.backup = (&backup.Backup{Store: backup.Dir(o.folder)}); !w.oneIn(4) {
			var err error
			o.key, err = age.GenerateX25519Identity()
			require.NoError(w.t, err)
			o.backup.Recipients = []age.Recipient{o.key.Recipient()}
		}
		o.nesting = append(o.nesting, func(d cleanup.Deleter) cleanup.Deleter { return o.backup.Wrap(cleanup.Pipeline{Deleter: d}).Deleter })
	}
	w.random.Shuffle(len(o.nesting), func(i, j int) { o.nesting[i], o.nesting[j] = o.nesting[j], o.nesting[i] })
}

func (o *options) task(rehearsal bool) cleanup.Pipeline {
	pipeline := o.pipeline
	for _, wrap := range o.nesting {
		if wrap != nil {
			pipeline.Deleter = wrap(pipeline.Deleter)
		} else if rehearsal {
			pipeline.Deleter = cleanup.ServerDryRun(pipeline.Deleter)
		}
	}
	return pipeline
}
