package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{}

// The tests are not parallel: one counts the requests of a scan of the whole cluster.
func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

func TestItReportsUnlessToldToDelete(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	pod, orphan := testcluster.Pod(ns, "web", "", 0), testcluster.Pod(ns, "orphan", "", 0)
	pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "used"}}
	orphan.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "gone", UID: "1"}}
	used := &corev1.Secret{ObjectMeta: kubetest.Meta(ns, "used")}
	secret := &corev1.Secret{ObjectMeta: kubetest.Meta(ns, "secret"), StringData: map[string]string{"password": "hunter2"}}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"hunter2"}}`}
	config, account := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "config")}, &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(ns, "account")}
	env.Create(t, pod, orphan, used, secret, config, account)
	scan := func(args string) outcomes {
		result := env.RunWithPrintedRBAC(t, New(), append(strings.Fields(args), "--min-grade", "unreferenced", "-n", ns, "-v", "-o", "json")...)
		require.Zero(t, result.Code, result.Stderr)
		assert.NotContains(t, result.Stdout+result.Stderr, "hunter2")
		return kubetest.Outcomes(result.Entries(t))
	}

	assert.Empty(t, scan("--delete"), "nothing is a day old")
	assert.Equal(t, outcomes{"orphan": cleanup.Planned, "secret": cleanup.Planned, "config": cleanup.Planned, "account": cleanup.Planned}, scan("--min-age 0"))
	assert.Equal(t, outcomes{"config": cleanup.Planned}, scan("--min-age 0 --check configmaps --delete --dry-run"))
	env.AssertKept(t, orphan, secret, config, account)
	assert.Equal(t, outcomes{"orphan": cleanup.Deleted}, scan("--min-age 0 --check owners --delete"))
	assert.Equal(t, outcomes{"secret": cleanup.Deleted, "account": cleanup.Deleted}, scan("--min-age 0 --check secrets,serviceaccounts,pvcs --delete"))
	env.AssertKept(t, pod, used, config)
}

func TestGradesAndClaimsWithAVolume(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	gone := []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "gone", UID: "1"}}
	claim := func(name, volume string) *corev1.PersistentVolumeClaim {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: kubetest.Meta(ns, name)}
		claim.OwnerReferences, claim.Spec.VolumeName, claim.Spec.AccessModes = gone, volume, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		return claim
	}
	board := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "board")}
	board.Labels = map[string]string{"example.com/dashboard": "1"}
	bound := claim("bound", "unseen")
	env.Create(t, claim("empty", ""), bound, board, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "plain")})
	scan := func(args ...string) map[string]string {
		result := env.RunWithPrintedRBAC(t, New(), append(args, "-n", ns, "--min-age", "0", "-o", "json")...)
		require.Zero(t, result.Code, result.Stderr)
		found := map[string]string{}
		for _, entry := range result.Entries(t) {
			found[entry.Name] = fmt.Sprint(entry.Outcome, " ", entry.Grade)
		}
		return found
	}

	assert.Equal(t, map[string]string{"empty": "planned proven", "bound": "kept proven", "plain": "kept unreferenced", "board": "kept doubtful"}, scan())
	assert.Equal(t, map[string]string{"empty": "planned proven", "bound": "planned proven", "plain": "kept unreferenced", "board": "kept doubtful"}, scan("--include-bound-claims"))
	assert.Equal(t, map[string]string{"plain": "kept unreferenced", "board": "kept doubtful"}, scan("--check", "configmaps", "--delete", "--strict"))
	assert.Equal(t, map[string]string{"plain": "deleted unreferenced", "board": "kept doubtful"}, scan("--min-grade", "unreferenced", "--check", "configmaps", "--delete", "--strict"))
	scan("--delete")
	env.AssertKept(t, board, bound)
}

func TestOnlyGradesThatCanMatchAreAMinimum(t *testing.T) {
	for grade, message := range map[string]string{"doubtful": "never deleted", "sure": "choose proven or unreferenced", "": "is empty"} {
		result := kubetest.Run(t, New(), nil, "-A", "--min-grade", grade)
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, message)
	}
}

func TestRequestsDoNotGrowWithNamespaces(t *testing.T) {
	env := shared.Env(t)
	requestsWith := func(from, to int) map[string]int {
		env.CreateMany(t, to-from, func(i int) client.Object {
			return &corev1.Namespace{ObjectMeta: kubetest.Meta("", fmt.Sprint("team-", from+i))}
		})
		env.CreateMany(t, to-from, func(i int) client.Object {
			return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(fmt.Sprint("team-", from+i), "unused")}
		})
		proxy := kubetest.NewProxy(t, env.Config, nil)
		result := kubetest.Run(t, New(), proxy.Config, "-A", "--exclude-namespace", "test-*", "--min-age", "0", "--min-grade", "unreferenced", "--guard-cascade=false")
		require.Zero(t, result.Code, result.Stderr)
		assert.Contains(t, result.Stdout, fmt.Sprintf("\n%d planned,", to))
		return proxy.Counts()
	}
	few, many := requestsWith(0, 2), requestsWith(2, 200)
	assert.Equal(t, few, many)
	// Each kind is listed once for candidates and once as evidence. Beside that, there
	// are four lists for the types of Secret, and one for the ConfigMaps' data.
	// CRDs are no candidates, but each of the two discoveries is compared with them.
	assert.Equal(t, 6, many["list secrets"])
	assert.Equal(t, 3, many["list configmaps"])
	assert.Equal(t, 3, many["list customresourcedefinitions"])
	delete(many, "list customresourcedefinitions")
	delete(many, "list secrets")
	delete(many, "list configmaps")
	for request, count := range many {
		assert.Regexp(t, "^list ", request)
		assert.LessOrEqual(t, count, 2, request)
	}
}

func TestAnAPIGroupThatIsDownLeavesEverythingUndecided(t *testing.T) {
	env := kubetest.Start(t, testcluster.Options{})
	broken := kubetest.Custom("apiregistration.k8s.io/v1", "APIService", "", "v1.vault.example.com")
	broken.Object["spec"] = map[string]any{
		"group": "vault.example.com", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
		"service": map[string]any{"namespace": "default", "name": "absent"},
	}
	secret := &corev1.Secret{ObjectMeta: kubetest.Meta("default", "unused")}
	env.Create(t, broken, secret)
	kubetest.Eventually(t, "the API group is down", func() bool {
		_, _, err := discovery.NewDiscoveryClientForConfigOrDie(env.Config).ServerGroupsAndResources()
		return discovery.IsGroupDiscoveryFailedError(err)
	})

	result := kubetest.Run(t, New(), env.Config, "-n", "default", "--check", "secrets", "--min-age", "0", "--delete")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "vault.example.com")
	env.AssertKept(t, secret)
}

func TestAnUnknownCheckIsBadUsage(t *testing.T) {
	result := kubetest.Run(t, New(), nil, "-A", "--check", "nodes")
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "choose from owners, configmaps")
}

func TestMoreKindsMustBeAskedFor(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Apply(t, ns, `
{apiVersion: v1, kind: Service, metadata: {name: unbacked}, spec: {ports: [{port: 80}], selector: {app: nothing}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unused}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: a, accessModes: [ReadWriteOnce], resources: {requests: {storage: 3Gi}}}}`)
	scan := func(args ...string) kubetest.Result {
		return kubetest.Run(t, New(), env.Config, append(args, "-n"+ns, "--min-age", "0", "--min-grade", "unreferenced")...)
	}
	assert.Contains(t, scan().Stdout, "Would free: ConfigMap 1\n")
	assert.Regexp(t, `(?s)kept +unreferenced +PersistentVolumeClaim .* data .*--include-bound-claims .* 3Gi of storage`, scan("--check", "pvc", "--delete").Stdout)
	assert.Contains(t, scan("--check", "cm,svc").Stdout, "Would free: ConfigMap 1, Service 1\n")
	assert.Contains(t, scan("--check", "all", "--include-bound-claims").Stdout, "Would free: ConfigMap 1, PersistentVolumeClaim 1, Service 1; 3Gi of storage in claims\n")
	assert.Contains(t, scan("--check", "servics").Stderr, `did you mean "service`)
	assert.Contains(t, scan("--check", "pv").Stderr, "needs -A")
}

