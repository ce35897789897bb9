package recipes

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// helmCharts are the only sign of k3s and RKE2, which run the plain helm program.
var helmCharts = cleanup.Read{Resource: "helmcharts.helm.cattle.io", ClusterWide: true, Whole: true, IfServed: true}

type helmChartsKey struct{}

// helmChartOf names the HelmChart that installs a release, or returns "".
func helmChartOf(ctx context.Context, pass *cleanup.Pass, release types.NamespacedName) (string, error) {
	charts, err := cleanup.Evidence(ctx, pass, helmChartsKey{}, func(ctx context.Context) (map[types.NamespacedName]string, error) {
		charts := map[types.NamespacedName]string{}
		for item, err := range pass.List(ctx, helmCharts) {
			var chart *unstructured.Unstructured
			if err == nil {
				chart, err = cleanup.As[*unstructured.Unstructured](item)
			}
			if err != nil {
				return nil, err
			}
			namespace := cmp.Or(evidence.Field(chart, "spec.targetNamespace"), chart.GetNamespace())
			charts[types.NamespacedName{Namespace: namespace, Name: chart.GetName()}] = item.Ref().String()
		}
		return charts, nil
	})
	if errors.Is(err, cleanup.ErrNotServed) {
		return "", nil
	}
	return charts[release], err
}

// manager names what would install the release again, as far as its record tells, or returns "".
func (b *recordBody) manager() string {
	for _, owner := range b.metadata.GetOwnerReferences() {
		if managed.Manages(owner) {
			return owner.Kind + " " + owner.Name
		}
	}
	if b.Chart.Metadata.Annotations.FleetBundle != "" {
		return "Fleet"
	}
	tool := managed.ReinstalledBy(b.metadata)
	// Such tools mark the objects before Helm records them. A malformed manifest is reported when it is read in full.
	_ = yamltext.EachObject(b.Manifest, func(_ metav1.TypeMeta, object *yamltext.Node) error {
		var marks metav1.ObjectMeta
		_ = yamltext.Decode(object.Get("metadata").Get("labels"), &marks.Labels) // a value that is no string is no mark
		_ = yamltext.Decode(object.Get("metadata").Get("annotations"), &marks.Annotations)
		tool = cmp.Or(tool, managed.ReinstalledBy(&marks))
		return nil
	})
	return tool
}
