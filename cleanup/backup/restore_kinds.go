package backup

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/cleanup/internal/stuck"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/undo"
)

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// drop takes the path of the keys' parent as words.
func drop(object *unstructured.Unstructured, parent string, keys ...string) {
	for _, key := range keys {
		unstructured.RemoveNestedField(object.Object, append(strings.Fields(parent), key)...)
	}
}

// mapsIn returns the objects of a list, which are not copied.
func mapsIn(parent fields.Map, path ...string) (found []fields.Map) {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	list, _ := value.([]any)
	for _, element := range list {
		if element, ok := element.(fields.Map); ok {
			found = append(found, element)
		}
	}
	return found
}

func isCollectorFinalizer(name string) bool {
	return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
}

func (sel *selection) factsOf(e *entry, object *unstructured.Unstructured) facts {
	f := facts{
		owners: object.GetOwnerReferences(), terminating: object.GetDeletionTimestamp() != nil, finished: hasFinished(object),
		isToken: e.Resource == cleanup.Secrets && text(object, "type") == string(corev1.SecretTypeServiceAccountToken),
	}
	if f.mentions, f.needs = sel.mentionsIn(e, object); e.Action != Patched || f.terminating {
		f.leftOut = leftOut(e, object)
	}
	if e.Resource == cleanup.PersistentVolumeClaims {
		f.volume = text(object, "spec", "volumeName")
	}
	for _, template := range mapsIn(object.Object, "spec", "volumeClaimTemplates") {
		f.claimPrefixes = append(f.claimPrefixes, text(&unstructured.Unstructured{Object: template}, "metadata", "name")+"-"+e.Name+"-")
	}
	return f
}

// leftOut says why an object is better not created again.
func leftOut(e *entry, object *unstructured.Unstructured) string {
	phase, controller := text(object, "status", "phase"), metav1.GetControllerOf(object)
	_, retained := undo.RetainedOf(object)
	switch {
	case e.Resource == cleanup.Pods && (phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)):
		return "it had finished, and would run again"
	case controller != nil && (e.Resource == cleanup.Pods || e.Resource == "endpointslices.discovery.k8s.io"):
		return "its " + controller.Kind + " makes a new one if it needs one"
	case e.Resource == "endpoints" && managed.ByEndpointsController(object):
		return "its Service gets a new one"
	case e.Retained || retained:
		return "it was retained in place of its deletion, and its claim's entry says what becomes of it"
	case e.Action == Cascaded && e.Namespace == "" && (text(object, "spec", "persistentVolumeReclaimPolicy") == "Delete" || text(object, "spec", "deletionPolicy") == "Delete"):
		return "its storage was deleted with it"
	case e.Action == Cascaded && object.GetDeletionTimestamp() != nil:
		return "something else had deleted it already"
	}
	return ""
}

// withoutServerFields also drops our own marks.
func withoutServerFields(saved *unstructured.Unstructured) *unstructured.Unstructured {
	object := saved.DeepCopy()
	object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool {
		return strings.HasPrefix(name, stuck.TeardownPrefix) || (object.GetDeletionTimestamp() != nil && isCollectorFinalizer(name))
	}))
	if len(object.GetFinalizers()) == 0 {
		drop(object, "metadata", "finalizers")
	}
	drop(object, "metadata", "uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields")
	drop(object, "metadata labels", undo.HeldLabel)
	for key := range object.GetAnnotations() {
		if strings.HasPrefix(key, "warning.kubesweep.io/") || key == undo.RestoredKey {
			drop(object, "metadata annotations", key)
		}
	}
	if kubeapi.IsBuiltIn(object.GroupVersionKind().Group) {
		drop(object, "", "status")
	}
	return object
}

// adaptToKind drops what the server assigns to some kinds.
func (r *restorer) adaptToKind(ctx context.Context, s *saved, saved, object *unstructured.Unstructured) error {
	switch s.Resource {
	case cleanup.Services:
		if text(object, "spec", "type") == string(corev1.ServiceTypeLoadBalancer) {
			s.note("its load balancer is new, and may have another address")
		}
	case cleanup.Pods:
		drop(object, "spec", "nodeName", "priority", "overhead", "ephemeralContainers")
		fields.Rewrite("", object.Object["spec"], unmergeLabelKeys)
		s.note("it starts afresh, without its logs and files")
	case cleanup.Secrets:
		if s.isToken {
			drop(object, "data", corev1.ServiceAccountTokenKey)
			drop(object, "metadata annotations", corev1.ServiceAccountUIDKey)
			s.note("it gets a new token")
		}
	case cleanup.Jobs:
		adaptJob(s, saved, object)
	case cleanup.PersistentVolumes:
		drop(object, "spec claimRef", "uid", "resourceVersion")
		if text(object, "spec", "persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimRetain) {
			s.note("it was not retained, so its storage may be gone")
		}
	case cleanup.PersistentVolumeClaims:
		return r.adaptClaim(ctx, s, object)
	}
	return nil
}

