// Package cleanuptest judges objects and plans pipelines in a plain unit test: against objects in
// memory, at a chosen time, without a server.
//
// # What it covers
//
// The real pipeline runs, so scopes, keep marks, metadata-only reads and the check of declared
// needs all apply. [Cluster.Connect] takes writes too, and honours their preconditions and
// finalizers. It has no garbage collector, admission or RBAC: test those on a real API server.
// Objects are neither defaulted nor validated, and a field selector may name any field.
package cleanuptest

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/fakeapi"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Cluster is a cluster in memory. It serves Kubernetes' built-in resources, and a custom resource
// for each other kind among its objects.
type Cluster struct {
	// Now is the time that predicates see. It is the real time if zero.
	Now time.Time
	// Objects are typed or unstructured, and are not changed. One without a UID is given one.
	Objects []cleanup.Object
	// Scheme finds the kind of typed custom objects whose TypeMeta is empty.
	Scheme *runtime.Scheme
	// Resources declares the custom resources that have no objects, or whose plural is irregular.
	// Each needs its Resource, Kind and Namespaced. A built-in one is then served in that version.
	Resources []cleanup.APIResource
	// ShortNames gives further names to custom Resources.
	ShortNames map[cleanup.Resource][]string
}

// Judge returns a predicate's verdict on an object, which need not be among the Objects.
// The error is for an invalid predicate or a failed read.
func (c Cluster) Judge(ctx context.Context, predicate cleanup.Predicate, object cleanup.Object) (cleanup.Verdict, error) {
	c.Objects = append(slices.Clone(c.Objects), object)
	server, err := newServer(c)
	if err != nil {
		return cleanup.Verdict{}, err
	}
	resource := server.resourceOfLast

	var verdict cleanup.Verdict
	only := onlyFor{predicate, object}
	_, err = c.plan(ctx, server, cleanup.Pipeline{
		Scope:     cleanup.WholeCluster().Including(kubeapi.SystemNamespaces()...),
		Selector:  cleanup.Query{Resource: cleanup.Resource(resource.Plural + "." + resource.Version + "." + resource.Group)},
		Predicate: only,
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
		Observers: []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
			if only.is(seen.Ref) {
				verdict = seen.Verdict
			}
		})},
	})
	return verdict, err
}

// onlyFor judges one object, while its siblings are selected too and so count for [cleanup.Pass.Selection].
type onlyFor struct {
	predicate cleanup.Predicate
	object    cleanup.Object
}

func (o onlyFor) is(ref cleanup.Ref) bool {
	return ref.Name == o.object.GetName() && (ref.Namespace == "" || ref.Namespace == o.object.GetNamespace())
}

func (o onlyFor) Needs() (cleanup.Needs, error) { return cleanup.NeedsOf(o.predicate) }

func (o onlyFor) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if !o.is(item.Ref()) {
		return cleanup.Keep("is another object")
	}
	return o.predicate.Judge(ctx, pass, item)
}

// Plan plans a task.
func (c Cluster) Plan(ctx context.Context, task cleanup.Task) (*cleanup.Report, error) {
	server, err := newServer(c)
	if err != nil {
		return &cleanup.Report{Errors: []error{err}, DryRun: true}, err
	}
	return c.plan(ctx, server, task)
}

// Connect returns a connection to a copy of the cluster, for testing code that runs a task itself,
// such as a finalizer. Deletes and patches change that copy, and show in later runs. Now does not
// apply to it: set the pipeline's Clock.
func (c Cluster) Connect() (*cleanup.Cluster, error) {
	server, err := newServer(c)
	if err != nil {
		return nil, err
	}
	return server.connect()
}

func (s *server) connect() (*cleanup.Cluster, error) {
	return cleanup.Connect((&fakeapi.Server{Resources: s.resources, Store: s}).Config())
}

func (c Cluster) plan(ctx context.Context, server *server, task cleanup.Task) (*cleanup.Report, error) {
	cluster, err := server.connect()
	if err != nil {
		return &cleanup.Report{Errors: []error{err}, DryRun: true}, err
	}
	return c.atChosenTime(task).Plan(ctx, cluster)
}

func (c Cluster) atChosenTime(task cleanup.Task) cleanup.Task {
	if c.Now.IsZero() {
		return task
	}
	return task.Wrap(func(pipeline cleanup.Pipeline) cleanup.Pipeline {
		pipeline.Clock = testingclock.NewFakePassiveClock(c.Now)
		return pipeline
	})
}
