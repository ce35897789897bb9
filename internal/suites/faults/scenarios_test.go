package faults

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

const (
	// selected is the label that every scenario selects by; its value is the schedule's namespace.
	selected = "selected"
	each     = 9 // objects of each sort: more than a page
)

var remove = cleanup.Delete{Cascade: cleanup.Background}

// scenario creates objects, and returns the task that should change exactly the matching ones.
type scenario struct {
	name  string
	setUp func(*schedule) cleanup.Task
}

func scenarios() []scenario {
	return []scenario{
		{"ttl", expiredTTLs}, {"finished", finishedJobs}, {"newest", keepNewest}, {"job-gone", jobGone},
		{"guard", guarded}, {"strip", stripped}, {"sequence", waves}, {"objects", givenObjects},
		{"owners", ownersGone}, {"unreferenced", unreferenced}, {"longhorn", longhornNodes}, {"uncordon", uncordon},
		{"new-kind", newKind}, {"fast-clock", fastClock},
		{"rules", joinedRules}, {"warn", warned}, {"backup", backedUp}, {"prune", pruned}, {"uninstall", uninstalled}, {"watch", watched}, {"serve", served}, {"evict", evicted},
	}
}

func customResources() []*apiextensionsv1.CustomResourceDefinition {
	return []*apiextensionsv1.CustomResourceDefinition{
		testcluster.CRD("example.com/v1", "Widget"),
		testcluster.CRD("longhorn.io/v1beta2", "Node"), testcluster.CRD("longhorn.io/v1beta2", "Replica"), testcluster.CRD("longhorn.io/v1beta2", "Engine"),
	}
}

// add creates a selected object with more labels, given as keys and values.
func (s *schedule) add(object client.Object, labels ...string) client.Object {
	all := object.GetLabels()
	if all == nil {
		all = map[string]string{}
	}
	all[selected] = s.ns
	for i := 0; i < len(labels); i += 2 {
		all[labels[i]] = labels[i+1]
	}
	object.SetLabels(all)
	s.Create(s.t, object)
	return object
}

func (s *schedule) match(object client.Object, labels ...string) client.Object {
	s.matching[object.GetName()] = s.add(object, labels...)
	return object
}

func (s *schedule) spare(object client.Object, labels ...string) client.Object {
	s.safe = append(s.safe, s.add(object, labels...))
	return object
}

func (s *schedule) configMap(prefix string, i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(s.ns, fmt.Sprint(prefix, "-", i))}
}

func (s *schedule) widget(prefix string, i int) client.Object {
	return kubetest.Custom("example.com/v1", "Widget", s.ns, fmt.Sprint(prefix, "-", i))
}

func (s *schedule) job(prefix string, i int, ago time.Duration) *batchv1.Job {
	return testcluster.Job(s.ns, fmt.Sprint(prefix, "-", i), batchv1.JobComplete, ago)
}

func (s *schedule) selector() string { return selected + "=" + s.ns }

func (s *schedule) pipeline(resource cleanup.Resource, predicate cleanup.Predicate) cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope: cleanup.In(s.ns), Selector: cleanup.Kinds{Resources: []cleanup.Resource{resource}, Labels: s.selector()},
		Predicate: predicate, Deleter: remove, Workers: 4,
	}
}

func expiredTTLs(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.configMap("expired", i), "kubesweep.io/expires", "2020-01-01")
		s.match(s.widget("expired-widget", i), "kubesweep.io/ttl", "0s")
		s.spare(s.configMap("fresh", i), "kubesweep.io/ttl", "2w")
	}
	return s.pipeline(cleanup.AnyResource, ttl.Marks{})
}

func finishedJobs(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.job("done", i, 2*time.Hour))
		busy := s.job("busy", i, 2*time.Hour)
		s.spare(busy)
		s.spare(testcluster.PodOf(busy, busy.Name, corev1.PodRunning, time.Hour))
	}
	return s.pipeline(cleanup.Jobs, ttl.Finished{Succeeded: time.Hour})
}

func keepNewest(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.job("old", i, time.Duration(10+i)*time.Hour), "group", "a")
	}
	for i := range 3 {
		s.spare(s.job("the-newest", i, time.Hour), "group", "a")
	}
	return s.pipeline(cleanup.Jobs, ttl.KeepNewest(3, ttl.Siblings{Resource: cleanup.Jobs, Label: "group", Among: ttl.Finished{Succeeded: cleanup.Immediately}}))
}

func jobGone(s *schedule) cleanup.Task {
	for i := range each {
		live, gone := s.job("live", i, time.Hour), s.job("gone", i, time.Hour)
		s.spare(live)
		s.spare(testcluster.PodOf(live, live.Name, corev1.PodSucceeded, time.Hour))
		gone.UID = live.UID + "-gone"
		s.match(testcluster.PodOf(gone, gone.Name, corev1.PodSucceeded, time.Hour))
	}
	return s.pipeline(cleanup.Pods, orphans.JobGone())
}

func guarded(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.configMap("free", i))
		precious := s.widget("precious", i)
		s.Own(s.t, s.spare(s.configMap("owner", i)), precious)
		s.spare(precious, cleanup.KeepMark, "true")
	}
	return s.pipeline(cleanup.ConfigMaps, cleanup.CascadeGuard())
}

// newKind installs a CRD during the run, whose objects guard their owners.
func newKind(s *schedule) cleanup.Task {
	apiVersion := s.ns + ".example.org/v1"
	var late []client.Object
	for i := range each {
		s.match(s.configMap("free", i))
		late = append(late, kubetest.Custom(apiVersion, "Late", s.ns, fmt.Sprint("late-", i)))
		s.Own(s.t, s.spare(s.configMap("owner", i)), late[i])
	}
	s.midRun = func() {
		s.Install(s.t, testcluster.CRD(apiVersion, "Late"))
		for _, object := range late {
			s.add(object, cleanup.KeepMark, "true")
		}
	}
	return s.pipeline(cleanup.ConfigMaps, cleanup.CascadeGuard())
}

