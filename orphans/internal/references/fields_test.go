package references

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// fill sets every string below a value to its own path, and returns the paths. The kinds and the
// namespaces that qualify a name are set so that the name counts.
func fill(value reflect.Value, path string) (paths []string) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		return fill(value.Elem(), path)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		return fill(value.Index(0), path)
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() && field.Type != reflect.TypeFor[metav1.ObjectMeta]() {
				paths = append(paths, fill(member, path+"."+field.Name)...)
			}
		}
	case reflect.String:
		switch {
		case strings.HasSuffix(path, ".Kind"):
			value.SetString("PersistentVolumeClaim")
		case !strings.HasSuffix(path, "Namespace") && !strings.HasSuffix(path, ".APIGroup"):
			value.SetString(path)
			paths = append(paths, path)
		}
	}
	return paths
}

var (
	// couldRefer is any string that is called a name, a reference or after one of the targets.
	couldRefer = regexp.MustCompile(`(Names?|Refs?|(Secret|ConfigMap|Claim|ServiceAccount)\w*)$`)
	// refersToNoTarget has the fields that were checked to name something else.
	refersToNoTarget = regexp.MustCompile(`(` + strings.Join([]string{
		`^\.(NodeName|SchedulerName|PriorityClassName|RuntimeClassName|OS\.Name|SchedulingGates\.Name|DNSConfig\.Options\.Name|SchedulingGroup\.PodGroupName)`,
		`^volume\.ClaimRef\.Name`, // binds a claim without using it
		`^\.ResourceClaims\.(Name|ResourceClaimName|ResourceClaimTemplateName)`,
		`(Containers|EphemeralContainerCommon|^\.Volumes|Ports|Env|VolumeMounts|VolumeDevices|HTTPHeaders|Sysctls|Resources\.Claims)\.Name`,
		`\.(TargetContainerName|ResourceFieldRef\.ContainerName|ResizePolicy\.ResourceName|GMSACredentialSpecName|RunAsUserName)`,
		`\.(StorageClassName|VolumeAttributesClassName|VolumeName|SignerName|ClusterTrustBundle\.Name)`,
		`\.(PDName|InitiatorName|EndpointsName|SecretFile|DatasetName|ShareName|DiskName|StoragePolicyName)`,
	}, "|") + `)$`)
)

// A failure after an upgrade of k8s.io/api means that the walker, or else the list above, must
// learn a new field.
func TestEveryReferenceFieldOfTheAPIIsWalked(t *testing.T) {
	var pod corev1.PodSpec
	var volume corev1.PersistentVolumeSpec
	paths := append(fill(reflect.ValueOf(&pod).Elem(), ""), fill(reflect.ValueOf(&volume).Elem(), "volume")...)
	index := NewIndex()
	user := index.User(cleanup.Ref{Kind: "Pod", Name: "full"})
	user.podSpec(&pod)
	user.volumeSpec(&volume)

	// The last word of a path that names a target says which one it refers to.
	words := regexp.MustCompile(`Secret|ConfigMap|Claim|ServiceAccount`)
	walked := 0
	for _, path := range paths {
		if !couldRefer.MatchString(path) || refersToNoTarget.MatchString(path) {
			continue
		}
		var resource cleanup.Resource
		for _, word := range words.FindAllString(path, -1) {
			resource = target("", strings.Replace(word, "Claim", "PersistentVolumeClaim", 1))
		}
		if assert.NotNil(t, index.firm[key{uses, resource, place{"", path}}], "%s is not walked", path) {
			walked++
		}
	}
	assert.GreaterOrEqual(t, walked, 44)
}
