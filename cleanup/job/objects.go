package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/registry"
)

// The CronJob controller appends 11 characters to name a Job.
const longestCronJobName = 52

// HookDeadline ends all the tries of a hook before Helm gives up, which by default is after five minutes.
const HookDeadline = 4*time.Minute + 50*time.Second

// Job returns the objects that run the program once, in the order in which to create them.
// Its error is [cleanup.ErrInvalid].
func (s Spec) Job() ([]cleanup.Object, error) {
	p, err := s.parts(cleanup.Jobs)
	if err != nil {
		return nil, err
	}
	return append(p.supporting(), p.job), nil
}

// CronJob is [Spec.Job] on a schedule such as "0 3 * * *". Runs never overlap.
func (s Spec) CronJob(schedule string) ([]cleanup.Object, error) {
	p, err := s.parts(cleanup.CronJobs)
	if err != nil {
		return nil, err
	}
	schedule = strings.Join(strings.Fields(schedule), " ")
	if err := validateSchedule(schedule); err != nil {
		return nil, invalid(err)
	}
	if len(s.Name) > longestCronJobName {
		return nil, invalid(fmt.Errorf("the CronJob's name %q is longer than %d characters", s.Name, longestCronJobName))
	}
	return append(p.supporting(), &batchv1.CronJob{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "CronJob"}, ObjectMeta: p.job.ObjectMeta,
		Spec: batchv1.CronJobSpec{
			Schedule: schedule, ConcurrencyPolicy: batchv1.ForbidConcurrent,
			SuccessfulJobsHistoryLimit: new(int32(1)), FailedJobsHistoryLimit: new(int32(3)),
			JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.labels()}, Spec: p.job.Spec},
		},
	}), nil
}

// validateSchedule accepts what the API server does.
func validateSchedule(schedule string) error {
	if strings.Contains(schedule, "TZ") {
		return fmt.Errorf("the schedule %q names a time zone, which Kubernetes refuses: set the CronJob's timeZone field", schedule)
	}
	if _, err := cron.ParseStandard(schedule); err != nil {
		return fmt.Errorf(`the schedule %q: %w; give five cron fields, as in "0 3 * * *", or a word such as @hourly`, schedule, err)
	}
	return nil
}

// HelmHook is [Spec.Job] as a pre-delete hook. Helm creates the Job last, removes it all after a
// success, and replaces what a failure left on the next try.
func (s Spec) HelmHook() ([]cleanup.Object, error) {
	s.Deadline = cmp.Or(s.Deadline, HookDeadline)
	objects, err := s.Job()
	for _, object := range objects {
		weight := "-10"
		switch object.(type) {
		case *rbacv1.RoleBinding, *rbacv1.ClusterRoleBinding:
			weight = "-5"
		case *batchv1.Job:
			weight = "0"
		}
		object.SetAnnotations(map[string]string{
			"helm.sh/hook": "pre-delete", "helm.sh/hook-weight": weight,
			"helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
		})
	}
	return objects, err
}

// parts are the objects of a Job.
type parts struct {
	account *corev1.ServiceAccount // nil if it exists already
	secrets []*corev1.Secret
	files   *corev1.ConfigMap // nil if there are none
	grants  []grant
	job     *batchv1.Job
}

// grant is a Role or ClusterRole with its binding.
type grant struct{ role, binding cleanup.Object }

func (s Spec) parts(workload cleanup.Resource) (parts, error) {
	if err := s.validate(); err != nil {
		return parts{}, invalid(err)
	}
	pod, err := s.pod()
	if err != nil {
		return parts{}, invalid(err)
	}
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: s.labels()}
	}
	p := parts{account: &corev1.ServiceAccount{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: meta(s.Namespace, s.accountName()),
	}}

	if len(s.Files) > 0 {
		p.files = s.configMap(meta(s.Namespace, s.configMapName()))
	}
	registry.AddPullSecrets(&pod, p.account, s.PullSecrets...)
	for i, secret := range s.Credentials.Secrets(images(&pod)...) {
		secret.ObjectMeta = meta(s.Namespace, fmt.Sprintf("%s.pull-%d", s.Name, i+1))
		registry.AddPullSecrets(&pod, p.account, secret.Name)
		p.secrets = append(p.secrets, &secret)
	}

	for _, role := range s.permissionsToKnowItself(workload).Roles(s.accountName()) {
		role.SetLabels(s.labels())
		kind := kindOf(role)
		typeMeta := metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind + "Binding"}
		binding := &rbacv1.RoleBinding{
			TypeMeta: typeMeta, ObjectMeta: meta(role.GetNamespace(), role.GetName()),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role.GetName()},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.Namespace, Name: p.account.Name}},
		}
		if role.GetNamespace() == "" {
			p.grants = append(p.grants, grant{role, (*rbacv1.ClusterRoleBinding)(binding)})
		} else {
			p.grants = append(p.grants, grant{role, binding})
		}
	}

	if s.ServiceAccount != "" {
		p.account, p.grants = nil, nil
	}
	p.job = &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: meta(s.Namespace, s.Name), Spec: s.jobSpec(pod)}
	return p, nil
}

// supporting is all but the Job.
func (p parts) supporting() (objects []cleanup.Object) {
	if p.account != nil {
		objects = append(objects, p.account)
	}
	for _, secret := range p.secrets {
		objects = append(objects, secret)
	}
	if p.files != nil {
		objects = append(objects, p.files)
	}
	for _, g := range p.grants {
		objects = append(objects, g.role, g.binding)
	}
	return objects
}

func images(pod *corev1.PodSpec) (names []string) {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		names = append(names, container.Image)
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			names = append(names, volume.Image.Reference)
		}
	}
	return names
}

func kindOf(object cleanup.Object) string { return object.GetObjectKind().GroupVersionKind().Kind }

func refOf(object cleanup.Object) cleanup.Ref {
	apiVersion, kind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return cleanup.Ref{APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
}