func fastClock(s *schedule) cleanup.Task {
	s.serverClock = -3 * time.Hour
	for i := range each {
		s.match(s.job("old", i, 5*time.Hour))
		s.spare(s.job("recent", i, 3*time.Hour))
	}
	return s.pipeline(cleanup.Jobs, ttl.Finished{Succeeded: time.Hour})
}

func stripped(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.configMap("marked", i), "mark", "ours")
		s.spare(s.configMap("foreign", i), "mark", "theirs")
	}
	s.changed = func(object client.Object) bool { return object.GetLabels()["mark"] == "" }
	pipeline := s.pipeline(cleanup.ConfigMaps, cleanup.Labels("mark=ours"))
	pipeline.Deleter = cleanup.Strip{Labels: []string{"mark"}}
	return pipeline
}

// waves has a limit, so it plans first, and objects that go only by a second write.
func waves(s *schedule) cleanup.Task {
	for i := range each {
		held := s.widget("held", i)
		held.SetFinalizers([]string{"example.com/hold"})
		s.match(held)
		s.match(s.configMap("last", i))
	}
	// A marked object would rightly stop the sequence for good, so the steps pass over those.
	unmarked := cleanup.Not(cleanup.Labels(cleanup.KeepMark))
	first := s.pipeline("widgets.example.com", unmarked)
	first.Deleter = cleanup.Then(remove, cleanup.Strip{Finalizers: []string{"example.com/hold"}})
	return cleanup.Sequence{
		Limit:         cleanup.AtMost(2 * each),
		Preconditions: []cleanup.Precondition{kubetest.NoneIn(s.ns, cleanup.Services)},
		Steps:         []cleanup.Step{{Name: "first", Pipeline: first}, {Name: "last", Pipeline: s.pipeline(cleanup.ConfigMaps, unmarked)}},
	}
}

func givenObjects(s *schedule) cleanup.Task {
	var given []client.Object
	for i := range each {
		given = append(given, s.match(s.configMap("given", i)))
		s.spare(s.configMap("other", i))
	}
	pipeline := s.pipeline(cleanup.ConfigMaps, cleanup.Labels(s.selector()))
	pipeline.Selector, pipeline.Wait = cleanup.Objects(cleanup.ConfigMaps, given...), time.Minute
	return pipeline
}

func ownersGone(s *schedule) cleanup.Task {
	for i := range each {
		owner, owned, orphan := s.spare(s.widget("owner", i)), s.configMap("owned", i), s.configMap("orphan", i)
		s.Own(s.t, owner, owned)
		s.Own(s.t, owner, orphan)
		if reference := &orphan.OwnerReferences[0]; i%2 == 0 {
			reference.UID += "-predecessor"
		} else {
			reference.Name, reference.UID = "missing", "missing"
		}
		s.spare(owned)
		s.match(orphan)
	}
	return s.pipeline(cleanup.ConfigMaps, orphans.OwnersGone("widgets.example.com"))
}

func unreferenced(s *schedule) cleanup.Task {
	for i := range each {
		s.match(s.configMap("unused", i))
		pod := testcluster.Pod(s.ns, fmt.Sprint("user-", i), corev1.PodRunning, time.Hour)
		used := corev1.LocalObjectReference{Name: s.spare(s.configMap("used", i)).GetName()}
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: used}}}
		s.spare(pod)
	}
	return s.pipeline(cleanup.ConfigMaps, orphans.Unreferenced{MinGrade: cleanup.Unreferenced})
}

func longhornNodes(s *schedule) cleanup.Task {
	node := func(prefix string, i int) client.Object {
		object := kubetest.Custom("longhorn.io/v1beta2", "Node", s.ns, fmt.Sprint(s.ns, "-", prefix, "-", i))
		object.Object["spec"] = map[string]any{"allowScheduling": true}
		return object
	}
	for i := range each {
		s.match(node("stale", i))
		s.spare(&corev1.Node{ObjectMeta: kubetest.Meta("", s.spare(node("live", i)).GetName())})
		s.spare(kubetest.Custom("longhorn.io/v1beta2", "Replica", s.ns, fmt.Sprint("replica-", i)), "longhornnode", s.spare(node("has-data", i)).GetName())
	}
	pipeline := orphans.LonghornNodes(cleanup.In(s.ns), 0)
	pipeline.Predicate = cleanup.All(cleanup.Labels(s.selector()), pipeline.Predicate)
	return pipeline
}

func uncordon(s *schedule) cleanup.Task {
	for i := range each {
		s.match(&corev1.Node{ObjectMeta: kubetest.Meta("", fmt.Sprint(s.ns, "-named-", i)), Spec: corev1.NodeSpec{Unschedulable: true}})
		s.spare(&corev1.Node{ObjectMeta: kubetest.Meta("", fmt.Sprint(s.ns, "-other-", i)), Spec: corev1.NodeSpec{Unschedulable: true}})
	}
	s.changed = func(object client.Object) bool {
		cordoned, _, _ := unstructured.NestedBool(object.(*unstructured.Unstructured).Object, "spec", "unschedulable")
		return !cordoned
	}
	// No upgrade has run, so the evidence must keep every Node that is not named.
	pipeline := s.pipeline(cleanup.Nodes, cleanup.Any(cleanup.Name("*-named-*"), orphans.StrandedCordon{Namespaces: []string{s.ns}}))
	pipeline.Scope, pipeline.Deleter = cleanup.WholeCluster(), orphans.Uncordon()
	return pipeline
}
