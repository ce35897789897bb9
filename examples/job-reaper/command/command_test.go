package command

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector"}, CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("jobset.example.com/v1", "JobSet")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

const day = 24 * time.Hour

func setUp(t *testing.T) (*kubetest.Env, string) {
	t.Parallel()
	env := shared.Env(t)
	return env, env.Namespace(t)
}

func deleted(t *testing.T, result kubetest.Result) (names []string) {
	t.Helper()
	require.Zero(t, result.Code, result.Stderr)
	for _, entry := range result.Entries(t) {
		if entry.Outcome == cleanup.Deleted {
			names = append(names, entry.Name)
		}
	}
	return names
}

func evicted(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Reason = "Evicted"
	return pod
}

func released(pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = nil
	return pod
}

func TestDefaultsWithExactlyThePrintedRole(t *testing.T) {
	env, ns := setUp(t)
	done, recent := testcluster.Job(ns, "done", batchv1.JobComplete, 20*time.Minute), testcluster.Job(ns, "recent", batchv1.JobComplete, time.Minute)
	failed, retrying := testcluster.Job(ns, "failed", batchv1.JobFailed, 9*day), testcluster.Job(ns, "retrying", "", day)
	vanished, workflow := testcluster.Job(ns, "vanished", batchv1.JobComplete, day), &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "workflow")}
	env.Create(t, done, recent, failed, retrying, vanished, workflow)
	require.NoError(t, env.Client.Delete(t.Context(), vanished, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	step, evictedStep := testcluster.Pod(ns, "step", corev1.PodSucceeded, day), evicted(testcluster.Pod(ns, "evicted-step", corev1.PodFailed, day))
	env.Own(t, workflow, step)
	env.Own(t, workflow, evictedStep)
	cascaded := evicted(testcluster.PodOf(done, "cascaded", corev1.PodFailed, day))
	kept := []client.Object{
		step, testcluster.PodOf(failed, "evidence-of-failure", corev1.PodFailed, 9*day), testcluster.PodOf(recent, "first-try", corev1.PodFailed, day),
		testcluster.PodOf(retrying, "oom-killed", corev1.PodFailed, day), testcluster.PodOf(retrying, "replacement", corev1.PodRunning, day),
		released(testcluster.PodOf(retrying, "released", corev1.PodFailed, day)), released(testcluster.PodOf(vanished, "still-running", corev1.PodRunning, day)),
		testcluster.Pod(ns, "bare-recent", corev1.PodSucceeded, 30*time.Minute), testcluster.Pod(ns, "pending", corev1.PodPending, day),
		evicted(testcluster.Pod(ns, "just-evicted", corev1.PodFailed, time.Minute)), evicted(testcluster.PodOf(retrying, "evicted-try", corev1.PodFailed, day)),
	}
	env.Create(t, kept...)
	env.Create(t, cascaded, evictedStep, evicted(testcluster.PodOf(failed, "evicted-of-failed", corev1.PodFailed, day)), testcluster.Pod(ns, "bare", corev1.PodFailed, 2*time.Hour),
		evicted(testcluster.Pod(ns, "evicted", corev1.PodFailed, 20*time.Minute)), released(testcluster.PodOf(vanished, "orphan", corev1.PodSucceeded, day)))

	assert.Equal(t, []string{"done", "bare", "evicted", "evicted-of-failed", "evicted-step", "orphan"}, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "-o", "json")))
	env.AwaitGone(t, cascaded)
	env.AssertKept(t, append(kept, recent, failed, retrying)...)
}

func TestTheOperatorsOwnCommandLine(t *testing.T) {
	env, ns := setUp(t)
	cronJob := &batchv1.CronJob{ObjectMeta: kubetest.Meta(ns, "nightly"), Spec: batchv1.CronJobSpec{Schedule: "@daily"}}
	cronJob.Spec.JobTemplate.Spec = testcluster.Job(ns, "", "", 0).Spec
	env.Create(t, cronJob)
	scheduled, failed, busy := testcluster.Job(ns, "scheduled", batchv1.JobFailed, day), testcluster.Job(ns, "failed", batchv1.JobFailed, day), testcluster.Job(ns, "busy", batchv1.JobFailed, day)
	env.Own(t, cronJob, scheduled)
	for _, object := range []client.Object{
		scheduled, failed, busy, testcluster.Job(ns, "done", batchv1.JobComplete, day),
		testcluster.Pod(ns, "pending", corev1.PodPending, day), evicted(testcluster.Pod(ns, "evicted", corev1.PodFailed, 9*day)),
	} {
		object.SetLabels(map[string]string{"team": "a"})
		env.Create(t, object)
	}
	outsideTheSelector := testcluster.PodOf(busy, "live", corev1.PodRunning, day)
	outsideTheSelector.Annotations = map[string]string{cleanup.KeepMark: "true"}
	env.Create(t, outsideTheSelector, testcluster.Job(ns, "other-team", batchv1.JobFailed, day))

	assert.Equal(t, []string{"failed", "pending"}, deleted(t, kubetest.Run(t, New(), env.Config,
		"-namespace="+ns, "-legacy-mode=false", "--run-outside-cluster", "-label-selector", "team=a", "-ignore-owned-by-cronjobs",
		"-delete-successful-after=0", "--delete-failed-after=1h30m", "-delete-pending-pods-after", "60m", "--delete-evicted-pods-after=0", "-o", "json")))
}

