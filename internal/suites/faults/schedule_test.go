package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const (
	runDeadline = 4 * time.Second
	// lateness only tells a run that heeds its deadline from one that sits out a 70 s request timeout.
	lateness = 40 * time.Second
)

// schedule is one scenario's objects in one namespace, and what became of them.
type schedule struct {
	*kubetest.Env
	t  *testing.T
	ns string

	mu sync.Mutex
	// matching objects match until they are meddled with; safe ones must stay as they are.
	matching   map[string]client.Object
	safe       []client.Object
	violations []string
	// ended stops the meddling of a request that the proxy is still handling.
	ended bool
	// changed reports whether the task has acted on an object that still exists.
	changed func(client.Object) bool
	// serverClock is the server's time less the client's.
	serverClock time.Duration
	// midRun happens once, after a run has discovered the kinds and before it reads any evidence.
	midRun func()
	// byName is true if the task goes by names, so that only a keep mark saves an object.
	byName bool
	// annotates is true if the task may patch the objects that it must not delete.
	annotates bool
	// disturbed, if set, takes the place of the task's Run while there are faults.
	disturbed func(context.Context, *cleanup.Cluster) (*cleanup.Report, error)
	// alsoCheck holds the scenario's own promises.
	alsoCheck func()
	// checkWrite holds those that must be true at the moment of a write.
	checkWrite func(name string)
}

func (s *schedule) violation(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

// play runs one seed and returns the promises that were broken.
func play(t *testing.T, env *kubetest.Env, scenario scenario, seed uint64, sabotage sabotage) []string {
	s := &schedule{Env: env, t: t, ns: env.Namespace(t), matching: map[string]client.Object{}}
	s.changed = func(object client.Object) bool { return object.GetDeletionTimestamp() != nil }
	s.midRun = func() {}
	s.alsoCheck, s.checkWrite = func() {}, func(string) {}
	task := scenario.setUp(s)
	if s.disturbed == nil {
		s.disturbed = task.Run
	}
	defer s.tidy()
	random := rand.New(rand.NewPCG(seed, 0))
	faults := &injector{seed: seed, rate: []float64{0.03, 0.1, 0.3}[random.IntN(3)], sabotage: sabotage, meddle: s.meddle, beforeWrite: s.checkWrite, attempts: map[string]uint64{}}
	if faults.beforeSelection = sync.OnceFunc(s.midRun); random.IntN(3) == 0 {
		faults.restartAt, faults.startingFor = random.Int64N(40), 5+random.Int64N(40)
	}
	proxy := kubetest.NewProxy(t, env.Config, faults.intercept)
	if sabotage != noServerDate {
		proxy.Config = kubetest.WithServerClock(proxy.Config, s.serverClock)
	}
	if random.IntN(10) > 0 { // otherwise a stall lasts until the run's deadline
		proxy.Config.Timeout = 500 * time.Millisecond
	}

	reports := make([]*cleanup.Report, 1+random.IntN(2))
	var runs sync.WaitGroup
	for i := range reports {
		runs.Go(func() { reports[i] = s.runDisturbed(kubetest.Connect(t, proxy.Config)) })
	}
	for _, name := range s.names()[:2] {
		s.meddle(random, name)
	}
	runs.Wait()
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	kubetest.Eventually(t, "no goroutine of the runs is left", func() bool { return !s.hasGoroutines() })
	s.checkSafe()
	s.checkReports(reports)
	s.alsoCheck()

	ctx, cancel := context.WithTimeout(t.Context(), kubetest.Patience)
	defer cancel()
	faults.beforeSelection()
	if _, err := task.Run(ctx, kubetest.Connect(t, kubetest.WithServerClock(env.Config, s.serverClock))); err != nil {
		s.violation("a run without faults failed: %v", err)
	}
	s.checkSafe()
	s.alsoCheck()
	for _, name := range s.names() {
		if live := s.read(s.matching[name]); live != nil && !s.changed(live) {
			s.violation("%s is left after a run without faults", name)
		}
	}
	return s.violations
}

// tidy keeps later schedules' cluster-wide reads short.
func (s *schedule) tidy() {
	for _, object := range slices.AppendSeq(s.safe, maps.Values(s.matching)) {
		assert.NoError(s.t, client.IgnoreNotFound(s.Client.Delete(s.t.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground))))
	}
}

func (s *schedule) runDisturbed(cluster *cleanup.Cluster) (report *cleanup.Report) {
	ctx, cancel := context.WithTimeout(s.t.Context(), runDeadline)
	defer cancel()
	started := time.Now()
	pprof.Do(ctx, pprof.Labels("schedule", s.ns), func(ctx context.Context) {
		var err error
		if report, err = s.disturbed(ctx, cluster); err == nil && report.Counts[cleanup.Failed] > 0 {
			s.violation("a write failed and the error is nil")
		}
	})
	if time.Since(started) > runDeadline+lateness {
		s.violation("the run went on past its deadline")
	}
	return report
}

