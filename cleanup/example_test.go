package cleanup_test

import (
	"context"
	"fmt"
	"log"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
)

func ExamplePipeline_Run() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := cleanup.Connect(config)
	if err != nil {
		log.Fatal(err)
	}
	report, err := cleanup.Pipeline{
		Scope:     cleanup.AllNamespaces().Except("prod-*"),
		Selector:  cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "purpose=preview"},
		Predicate: cleanup.All(cleanup.NoController(), cleanup.OlderThan(72*time.Hour)),
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
		Limit:     cleanup.AtMost(100),
	}.Run(context.Background(), cluster)

	// There is a report even if there is an error: one failure does not stop the rest.
	fmt.Println(report.Counts[cleanup.Deleted], "deleted;", err)
}

func ExamplePipeline_Permissions() {
	permissions, err := cleanup.Pipeline{
		Scope:     cleanup.In("ci"),
		Selector:  cleanup.Query{Resource: cleanup.ConfigMaps},
		Predicate: cleanup.OlderThan(24 * time.Hour),
		Deleter:   cleanup.Delete{Cascade: cleanup.Background},
	}.Permissions()
	if err != nil {
		log.Fatal(err)
	}
	roles, _ := permissions.YAML("cleaner")
	fmt.Print(roles)
	// Output:
	// apiVersion: rbac.authorization.k8s.io/v1
	// kind: Role
	// metadata:
	//   labels:
	//     app.kubernetes.io/part-of: kubesweep
	//   name: cleaner
	//   namespace: ci
	// rules:
	// - apiGroups:
	//   - ""
	//   resources:
	//   - configmaps
	//   verbs:
	//   - delete
	//   - list
}

func ExampleTyped() {
	suspended := cleanup.Typed(cleanup.CronJobs, func(_ context.Context, _ *cleanup.Pass, job *batchv1.CronJob) cleanup.Verdict {
		if job.Spec.Suspend == nil || !*job.Spec.Suspend {
			return cleanup.Keep("is active")
		}
		return cleanup.Match("is suspended")
	})

	nightly := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "nightly"}}
	fmt.Println(cleanuptest.Cluster{}.Judge(context.Background(), suspended, nightly))
	// Output: keep: is active <nil>
}

func ExampleSequence() {
	step := func(resource cleanup.Resource) cleanup.Step {
		return cleanup.Step{Name: string(resource), Timeout: 2 * time.Minute, Pipeline: cleanup.Pipeline{
			Scope: cleanup.In("ci"), Selector: cleanup.Query{Resource: resource},
			Predicate: cleanup.Name("old-*"), Deleter: cleanup.Delete{Cascade: cleanup.Foreground},
		}}
	}
	sequence := cleanup.Sequence{Steps: []cleanup.Step{step(cleanup.CronJobs), step(cleanup.Jobs)}}

	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{
		&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "old-run"}},
		&batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "old-schedule"}},
	}}
	plan, _ := cluster.Plan(context.Background(), sequence)
	for _, entry := range plan.Entries {
		fmt.Printf("%s: %s %s\n", entry.Step, entry.Outcome, entry.Ref)
	}
	// Output:
	// cronjobs.batch: planned CronJob ci/old-schedule
	// jobs.batch: planned Job ci/old-run
}
