package job

import (
	"crypto/sha256"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
)

// A longer name would be cut in those of the Pods, by which the program finds its Deployment.
const longestDeploymentName = 46

// Server describes a program that keeps running.
type Server struct {
	// Port answers /healthz, /readyz and /metrics.
	Port int32
	// Lease is the one that the program holds while it acts, if any.
	Lease types.NamespacedName
}

// Deployment is [Spec.Job] for a program that keeps running, with a Service for its metrics. Changed
// Files reach the running Pods, and changed arguments replace them. All objects have a keep mark.
func (s Spec) Deployment(server Server) ([]cleanup.Object, error) {
	p, err := s.parts(cleanup.Deployments)
	if err != nil {
		return nil, err
	}
	if len(s.Name) > longestDeploymentName || len(validation.IsDNS1035Label(s.Name)) > 0 {
		return nil, invalid(fmt.Errorf("the Deployment's name %q must start with a letter, and have at most %d characters", s.Name, longestDeploymentName))
	}
	meta, template := p.job.ObjectMeta, p.job.Spec.Template
	selector, keep := labels.Merge(s.labels(), labels.Set{"app.kubernetes.io/component": "serve"}), labels.Set{cleanup.KeepMark: "true"}
	if labels.Conflicts(selector, template.Labels) {
		return nil, invalid(fmt.Errorf("the Pod's labels must not contradict the Deployment's selector %s", selector))
	}
	template.Labels = labels.Merge(labels.Merge(template.Labels, selector), keep)
	server.adapt(&template.Spec)
	if p.files != nil {
		tieToArguments(p.files, &template.Spec)
	}

	objects := p.supporting()
	if server.Lease.Name != "" {
		objects = append(objects, &coordinationv1.Lease{
			TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
			ObjectMeta: metav1.ObjectMeta{Namespace: server.Lease.Namespace, Name: server.Lease.Name, Labels: s.labels()},
		})
	}
	objects = append(objects, &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: meta,
		Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Name: portName, Port: server.Port, TargetPort: intstr.FromString(portName)}}},
	}, &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template,
			Strategy: s.strategy(server),
		},
	})
	for _, object := range objects {
		object.SetLabels(labels.Merge(object.GetLabels(), keep))
	}
	return objects, nil
}

const portName = "metrics"

// adapt turns a Job's Pod into a server's.
func (s Server) adapt(pod *corev1.PodSpec) {
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(portName)}},
			PeriodSeconds: period, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	pod.RestartPolicy = corev1.RestartPolicyAlways
	// Or a drain would put it back on the same node.
	pod.Tolerations = slices.DeleteFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeUnschedulable })
	program := &pod.Containers[0]
	program.Ports = append(program.Ports, corev1.ContainerPort{Name: portName, ContainerPort: s.Port})
	program.StartupProbe, program.LivenessProbe, program.ReadinessProbe = probe("/healthz", 2, 150), probe("/healthz", 10, 6), probe("/readyz", 5, 3)
}

// tieToArguments renames the ConfigMap, so that a Pod that is about to be replaced never takes up rules
// that were meant for other arguments, such as --dry-run.
func tieToArguments(files *corev1.ConfigMap, pod *corev1.PodSpec) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", pod.Containers[0].Args))
	name := fmt.Sprintf("%s-%x", files.Name, sum[:4])
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil && volume.ConfigMap.Name == files.Name {
			volume.ConfigMap.Name = name
		}
	}
	files.Name = name
}

// strategy lets Pods overlap only under a Lease. With a claim, the old ones are stopped without waiting for
// the new, which could be waiting for their volume.
func (s Spec) strategy(server Server) appsv1.DeploymentStrategy {
	surge, unavailable := intstr.FromInt32(1), intstr.FromInt32(0)
	if server.Lease.Name == "" {
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	} else if len(s.Claims) > 0 {
		surge, unavailable = intstr.FromInt32(0), intstr.FromString("100%")
	}
	return appsv1.DeploymentStrategy{
		Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &surge, MaxUnavailable: &unavailable},
	}
}