// settleIn does what must follow an object's creation before the next level begins.
func (r *restorer) settleIn(ctx context.Context, s *saved, live *unstructured.Unstructured) error {
	switch hard, _, _ := unstructured.NestedMap(live.Object, "spec", "hard"); {
	case r.dryRun:
	case s.Resource == cleanup.PersistentVolumeClaims:
		return r.bindVolume(ctx, s, live)
	case s.Resource == quotas && len(hard) > 0 && s.outcome == Restored: // it limits nothing until its controller has counted
		counted, err := await(ctx, time.Now().Add(patience/6), func() (bool, error) {
			quota, err := r.get(ctx, s.header)
			if quota == nil {
				return true, err
			}
			used, _, _ := unstructured.NestedMap(quota.Object, "status", "used")
			return len(used) > 0, nil
		})
		if !counted {
			s.note("it was not in force yet when the workloads came back")
		}
		return err
	}
	return nil
}

// unmergeLabelKeys takes out of a selector the terms that the server put in for its matchLabelKeys, and would refuse now.
func unmergeLabelKeys(_ string, value any) any {
	term, _ := value.(fields.Map)
	match, _ := term["matchLabelKeys"].([]any)
	mismatch, _ := term["mismatchLabelKeys"].([]any)
	selector, _ := term["labelSelector"].(fields.Map)
	if expressions, found := selector["matchExpressions"].([]any); found {
		selector["matchExpressions"] = slices.DeleteFunc(expressions, func(expression any) bool {
			requirement, _ := expression.(fields.Map)
			key, _ := requirement["key"].(string)
			return (requirement["operator"] == "In" && slices.Contains(match, any(key))) || (requirement["operator"] == "NotIn" && slices.Contains(mismatch, any(key)))
		})
	}
	return value
}

// giveUpTaken drops the addresses or ports that a refusal names, and reports whether there were any.
func giveUpTaken(s *saved, service *unstructured.Unstructured, refusal error) (dropped bool) {
	spec, _ := service.Object["spec"].(fields.Map)
	giveUp := func(what string, from fields.Map, keys ...string) {
		if from[keys[0]] != nil {
			s.note("its %s %v is not free, so it has a new one", what, from[keys[0]])
			dropped = true
		}
		for _, key := range keys {
			delete(from, key)
		}
	}
	// A taken health-check port is an internal error, with no field to go by.
	message := refusal.Error()
	if strings.Contains(message, "spec.clusterIP") && spec["clusterIP"] != corev1.ClusterIPNone {
		giveUp("cluster IP", spec, "clusterIP", "clusterIPs")
	}
	if strings.Contains(message, "HealthCheck NodePort") || strings.Contains(message, "spec.healthCheckNodePort") {
		giveUp("health-check port", spec, "healthCheckNodePort")
	}
	for i, port := range mapsIn(spec, "ports") {
		if strings.Contains(message, "spec.ports["+strconv.Itoa(i)+"].nodePort") {
			giveUp("node port", port, "nodePort")
		}
	}
	return dropped
}

// fillDefaultAccount gives its settings back to the ServiceAccount that a new namespace gets at
// once, as long as that is blank.
func fillDefaultAccount(s *saved, saved, live *unstructured.Unstructured) bool {
	if s.Resource != cleanup.ServiceAccounts || s.Name != "default" {
		return false
	}
	saved = withoutServerFields(saved)
	paths := [][]string{{"imagePullSecrets"}, {"automountServiceAccountToken"}, {"metadata", "labels"}, {"metadata", "annotations"}}
	has := func(object *unstructured.Unstructured) func([]string) bool {
		return func(path []string) bool {
			_, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
			return found
		}
	}
	if slices.ContainsFunc(paths, has(live)) || !slices.ContainsFunc(paths, has(saved)) {
		return false
	}
	for _, path := range paths {
		if value, found, _ := unstructured.NestedFieldNoCopy(saved.Object, path...); found {
			_ = unstructured.SetNestedField(live.Object, value, path...) // the server's metadata is well formed
		}
	}
	s.note("Kubernetes had made a blank one, which gets the saved settings")
	return true
}
