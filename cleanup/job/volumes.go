package job

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// FilesPath is the folder in which a Job's container finds [Spec.Files].
const FilesPath = "/etc/kubesweep"

func (s Spec) validateVolumes() error {
	size := 0
	for name, content := range s.Files {
		if problems := validation.IsConfigMapKey(name); len(problems) > 0 {
			return fmt.Errorf("the file's name %q: %s", name, problems[0])
		}
		size += len(content)
	}
	if size > corev1.MaxSecretSize {
		return errors.New("the files are larger than the 1 MiB that a ConfigMap holds")
	}
	for folder, claim := range s.Claims {
		if problems := validation.IsDNS1123Subdomain(claim); len(problems) > 0 {
			return fmt.Errorf("the claim's name %q: %s", claim, problems[0])
		}
		if !path.IsAbs(folder) || slices.Contains([]string{"/", FilesPath}, path.Clean(folder)) {
			return fmt.Errorf("cannot mount the claim %s at %q: give an absolute path of its own", claim, folder)
		}
	}
	return nil
}

func (s Spec) mountVolumes(pod *corev1.PodSpec) {
	mount := func(name, folder string, source corev1.VolumeSource) {
		if !slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == name }) {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder})
	}
	if len(s.Files) > 0 {
		mount("files", FilesPath, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: s.configMapName()}}})
	}
	claims := slices.Sorted(maps.Values(s.Claims))
	for _, folder := range slices.Sorted(maps.Keys(s.Claims)) {
		claim := s.Claims[folder] // two volumes of one claim would keep the Pod from starting
		mount(fmt.Sprint("claim-", slices.Index(claims, claim)+1), folder, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
	}
}

func (s Spec) configMapName() string { return s.Name + ".files" }

func (s Spec) configMap(meta metav1.ObjectMeta) *corev1.ConfigMap {
	files := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta,
		Data: map[string]string{}, BinaryData: map[string][]byte{},
	}
	for name, content := range s.Files {
		if utf8.Valid(content) {
			files.Data[name] = string(content)
		} else {
			files.BinaryData[name] = content
		}
	}
	return files
}
