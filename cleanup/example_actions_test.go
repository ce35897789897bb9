package cleanup_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
)

// inMemory stands in for cleanup.Connect.
func inMemory(objects ...cleanup.Object) *cleanup.Cluster {
	cluster, err := cleanuptest.Cluster{Objects: objects}.Connect()
	if err != nil {
		log.Fatal(err)
	}
	return cluster
}

func web() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"} }

func everything(resource cleanup.Resource, deleter cleanup.Deleter) cleanup.Pipeline {
	return cleanup.Pipeline{Scope: cleanup.In("shop"), Selector: cleanup.Query{Resource: resource}, Predicate: cleanup.Everything(), Deleter: deleter}
}

func show(report *cleanup.Report, err error) {
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range report.Entries {
		fmt.Println(entry)
	}
}

func ExampleEvict() {
	show(everything(cleanup.Pods, cleanup.Evict{}).Run(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()})))
	// Output: deleted Pod shop/web: selected
}

func ExampleScale() {
	cluster := inMemory(&appsv1.Deployment{ObjectMeta: web(), Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}})
	show(everything(cleanup.Deployments, cleanup.Scale{Replicas: 0}).Run(context.Background(), cluster))
	// Output: patched Deployment shop/web: scale from 3 to 0; selected
}

func ExampleSet() {
	label := cleanup.Set{Labels: map[string]string{"example.com/stale": "true"}}
	show(everything(cleanup.Pods, label).Run(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()})))
	// Output: patched Pod shop/web: set label example.com/stale; selected
}

func ExampleEscalate() {
	stuck := &corev1.Secret{ObjectMeta: web()}
	stuck.Finalizers = []string{"example.com/backup"}
	force := cleanup.Escalate{Cascade: cleanup.Background, After: cleanup.Immediately, Finalizers: stuck.Finalizers}
	show(everything(cleanup.Secrets, force).Run(context.Background(), inMemory(stuck)))
	// Output: deleted Secret shop/web: selected; forced: removed finalizer example.com/backup
}

func ExampleSideEffect() {
	deleteBucket := cleanup.SideEffect(func(_ context.Context, item cleanup.Item) error {
		fmt.Println("deleting the bucket of", item.Ref())
		return nil
	})
	pipeline := everything(cleanup.Secrets, cleanup.Then(deleteBucket, cleanup.Delete{Cascade: cleanup.Background}))
	show(pipeline.Run(context.Background(), inMemory(&corev1.Secret{ObjectMeta: web()})))
	// Output:
	// deleting the bucket of Secret shop/web
	// deleted Secret shop/web: selected
}

func ExampleNotYet() {
	drain := cleanup.SideEffect(func(context.Context, cleanup.Item) error {
		return cleanup.NotYet(time.Minute, "3 connections are open")
	})
	pipeline := everything(cleanup.Pods, cleanup.Then(drain, cleanup.Delete{Cascade: cleanup.Background}))
	report, err := pipeline.Run(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()}))
	show(report, err)
	fmt.Println(report.RequeueAfter().Round(time.Minute))
	// Output:
	// planned Pod shop/web: selected; not yet: 3 connections are open
	// 1m0s
}

// expire is a Deleter that writes to a subresource.
type expire struct{}

func (expire) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Subresources: []string{"status"}}, nil
}

func (expire) Delete(ctx context.Context, target *cleanup.Target) error {
	target.Note("expired after a %s (dry run: %t)", target.Verdict(), target.DryRun())
	return target.PatchSubresource(ctx, "status", []byte(`{"status":{"reason":"Expired"}}`))
}

func ExampleTarget() {
	show(everything(cleanup.Pods, expire{}).Run(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()})))
	// Output: patched Pod shop/web: selected; expired after a match: selected (dry run: false)
}

func ExampleGroup() {
	group := cleanup.Group{Limit: cleanup.AtMost(100), Rules: []cleanup.Rule{
		{Name: "pods", Pipeline: everything(cleanup.Pods, cleanup.Evict{})},
		{Name: "secrets", Pipeline: everything(cleanup.Secrets, cleanup.Delete{Cascade: cleanup.Background})},
	}}
	report, _ := group.Run(context.Background(), inMemory(&corev1.Secret{ObjectMeta: web()}))
	fmt.Println(report.Entries[0].Rule, report.Entries[0])
	// Output: secrets deleted Secret shop/web: selected
}

