package model

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/standin"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var (
	seeds     = flag.Uint64("seeds", 18, "how many seeds to play")
	firstSeed = flag.Uint64("seed", 0, "the first seed")
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{
		"garbagecollector", "namespace", "serviceaccount-token", "endpoint", "endpointslice", "statefulset", "persistentvolume-binder", "pvc-protection", "pv-protection",
	},
	CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget"), standin.CRD()},
}}

func TestMain(m *testing.M) { shared.Main(m) }

func TestTheFeaturesAreRightTogether(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, shared.Env(t), seed)
			defer w.tidy()
			o := w.draw()
			assert.Empty(t, (&game{world: w, options: o}).play(), o.String())
		})
	}
}

// game plays one seed, and gathers the promises that were broken.
type game struct {
	*world
	*options
	mu         sync.Mutex
	violations []string
	// patience, if set, shortens the wait for a restore that is meant to fail.
	patience time.Duration
}

func (g *game) check(holds bool, format string, args ...any) {
	if !holds {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.violations = append(g.violations, fmt.Sprintf(format, args...))
	}
}

func (g *game) play() []string {
	g.awaitCollector()
	before := g.contents()
	if g.warns {
		g.round()
		if g.ahead = 2 * time.Hour; g.oneIn(2) {
			target := pick(g.world, g.targets...)
			g.mark(pick(g.world, append(g.beneath[target.GetUID()], target)...))
		}
	}
	if g.round(); g.backup != nil {
		g.checkRestore(before)
	}
	return g.violations
}

// round is a dry run, perhaps a rehearsal, and the run.
func (g *game) round() {
	before := g.snapshot()
	plan := g.withoutWrites("the dry run", g.task(false).Plan)
	if g.rehearses {
		g.compare("the rehearsal", plan, g.withoutWrites("the rehearsal", g.task(true).Run))
	}
	run, _ := g.task(false).Run(g.t.Context(), kubetest.Connect(g.t, g.Config)) // the report has the errors
	g.compare("the run", plan, run)
	g.checkProtection(plan)

	shown, written := sets.New[types.UID](), sets.New[types.UID]()
	for _, entry := range plan.Entries {
		if entry.Outcome != cleanup.Planned || errors.Is(plan.Err(), cleanup.ErrRefused) || strings.Contains(entry.Reason, "warning") {
			continue
		}
		if written.Insert(entry.UID); g.cascade != "" && !strings.Contains(entry.Reason, "only loses its owner reference") {
			shown.Insert(entry.UID)
		}
		shown.Insert(flatten(entry.Dependants)...)
	}
	g.checkGone(before, shown.Difference(g.retained(before, run)))
	g.checkSaved(before, shown.Union(written))
	if g.warns && g.ahead == 0 {
		g.check(len(shown) == 0 && g.sideEffects.Load() == 0, "something went before its warning ran out")
	}
}

// withoutWrites checks that a run changes, posts and saves nothing.
func (g *game) withoutWrites(what string, run func(context.Context, *cleanup.Cluster) (*cleanup.Report, error)) *cleanup.Report {
	proxy := kubetest.NewProxy(g.t, g.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		g.check(!request.IsWrite() || request.Query.Has("dryRun"), "%s wrote: %s %s %s", what, request.Verb, request.Resource, request.Name)
		g.check(request.Verb != "delete" || bytes.Contains(body, []byte(`"dryRun"`)), "%s deleted %s", what, request.Name)
		forward.ServeHTTP(w, r)
	})
	posts, sideEffects, saved := g.posts.Load(), g.sideEffects.Load(), len(g.saved())
	report, _ := run(g.t.Context(), kubetest.Connect(g.t, proxy.Config))
	g.check(g.posts.Load() == posts, "%s posted", what)
	g.check(g.sideEffects.Load() == sideEffects, "%s had a side effect", what)
	g.check(len(g.saved()) == saved, "%s saved", what)
	return report
}

