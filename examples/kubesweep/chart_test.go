//go:build e2e

package main

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestRealHelmRendersTheChart(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	for _, major := range []string{"3", "4"} {
		render := func(values string) (string, error) {
			command := exec.CommandContext(t.Context(), kubetest.FetchHelm(t, major), "template", "sweep", "chart", "-n", ns, "--set", "image=a/b:1,"+values)
			command.Env = []string{"HOME=" + t.TempDir()}
			output, err := command.CombinedOutput()
			return string(output), err
		}
		for values, want := range map[string]string{
			"mode=cronjob": "ClusterRole ClusterRoleBinding ConfigMap CronJob ServiceAccount",
			"mode=serve":   "ClusterRole ClusterRoleBinding ConfigMap Deployment Lease Role RoleBinding Service ServiceAccount",
			"mode=serve,serviceAccount=own,args={-A,--max-deletions,50},backup.claim=b,serviceMonitor.enabled=true,prometheusRule.enabled=true": "ConfigMap CronJob Deployment Lease PrometheusRule Service ServiceMonitor",
			"serviceAccount=own,args={-A,--max-deletions,50},pushgateway.secret=gateway,clusterName=prod,prometheusRule.enabled=true":           "ConfigMap CronJob PrometheusRule",
		} {
			rendered, err := render(values)
			require.NoError(t, err, rendered)
			var kinds []string
			for _, object := range kubetest.Parse(t, rendered) {
				switch kinds = append(kinds, object.GetKind()); object.GetKind() {
				case "PrometheusRule":
					checkAlerts(t, object)
				case "ServiceMonitor":
				default:
					assert.NoError(t, env.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict")), values)
				}
			}
			assert.Equal(t, want, strings.Join(slices.Sorted(slices.Values(kinds)), " "))

			var args []string
			require.NoError(t, yaml.Unmarshal([]byte(regexp.MustCompile(`args: (\["(run|serve)".*)`).FindStringSubmatch(rendered)[1]), &args))
			args[1] = "--filename=chart/files/rules.yaml"
			if strings.Contains(values, "pushgateway") {
				args = append(args, "--pushgateway-url-file=unread")
			}
			needed := kubetest.PrintedRBAC(t, program(), args...)
			if !strings.Contains(values, "serviceAccount") {
				roles := slices.DeleteFunc(strings.Split(rendered, "---\n"), func(document string) bool {
					return !regexp.MustCompile(`(?m)^kind: (Cluster)?Role$`).MatchString(document)
				})
				granted := kubetest.ParseRoles(t, strings.Join(roles, "---\n"))
				assert.Equal(t, needed.Cluster, granted.Cluster)
				assert.Subset(t, granted.Namespaces[ns], needed.Namespaces[ns])
			}
		}
		for values, want := range map[string]string{"mode=serve": `"resource":"limits.memory"`, "env[0].name=GOMEMLIMIT,env[0].value=1GiB": `"value":"1GiB"`} {
			rendered, err := render(values)
			require.NoError(t, err, rendered)
			assert.Contains(t, rendered, want)
			assert.Equal(t, 1, strings.Count(rendered, "GOMEMLIMIT"), values)
		}
		for values, want := range map[string]string{
			"mode=daemon": "mode is cronjob or serve", "mode=serve,args={-A}": "Run: kubesweep serve -f RULES -A --print-rbac",
			"mode=serve,roles=kind: Role\nmetadata: {}": "not those of a server", "mode=serve,pushgateway.secret=a": "a server is scraped",
			"serviceMonitor.enabled=true": "needs mode=serve", "prometheusRule.enabled=true": "needs metrics", "serviceAccount=a,roles=b": "not both",
		} {
			rendered, err := render(values)
			assert.Error(t, err)
			assert.Contains(t, rendered, want)
		}
	}
}

func checkAlerts(t *testing.T, rule *unstructured.Unstructured) {
	alerts, err := yaml.Marshal(rule.Object["spec"])
	require.NoError(t, err)
	assert.Contains(t, string(alerts), `job="sweep`)
	assert.NotContains(t, string(alerts), "job!=")
	output, err := exec.CommandContext(t.Context(), kubetest.FetchPrometheus(t, "promtool"), "check", "rules", kubetest.File(t, string(alerts))).CombinedOutput()
	assert.NoError(t, err, string(output))
}