func ExampleFleet() {
	fleet := cleanup.Fleet{Clusters: map[string]*cleanup.Cluster{"east": inMemory(), "west": inMemory(&corev1.Pod{ObjectMeta: web()})}}
	report, _ := fleet.Plan(context.Background(), everything(cleanup.Pods, cleanup.Evict{}))
	fmt.Println(report.Entries[0].Cluster, report.Entries[0])
	// Output: west planned Pod shop/web: selected
}

func ExampleWatch() {
	watch := cleanup.Watch{Pipeline: everything(cleanup.Secrets, cleanup.Delete{Cascade: cleanup.Background}), Every: time.Hour}
	permissions, _ := watch.Permissions() // then set its Cluster, and Start it or add it to a manager
	fmt.Println(permissions.Namespaces["shop"][0].Verbs)
	// Output: [delete list watch]
}

func ExamplePipeline_Wrap() {
	var task cleanup.Task = everything(cleanup.Pods, cleanup.Evict{})
	task = task.Wrap(func(pipeline cleanup.Pipeline) cleanup.Pipeline {
		pipeline.Predicate = cleanup.All(cleanup.Name("w*"), pipeline.Predicate)
		return pipeline
	})
	show(task.Plan(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()})))
	// Output: planned Pod shop/web: name matches w*; selected
}

func ExamplePipeline_Explain() {
	pipeline := everything(cleanup.Pods, cleanup.Evict{})
	pipeline.Predicate = cleanup.All(cleanup.Labels("env=preview"), cleanup.Any(cleanup.Name("w*"), cleanup.HasKeepMark()))
	explanation, _ := pipeline.Explain(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()}), cleanup.Pods, "shop", "web")
	fmt.Println(explanation)
	// Output:
	// kept Pod shop/web: labels do not match env=preview
	//   keep: labels do not match env=preview
	//   match (Any)
	//     match: name matches w*
	//     keep: has no keep mark
}

func ExampleWarn() {
	warn := cleanup.Warn{Name: "stale", Period: 24 * time.Hour, Deleter: cleanup.Delete{Cascade: cleanup.Background}}
	report, _ := everything(cleanup.Secrets, warn).Run(context.Background(), inMemory(&corev1.Secret{ObjectMeta: web()}))
	fmt.Println(report.Entries[0].Outcome, report.RequeueAfter().Round(time.Hour))
	// Output: warned 24h0m0s
}

func ExampleWebhook() {
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		message, _ := io.ReadAll(request.Body)
		fmt.Println(string(message))
	}))
	defer chat.Close()

	report, _ := everything(cleanup.Pods, cleanup.Evict{}).Run(context.Background(), inMemory(&corev1.Pod{ObjectMeta: web()}))
	fmt.Println(cleanup.Webhook{URL: chat.URL, Slack: true}.Summarize(context.Background(), report))
	// Output:
	// {"text":"kubesweep: 1 deleted, 0 errors"}
	// <nil>
}

func ExampleStuck() {
	secret := &corev1.Secret{ObjectMeta: web()}
	secret.Finalizers = []string{"example.com/backup"}
	secret.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-2 * time.Hour)))
	cluster := inMemory(secret)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	stuck := cleanup.Stuck{Scope: cleanup.In("shop"), TerminatingFor: time.Hour, Finalizers: []string{"example.com/backup"}}
	diagnosis, err := stuck.Diagnose(ctx, cluster)
	if err != nil {
		panic(err)
	}
	for _, cause := range diagnosis.Causes {
		fmt.Println(cause.Type, cause.Name, "holds", cause.Holds[0].Ref)
	}
	show(stuck.Fix().Run(ctx, cluster))
	// Output:
	// finalizer example.com/backup holds Secret shop/web
	// deleted Secret shop/web: strip finalizer example.com/backup
}
