package job

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/registry"
)

// launchedLabel tells a launcher's objects from others of the same name, which it never touches.
const launchedLabel = "kubesweep.io/launched"

// attempt is one launch of a Job.
type attempt struct {
	Launcher
	parts
	api         api
	credentials registry.Keyring
	deadline    time.Duration

	created    []cleanup.Ref
	lastPod    string    // the latest whose program has run
	waitingPod types.UID // the latest that was seen waiting
}

func (l Launcher) newAttempt(spec Spec) (*attempt, error) {
	if err := spec.validate(); err != nil {
		return nil, invalid(err)
	}
	if spec.ServiceAccount != "" {
		return nil, invalid(errors.New("a launched Job gets a ServiceAccount of its own, and takes no existing one"))
	}
	spec.Permissions = spec.permissionsToFinish()
	p, err := spec.parts(cleanup.Jobs)
	if err != nil {
		return nil, err
	}
	for _, object := range append(p.supporting(), p.job) {
		object.GetLabels()[launchedLabel] = "true"
	}
	p.job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		// An eviction is not the program's failure, whatever its exit code.
		Action:          batchv1.PodFailurePolicyActionIgnore,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}, {
		Action: batchv1.PodFailurePolicyActionFailJob,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
			Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: orderlyFailures(),
		},
	}}}
	client, err := connect(l.Config)
	return &attempt{Launcher: l, parts: p, api: client, credentials: spec.Credentials, deadline: spec.deadline()}, err
}

// orderlyFailures are the exit codes of a program that has failed and called [Finish]. It has no
// permissions left, so only a program that was killed or interrupted is retried.
func orderlyFailures() []int32 { return []int32{1, 2} }

// create makes each owner before its dependants, so that none is ever without one. The Job is
// suspended until they all exist.
func (a *attempt) create(ctx context.Context) error {
	var outside []cleanup.Ref
	inside := []cleanup.Object{a.account}
	for _, secret := range a.secrets {
		inside = append(inside, secret)
	}
	if a.files != nil {
		inside = append(inside, a.files)
	}
	for _, g := range a.grants {
		if g.role.GetNamespace() == a.job.Namespace {
			inside = append(inside, g.role, g.binding)
			continue
		}
		if err := a.createOwner(ctx, g.role, g.binding); err != nil {
			return err
		}
		outside = append(outside, refOf(g.role))
	}

	note, err := json.Marshal(launchNote{Job: refOf(a.job), Roles: outside})
	if err != nil {
		return err
	}
	program := &a.job.Spec.Template.Spec.Containers[0]
	program.Env = append(program.Env,
		corev1.EnvVar{Name: noteVariable, Value: string(note)},
		// The label has a prefixed twin, but not on every supported version.
		corev1.EnvVar{Name: uidVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['controller-uid']"}}},
	)
	a.job.Spec.Suspend = new(true)
	if err := a.createOwner(ctx, a.job, inside...); err != nil {
		return err
	}
	var resume jobPatch
	resume.Spec.Suspend = new(false)
	return a.api.patchJob(ctx, refOf(a.job), resume)
}

func (a *attempt) createOwner(ctx context.Context, owner cleanup.Object, dependants ...cleanup.Object) error {
	for _, object := range append([]cleanup.Object{owner}, dependants...) {
		if ref := refOf(owner); object != owner {
			object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}})
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		// A request that is cut short may create an object whose UID we never learn.
		detached, cancel := detach(ctx)
		err := a.api.create(detached, object)
		cancel()
		if err != nil {
			return err
		}
		a.created = append(a.created, refOf(object))
	}
	return nil
}

func (a *attempt) failure(cause Cause, detail string) *Error {
	return &Error{Namespace: a.job.Namespace, Name: a.job.Name, Cause: cause, Detail: strings.TrimSpace(detail)}
}

// detach is for the short steps that must be completed even when the caller has given up.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
}
