package self

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// The resources that a Pod can need in order to start.
const (
	secrets         = "secrets"
	configMaps      = "configmaps"
	volumeClaims    = "persistentvolumeclaims"
	priorityClasses = "priorityclasses.scheduling.k8s.io"
	runtimeClasses  = "runtimeclasses.node.k8s.io"
	deviceClaims    = "resourceclaims.resource.k8s.io"
	deviceTemplates = "resourceclaimtemplates.resource.k8s.io"
)

func podNeeds() []string {
	return []string{secrets, configMaps, volumeClaims, priorityClasses, runtimeClasses, deviceClaims, deviceTemplates}
}

// CoversPodNeeds reports whether a rule is about a resource that a Pod can need in order to start.
func CoversPodNeeds(rule rbacv1.PolicyRule) bool {
	covers := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	return slices.ContainsFunc(podNeeds(), func(resource string) bool {
		plural, group, _ := strings.Cut(resource, ".")
		return covers(rule.Resources, plural) && covers(rule.APIGroups, group)
	})
}

// reference is an object in the program's namespace, or a cluster-scoped one.
type reference struct{ resource, name string }

type references map[reference]bool

// readReferences finds what the program's Pod needs, in all that it may read of the Pod, its
// ServiceAccount and its workload. A Pod's name is random, so a generated Role cannot grant that
// one Pod. It grants the Job or CronJob NAME, whose account is NAME.NAMESPACE, or the Deployment
// whose Pods are NAME-HASH-RANDOM.
func (s *Objects) readReferences(ctx context.Context, catalog *kubeapi.Catalog) (references, error) {
	sources := map[schema.GroupKind]string{{Kind: "ServiceAccount"}: s.ServiceAccount, {Kind: "Pod"}: s.Pod}
	if workload, generated := strings.CutSuffix(s.ServiceAccount, "."+s.Namespace); generated {
		sources[schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}] = workload
		sources[schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}] = workload
	}
	if words := strings.Split(s.Pod, "-"); len(words) > 2 {
		sources[schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}] = strings.Join(words[:len(words)-2], "-")
	}
	found := references{}
	if s.Pod != "" {
		found.addPod(&corev1.PodSpec{})
	}
	for kind, name := range sources {
		resource, err := catalog.ForKind(kind.WithVersion("v1"))
		if err != nil || name == "" {
			continue
		}
		for page, err := range s.api.Pages(ctx, kubeapi.Listing{Resource: resource, Namespace: s.Namespace, Name: name, Whole: true}) {
			if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
			for _, object := range page.Objects {
				found.addFrom(object)
			}
		}
	}
	return found, nil
}

func (r references) add(resource, name string) { r[reference{resource, name}] = true }

func (r references) addFrom(object kubeapi.Object) {
	switch object := object.(type) {
	case *corev1.ServiceAccount:
		for _, secret := range object.ImagePullSecrets {
			r.add(secrets, secret.Name)
		}
	case *appsv1.Deployment:
		r.addPod(&object.Spec.Template.Spec)
	case *batchv1.Job:
		r.addPod(&object.Spec.Template.Spec)
	case *batchv1.CronJob:
		r.addPod(&object.Spec.JobTemplate.Spec.Template.Spec)
	case *corev1.Pod:
		r.addPod(&object.Spec)
		for _, volume := range object.Spec.Volumes {
			if volume.Ephemeral != nil {
				r.add(volumeClaims, object.Name+"-"+volume.Name)
			}
		}
	}
}

func (r references) addPod(pod *corev1.PodSpec) {
	r.add(configMaps, "kube-root-ca.crt") // admission mounts it with the token
	r.add(priorityClasses, pod.PriorityClassName)
	r.add(runtimeClasses, orZero(pod.RuntimeClassName))
	for _, secret := range pod.ImagePullSecrets {
		r.add(secrets, secret.Name)
	}
	for _, claim := range pod.ResourceClaims {
		r.add(deviceClaims, orZero(claim.ResourceClaimName))
		r.add(deviceTemplates, orZero(claim.ResourceClaimTemplateName))
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			r.add(configMaps, orZero(orZero(variable.ValueFrom).ConfigMapKeyRef).Name)
			r.add(secrets, orZero(orZero(variable.ValueFrom).SecretKeyRef).Name)
		}
		for _, source := range container.EnvFrom {
			r.add(configMaps, orZero(source.ConfigMapRef).Name)
			r.add(secrets, orZero(source.SecretRef).Name)
		}
	}
	for _, volume := range pod.Volumes {
		r.add(configMaps, orZero(volume.ConfigMap).Name)
		r.add(secrets, orZero(volume.Secret).SecretName)
		r.add(secrets, orZero(orZero(volume.CSI).NodePublishSecretRef).Name)
		r.add(volumeClaims, orZero(volume.PersistentVolumeClaim).ClaimName)
		for _, source := range orZero(volume.Projected).Sources {
			r.add(configMaps, orZero(source.ConfigMap).Name)
			r.add(secrets, orZero(source.Secret).Name)
		}
	}
}

func orZero[T any](pointer *T) (zero T) { return ptr.Deref(pointer, zero) }
