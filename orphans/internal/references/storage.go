package references

import (
	"cmp"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/cleanup"
)

// deletionSecret begins the annotations in which a provisioner notes what it needs to delete a volume.
const deletionSecret = "volume.kubernetes.io/provisioner-deletion-secret-"

func (u User) claim(spec *corev1.PersistentVolumeClaimSpec) {
	u.spells(spec.VolumeName)
	u.typedReference(spec.DataSource)
	source := orZero(spec.DataSourceRef)
	u.UsesIn(target(orZero(source.APIGroup), source.Kind), orZero(source.Namespace), source.Name)
}

func (u User) persistentVolume(volume *corev1.PersistentVolume) {
	u.volumeSpec(&volume.Spec)
	u.UsesIn(cleanup.Secrets, volume.Annotations[deletionSecret+"namespace"], volume.Annotations[deletionSecret+"name"])
}

func (u User) volumeSpec(spec *corev1.PersistentVolumeSpec) {
	if spec == nil {
		return
	}
	csi, azure, storageOS := orZero(spec.CSI), orZero(spec.AzureFile), orZero(orZero(spec.StorageOS).SecretRef)
	u.driverOptions(csi.VolumeAttributes)
	u.driverOptions(orZero(spec.FlexVolume).Options)
	if handle := strings.Split(csi.VolumeHandle, "#"); csi.Driver == "file.csi.azure.com" && len(handle) > 1 {
		u.uses(cleanup.Secrets, azureSecret(handle[1]))
	}
	u.UsesIn(cleanup.Secrets, orZero(azure.SecretNamespace), azure.SecretName)
	u.UsesIn(cleanup.Secrets, storageOS.Namespace, storageOS.Name)
	for _, secret := range []*corev1.SecretReference{
		csi.ControllerPublishSecretRef, csi.ControllerExpandSecretRef, csi.NodeStageSecretRef, csi.NodePublishSecretRef, csi.NodeExpandSecretRef,
		orZero(spec.CephFS).SecretRef, orZero(spec.Cinder).SecretRef, orZero(spec.FlexVolume).SecretRef,
		orZero(spec.ISCSI).SecretRef, orZero(spec.RBD).SecretRef, orZero(spec.ScaleIO).SecretRef,
	} {
		u.UsesIn(cleanup.Secrets, orZero(secret).Namespace, orZero(secret).Name)
	}
}

// driverOptions reads a volume's free-form settings, whose keys drivers take in any case. Without
// a namespace, a PersistentVolume's Secret may be in any.
func (u User) driverOptions(options map[string]string) {
	folded := map[string]string{}
	for option, value := range options {
		folded[strings.ToLower(option)] = value
	}
	for option, value := range folded {
		switch {
		case strings.HasSuffix(option, "secretname"):
			u.UsesIn(cleanup.Secrets, folded[option+"space"], value)
			if u.namespace != "" { // a driver may hold an inline volume to its Pod's namespace
				u.uses(cleanup.Secrets, value)
			}
		case option == "storageaccount":
			u.UsesIn(cleanup.Secrets, cmp.Or(u.namespace, folded["secretnamespace"]), azureSecret(value))
		case !strings.HasPrefix(option, "csi.storage.k8s.io/") && !strings.HasSuffix(option, "namespace") && suggestsReference(option):
			u.mentions(inReference, value)
		}
	}
}

// azureSecret is the name that the Azure File driver falls back to.
func azureSecret(account string) string { return "azure-storage-account-" + account + "-secret" }

var placeholder = regexp.MustCompile(`\$\{[^}]*\}`)

// storageClass reads pairs such as csi.storage.k8s.io/provisioner-secret-name and -namespace, or
// the older adminSecretName and adminSecretNamespace. A placeholder could become anything.
func (u User) storageClass(class *storagev1.StorageClass) {
	glob := func(parameter string) string { return placeholder.ReplaceAllString(class.Parameters[parameter], "*") }
	for parameter := range class.Parameters {
		if strings.HasSuffix(strings.ReplaceAll(strings.ToLower(parameter), "-", ""), "secretname") {
			u.mayUse(cleanup.Secrets, glob(parameter+"space"), glob(parameter), labels.Everything())
		} else if !strings.HasSuffix(strings.ToLower(parameter), "namespace") && suggestsReference(parameter) {
			u.mentions(inOtherText, class.Parameters[parameter])
		}
	}
}
