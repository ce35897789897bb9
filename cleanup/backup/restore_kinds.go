package backup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
)

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func drop(object *unstructured.Unstructured, parent string, keys ...string) {
	for _, key := range keys {
		unstructured.RemoveNestedField(object.Object, append(strings.Fields(parent), key)...)
	}
}

func isCollectorFinalizer(name string) bool {
	return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
}

// leftOut says why an object is better not created again.
func leftOut(s *saved) string {
	phase, controller := text(s.Object, "status", "phase"), metav1.GetControllerOf(s.Object)
	switch {
	case s.Resource == cleanup.Pods && (phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)):
		return "it had finished, and would run again"
	case controller != nil && (s.Resource == cleanup.Pods || s.Resource == "endpointslices.discovery.k8s.io"):
		return "its " + controller.Kind + " makes a new one if it needs one"
	case s.Resource == "endpoints" && managed.ByEndpointsController(s.Object):
		return "its Service gets a new one"
	case s.Action == cascaded && s.Namespace == "" && (text(s.Object, "spec", "persistentVolumeReclaimPolicy") == "Delete" || text(s.Object, "spec", "deletionPolicy") == "Delete"):
		return "its storage was deleted with it"
	case s.Action == cascaded && s.Object.GetDeletionTimestamp() != nil:
		return "something else had deleted it already"
	}
	return ""
}

func withoutServerFields(s *saved) *unstructured.Unstructured {
	object := s.Object.DeepCopy()
	if object.GetDeletionTimestamp() != nil {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), isCollectorFinalizer))
	}
	drop(object, "metadata", "uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields")
	for key := range object.GetAnnotations() {
		if strings.HasPrefix(key, "warning.kubesweep.io/") {
			drop(object, "metadata annotations", key)
		}
	}
	if kubeapi.IsBuiltIn(object.GroupVersionKind().Group) {
		drop(object, "", "status")
	}
	return object
}

