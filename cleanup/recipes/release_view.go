package recipes

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// HelmReleases is the resource of a [Release]. No cluster serves it.
const HelmReleases cleanup.Resource = "releases.helm.sh"

// Release is a Helm release as the predicate of [Releases] sees it, which is without its values. Its
// labels and annotations are those of its newest record, and its creationTimestamp is its last deployment.
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Chart    Chart `json:"chart,omitzero"`
	Revision int   `json:"revision"`
	// Status is Helm's, such as "deployed" or "failed".
	Status string `json:"status"`
}

// Chart says what a [Release] was installed from.
type Chart struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion"`
}

// DeepCopyObject implements [runtime.Object].
func (r *Release) DeepCopyObject() runtime.Object {
	copied := *r
	r.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (u unpacking) view(of records) cleanup.View {
	return cleanup.View{Kind: schema.GroupVersionKind{Group: "helm.sh", Version: "v1", Kind: "Release"}, Plural: "releases", Selector: of, Show: u.show}
}

type shownRecord struct {
	uid     types.UID
	version string
}

func (u unpacking) show(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) (cleanup.Object, error) {
	stored := item.Object()
	record, ok := managed.AsHelmRecord(stored)
	if !ok {
		return nil, fmt.Errorf("%s is no record of a Helm release", item.Ref())
	}
	known := Release{Revision: record.Revision, Status: record.Status, ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.GetNamespace(), Name: record.Release, UID: stored.GetUID(), ResourceVersion: stored.GetResourceVersion(),
		Labels: stored.GetLabels(), Annotations: stored.GetAnnotations(), DeletionTimestamp: stored.GetDeletionTimestamp(),
	}}
	release, err := cleanup.Evidence(ctx, pass, shownRecord{known.UID, known.ResourceVersion}, func(ctx context.Context) (Release, error) {
		release := known
		err := u.read(ctx, pass, item.Ref(), maxRecordBytes, func(body *recordBody) error {
			chart := body.Chart.Metadata
			release.Chart = Chart{clipped(chart.Name), clipped(chart.Version), clipped(chart.AppVersion)}
			release.CreationTimestamp.Time, _ = time.Parse(time.RFC3339, body.Info.LastDeployed) // without it, no age matches
			return nil
		})
		return release, err
	})
	if err != nil {
		return &known, err
	}
	return &release, nil
}