func TestKeepLastIsAFloorUnderThePeriods(t *testing.T) {
	env, ns := setUp(t)
	for name, age := range map[string]time.Duration{"first": time.Minute, "second": day, "third": 2 * day} {
		job := testcluster.Job(ns, name, batchv1.JobComplete, age)
		job.Labels = map[string]string{"team": "a"}
		env.Create(t, job)
	}
	env.Create(t, testcluster.Job(ns, "running", "", 0), testcluster.Job(ns, "other-team", batchv1.JobComplete, 2*time.Minute))

	assert.Equal(t, []string{"third"}, deleted(t, env.RunWithPrintedRBAC(t, New(), "-n", ns, "--keep-last=2", "-l", "team=a", "-o", "json")))
	assert.Equal(t, []string{"second"}, deleted(t, kubetest.Run(t, New(), env.Config, "-n", ns, "--keep-last=1", "-o", "json")))
}

func TestAJobThatChangesAfterItWasJudgedSurvives(t *testing.T) {
	for name, interfere := range map[string]func(*testing.T, *kubetest.Env, *batchv1.Job){
		"keep mark": func(t *testing.T, env *kubetest.Env, job *batchv1.Job) {
			env.Patch(t, job, `{"metadata":{"annotations":{"kubesweep.io/keep":"true"}}}`)
		},
		"relabelled": func(t *testing.T, env *kubetest.Env, job *batchv1.Job) {
			env.Patch(t, job, `{"metadata":{"labels":{"team":"b"}}}`)
		},
		"recreated": func(t *testing.T, env *kubetest.Env, job *batchv1.Job) {
			assert.NoError(t, env.Client.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
			*job = *testcluster.Job(job.Namespace, job.Name, "", 0)
			assert.NoError(t, testcluster.Create(t.Context(), env.Client, job))
		},
	} {
		t.Run(name, func(t *testing.T) {
			env, ns := setUp(t)
			job := testcluster.Job(ns, "done", batchv1.JobComplete, day)
			job.Labels = map[string]string{"team": "a"}
			env.Create(t, job)
			once := sync.OnceFunc(func() { interfere(t, env, job) })
			proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if request.IsWrite() {
					once()
				}
				forward.ServeHTTP(w, r)
			})
			assert.Empty(t, deleted(t, kubetest.Run(t, New(), proxy.Config, "-n", ns, "-l", "team=a", "-o", "json")))
			require.Len(t, proxy.Writes(), 1)
			env.AssertKept(t, job)
		})
	}
}

func TestRequestsGrowWithPagesAndExpiredJobs(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{}) // a garbage collector would remove Pods between the pages
	ns := env.Namespace(t)
	jobs := make([]*batchv1.Job, 600)
	env.CreateMany(t, len(jobs), func(i int) client.Object {
		jobs[i] = testcluster.Job(ns, fmt.Sprint("job-", i), batchv1.JobComplete, time.Duration(i%2)*day)
		return jobs[i]
	})
	env.CreateMany(t, len(jobs), func(i int) client.Object { return testcluster.PodOf(jobs[i], jobs[i].Name, corev1.PodSucceeded, day) })

	// Two pages each of candidate Pods, candidate Jobs and the index of Jobs, and one of live Pods.
	reads := map[string]int{"list pods": 3, "list jobs": 4}
	proxy := kubetest.NewProxy(t, env.Config, nil)
	plan := kubetest.Run(t, New(), proxy.Config, "-A", "--dry-run", "--guard-cascade=false")
	assert.Contains(t, plan.Stdout, "300 planned, 900 kept")
	assert.Equal(t, reads, proxy.Counts())

	reads["delete jobs"] = 300
	proxy = kubetest.NewProxy(t, env.Config, nil)
	assert.Len(t, deleted(t, kubetest.Run(t, New(), proxy.Config, "-A", "-o", "json", "--guard-cascade=false")), 300)
	assert.Equal(t, reads, proxy.Counts())
}

func TestAMissingVerbIsNamed(t *testing.T) {
	env, ns := setUp(t)
	job := testcluster.Job(ns, "done", batchv1.JobComplete, day)
	env.Create(t, job)
	readOnly := env.UserWith(t, kubetest.PrintedRBAC(t, New(), "-n", ns, "--dry-run"))

	result := kubetest.Run(t, New(), readOnly, "-n", ns)
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, `cannot delete resource "jobs"`)
	env.AssertKept(t, job)
}

func TestNoClusterIsOneLine(t *testing.T) {
	dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dead.Close()
	for code, config := range map[int]*rest.Config{2: nil, 1: {Host: dead.URL}} {
		result := kubetest.Run(t, New(), config, "-A")
		assert.Equal(t, code, result.Code, result.Stderr)
		assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
	}
}

func TestBadUsageIsOneLine(t *testing.T) {
	for args, cause := range map[string]string{
		"--dry-run":                       "-n NAMESPACE, or -A",
		"-A --delete-failed-after=5":      "unit",
		"-A --delete-failed-after=-1h":    "negative",
		"-A --label-selector=a==(":        "label selector",
		"-A --label-selector=":            "is empty",
		"-A --keep-last=-1":               "must not be negative",
		"-A --legacy-mode=true":           "use --delete-successful-after",
		"-A -keep-successful=0":           "use --delete-successful-after",
		"-A --keep-failures -1":           "use --delete-failed-after",
		"-A --keep-pending=2":             "use --delete-pending-pods-after",
		"-A --listen-addr=127.0.0.1:7000": "serves no metrics",
	} {
		result := kubetest.Run(t, New(), nil, strings.Fields(args)...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, cause)
		assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
	}
}
