package recipes_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func ExampleFinishedJobs() {
	reaper := recipes.FinishedJobs{Succeeded: time.Hour, JobRules: []cleanup.Predicate{cleanup.Not(cleanup.Name("audit-*"))}}

	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{
		testcluster.Job("ci", "build-1", batchv1.JobComplete, 9*time.Hour),
		testcluster.Job("ci", "audit-1", batchv1.JobComplete, 9*time.Hour),
	}}
	plan, err := cluster.Plan(context.Background(), reaper.Pipeline(cleanup.In("ci")))
	fmt.Println(plan.Entries[0].Ref, plan.Counts, err)
	// Output: Job ci/build-1 map[kept:1 planned:1] <nil>
}

func ExampleRancherTeardown() {
	teardown := recipes.RancherTeardown()
	teardown.Steps = slices.Insert(teardown.Steps, 0, cleanup.Step{Name: "our add-on", Pipeline: cleanup.Pipeline{
		Scope: cleanup.In("add-on"), Selector: cleanup.Query{Resource: cleanup.Deployments},
		Predicate: cleanup.Everything(), Deleter: cleanup.Delete{Cascade: cleanup.Foreground},
	}})

	permissions, err := teardown.Permissions()
	fmt.Println(permissions.Namespaces["add-on"][0].Verbs, err)
	// Output: [delete] <nil>
}

func ExampleWaves() {
	waves := recipes.Waves{Resources: []cleanup.Resource{cleanup.Secrets}, LabelSelectors: []string{"tier=app"}, Rest: true, Cascade: cleanup.Background}
	for _, step := range waves.Sequence(cleanup.In("shop")).Steps {
		fmt.Println(step.Name)
	}
	// Output:
	// wave 1
	// wave 2
}
