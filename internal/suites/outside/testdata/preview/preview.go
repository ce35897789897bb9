// Package preview is a user's custom resource, and the rule for cleaning it up.
package preview

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Resource is pinned to the version that Preview describes.
const Resource cleanup.Resource = "previews.v1.example.com"

// Preview is the environment of one pull request.
type Preview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		MergedAt *metav1.Time `json:"mergedAt,omitempty"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (p *Preview) DeepCopyObject() runtime.Object {
	clone := *p
	clone.ObjectMeta, clone.Status.MergedAt = *p.ObjectMeta.DeepCopy(), p.Status.MergedAt.DeepCopy()
	return &clone
}

// Merged deletes the previews whose pull request was merged that long ago.
func Merged(scope cleanup.Scope, after time.Duration) cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope:    scope,
		Selector: cleanup.Query{Resource: Resource},
		Predicate: cleanup.Typed(Resource, func(_ context.Context, pass *cleanup.Pass, preview *Preview) cleanup.Verdict {
			if preview.Status.MergedAt == nil {
				return cleanup.Keep("is still open")
			}
			return cleanup.Elapsed(pass, "merged", preview.Status.MergedAt.Time, after)
		}),
		Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}
}