func (g *game) compare(what string, plan, run *cleanup.Report) {
	g.check((plan.Err() == nil) == (run.Err() == nil) && errors.Is(plan.Err(), cleanup.ErrRefused) == errors.Is(run.Err(), cleanup.ErrRefused),
		"the dry run ended with %v, and %s with %v", plan.Err(), what, run.Err())
	g.check(run.Counts[cleanup.Undecided] == 0, "%s could not decide: %v", what, run.Entries)
	acted := []cleanup.Outcome{cleanup.Planned}
	if what == "the run" && !errors.Is(run.Err(), cleanup.ErrRefused) {
		acted = []cleanup.Outcome{cleanup.Deleted, cleanup.Terminating, cleanup.Patched, cleanup.Warned}
	}
	outcomes := kubetest.Outcomes(run.Entries)
	for _, entry := range plan.Entries {
		got := outcomes[entry.Name]
		g.check(slices.Contains(acted, got) == (entry.Outcome == cleanup.Planned) || got == entry.Outcome, "the dry run said %v, and %s %s", entry, what, got)
		g.check(entry.Outcome == cleanup.Planned || got == entry.Outcome, "the dry run said %v, and %s %s", entry, what, got)
	}
	g.check(len(plan.Entries) == len(run.Entries), "the dry run has %d entries, and %s %d", len(plan.Entries), what, len(run.Entries))
}

func (g *game) mustStay(object client.Object) bool {
	return object.GetNamespace() == g.excluded || slices.ContainsFunc(g.marked, func(marked client.Object) bool { return marked.GetUID() == object.GetUID() })
}

// checkProtection holds the guard to the test's own account: it must not protect for nothing, and must name its cause.
func (g *game) checkProtection(plan *cleanup.Report) {
	for _, entry := range plan.Entries {
		if entry.Outcome != cleanup.Protected || !strings.Contains(entry.Reason, "its cascade would take") {
			continue
		}
		g.check(slices.ContainsFunc(g.beneath[entry.UID], func(dependant client.Object) bool {
			return g.mustStay(dependant) && strings.Contains(entry.Reason, dependant.GetName()) && slices.Contains(flatten(entry.Dependants), dependant.GetUID())
		}), "the entry and the tree name no true cause: %v", entry)
	}
}

func flatten(dependants []cleanup.Dependant) (uids []types.UID) {
	for _, dependant := range dependants {
		uids = append(append(uids, dependant.UID), flatten(dependant.Dependants)...)
	}
	return uids
}

func describe(object client.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + object.GetName()
}

func (g *game) live() (uids sets.Set[types.UID], terminating bool) {
	uids = sets.New[types.UID]()
	for _, object := range g.snapshot() {
		uids.Insert(object.GetUID())
		terminating = terminating || object.GetDeletionTimestamp() != nil
	}
	return uids, terminating
}

func (g *game) checkGone(before []client.Object, shown sets.Set[types.UID]) {
	settle := func() {
		_ = wait.PollUntilContextTimeout(g.t.Context(), 200*time.Millisecond, kubetest.Patience, true, func(context.Context) (bool, error) {
			live, terminating := g.live() // what has not gone in time is named below
			return !terminating && !live.HasAny(shown.UnsortedList()...), nil
		})
	}
	settle()
	g.awaitCollector()
	settle()
	live, _ := g.live()
	for _, object := range before {
		gone := !live.Has(object.GetUID())
		g.check(!gone || !g.mustStay(object), "%s had to stay, and was lost", describe(object))
		g.check(!gone || shown.Has(object.GetUID()), "%s is gone, and the tree did not show it", describe(object))
		g.check(gone || !shown.Has(object.GetUID()), "the tree showed %s, which is still there", describe(object))
	}
}

func (g *game) saved() (all []byte) {
	if g.backup == nil {
		return nil
	}
	files, _ := fs.Glob(os.DirFS(g.folder), "*.jsonl")
	for _, name := range files {
		content, err := fs.ReadFile(os.DirFS(g.folder), name)
		require.NoError(g.t, err)
		all = append(all, content...)
	}
	return all
}

func (g *game) checkSaved(before []client.Object, taken sets.Set[types.UID]) {
	if g.backup == nil {
		return
	}
	_, err := g.backup.Close()
	require.NoError(g.t, err)
	saved := g.saved()
	live, _ := g.live()
	for _, object := range before {
		if taken.Has(object.GetUID()) || !live.Has(object.GetUID()) {
			g.check(bytes.Contains(saved, fmt.Appendf(nil, `"uid":%q,"resource"`, object.GetUID())), "%s is in no backup", describe(object))
		}
	}
}
