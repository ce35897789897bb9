package orphans_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

// each writes one document for each row, whose values are separated by " | ".
func each(format string, rows ...string) (documents string) {
	for _, row := range rows {
		var values []any
		for value := range strings.SplitSeq(row, " | ") {
			values = append(values, value)
		}
		documents += "---\n" + fmt.Sprintf(format, values...) + "\n"
	}
	return documents
}

const idleDeployment = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: idle},
  spec: {replicas: 0, selector: {matchLabels: {app: idle}}, template: {metadata: {labels: {app: idle}}, spec: {containers: [{name: a, image: a}]}}}}
`

func TestLeftoverBindingsAndRoles(t *testing.T) {
	w := newWorld(t)
	w.apply(each("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}}", "bound", "unbound") +
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: here}}\n" +
		each("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s}, roleRef: {kind: %s, name: %s}, subjects: [%s]}",
			"no-role | Role | gone | {kind: User, name: a}",
			"no-account | Role | bound | {kind: ServiceAccount, name: gone}",
			"other-namespace | Role | bound | {kind: ServiceAccount, name: here, namespace: default}",
			"one-left | Role | bound | {kind: ServiceAccount, name: gone}, {kind: ServiceAccount, name: here}",
			"user | ClusterRole | view | {kind: User, name: a}"))
	w.expect(cleanup.Roles, orphans.Leftover{}, pairs{"bound": "kept: is bound", "unbound": "kept: nothing binds it, but nothing proves"})
	w.expect(cleanup.Roles, orphans.Leftover{MinGrade: cleanup.Unreferenced}, pairs{"bound": "kept: is bound", "unbound": "deleted: nothing binds it"})
	w.expect(cleanup.RoleBindings, orphans.Leftover{}, pairs{
		"no-role": "deleted: its Role .*/gone is gone", "no-account": "deleted", "other-namespace": "deleted: its ServiceAccount default/here", "one-left": "kept", "user": "kept",
	})
}

func TestLeftoverServicesAndWhatPointsAtWorkloads(t *testing.T) {
	w := newWorld(t)
	w.apply(idleDeployment +
		each("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{port: 80}], %s}}",
			"unbacked | selector: {app: nothing}", "scaled-down | selector: {app: idle}", "manual | clusterIP: None", "balanced | selector: {app: nothing}, type: LoadBalancer") +
		each("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {%s}}}", "none | matchLabels: {app: nothing}", "some | matchLabels: {app: idle}", "all | ") +
		each("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: %s, kind: %s, name: %s}}}",
			"lost | apps/v1 | Deployment | gone", "fine | apps/v1 | Deployment | idle", "unserved | absent.example.com/v1 | Rollout | a") +
		each("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {defaultBackend: {service: {name: %s, port: {%s}}}}}",
			"lost | gone | number: 80", "fine | manual | number: 80", "action | redirect | name: use-annotation"))
	w.expect(cleanup.Services, orphans.Leftover{MinGrade: cleanup.Unreferenced}, pairs{"unbacked": "deleted", "scaled-down": "kept: selects Deployment", "manual": "kept", "balanced": "kept: .*load balancer"})
	w.expect("pdb", orphans.Leftover{MinGrade: cleanup.Unreferenced}, pairs{"none": "deleted", "some": "kept", "all": "kept"})
	w.expect("hpa", orphans.Leftover{}, pairs{"lost": "deleted", "fine": "kept", "unserved": "unknown"})
	w.expect("ingresses", orphans.Leftover{}, pairs{"lost": "deleted", "fine": "kept", "action": "kept"})
}

func TestHelmHistoryGoesOnlyOnRequest(t *testing.T) {
	w := newWorld(t)
	w.apply(each("{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.%[1]s.v%[2]s, labels: {owner: helm, name: %[1]s, version: '%[2]s', status: %[3]s}}}",
		"a | 2 | superseded", "a | 9 | deployed", "a | 10 | failed", "a | 11 | failed", "b | 1 | superseded", "b | 2 | deployed", "b | 3 | pending-upgrade"))
	deleted := func(leftover orphans.Leftover) (names []string) {
		seen, err := w.sweep(cleanup.Query{Resource: cleanup.Secrets}, leftover)
		require.NoError(t, err)
		for name, outcome := range seen {
			if strings.HasPrefix(outcome, "deleted") {
				names = append(names, strings.TrimPrefix(name, "sh.helm.release.v1."))
			}
		}
		return names
	}
	assert.Empty(t, deleted(orphans.Leftover{}))
	assert.ElementsMatch(t, []string{"a.v2", "a.v10"}, deleted(orphans.Leftover{HelmHistory: 1}))
}

func TestLeftoversOutsideNamespaces(t *testing.T) {
	w := newWorld(t)
	w.scope = cleanup.WholeCluster()
	const hook = "sideEffects: None, admissionReviewVersions: [v1], clientConfig"
	const local = "local: {path: /a}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}"
	w.apply("{apiVersion: v1, kind: Service, metadata: {name: here}, spec: {ports: [{port: 443}]}}\n" +
		"---\n{apiVersion: v1, kind: Node, metadata: {name: leftover-node, labels: {kubernetes.io/hostname: host}}}\n" +
		each("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s, labels: {app: leftover}}, webhooks: [{name: a.example.com, "+hook+": {%s}}]}",
			"dead | service: {namespace: $NS, name: gone}", "down | service: {namespace: $NS, name: here}", "remote | url: 'https://example.com'") +
		each("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s, labels: {app: leftover}}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], %s}, status: {phase: %s}}",
			"released | hostPath: {path: /a}, claimRef: {namespace: $NS, name: gone, uid: '1'} | Released", "spare | hostPath: {path: /a} | Available",
			"lost | "+fmt.Sprintf(local, "gone")+" | Available", "local | "+fmt.Sprintf(local, "host")+" | Available") +
		each("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {app: leftover}}}", "leftover-empty", "leftover-full") +
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: leftover-empty}}\n" +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: only, namespace: leftover-full}}\n")
	expect := func(resource cleanup.Resource, leftover orphans.Leftover, patterns pairs) {
		seen, err := w.sweep(cleanup.Query{Resource: resource, Labels: "app=leftover"}, leftover)
		require.NoError(t, err)
		assertSeen(t, patterns, seen)
	}
	expect("validatingwebhookconfigurations", orphans.Leftover{}, pairs{"dead": "deleted", "down": "kept", "remote": "kept"})
	expect("pv", orphans.Leftover{}, pairs{"released": "kept: .*may hold data", "lost": "kept: .*may hold data", "spare": "kept", "local": "kept"})
	expect("pv", orphans.Leftover{IncludeVolumes: true}, pairs{"released": "terminating", "lost": "terminating", "spare": "kept", "local": "kept"})
	expect("ns", orphans.Leftover{MinGrade: cleanup.Unreferenced}, pairs{"leftover-empty": "terminating", "leftover-full": "kept: holds Secret"})
}

func TestALeftoversTargetMustBeSeenToBeGone(t *testing.T) {
	w := newWorld(t)
	w.apply(idleDeployment + "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: idle}}}")
	w.through(hiding("deployments"))
	w.expect("hpa", orphans.Leftover{}, pairs{"a": "kept"})
}

func TestAnAPIServiceIsJudgedWhileItsGroupIsDown(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{})
	w := &world{Env: env, t: t, ns: "default", scope: cleanup.WholeCluster(), config: env.Config}
	w.apply("{apiVersion: v1, kind: Secret, metadata: {name: record, labels: {owner: helm, name: live}}}\n" + each(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService,
  metadata: {name: v1.%[1]s.example.com, labels: {app: a}, annotations: {meta.helm.sh/release-name: %[1]s, meta.helm.sh/release-namespace: default}},
  spec: {group: %[1]s.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: gone}}}`, "live", "removed"))
	seen := pairs{}
	kubetest.Eventually(t, "both are unavailable", func() bool {
		latest, err := w.sweep(cleanup.Query{Resource: "apiservices", Labels: "app=a"}, orphans.Leftover{})
		require.NoError(t, err)
		maps.Copy(seen, latest)
		return !strings.Contains(fmt.Sprint(seen), "not known to be unavailable")
	})
	assertSeen(t, pairs{"v1.live.example.com": "kept: .*is still there", "v1.removed.example.com": "deleted"}, seen)
}

func TestAVolumeAgesFromItsReleaseAndNeverFromItsCreation(t *testing.T) {
	statusWritten := func(at time.Time) string {
		return "managedFields: [{manager: a, subresource: status, time: '" + at.UTC().Format(time.RFC3339) + "'}]"
	}
	for metadata, want := range map[string]string{"": "^unknown", statusWritten(time.Now()): "^keep: has not been Released for long", statusWritten(time.Now().Add(-2 * time.Hour)): "^match"} {
		volume := kubetest.Parse(t, "{apiVersion: v1, kind: PersistentVolume, metadata: {name: a, creationTimestamp: '2020-01-01T00:00:00Z', "+metadata+"},"+
			"spec: {claimRef: {namespace: a, name: gone}}, status: {phase: Released}}")[0]
		verdict, err := cleanuptest.Cluster{}.Judge(t.Context(), orphans.Leftover{Grace: time.Hour, IncludeVolumes: true}, volume)
		require.NoError(t, err)
		assert.Regexp(t, want, verdict.String())
	}
}
