package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/cleanup/rules"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// joinedRules has a join that is long enough to be streamed, and whose last objects matter.
func joinedRules(s *schedule) cleanup.Task {
	secret := func(name string) { s.spare(&corev1.Secret{ObjectMeta: kubetest.Meta(s.ns, name)}) }
	for i := range each {
		s.match(s.configMap("alone", i))
		s.match(s.widget("old", i))
		secret(s.spare(s.configMap("joined", i)).GetName())
		for j := range 4 {
			secret(fmt.Sprint("ahead-", i, "-", j))
		}
	}
	file, err := rules.Parse("rules", strings.NewReader(strings.ReplaceAll(`{apiVersion: kubesweep.io/v1, kind: Rules, rules: [
  {name: widgets, resources: [widgets.example.com], selector: OURS, when: 'object.metadata.name.startsWith("old")'},
  {name: alone, resources: [cm], selector: OURS, olderThan: 1s, unless: [{resource: secrets, selector: OURS, key: object.metadata.name, otherKey: other.metadata.name}]}]}`,
		"OURS", s.selector())))
	require.NoError(s.t, err)
	return file.Group(cleanup.In(s.ns)).Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
		p.Clock = inAnHour{}
		return p
	})
}

type inAnHour struct{}

func (inAnHour) Now() time.Time                    { return time.Now().Add(time.Hour) }
func (c inAnHour) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func warned(s *schedule) cleanup.Task {
	s.annotates = true
	for i := range each {
		due, copied := s.match(s.configMap("due", i)), s.configMap("copied", i)
		s.Patch(s.t, due, fmt.Sprintf(`{"metadata":{"annotations":{"warning.kubesweep.io/rule":%q}}}`,
			fmt.Sprintf(`{"version":1,"uid":%q,"warned":"2020-01-01T00:00:00Z","due":"2020-01-02T00:00:00Z"}`, due.GetUID())))
		copied.Annotations = due.GetAnnotations()
		s.spare(copied)
		s.spare(s.configMap("unwarned", i))
	}
	pipeline := s.pipeline(cleanup.ConfigMaps, cleanup.Labels(s.selector()))
	pipeline.Selector, pipeline.Deleter = cleanup.Query{Resource: cleanup.ConfigMaps}, cleanup.Warn{Name: "rule", Period: time.Hour, Deleter: remove}
	return pipeline
}

// shakyDisk keeps only what was synced, and while it is failing refuses every third sync.
type shakyDisk struct {
	backup.Dir
	mu      sync.Mutex
	synced  []byte
	syncs   int
	failing bool
}

type shakyFile struct {
	disk    *shakyDisk
	pending []byte
}

func (d *shakyDisk) Create(string) (backup.File, error) { return &shakyFile{disk: d}, nil }

func (f *shakyFile) Write(data []byte) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.pending = append(f.pending, data...)
	return len(data), nil
}

func (f *shakyFile) Sync() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	written := f.pending
	if f.pending, f.disk.syncs = nil, f.disk.syncs+1; f.disk.failing && f.disk.syncs%3 == 0 {
		return errors.New("injected")
	}
	f.disk.synced = append(f.disk.synced, written...)
	return nil
}

func (*shakyFile) Close() error { return nil }

func backedUp(s *schedule) cleanup.Task {
	disk, dependants := &shakyDisk{failing: true}, map[string]client.Object{}
	for i := range each {
		owner, dependant := s.match(s.configMap("owner", i)), s.widget("dependant", i)
		s.Own(s.t, owner, dependant)
		dependants[owner.GetName()] = s.spare(dependant)
	}
	s.alsoCheck = func() {
		disk.failing = false
		for _, name := range s.names() {
			for _, object := range []client.Object{s.matching[name], dependants[name]} {
				if s.read(s.matching[name]) == nil && !bytes.Contains(disk.synced, fmt.Appendf(nil, `"uid":%q,"resource"`, object.GetUID())) {
					s.violation("%s was deleted, and %s is in no backup", name, object.GetName())
				}
			}
		}
	}
	return s.pipeline(cleanup.ConfigMaps, cleanup.Everything()).Wrap((&backup.Backup{Store: disk}).Wrap)
}

func pruned(s *schedule) cleanup.Task {
	prune := recipes.Prune{Resources: []cleanup.Resource{cleanup.ConfigMaps}, Labels: s.selector()}
	for i := range each {
		s.match(s.configMap("surplus", i))
		managed := s.configMap("managed", i)
		s.Own(s.t, s.spare(s.widget("controller", i)), managed)
		s.spare(managed)
		prune.Desired = append(prune.Desired, s.spare(s.configMap("desired", i)))
	}
	return prune.Pipeline(cleanup.In(s.ns))
}

func uninstalled(s *schedule) cleanup.Task {
	s.byName = true
	uninstall := recipes.Uninstall{Namespace: s.ns}
	for i := range each {
		s.spare(s.configMap("foreign", i))
		require.NoError(s.t, uninstall.Manifest.Add(strings.NewReader(fmt.Sprintf(
			"[{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}]",
			s.match(s.widget("resource", i)).GetName(), s.match(s.configMap("setting", i)).GetName()))))
	}
	s.checkWrite = func(written string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for name, object := range s.matching {
			if !s.ended && strings.HasPrefix(written, "setting") && strings.HasPrefix(name, "resource") && s.read(object) != nil {
				s.violations = append(s.violations, written+" went before "+name)
			}
		}
	}
	sequence, err := uninstall.Sequence()
	require.NoError(s.t, err)
	return sequence
}

func watched(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.configMap("stale", i), "stale", "true")
		s.spare(s.configMap("fresh", i))
	}
	pipeline := s.pipeline(cleanup.ConfigMaps, cleanup.Labels("stale"))
	return s.watch(cleanup.Group{Rules: []cleanup.Rule{{Name: "stale", Pipeline: pipeline}}})
}

// served is what "kubesweep serve" makes of a rules file, with a limit that it is not to reach.
func served(s *schedule) cleanup.Task {
	group, _ := joinedRules(s).(cleanup.Group)
	group.Limit = cleanup.AtMost(100 * each)
	return s.watch(group)
}

// watch has the disturbed run be a Watch of these rules.
func (s *schedule) watch(group cleanup.Group) cleanup.Task {
	s.disturbed = func(ctx context.Context, cluster *cleanup.Cluster) (*cleanup.Report, error) {
		ctx, cancel := context.WithTimeout(ctx, runDeadline/2)
		defer cancel()
		report, observed, rules := &cleanup.Report{}, group, &cleanup.Schedule{}
		observed.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
			report.Entries = append(report.Entries, seen.Entry)
		})}
		return report, errors.Join(rules.Set(observed), cleanup.Watch{Schedule: rules, Cluster: cluster, Every: time.Hour}.Start(ctx))
	}
	return group
}

func evicted(s *schedule) cleanup.Task {
	for i := range each {
		s.match(testcluster.Pod(s.ns, fmt.Sprint("idle-", i), corev1.PodRunning, time.Hour))
		s.spare(testcluster.Pod(s.ns, fmt.Sprint("busy-", i), corev1.PodRunning, time.Hour))
	}
	pipeline := s.pipeline(cleanup.Pods, cleanup.Name("idle-*"))
	pipeline.Deleter = cleanup.Evict{}
	return pipeline
}
