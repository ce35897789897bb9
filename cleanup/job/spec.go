package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kubesweep/kubesweep/internal/managed"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/registry"
)

const (
	containerName = "cleanup"
	// Kubernetes takes a TTL in 32-bit seconds.
	longestPeriod = (1<<31 - 1) * time.Second
)

// Spec describes a cleanup Job.
type Spec struct {
	// Name and Namespace are the Job's own. It may clean other namespaces than it runs in.
	Name, Namespace string
	// Permissions are those of the pipeline or sequence that the program runs.
	Permissions cleanup.Permissions
	// ServiceAccount names an existing account to run as. No account and no roles are then made. A [Launcher] takes none.
	ServiceAccount string

	// Image is the program's image, under its public name. The Pod sets no user ID, which OpenShift
	// would refuse. So the image needs a numeric USER other than 0, or Customize must set one.
	Image string
	// Command replaces the image's entrypoint, if set. Command and Args reach the program as they
	// are: neither a shell nor the kubelet expands them.
	Command, Args []string

	// Registry rewrites the image's name. Its PullSecrets are not read here, since they often
	// live in another cluster: pass their contents as Credentials.
	Registry registry.Private
	// Credentials are copied into Secrets of the Job's own, but only the entries for its image.
	Credentials registry.Keyring
	// PullSecrets names Secrets that are in the Job's namespace already.
	PullSecrets []string

	// Files are carried in a ConfigMap, and appear under their names in [FilesPath]. Together they
	// take at most 1 MiB.
	Files map[string][]byte
	// Claims maps a path in the container to the PersistentVolumeClaim that is mounted there.
	Claims map[string]string

	// Deadline bounds the Job, time spent Pending included. If zero, it is one hour, or
	// [HookDeadline] for a Helm hook.
	Deadline time.Duration
	// TTL is how long a finished Job stays to be read. It is one day if zero.
	TTL time.Duration
	// PodLabels and PodAnnotations are added to the Pod, as to keep a service mesh's sidecar out.
	PodLabels, PodAnnotations map[string]string
	// Customize may change the Pod, such as its resources or node selector. It runs before the
	// images are rewritten, and may be called more than once.
	Customize func(*corev1.PodSpec)
}

func (s Spec) deadline() time.Duration { return cmp.Or(s.Deadline, time.Hour) }

func invalid(err error) error { return fmt.Errorf("%w: %w", cleanup.ErrInvalid, err) }

func (s Spec) validate() error {
	if problems := validation.IsDNS1123Label(s.Name); len(problems) > 0 {
		return fmt.Errorf("the Job's name %q: %s", s.Name, problems[0])
	}
	if problems := validation.IsDNS1123Label(s.Namespace); len(problems) > 0 {
		return fmt.Errorf("the Job's namespace %q: %s", s.Namespace, problems[0])
	}
	if problems := validation.IsDNS1123Subdomain(s.ServiceAccount); s.ServiceAccount != "" && len(problems) > 0 {
		return fmt.Errorf("the ServiceAccount's name %q: %s", s.ServiceAccount, problems[0])
	}
	for _, name := range s.PullSecrets {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return fmt.Errorf("the pull secret's name %q: %s", name, problems[0])
		}
	}
	for _, word := range slices.Concat(s.Command, s.Args) {
		if !utf8.ValidString(word) || strings.Contains(word, "\x00") {
			return fmt.Errorf("the argument %q cannot be passed to a container: it must be UTF-8 without NUL", word)
		}
	}
	if err := cmp.Or(s.validatePodMetadata(), s.validateVolumes()); err != nil {
		return err
	}
	if min(s.Deadline, s.TTL) < 0 || max(s.Deadline, s.TTL) > longestPeriod {
		return errors.New("the Job's deadline and TTL must lie between zero and 68 years")
	}
	if s.ServiceAccount == "" && len(s.Permissions.Cluster) == 0 && len(s.Permissions.Namespaces) == 0 {
		return errors.New("the Job has no permissions: take them from its pipeline or sequence")
	}
	return nil
}

func (s Spec) validatePodMetadata() error {
	for key := range s.PodLabels {
		if name := strings.TrimPrefix(key, "batch.kubernetes.io/"); name == "job-name" || name == "controller-uid" {
			return fmt.Errorf("the Pod label %s is the Job controller's to set", key)
		}
	}
	return slices.Concat(
		metavalidation.ValidateLabels(s.PodLabels, field.NewPath("the Pod's labels")),
		apivalidation.ValidateAnnotations(s.PodAnnotations, field.NewPath("the Pod's annotations")),
	).ToAggregate()
}

// accountName names the ServiceAccount, the roles and the bindings. It holds the namespace,
// because roles outside it must not collide with those of a Job of the same name elsewhere.
// A running program also finds its Job or CronJob by this name.
func (s Spec) accountName() string { return s.Name + "." + s.Namespace }

func (s Spec) pod() (corev1.PodSpec, error) {
	pod := corev1.PodSpec{
		ServiceAccountName: cmp.Or(s.ServiceAccount, s.accountName()),
		RestartPolicy:      corev1.RestartPolicyNever, // a failed Pod keeps its log
		EnableServiceLinks: new(false),
		NodeSelector:       map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
		Tolerations:        tolerations(),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: containerName, Image: s.Image, Command: literal(s.Command), Args: literal(s.Args),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			Resources:                defaultResources(),
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
	s.mountVolumes(&pod)
	if s.Customize != nil {
		s.Customize(&pod)
	}
	if len(pod.Containers) == 0 {
		return pod, errors.New("the Pod was customized to have no container")
	}
	if err := settleResources(&pod.Containers[0]); err != nil {
		return pod, err
	}
	return pod, s.Registry.Apply(&pod)
}

// tolerations let the Pod onto the nodes that are left when a cleanup is needed most. They leave
// out the taints of a node that is not ready or short of resources.
func tolerations() (all []corev1.Toleration) {
	for _, key := range []string{
		corev1.TaintNodeUnschedulable,
		"node-role.kubernetes.io/control-plane",
		"node-role.kubernetes.io/master",
		"node-role.kubernetes.io/controlplane", // RKE
		"node-role.kubernetes.io/etcd",         // RKE and RKE2
		"CriticalAddonsOnly",                   // k3s and RKE2 servers
		"cattle.io/os",                         // every Linux node of a Rancher cluster that also has Windows nodes
	} {
		all = append(all, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return all
}

// literal escapes words against the kubelet, which expands $(NAME) and reads $$ as $.
func literal(words []string) (escaped []string) {
	for _, word := range words {
		if strings.Contains(word, "$(") || strings.Contains(word, "$$") {
			word = strings.ReplaceAll(word, "$", "$$")
		}
		escaped = append(escaped, word)
	}
	return escaped
}

func (s Spec) jobSpec(pod corev1.PodSpec) batchv1.JobSpec {
	job := batchv1.JobSpec{
		BackoffLimit:            new(int32(2)),
		ActiveDeadlineSeconds:   new(seconds(s.deadline())),
		TTLSecondsAfterFinished: new(int32(seconds(cmp.Or(s.TTL, 24*time.Hour)))),
		Template:                corev1.PodTemplateSpec{Spec: pod},
	}
	job.Template.Labels, job.Template.Annotations = s.labels(), maps.Clone(s.PodAnnotations)
	maps.Copy(job.Template.Labels, s.PodLabels)
	return job
}

func seconds(period time.Duration) int64 { return int64((period + time.Second - 1) / time.Second) }

func (s Spec) labels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": s.Name, managed.PartOfLabel: managed.Kubesweep}
}
