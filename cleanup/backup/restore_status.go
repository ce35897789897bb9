package backup

import (
	"cmp"
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// needsStatus is true where the status may be the only record of work that must not be done again.
func needsStatus(s *saved, saved *unstructured.Unstructured) bool {
	end, _ := jobEnd(s, saved)
	return end != "" || (saved.Object["status"] != nil && !kubeapi.IsBuiltIn(s.kind().Group))
}

func (r *restorer) restoreStatus(ctx context.Context, s *saved, saved, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !needsStatus(s, saved) || r.dryRun {
		return live, nil
	}
	if apart, err := r.hasStatus(ctx, s); err != nil || !apart { // then it was created with it
		return live, err
	}
	put := func(object *unstructured.Unstructured) error {
		object.Object["status"] = fields.Rewrite("", runtime.DeepCopyJSONValue(saved.Object["status"]), func(key string, value any) any {
			if observed, isNumber := value.(int64); isNumber && key == "observedGeneration" {
				return max(0, object.GetGeneration()+observed-saved.GetGeneration())
			}
			return value
		})
		return nil
	}
	restored, err := r.edit(ctx, s.header, live, put, "status")
	if apierrors.IsInvalid(err) && addInterimCondition(s, saved) {
		return r.edit(ctx, s.header, live, put, "status")
	}
	return restored, err
}

// wouldRunAgain is true of a custom resource that has finished its work. Its controller would see it
// before its status is back, unless that is part of the object.
func (r *restorer) wouldRunAgain(ctx context.Context, s *saved, groundExists bool) (bool, error) {
	if !s.finished || s.wasOnlyPatched() || (s.seen != nil && !s.seen.terminating) {
		return false, nil
	}
	if !groundExists {
		s.note("it has finished, and so is left out if its kind has a status subresource")
		return false, nil
	}
	return r.hasStatus(ctx, s)
}

// hasFinished goes by the conventions of pipelines, backups and snapshots: a verdict, or a time of completion.
func hasFinished(object *unstructured.Unstructured) bool {
	if kubeapi.IsBuiltIn(object.GroupVersionKind().Group) {
		return false
	}
	succeeded, _ := kubeapi.ConditionOf(object, "Succeeded")
	return succeeded.Status == "True" || succeeded.Status == "False" || slices.ContainsFunc(
		[]string{"completionTime", "completionTimestamp", "completedAt", "finishedAt", "finishTime", "stoppedAt", "terminationTime", "boundVolumeSnapshotContentName"},
		func(field string) bool { return text(object, "status", field) != "" })
}

// jobEnd is empty unless the object is a Job that has finished.
func jobEnd(s *saved, object *unstructured.Unstructured) (batchv1.JobConditionType, time.Time) {
	var job batchv1.Job
	if s.Resource != cleanup.Jobs || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job) != nil {
		return "", time.Time{}
	}
	end, at := evidence.JobEnd(&job)
	return end, cmp.Or(at, s.Time)
}

// addInterimCondition adds the one that Kubernetes 1.32 and later ask for before a Job's end.
func addInterimCondition(s *saved, job *unstructured.Unstructured) bool {
	end, at := jobEnd(s, job)
	interim := map[batchv1.JobConditionType]batchv1.JobConditionType{batchv1.JobComplete: batchv1.JobSuccessCriteriaMet, batchv1.JobFailed: batchv1.JobFailureTarget}[end]
	if _, found := kubeapi.ConditionOf(job, string(interim)); found || end == "" {
		return false
	}
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	added := fields.Map{"type": string(interim), "status": "True", "lastTransitionTime": at.UTC().Format(time.RFC3339)}
	s.note("its status gets the condition %s, which this cluster asks for", interim)
	return unstructured.SetNestedSlice(job.Object, slices.Insert(conditions, 0, any(added)), "status", "conditions") == nil
}

// adaptJob suspends a finished Job, since creating it drops its status.
func adaptJob(s *saved, saved, job *unstructured.Unstructured) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); !manual {
		drop(job, "spec", "selector")
		drop(job, "spec template metadata labels", "controller-uid", batchv1.ControllerUidLabel)
	}
	end, finished := jobEnd(s, saved)
	spec, hasSpec := job.Object["spec"].(fields.Map)
	if end == "" || !hasSpec {
		s.note("it had not finished, and starts again")
		return
	}
	spec["suspend"] = true
	if ttl, set := spec["ttlSecondsAfterFinished"].(int64); set && time.Until(finished.Add(time.Duration(ttl)*time.Second)) < 24*time.Hour {
		spec["ttlSecondsAfterFinished"] = int64((time.Since(finished) + 24*time.Hour).Seconds())
		s.note("its ttlSecondsAfterFinished is extended to a day from now")
	}
}

func resumeJob(s *saved, saved, job *unstructured.Unstructured) {
	if end, _ := jobEnd(s, saved); end != "" {
		wasSuspended, _, _ := unstructured.NestedBool(saved.Object, "spec", "suspend")
		_ = unstructured.SetNestedField(job.Object, wasSuspended, "spec", "suspend") // a Job has a spec
	}
}
