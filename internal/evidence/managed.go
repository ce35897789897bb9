package evidence

import (
	"context"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// Unmanaged is [cleanup.Unmanaged] for whatever expires. It makes an exception for a CronJob, whose
// Jobs are history: it does not run a deleted one again.
var Unmanaged cleanup.Predicate = unmanaged{cleanup.Unmanaged()}

type unmanaged struct{ cleanup.Predicate }

func (u unmanaged) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if owners := item.Object().GetOwnerReferences(); len(owners) == 1 && item.Resource() == cleanup.Jobs && kubeapi.IsKind(owners[0].Kind, "CronJob") && owners[0].APIVersion == "batch/v1" {
		return cleanup.Match("")
	}
	return u.Predicate.Judge(ctx, pass, item)
}

// ArgoWorkflows are runs that tell their end by a phase.
const ArgoWorkflows cleanup.Resource = "workflows.argoproj.io"

// IsRun reports whether creating one of a resource's objects is known to start some work.
func IsRun(resource cleanup.Resource) bool {
	return slices.Contains([]cleanup.Resource{
		cleanup.Jobs, cleanup.Pods, ArgoWorkflows, "pipelineruns.tekton.dev", "taskruns.tekton.dev", "customruns.tekton.dev",
	}, resource)
}

// UnlessTracked keeps a run that is due if a GitOps tool would start it again.
func UnlessTracked(run cleanup.Object, due cleanup.Verdict) cleanup.Verdict {
	if tool := managed.TrackedBy(run); tool != "" && due.IsMatch() {
		return cleanup.Keep("%s, but %s tracks it and would run it again", due.Reason(), tool)
	}
	return due
}
