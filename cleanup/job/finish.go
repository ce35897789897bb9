package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	noteVariable = "KUBESWEEP_LAUNCH"
	uidVariable  = "KUBESWEEP_JOB_UID"

	// secondsAfterSuccess is long enough for a launcher that still follows to see the result.
	secondsAfterSuccess = 15
)

// launchNote tells a launched program what to remove.
type launchNote struct {
	Job   cleanup.Ref   `json:"job"`
	Roles []cleanup.Ref `json:"roles"`
}

// Finish is the last act of a program that a [Launcher] started; in any other it does nothing.
// It deletes the roles that the Job cannot own. After a success it also has the Job expire within
// seconds, while a failed Job keeps its TTL.
//
// It works after the context has ended. A nil config means the Pod's own credentials.
func Finish(ctx context.Context, config *rest.Config, success bool) error {
	if os.Getenv(noteVariable) == "" {
		return nil
	}
	if err := finish(ctx, config, success); err != nil {
		return fmt.Errorf("remove the Job's own objects: %w", err)
	}
	return nil
}

// WillRetry is for a launched program that was interrupted, as by an eviction. It reports whether
// its Job may start another Pod, which needs the roles. If so, the program skips [Finish] and exits
// with a code other than 1 and 2, such as 143. Its arguments are those of Finish.
func WillRetry(ctx context.Context, config *rest.Config) bool {
	if os.Getenv(noteVariable) == "" {
		return false
	}
	note, client, err := openLaunch(config)
	if err != nil {
		return false // Finish reports it
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	job, err := client.batch.Jobs(note.Job.Namespace).Get(ctx, note.Job.Name, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err)
	}
	return job.UID == note.Job.UID && !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget)
	})
}

// openLaunch reads what the launcher has left in the environment, and connects.
func openLaunch(config *rest.Config) (note launchNote, client api, err error) {
	if err := json.Unmarshal([]byte(os.Getenv(noteVariable)), &note); err != nil {
		return note, client, fmt.Errorf("read %s: %w", noteVariable, err)
	}
	note.Job.UID = types.UID(os.Getenv(uidVariable))
	if config == nil {
		if config, err = rest.InClusterConfig(); err != nil {
			return note, client, err
		}
	}
	client, err = connect(config)
	return note, client, err
}

func finish(ctx context.Context, config *rest.Config, success bool) error {
	note, client, err := openLaunch(config)
	if err != nil {
		return err
	}
	ctx, cancel := detach(ctx)
	defer cancel()

	var errs []error
	for _, role := range note.Roles {
		errs = append(errs, persist(ctx, func() error { return client.delete(ctx, role) }))
	}
	if err := errors.Join(errs...); err != nil || !success {
		return err
	}
	var expire jobPatch
	expire.Spec.TTL = new(int64(secondsAfterSuccess))
	return persist(ctx, func() error { return client.patchJob(ctx, note.Job, expire) })
}

// persist retries a write until the context ends, since nobody else will make it. The right to
// each write goes with its object, so a refusal means that the object is gone already: perhaps
// with a namespace that the program has deleted.
func persist(ctx context.Context, write func() error) error {
	for {
		err := write()
		// An admission webhook's refusal has the same status as the authorizer's, but not its words.
		lostRight := apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
		if err == nil || lostRight || errors.Is(err, errJobGone) {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pollInterval):
		}
	}
}
