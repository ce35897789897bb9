package rules

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/ttl"
)

// outcome is how a run ended. It is empty for an object that is no run.
type outcome string

const (
	unfinished outcome = "unfinished"
	succeeded  outcome = "succeeded"
	failed     outcome = "failed"
)

// outcomeOf knows Jobs, Pods, Argo Workflows and whatever has a Succeeded condition, as Tekton's
// runs do. The time is for the last two.
func outcomeOf(item cleanup.Item) (outcome, time.Time) {
	among := func(state, success string, failures ...string) outcome {
		if state == success {
			return succeeded
		} else if slices.Contains(failures, state) {
			return failed
		}
		return unfinished
	}
	switch object := item.Object().(type) {
	case *batchv1.Job:
		end, _ := evidence.JobEnd(object)
		return among(string(end), "Complete", "Failed"), time.Time{}
	case *corev1.Pod:
		return among(string(object.Status.Phase), "Succeeded", "Failed"), time.Time{}
	}
	object, err := cleanup.As[*unstructured.Unstructured](item) // an importer may have registered its Go type
	if err != nil {
		return unfinished, time.Time{}
	}
	if item.Resource() == evidence.ArgoWorkflows {
		if object.GetLabels()["workflows.argoproj.io/workflow-archiving-status"] == "Pending" { // this is its only record
			return unfinished, time.Time{}
		}
		at, _ := time.Parse(time.RFC3339, evidence.Field(object, "status.finishedAt"))
		return among(evidence.Field(object, "status.phase"), "Succeeded", "Failed", "Error"), at
	}
	switch condition, found := kubeapi.ConditionOf(object, "Succeeded"); {
	case found && !condition.Stale:
		return among(condition.Status, "True", "False"), condition.Since
	case found || evidence.IsRun(item.Resource()):
		return unfinished, time.Time{}
	}
	return "", time.Time{}
}

// endedAs matches the runs that ended in a way for which it has a period, once that has passed.
type endedAs map[outcome]time.Duration

func (endedAs) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Whole: []cleanup.Resource{cleanup.AnyResource}}, nil
}

func (e endedAs) Judge(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	end, at := outcomeOf(item)
	switch period, wanted := e[end]; {
	case end == unfinished:
		return cleanup.Keep("has not finished")
	case wanted && period == anyAge:
		return cleanup.Match("")
	case end == "":
		return cleanup.Unknown("is no Job, Pod or Argo Workflow, and has no condition Succeeded")
	case !wanted:
		return cleanup.Keep("has %s", end)
	default:
		return cleanup.Elapsed(pass, string(end), at, period)
	}
}

// anyAge asks only how a run ended.
const anyAge time.Duration = -1

func (c compiler) unlessTracked(due cleanup.Predicate) cleanup.Predicate {
	if c.IncludeGitOps {
		return due
	}
	return untracked{due}
}

// untracked keeps the runs of any kind that a GitOps tool would start again.
type untracked struct{ cleanup.Predicate }

func (u untracked) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	due := u.Predicate.Judge(ctx, pass, item)
	if due.IsMatch() {
		if end, _ := outcomeOf(item); end != "" {
			return evidence.UnlessTracked(item.Object(), due)
		}
	}
	return due
}

func (c compiler) finished() cleanup.Predicate {
	f, byResource := c.Finished, cleanup.ByResource{}
	for _, resource := range c.Resources {
		byResource[resource] = c.unlessTracked(endedAs{succeeded: f.Succeeded, failed: f.Failed})
		if known := builtIn(resource); known == cleanup.Jobs || known == cleanup.Pods {
			byResource[resource] = ttl.Finished{Succeeded: f.Succeeded, Failed: f.Failed, Evicted: f.Evicted, IncludeGitOps: c.IncludeGitOps}
		}
	}
	return byResource
}

func (c compiler) keepNewest(about []cleanup.Predicate, clock ttl.Since) cleanup.Predicate {
	k := c.KeepNewest
	if (k.Count != nil) == (k.Succeeded != nil || k.Failed != nil) {
		c.at(&c.KeepNewest, "keepNewest takes either count, or succeeded and failed")
		return cleanup.Everything()
	}
	siblings := ttl.Siblings{Since: clock, CountAnnotation: k.CountAnnotation, PoolRest: true}
	var keys groupKeys
	for i := range k.GroupBy {
		keys = append(keys, c.expression(&k.GroupBy[i], c.judged(), yieldsText))
	}
	if keys != nil {
		siblings.GroupBy = keys.groupOf
	}
	byResource := cleanup.ByResource{}
	for _, resource := range c.Resources {
		var rankings []cleanup.Predicate
		rank := func(places *int32, ends endedAs) {
			if places != nil && *places < 1 {
				c.at(&c.KeepNewest, "cannot keep the newest %d: keep at least 1", *places)
				rankings = append(rankings, cleanup.Everything())
			} else if places != nil {
				siblings.Resource, siblings.Among = resource, cleanup.ByResource{resource: cleanup.All(append(slices.Clone(about), ends)...)}
				rankings = append(rankings, valid(c, &c.KeepNewest, ttl.KeepNewest(int(*places), siblings)))
			}
		}
		rank(k.Count, endedAs{succeeded: anyAge, failed: anyAge, "": anyAge})
		rank(k.Succeeded, endedAs{succeeded: anyAge})
		rank(k.Failed, endedAs{failed: anyAge})
		byResource[resource] = c.unlessTracked(cleanup.Any(rankings...))
	}
	return byResource
}

type groupKeys []*expression

func (keys groupKeys) groupOf(pass *cleanup.Pass, item cleanup.Item) (string, error) {
	values := make([][]string, len(keys))
	for i, key := range keys {
		var err error
		if values[i], err = key.texts(pass, item); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%q", values), nil
}
