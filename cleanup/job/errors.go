package job

import (
	"errors"
	"fmt"
)

// ErrContactLost means that the Job has started, and the launcher could then no longer read it.
// That is to be expected if the Job removes what the connection goes through.
var ErrContactLost = errors.New("contact with the cluster was lost")

// Cause is why a Job did not start or did not succeed. Later releases may add causes.
type Cause string

const (
	// BadImage is an obstacle that the [Prober] found. Nothing was created.
	BadImage Cause = "its image cannot be used"
	// Unschedulable means that no node takes the Pod.
	Unschedulable Cause = "no node can take its Pod"
	// PodRefused means that admission or a quota does not let the Pod be created.
	PodRefused Cause = "its Pod was refused"
	// PullFailed means that the node cannot pull the image.
	PullFailed Cause = "its image cannot be pulled"
	// StartFailed means that the node cannot start the container, as with StartError.
	StartFailed Cause = "its container cannot start"
	// Failed means that the program ended in failure, or the Job's deadline passed.
	Failed Cause = "it failed"
)

// Error is a Job that did not start or did not succeed.
type Error struct {
	Namespace, Name string
	Cause           Cause
	// Detail is what the check, the scheduler, the kubelet or the program said.
	Detail string
}

// Error reads like "Job ci/cleanup: its image cannot be pulled: 401 Unauthorized".
func (e *Error) Error() string {
	return fmt.Sprintf("Job %s/%s: %s: %s", e.Namespace, e.Name, e.Cause, e.Detail)
}