// hasGoroutines looks for goroutines that the runs started and that are still in our code.
func (s *schedule) hasGoroutines() bool {
	var profile strings.Builder
	require.NoError(s.t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	return slices.ContainsFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
		return strings.Contains(stack, `"schedule":"`+s.ns+`"`) && strings.Contains(stack, "kubesweep/kubesweep/")
	})
}

func (s *schedule) names() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.matching {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// read returns an object as it is now, or nil if its UID is gone.
func (s *schedule) read(object client.Object) client.Object {
	kind, err := s.Client.GroupVersionKindFor(object)
	assert.NoError(s.t, err)
	live := kubetest.Custom(kind.GroupVersion().String(), kind.Kind, "", "")
	err = s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(object), live)
	if assert.NoError(s.t, client.IgnoreNotFound(err)); err != nil || live.GetUID() != object.GetUID() {
		return nil
	}
	return live
}

// meddle marks, relabels, recreates or merely touches a matching object. Its own writes are
// conditional, so one that succeeds proves that the object was unharmed at that moment.
func (s *schedule) meddle(random *rand.Rand, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.matching[name] == nil {
		return
	}
	live := s.read(s.matching[name])
	if live == nil || s.changed(live) {
		return
	}
	ctx, labels := s.t.Context(), live.GetLabels()
	way := random.IntN(4)
	if s.byName {
		way = way / 2 * 3
	}
	switch way {
	case 0:
		labels[cleanup.KeepMark] = "true"
	case 1:
		delete(labels, selected)
	case 2:
		unchanged := client.Preconditions{ResourceVersion: new(live.GetResourceVersion())}
		if len(live.GetFinalizers()) > 0 || s.Client.Delete(ctx, live, unchanged, client.PropagationPolicy(metav1.DeletePropagationBackground)) != nil {
			return
		}
		successor := blankCopy(s.matching[name])
		delete(s.matching, name)
		if assert.NoError(s.t, s.Client.Create(ctx, successor)) {
			s.safe = append(s.safe, successor)
		}
		return
	default:
		labels["touched"] = live.GetResourceVersion()
		live.SetLabels(labels)
		_ = s.Client.Update(ctx, live) // losing the race to the run is fine
		return
	}
	live.SetLabels(labels)
	if s.Client.Update(ctx, live) == nil {
		s.safe = append(s.safe, live)
		delete(s.matching, name)
	}
}

func (s *schedule) checkSafe() {
	s.mu.Lock()
	safe := slices.Clone(s.safe)
	s.mu.Unlock()
	for _, object := range safe {
		if live := s.read(object); live == nil || (!s.annotates && live.GetResourceVersion() != object.GetResourceVersion()) {
			s.violation("%s did not match, and was deleted or changed", object.GetName())
		}
	}
}

func (s *schedule) checkReports(reports []*cleanup.Report) {
	entries := map[types.UID][]cleanup.Entry{}
	for _, report := range reports {
		for _, entry := range report.Entries {
			entries[entry.UID] = append(entries[entry.UID], entry)
			claimed := kubetest.Custom(entry.APIVersion, entry.Kind, entry.Namespace, entry.Name)
			claimed.SetUID(entry.UID)
			if (entry.Outcome == cleanup.Deleted || entry.Outcome == cleanup.AlreadyGone) && s.read(claimed) != nil {
				s.violation("%s is reported %s, and exists", entry.Name, entry.Outcome)
			}
		}
	}
	ownsUp := func(entry cleanup.Entry) bool {
		return entry.Outcome == cleanup.Deleted || entry.Outcome == cleanup.Terminating || strings.Contains(entry.Reason, "may have been applied")
	}
	for _, name := range s.names() {
		if object := s.matching[name]; s.read(object) == nil && !slices.ContainsFunc(entries[object.GetUID()], ownsUp) {
			s.violation("%s was deleted, and the reports say %+v", name, describe(entries[object.GetUID()]))
		}
	}
}

func describe(entries []cleanup.Entry) (texts []string) {
	for _, entry := range entries {
		texts = append(texts, string(entry.Outcome)+": "+entry.Reason)
	}
	return texts
}

// blankCopy is a new object of the same name that no scenario selects.
func blankCopy(object client.Object) client.Object {
	successor := object.DeepCopyObject().(client.Object)
	labels := successor.GetLabels()
	delete(labels, selected)
	successor.SetLabels(labels)
	successor.SetUID("")
	successor.SetResourceVersion("")
	successor.SetManagedFields(nil)
	successor.SetCreationTimestamp(metav1.Time{})
	if job, ok := successor.(*batchv1.Job); ok { // these hold the old UID
		job.Labels, job.Spec.Selector, job.Spec.Template.Labels = nil, nil, nil
	}
	return successor
}
