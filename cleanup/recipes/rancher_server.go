package recipes

import (
	"context"
	"regexp"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

const serverFound = "a Rancher server lives in this cluster"

var (
	// Neither fits rancher-agent, rancher-webhook or the other charts and images of a downstream cluster.
	serverChart = regexp.MustCompile(`^rancher(-prime)?-v?\d`)
	serverImage = regexp.MustCompile(`(^|/)rancher/rancher([:@][^/]*)?$`)
)

// noRancherServer refuses on any one sign of a server. The chart names its objects after the Helm
// release, so names alone do not show one.
func noRancherServer() cleanup.Precondition {
	reads := []cleanup.Read{{Resource: cleanup.Deployments, Whole: true}, {Resource: cleanup.Services}}
	return cleanup.Precondition{
		Scope: cleanup.WholeCluster(), Needs: cleanup.Needs{Lists: reads},
		Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
			for _, read := range reads {
				for item, err := range pass.List(ctx, read) {
					if err != nil {
						return cleanup.Unknown("%v", err)
					}
					if sign := signOfServer(item); sign != "" {
						return cleanup.Keep("%s %s: %s", item.Ref(), sign, serverFound)
					}
				}
			}
			return cleanup.Match("there is no Rancher server")
		},
	}
}

func signOfServer(item cleanup.Item) string {
	if ref := item.Ref(); item.Resource() == cleanup.Services && ref.Namespace == agentNamespace && ref.Name == "rancher" {
		return "exists"
	}
	for _, key := range []string{"chart", "helm.sh/chart"} {
		if chart := item.Object().GetLabels()[key]; serverChart.MatchString(chart) {
			return "has the label " + key + "=" + chart
		}
	}
	deployment, ok := item.Object().(*appsv1.Deployment)
	if !ok {
		return ""
	}
	for _, container := range deployment.Spec.Template.Spec.Containers {
		if serverImage.MatchString(container.Image) {
			return "runs the image " + container.Image
		}
		for _, variable := range container.Env {
			if variable.Name == "CATTLE_PEER_SERVICE" {
				return "sets the variable " + variable.Name
			}
		}
	}
	return ""
}
