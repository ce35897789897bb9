package job_test

import (
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func minimal() job.Spec {
	return job.Spec{Name: "sweep", Namespace: "ci", Image: "acme/sweep:v1", Permissions: cleanup.Permissions{Cluster: []rbacv1.PolicyRule{{}}}}
}

func TestEveryManifestPassesRestrictedAdmission(t *testing.T) {
	t.Parallel()
	for kind, build := range map[string]func(job.Spec) ([]cleanup.Object, error){
		"job": job.Spec.Job, "hook": job.Spec.HelmHook,
		"cronjob": func(s job.Spec) ([]cleanup.Object, error) { return s.CronJob("*/5  3 * * MON") },
	} {
		f := newFixture(t)
		f.spec.PullSecrets = []string{"existing"}
		objects, err := build(f.spec)
		require.NoError(t, err)
		text, err := job.YAML(objects)
		require.NoError(t, err)
		for document := range strings.SplitSeq(text, "\n---\n") {
			var object unstructured.Unstructured
			require.NoError(t, yaml.Unmarshal([]byte(document), &object))
			require.NoError(t, f.Client.Create(t.Context(), &object, client.FieldValidation("Strict")), kind)
		}
		// Pod Security is enforced on Pods alone.
		if cron, ok := objects[len(objects)-1].(*batchv1.CronJob); ok {
			require.NoError(t, f.Client.Create(t.Context(), &batchv1.Job{ObjectMeta: kubetest.Meta(f.spec.Namespace, "run"), Spec: cron.Spec.JobTemplate.Spec}))
		}
		pod := f.newPod()
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "existing"}, {Name: "sweep.pull-1"}}, pod.Spec.ImagePullSecrets)
		assert.Nil(t, pod.Spec.SecurityContext.RunAsUser, "OpenShift picks the user")
		assert.Equal(t, corev1.PodQOSBurstable, pod.Status.QOSClass)

		copied := string(objects[1].(*corev1.Secret).Data[corev1.DockerConfigJsonKey])
		assert.Contains(t, copied, "ours")
		assert.NotContains(t, copied, "theirs")
	}
}

func TestTheHookCreatesItsJobLast(t *testing.T) {
	objects, err := minimal().HelmHook()
	require.NoError(t, err)
	var weights []string
	for _, object := range objects {
		annotations := object.GetAnnotations()
		assert.Equal(t, "pre-delete before-hook-creation,hook-succeeded", annotations["helm.sh/hook"]+" "+annotations["helm.sh/hook-delete-policy"])
		weights = append(weights, object.GetObjectKind().GroupVersionKind().Kind+" "+annotations["helm.sh/hook-weight"])
	}
	assert.Equal(t, []string{"ServiceAccount -10", "ClusterRole -10", "ClusterRoleBinding -5", "Job 0"}, weights)
}