func TestLikelyLitterComesFirstAndAProductsOwnIsFolded(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	const claim = "spec: {volumeName: a, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	env.Apply(t, ns, strings.Join([]string{
		"{apiVersion: v1, kind: Pod, metadata: {name: mesh}, spec: {containers: [{name: a, image: a}]}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: default}]}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [''], resources: ['*'], verbs: [get]}]}",
		"{apiVersion: v1, kind: Secret, type: example.com/root, metadata: {name: a-root-key}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: login}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: promo-2024-tls}}",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads}, " + claim,
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: wal-gone-0}, " + claim,
	}, "\n---\n"))
	scan := func(args ...string) kubetest.Result {
		return kubetest.Run(t, New(), env.Config, append(args, "-n", ns, "--min-age", "0", "--check", "secrets,pvc")...)
	}
	var ranked []string
	for _, entry := range scan("-o", "json").Entries(t) {
		ranked = append(ranked, fmt.Sprint(entry.Name, " ", entry.Grade, " ", entry.Rank))
	}
	assert.Equal(t, []string{
		"wal-gone-0 doubtful likely", "promo-2024-tls doubtful likely", "uploads doubtful possible", "login doubtful possible", "a-root-key doubtful unlikely",
	}, ranked)
	table := scan().Stdout
	assert.Regexp(t, `(?s)wal-gone-0.*promo-2024-tls.*uploads.* 1 +\(a running product's own\)`, table)
	assert.NotRegexp(t, "login|a-root-key", table)
	assert.Regexp(t, "(?s)promo-2024-tls.*login.*a-root-key", scan("--show-doubtful").Stdout)
}