// adaptToKind drops what the server assigns to some kinds, and readies what they depend on.
func (r restorer) adaptToKind(ctx context.Context, s *saved, object *unstructured.Unstructured) error {
	switch s.Resource {
	case cleanup.Services:
		if text(object, "spec", "clusterIP") != corev1.ClusterIPNone {
			drop(object, "spec", "clusterIP", "clusterIPs")
		}
		if text(object, "spec", "type") == string(corev1.ServiceTypeLoadBalancer) {
			s.note("its load balancer is new, and may have another address")
		}
	case cleanup.Pods:
		drop(object, "spec", "nodeName", "priority", "overhead", "ephemeralContainers")
		s.note("it starts afresh, without its logs and files")
	case cleanup.Secrets:
		if text(object, "type") == string(corev1.SecretTypeServiceAccountToken) {
			drop(object, "data", corev1.ServiceAccountTokenKey)
			drop(object, "metadata annotations", corev1.ServiceAccountUIDKey)
			s.note("it gets a new token")
		}
	case cleanup.Jobs:
		adaptJob(s, object)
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

// adaptClaim reserves the claim's volume for it again, if that is still there.
func (r restorer) adaptClaim(ctx context.Context, s *saved, claim *unstructured.Unstructured) error {
	drop(claim, "metadata annotations", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
		"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
	name := text(claim, "spec", "volumeName")
	if name == "" {
		return nil
	}
	volumes := r.client.Resource(corev1.SchemeGroupVersion.WithResource(string(cleanup.PersistentVolumes)))
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		volume, err := get(ctx, volumes, name)
		if err != nil {
			return err
		}
		if volume == nil && r.dryRun && r.restores(cleanup.PersistentVolumes, name) {
			return nil
		}
		if volume == nil || volume.GetDeletionTimestamp() != nil || !isFreeFor(volume, s) {
			drop(claim, "spec", "volumeName")
			s.note("its data cannot be brought back: volume %s is gone, is being deleted or serves another claim", name)
			return nil
		}
		if text(volume, "spec", "claimRef", "uid") != "" && !r.dryRun {
			drop(volume, "spec claimRef", "uid", "resourceVersion")
			_, err = volumes.Update(ctx, volume, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		if err == nil {
			s.note("it has its volume %s again", name)
		}
		return err
	})
}

func isFreeFor(volume *unstructured.Unstructured, claim *saved) bool {
	name, namespace, uid := text(volume, "spec", "claimRef", "name"), text(volume, "spec", "claimRef", "namespace"), text(volume, "spec", "claimRef", "uid")
	retained := text(volume, "spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimRetain)
	return name == "" || (name == claim.Name && namespace == claim.Namespace && (uid == "" || (uid == string(claim.UID) && retained)))
}

// finishedAt is zero unless the object is a Job that has finished.
func finishedAt(s *saved) time.Time {
	var job batchv1.Job
	if s.Resource == cleanup.Jobs && runtime.DefaultUnstructuredConverter.FromUnstructured(s.Object.Object, &job) == nil {
		for _, condition := range job.Status.Conditions {
			if (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) && condition.Status == corev1.ConditionTrue {
				return cmp.Or(condition.LastTransitionTime.Time, s.Time)
			}
		}
	}
	return time.Time{}
}

// adaptJob suspends a finished Job, since creating it drops its status.
func adaptJob(s *saved, job *unstructured.Unstructured) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); !manual {
		drop(job, "spec", "selector")
		for _, labels := range []string{"metadata labels", "spec template metadata labels"} {
			drop(job, labels, "controller-uid", batchv1.ControllerUidLabel)
		}
	}
	finished := finishedAt(s)
	if finished.IsZero() {
		s.note("it had not finished, and starts again")
		return
	}
	spec, _ := job.Object["spec"].(fields)
	spec["suspend"] = true
	if ttl, set := spec["ttlSecondsAfterFinished"].(int64); set && time.Until(finished.Add(time.Duration(ttl)*time.Second)) < 24*time.Hour {
		spec["ttlSecondsAfterFinished"] = int64((time.Since(finished) + 24*time.Hour).Seconds())
		s.note("its ttlSecondsAfterFinished is extended to a day from now")
	}
}

func resumeJob(s *saved, job *unstructured.Unstructured) {
	if !finishedAt(s).IsZero() {
		wasSuspended, _, _ := unstructured.NestedBool(s.Object.Object, "spec", "suspend")
		_ = unstructured.SetNestedField(job.Object, wasSuspended, "spec", "suspend") // a Job has a spec
	}
}

// needsStatus is true where the status may be the only record of work that must not be done again.
func needsStatus(s *saved) bool {
	return !finishedAt(s).IsZero() || (s.Object.Object["status"] != nil && !kubeapi.IsBuiltIn(s.Object.GroupVersionKind().Group))
}

func (r restorer) restoreStatus(ctx context.Context, s *saved, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	wanted := live.DeepCopy()
	wanted.Object["status"] = runtime.DeepCopyJSONValue(s.Object.Object["status"])
	if equality.Semantic.DeepEqual(wanted, live) { // it has no status subresource
		return live, nil
	}
	if observed, found, _ := unstructured.NestedInt64(wanted.Object, "status", "observedGeneration"); found {
		_ = unstructured.SetNestedField(wanted.Object, max(0, live.GetGeneration()+observed-s.Object.GetGeneration()), "status", "observedGeneration")
	}
	return r.api(s).UpdateStatus(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
}

func dropNodePorts(service *unstructured.Unstructured) (dropped bool) {
	spec, _ := service.Object["spec"].(fields)
	ports, _ := spec["ports"].([]any)
	delete(spec, "healthCheckNodePort")
	for _, port := range ports {
		if port, ok := port.(fields); ok && port["nodePort"] != nil {
			delete(port, "nodePort")
			dropped = true
		}
	}
	return dropped
}

// fillDefaultAccount gives its settings back to the ServiceAccount that a new namespace gets at
// once, as long as that is blank.
func fillDefaultAccount(s *saved, live *unstructured.Unstructured) {
	if s.Resource != cleanup.ServiceAccounts || s.Name != "default" || s.Action == patched {
		return
	}
	paths := [][]string{{"imagePullSecrets"}, {"automountServiceAccountToken"}, {"metadata", "labels"}, {"metadata", "annotations"}}
	has := func(object *unstructured.Unstructured) func([]string) bool {
		return func(path []string) bool {
			_, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
			return found
		}
	}
	if slices.ContainsFunc(paths, has(live)) || !slices.ContainsFunc(paths, has(s.Object)) {
		return
	}
	for _, path := range paths {
		if value, found, _ := unstructured.NestedFieldNoCopy(s.Object.Object, path...); found {
			_ = unstructured.SetNestedField(live.Object, value, path...) // the server's metadata is well formed
		}
	}
	s.note("Kubernetes had made a blank one, which gets the saved settings")
}