// Arguments pass through Helm's templates, a YAML parser and the kubelet's expansion.
func TestArgumentsStayData(t *testing.T) {
	pieces := []string{"{{", "}}", "{", " fail ", "$", "$(HOME)", "\n", "\n---\n", "<no value>", `"`, "'", `\`, "#", ": ", "- ", "=", "~", "\t", "yes", "null", "1", "0x", "e", ":", ".", "\u0085", "\u2028", "\x7f", "é", "\uFEFF"}
	word := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 40), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		spec := minimal()
		spec.Args = rapid.SliceOfN(word, 1, 5).Draw(t, "args")
		objects, err := spec.HelmHook()
		require.NoError(t, err)
		text, err := job.YAML(objects)
		require.NoError(t, err)

		parsed, err := template.New("chart").Parse(text)
		require.NoError(t, err)
		var rendered strings.Builder
		require.NoError(t, parsed.Execute(&rendered, nil))
		documents := strings.Split(strings.ReplaceAll(rendered.String(), "<no value>", ""), "\n---")
		require.Len(t, documents, len(objects))

		var decoded batchv1.Job
		require.NoError(t, yaml.Unmarshal([]byte(documents[len(objects)-1]), &decoded))
		var received []string
		for _, arg := range decoded.Spec.Template.Spec.Containers[0].Args {
			received = append(received, strings.NewReplacer("$$", "$", "$(HOME)", "/root").Replace(arg))
		}
		assert.Equal(t, spec.Args, received)
	})
}

func TestABadSpecNamesItsFault(t *testing.T) {
	for want, change := range map[string]func(*job.Spec){
		`name "Sweep"`:          func(s *job.Spec) { s.Name = "Sweep" },
		"longer than 52":        func(s *job.Spec) { s.Name = strings.Repeat("a", 53) },
		`namespace ""`:          func(s *job.Spec) { s.Namespace = "" },
		"image name is empty":   func(s *job.Spec) { s.Image = "" },
		"Docker Hub namespace":  func(s *job.Spec) { s.Registry.Address = "internal" },
		`secret's name "a/b"`:   func(s *job.Spec) { s.PullSecrets = []string{"a/b"} },
		"UTF-8":                 func(s *job.Spec) { s.Args = []string{"\xff"} },
		"deadline and TTL":      func(s *job.Spec) { s.TTL = -time.Second },
		"the Pod's labels":      func(s *job.Spec) { s.PodLabels = map[string]string{"a": "b c"} },
		"the Pod's annotations": func(s *job.Spec) { s.PodAnnotations = map[string]string{"{{": ""} },
		"Job controller's":      func(s *job.Spec) { s.PodLabels = map[string]string{"job-name": "other"} },
		"no permissions":        func(s *job.Spec) { s.Permissions = cleanup.Permissions{} },
		"no container":          func(s *job.Spec) { s.Customize = func(pod *corev1.PodSpec) { pod.Containers = nil } },
	} {
		spec := minimal()
		change(&spec)
		_, err := spec.CronJob("@daily")
		assert.ErrorIs(t, err, cleanup.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	for _, schedule := range []string{"", "0 3 * *", "0 0 3 * * *", "0 3 go.mod go.sum *", "@sometimes", "61 * * * *", "0 0 * 13 *", "*/0 * * * *", "@every x"} {
		_, err := minimal().CronJob(schedule)
		assert.ErrorContains(t, err, "five cron fields", schedule)
	}
	for _, schedule := range []string{"CRON_TZ=UTC 0 3 * * *", "TZ=UTC"} {
		_, err := minimal().CronJob(schedule)
		assert.ErrorContains(t, err, "time zone", schedule)
	}
}

func TestAQuotaOnLimitsAdmitsThePod(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	quota := &corev1.ResourceQuota{ObjectMeta: kubetest.Meta(f.spec.Namespace, "limits")}
	quota.Spec.Hard = corev1.ResourceList{"limits.cpu": resource.MustParse("1"), "limits.memory": resource.MustParse("512Mi")}
	f.Create(t, quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{"limits.cpu": {}, "limits.memory": {}}}
	require.NoError(t, f.Client.Status().Update(t.Context(), quota))
	kubetest.Eventually(t, "the quota to refuse a Pod without limits", func() bool {
		err := f.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: kubetest.Meta(quota.Namespace, "plain"), Spec: unlimitedPod(t)}, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "must specify limits.cpu")
	})

	assert.Subset(t, f.started().Spec.Containers[0].Env, []corev1.EnvVar{{Name: "GOMAXPROCS", Value: "1"}, {Name: "GOMEMLIMIT", Value: "241591905"}})
}

func unlimitedPod(t *testing.T) corev1.PodSpec {
	spec := minimal()
	spec.Customize = func(pod *corev1.PodSpec) { pod.ServiceAccountName, pod.Containers[0].Resources.Limits = "", nil }
	objects, err := spec.Job()
	require.NoError(t, err)
	pod := objects[len(objects)-1].(*batchv1.Job).Spec.Template.Spec
	assert.Empty(t, pod.Containers[0].Env)
	return pod
}
