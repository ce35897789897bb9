package references

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

func (u User) pod(pod *corev1.Pod) {
	u.podSpec(&pod.Spec)
	u.workload(pod.Labels, &pod.Spec)
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			u.uses(cleanup.PersistentVolumeClaims, pod.Name+"-"+volume.Name)
		}
	}
}

func (u User) template(template *corev1.PodTemplateSpec) {
	if template != nil {
		u.podSpec(&template.Spec)
		u.workload(template.Labels, &template.Spec)
		u.annotations(template.Annotations)
		u.joinsMesh(u.namespace, template)
	}
}

func (u User) podSpec(spec *corev1.PodSpec) {
	u.uses(cleanup.ServiceAccounts, spec.ServiceAccountName)
	u.uses(cleanup.ServiceAccounts, spec.DeprecatedServiceAccount)
	for _, secret := range spec.ImagePullSecrets {
		u.uses(cleanup.Secrets, secret.Name)
	}
	for _, container := range containersOf(spec) {
		u.environment(container.Env, container.EnvFrom)
		u.mentions(inSettings, settingsOf(&container)...)
	}
	for _, volume := range spec.Volumes {
		u.volume(&volume.VolumeSource)
	}
}

func containersOf(spec *corev1.PodSpec) []corev1.Container {
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, ephemeral := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	return containers
}

// settingsOf returns what a container is told in plain text: its command line, its variables as
// NAME=VALUE, and the commands of its hooks and probes.
func settingsOf(container *corev1.Container) []string {
	settings := []string{strings.Join(slices.Concat(container.Command, container.Args), " ")}
	for _, variable := range container.Env {
		settings = append(settings, variable.Name+"="+variable.Value)
	}
	hooks := orZero(container.Lifecycle)
	for _, action := range []*corev1.ExecAction{
		orZero(hooks.PostStart).Exec, orZero(hooks.PreStop).Exec,
		orZero(container.StartupProbe).Exec, orZero(container.ReadinessProbe).Exec, orZero(container.LivenessProbe).Exec,
	} {
		settings = append(settings, orZero(action).Command...)
	}
	return settings
}

func (u User) environment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		from := orZero(variable.ValueFrom)
		u.uses(cleanup.ConfigMaps, orZero(from.ConfigMapKeyRef).Name)
		u.uses(cleanup.Secrets, orZero(from.SecretKeyRef).Name)
	}
	for _, source := range sources {
		u.uses(cleanup.ConfigMaps, orZero(source.ConfigMapRef).Name)
		u.uses(cleanup.Secrets, orZero(source.SecretRef).Name)
	}
}

func (u User) volume(v *corev1.VolumeSource) {
	u.uses(cleanup.ConfigMaps, orZero(v.ConfigMap).Name)
	u.uses(cleanup.Secrets, orZero(v.Secret).SecretName)
	u.uses(cleanup.Secrets, orZero(v.AzureFile).SecretName)
	u.uses(cleanup.PersistentVolumeClaims, orZero(v.PersistentVolumeClaim).ClaimName)
	for _, source := range orZero(v.Projected).Sources {
		u.uses(cleanup.ConfigMaps, orZero(source.ConfigMap).Name)
		u.uses(cleanup.Secrets, orZero(source.Secret).Name)
	}
	for _, secret := range []*corev1.LocalObjectReference{
		orZero(v.CSI).NodePublishSecretRef, orZero(v.CephFS).SecretRef, orZero(v.Cinder).SecretRef, orZero(v.FlexVolume).SecretRef,
		orZero(v.ISCSI).SecretRef, orZero(v.RBD).SecretRef, orZero(v.ScaleIO).SecretRef, orZero(v.StorageOS).SecretRef,
	} {
		u.uses(cleanup.Secrets, orZero(secret).Name)
	}
	u.driverOptions(orZero(v.CSI).VolumeAttributes)
	u.driverOptions(orZero(v.FlexVolume).Options)
	if claim := orZero(v.Ephemeral).VolumeClaimTemplate; claim != nil {
		u.claim(&claim.Spec)
	}
}
