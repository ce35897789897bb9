package cleanup_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestScaleBackGivesBackWhatNobodyChanged(t *testing.T) {
	const key = "kubesweep.io/scaled"
	pools := testcluster.CRD("scale.example.com/v1", "Pool")
	pools.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{
		Scale: &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas"},
	}
	for kind, resource := range map[string]cleanup.Resource{"Deployment": cleanup.Deployments, "Pool": "pools.scale.example.com"} {
		t.Run(kind, func(t *testing.T) {
			w, apiVersion := newWorld(t), "apps/v1"
			if kind == "Pool" {
				w.Install(t, pools)
				apiVersion = "scale.example.com/v1"
			}
			var documents string
			add := func(name string, replicas int, note string) {
				documents += fmt.Sprintf(`---
{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}, spec: {replicas: %d, selector: {matchLabels: {a: b}},
template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}
`, apiVersion, kind, name, note, replicas)
			}
			for _, name := range []string{"untouched", "redeployed", "raised", "raised-and-stopped"} {
				add(name, 3, "")
			}
			add("idle", 0, "")
			add("version-1", 0, key+`: '{"version":1,"kind":"`+kind+`","from":4,"to":0}'`)
			add("version-2", 0, key+`: '{"version":2,"kind":"`+kind+`","from":4,"to":0}'`)
			add("copied", 0, key+`: '{"version":1,"kind":"Other","from":4,"to":0}'`)
			objects := w.Apply(t, w.ns, documents)
			replicas := func() map[string]int64 {
				all := map[string]int64{}
				for name, object := range objects {
					live := kubetest.Custom(apiVersion, kind, w.ns, name)
					require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(object), live))
					all[name], _, _ = unstructured.NestedInt64(live.Object, "spec", "replicas")
				}
				return all
			}
			run := func(deleter cleanup.Deleter, predicate cleanup.Predicate) outcomes {
				pipeline := cleanup.Pipeline{Scope: cleanup.In(w.ns), Selector: cleanup.Query{Resource: resource}, Predicate: predicate, Deleter: deleter}
				report, err := pipeline.Run(t.Context(), kubetest.Connect(t, w.asLeastPrivileged(pipeline)))
				require.NoError(t, err)
				return kubetest.Outcomes(report.Entries)
			}
			scaleByHand := func(name string, to int) {
				patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, to))
				require.NoError(t, w.Client.SubResource("scale").Patch(t.Context(), kubetest.Custom(apiVersion, kind, w.ns, name), patch, client.FieldOwner("kubectl")))
			}

			before := replicas()
			run(cleanup.ServerDryRun(cleanup.Scale{Remember: true}), cleanup.Everything())
			assert.Equal(t, before, replicas())
			run(cleanup.Scale{Replicas: 1, Remember: true}, cleanup.Name("untouched"))
			assert.Len(t, run(cleanup.Scale{Remember: true}, cleanup.Everything()), 4)
			assert.JSONEq(t, `{"version":1,"kind":"`+kind+`","from":3,"to":0}`, w.Live(t, objects["untouched"]).Annotations[key])
			w.Patch(t, objects["redeployed"], `{"spec":{"template":{"metadata":{"annotations":{"restarted":"now"}}}}}`)
			scaleByHand("raised", 1)
			scaleByHand("raised-and-stopped", 1)
			scaleByHand("raised-and-stopped", 0)

			assert.Equal(t, cleanup.Undecided, run(cleanup.ScaleBack{}, cleanup.Everything())["version-2"])

			want := map[string]int64{"untouched": 3, "redeployed": 3, "raised": 1, "raised-and-stopped": 0, "idle": 0, "version-1": 4, "version-2": 0, "copied": 0}
			if kind == "Pool" { // only its number shows that a custom resource was scaled
				want["raised-and-stopped"] = 3
			}
			assert.Equal(t, want, replicas())
			assert.Equal(t, outcomes{"version-2": cleanup.Undecided}, run(cleanup.ScaleBack{}, cleanup.Everything()), "no note is left")
		})
	}
}
