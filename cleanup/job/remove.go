package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/apistatus"
)

// failureAnnotation says on a stopped Job why it was stopped.
const failureAnnotation = "kubesweep.io/failure"

// removeEarlier removes what an earlier attempt left under this one's names, and the roles that
// it had beyond them. If one of the names is someone else's, nothing is removed.
func (a *attempt) removeEarlier(ctx context.Context) error {
	names := []cleanup.Ref{refOf(a.job)}
	for _, object := range a.supporting() {
		names = append(names, refOf(object))
	}
	var earlier []cleanup.Ref
	for i := 0; i < len(names); i++ {
		ref := names[i]
		live, err := a.api.resource(ref).Get(ctx, ref.Name, metav1.GetOptions{})
		switch {
		case apistatus.IsAbsent(err, ref.Name):
			continue
		case err != nil:
			return fmt.Errorf("look for an earlier %s: %w", ref, err)
		case live.GetLabels()[launchedLabel] != "true":
			return fmt.Errorf("%w: %s exists and was not made by a launcher", cleanup.ErrRefused, ref)
		case ref.Kind == "Job":
			names = append(names, a.rolesNotedIn(live)...)
		}
		earlier = append(earlier, refOf(live))
	}
	return a.remove(ctx, earlier)
}

// rolesNotedIn takes only namespaces from the note, which anyone who can edit the Job can write.
func (a *attempt) rolesNotedIn(live *unstructured.Unstructured) (refs []cleanup.Ref) {
	var job batchv1.Job
	if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job) != nil {
		return nil
	}
	var note launchNote
	for _, variable := range job.Spec.Template.Spec.Containers[0].Env {
		if variable.Name == noteVariable && json.Unmarshal([]byte(variable.Value), &note) != nil {
			return nil
		}
	}
	for _, role := range note.Roles {
		kind := "Role"
		if role.Namespace == "" {
			kind = "ClusterRole"
		}
		for _, kind := range []string{kind, kind + "Binding"} {
			refs = append(refs, cleanup.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: kind, Namespace: role.Namespace, Name: a.account.Name})
		}
	}
	return refs
}

// removeCreated removes objects of this attempt, even if the caller has given up.
func (a *attempt) removeCreated(ctx context.Context, refs []cleanup.Ref) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return a.remove(ctx, refs)
}

// remove deletes objects by UID, and waits until they are gone.
func (a *attempt) remove(ctx context.Context, refs []cleanup.Ref) error {
	var errs []error
	for _, ref := range refs {
		errs = append(errs, a.api.delete(ctx, ref))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, ref := range refs {
		var holders []string
		err := wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
			live, err := a.api.resource(ref).Get(ctx, ref.Name, metav1.GetOptions{})
			if apistatus.IsAbsent(err, ref.Name) {
				return true, nil
			} else if err != nil {
				return false, err
			}
			holders = live.GetFinalizers()
			return live.GetUID() != ref.UID, nil
		})
		if wait.Interrupted(err) && len(holders) > 0 {
			return fmt.Errorf("%s is %w, held by %q", ref, cleanup.ErrStillTerminating, holders)
		} else if err != nil {
			return fmt.Errorf("wait for %s to go: %w", ref, err)
		}
	}
	return nil
}

// abandon makes sure that a Job which was reported as failed does not run later. A deadline in the
// past fails it, which starts its TTL.
func (a *attempt) abandon(ctx context.Context, cause error) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	a.deliverLog(ctx)

	var stop jobPatch
	stop.Metadata.Annotations = map[string]string{failureAnnotation: cause.Error()}
	stop.Spec.Deadline = new(int64(1))
	err := a.api.patchJob(ctx, refOf(a.job), stop)
	if errors.Is(err, errJobGone) {
		err = nil
	}
	allButJob := slices.DeleteFunc(slices.Clone(a.created), func(ref cleanup.Ref) bool { return ref.Kind == "Job" })
	return errors.Join(cause, err, a.remove(ctx, allButJob))
}
