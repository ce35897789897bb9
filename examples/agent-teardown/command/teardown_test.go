package command

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// downstream is a cluster with an agent in it.
type downstream struct {
	*kubetest.Env
	ranchers, others []client.Object
	project          *corev1.Namespace
	agentPod         *corev1.Pod
	// held are users' objects that have one of Rancher's finalizers, and one of k3s's.
	held []client.Object
}

const legacyFinalizer, k3sFinalizer = "wrangler.cattle.io/legacy-k3sBasedUpgrader-deprecation", "wrangler.cattle.io/node"

func newDownstream(t *testing.T) downstream {
	d := downstream{Env: kubetest.Start(t, testcluster.Options{Controllers: []string{"garbagecollector", "namespace"}})}
	labelled := func(namespace, name, key, value string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{key: value}}
	}
	norman := func(namespace, name string) metav1.ObjectMeta {
		return labelled(namespace, name, "cattle.io/creator", "norman")
	}
	view := rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}

	d.project = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "cattle-ranch", Finalizers: []string{"controller.cattle.io/namespace-auth", "example.com/other"},
		Labels:      map[string]string{"field.cattle.io/projectId": "p-1", "team": "a"},
		Annotations: map[string]string{"cattle.io/status": "{}", "field.cattle.io/projectId": "c:p-1", "note": "ours"},
	}}
	agents := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "cattle-system", Finalizers: []string{"controller.cattle.io/namespace-auth"}}}
	pod := testcluster.Pod("cattle-system", "cattle-cluster-agent-1", corev1.PodRunning, 0)
	pod.Labels = map[string]string{"app": "cattle-cluster-agent"}
	agent := &appsv1.Deployment{ObjectMeta: kubetest.Meta("cattle-system", "cattle-cluster-agent"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: corev1.PodSpec{Containers: pod.Spec.Containers}},
	}}
	agent.Finalizers = []string{legacyFinalizer}
	d.Create(t, d.project, agents, agent)
	d.agentPod = pod
	d.Own(t, agent, pod)
	d.Patch(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", "kube-system")}, `{"metadata":{"annotations":{"cattle.io/status":"{}"}}}`)

	d.others = []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", "cattle-lookalike")}, &rbacv1.Role{ObjectMeta: labelled(d.project.Name, "other", "cattle.io/creator", "someone")},
		&corev1.Secret{ObjectMeta: kubetest.Meta(d.project.Name, "cattle-private-registry")},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: kubetest.Meta("", "other.cattle.io")},
		&appsv1.Deployment{ObjectMeta: kubetest.Meta(d.project.Name, agent.Name), Spec: agent.Spec},
		&corev1.Pod{ObjectMeta: labelled(d.project.Name, "namesake", "app", agent.Name), Spec: pod.Spec},
		&corev1.Service{ObjectMeta: kubetest.Meta(d.project.Name, "rancher"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}},
	}
	d.ranchers = []client.Object{
		pod, &corev1.Namespace{ObjectMeta: kubetest.Meta("", "cattle-fleet-system")},
		&rbacv1.ClusterRoleBinding{ObjectMeta: kubetest.Meta("", "rancher-webhook"), RoleRef: view},
		&rbacv1.ClusterRoleBinding{ObjectMeta: norman("", "crb-1"), RoleRef: view}, &rbacv1.ClusterRole{ObjectMeta: norman("", "project-owner")},
		&rbacv1.RoleBinding{ObjectMeta: norman("kube-system", "rb-1"), RoleRef: view}, &rbacv1.Role{ObjectMeta: norman(d.project.Name, "role-1")},
		&corev1.Secret{ObjectMeta: labelled(d.project.Name, "pull", "management.cattle.io/rancher-managed-pull-secret", "true")},
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: kubetest.Meta("", "rancher.cattle.io")},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: kubetest.Meta("", "rancher.cattle.io"), Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "rancher.cattle.io.all", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), FailurePolicy: new(admissionv1.Fail),
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "cattle-system", Name: "rancher-webhook"}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Update, admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{"", rbacv1.GroupName}, APIVersions: []string{"*"}, Resources: []string{"namespaces", "secrets", "roles", "clusterroles"}},
			}},
		}}},
	}
	finalized := func(meta metav1.ObjectMeta, finalizers ...string) metav1.ObjectMeta {
		meta.Finalizers = finalizers
		return meta
	}
	users := func(namespace, finalizer string) metav1.ObjectMeta {
		return finalized(kubetest.Meta(namespace, "held"), finalizer, k3sFinalizer)
	}
	const auth = "wrangler.cattle.io/auth-prov-v2-"
	// The teardown holds none of these rights, and must still be able to patch the roles.
	rules := []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
	d.held = []client.Object{
		&appsv1.Deployment{ObjectMeta: users("kube-system", legacyFinalizer), Spec: agent.Spec},
		&rbacv1.Role{ObjectMeta: users(d.project.Name, auth+"role"), Rules: rules}, &rbacv1.ClusterRole{ObjectMeta: users("", auth+"crole"), Rules: rules},
		&rbacv1.RoleBinding{ObjectMeta: users(d.project.Name, auth+"rb"), RoleRef: view}, &rbacv1.ClusterRoleBinding{ObjectMeta: users("", auth+"crb"), RoleRef: view},
	}
	d.others = append(append(d.others, d.held...), &corev1.Namespace{ObjectMeta: labelled("", "cattle-prometheus-p-2", "field.cattle.io/projectId", "p-1")})
	d.ranchers = append(d.ranchers,
		&corev1.Namespace{ObjectMeta: kubetest.Meta("", "cattle-ui-plugin-system")},
		&corev1.Namespace{ObjectMeta: finalized(labelled("", "cattle-prometheus-p-1", "field.cattle.io/projectId", "p-1"), agents.Finalizers...)},
		&appsv1.Deployment{ObjectMeta: finalized(kubetest.Meta("cattle-prometheus-p-1", "grafana"), legacyFinalizer), Spec: agent.Spec},
		&rbacv1.ClusterRole{ObjectMeta: finalized(norman("", "project-member"), auth+"crole")})
	for _, name := range []string{fleetRole, fleetChartRole} {
		role, binding := fleetRBAC(name, fleetNamespace)
		d.ranchers = append(d.ranchers, role, binding)
	}
	impersonator := labelled("", "cattle-impersonation-u-1", "authz.cluster.cattle.io/impersonator", "true")
	d.ranchers = append(d.ranchers, &rbacv1.ClusterRole{ObjectMeta: impersonator}, &rbacv1.ClusterRoleBinding{ObjectMeta: impersonator, RoleRef: view})
	d.others = append(d.others, &rbacv1.ClusterRoleBinding{ObjectMeta: kubetest.Meta("", "cattle-impersonation-ours"), RoleRef: view})
	d.Create(t, d.others...)
	d.Create(t, d.ranchers...)
	d.ranchers = append(d.ranchers, agent, agents)
	kubetest.Eventually(t, "the webhook refuses", func() bool { return d.Client.Delete(t.Context(), d.others[0], client.DryRunAll) != nil })
	return d
}

func (d downstream) assertTornDown(t *testing.T) {
	d.AssertGone(t, d.ranchers...)
	d.AssertKept(t, append(d.others, d.project)...)
	for _, object := range d.held {
		assert.Equal(t, []string{k3sFinalizer}, d.Live(t, object).Finalizers, "%T", object)
	}
	project := d.Live(t, d.project)
	assert.Equal(t, []string{"example.com/other"}, project.Finalizers)
	assert.Equal(t, map[string]string{"team": "a", corev1.LabelMetadataName: project.Name}, project.Labels)
	assert.Equal(t, map[string]string{"note": "ours"}, project.Annotations)

	var system corev1.Namespace
	require.NoError(t, d.Client.Get(t.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	assert.Empty(t, system.Annotations)
}

func TestTeardownPastAWebhookThatFailsClosed(t *testing.T) {
	t.Parallel()
	d := newDownstream(t)
	user := d.UserWith(t, kubetest.PrintedRBAC(t, New(), "run"))

	assert.Equal(t, 0, kubetest.Run(t, New(), user, "run", "--dry-run").Code)
	d.AssertKept(t, d.ranchers...)

	result := kubetest.Run(t, New(), user, "run")
	assert.Equal(t, 0, result.Code, result.Stderr)
	d.assertTornDown(t)

	again := kubetest.Run(t, New(), user, "run", "-o", "json")
	assert.Equal(t, 0, again.Code, again.Stderr)
	assert.Empty(t, again.Entries(t))
}

func TestTeardownKilledAfterEveryWriteStillFinishes(t *testing.T) {
	t.Parallel()
	d := newDownstream(t)
	var kill atomic.Value
	proxy := kubetest.NewProxy(t, d.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		if request.Verb == "delete" || request.Verb == "patch" {
			kill.Load().(context.CancelFunc)()
		}
	})
	args := []string{"run", "--workers=1", "--kubeconfig", kubetest.Kubeconfig(t, proxy.Config)}

	attempts := 0
	for code := 1; code != 0; attempts++ {
		require.Less(t, attempts, 50)
		ctx, cancel := context.WithCancel(t.Context())
		kill.Store(cancel)
		code = New().Run(ctx, args, cli.Streams{Out: io.Discard, Err: io.Discard})
		cancel()
	}
	assert.Greater(t, attempts, len(recipes.RancherTeardown().Steps))
	d.assertTornDown(t)
}

func deployment(namespace, name, image string, env ...corev1.EnvVar) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: kubetest.Meta(namespace, name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image, Env: env}}}},
	}}
}

func TestAnySignOfAServerRefuses(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{})
	const system = "cattle-system"
	service := func(name string) client.Object {
		return &corev1.Service{ObjectMeta: kubetest.Meta(system, name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	}
	chart := func(object client.Object, key, value string) client.Object {
		object.SetLabels(map[string]string{key: value})
		return object
	}
	env.Create(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", system)},
		deployment(system, "cattle-cluster-agent", "rancher/rancher-agent:v2.10.1"), deployment(system, "shell", "rancher:5000/shell"),
		chart(deployment(system, "rancher-webhook", "rancher/rancher-webhook:v0.6.2"), "chart", "rancher-webhook-105.0.2"))
	proxy := kubetest.NewProxy(t, env.UserWith(t, kubetest.PrintedRBAC(t, New(), "run")), nil)
	require.Zero(t, kubetest.Run(t, New(), proxy.Config, "run", "--dry-run").Code, "what a downstream cluster has is no sign")

	for want, sign := range map[string]client.Object{
		"Service cattle-system/rancher exists": service("rancher"),
		"label chart=rancher-2.10.1":           chart(service("prod-rancher"), "chart", "rancher-2.10.1"),
		"label helm.sh/chart=rancher-2.12.0":   chart(deployment(system, "prod-rancher", "corp.example/server"), "helm.sh/chart", "rancher-2.12.0"),
		"image rancher/rancher:":               deployment(system, "prod-rancher", "rancher/rancher"),
		"image corp.example:5000/":             deployment("default", "elsewhere", "corp.example:5000/hub/rancher/rancher:v2.10.1@sha256:"+strings.Repeat("a", 64)),
		"variable CATTLE_PEER_SERVICE":         deployment(system, "renamed", "corp.example/server", corev1.EnvVar{Name: "CATTLE_PEER_SERVICE"}),
	} {
		env.Create(t, sign)
		refusal := kubetest.Run(t, New(), proxy.Config, "run")
		assert.Equal(t, 2, refusal.Code, want)
		assert.Regexp(t, want+".* a Rancher server lives in this cluster", refusal.Stderr)
		require.NoError(t, env.Client.Delete(t.Context(), sign))
	}
	for _, write := range proxy.Writes() {
		assert.Equal(t, "selfsubjectaccessreviews", write.Resource)
	}
}

func TestAPodOnADeadNodeHoldsUpOnlyItsNamespace(t *testing.T) {
	t.Parallel()
	d := newDownstream(t)
	node := &corev1.Node{ObjectMeta: kubetest.Meta("", "dead"), Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}}
	stuck := testcluster.Pod("cattle-system", "cattle-cluster-agent-2", corev1.PodRunning, 0)
	stuck.Labels, stuck.OwnerReferences, stuck.Spec.NodeName = d.agentPod.Labels, d.agentPod.OwnerReferences, node.Name
	d.Create(t, node, stuck)

	result := d.RunWithPrintedRBAC(t, New(), "run")

	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout, "is held up by Pod cattle-cluster-agent-2 on Node dead")
	assert.Contains(t, result.Stderr, "Namespace cattle-system")
	d.AssertGone(t, d.ranchers[:len(d.ranchers)-1]...)
	assert.NotNil(t, d.Live(t, stuck), "only its Node can tell that it has stopped")

	require.NoError(t, d.Client.Delete(t.Context(), stuck, client.GracePeriodSeconds(0)))
	assert.Zero(t, d.RunWithPrintedRBAC(t, New(), "run").Code)
	d.assertTornDown(t)
}

func TestAKeepMarkOnAUsersObjectStopsNothingElse(t *testing.T) {
	t.Parallel()
	d := newDownstream(t)
	marked, logging := deployment("default", "marked", "web"), &corev1.Namespace{ObjectMeta: kubetest.Meta("", "cattle-logging")}
	marked.Finalizers, marked.Annotations = []string{legacyFinalizer}, map[string]string{cleanup.KeepMark: "true"}
	logging.Annotations = marked.Annotations
	d.Create(t, marked, logging)

	result := kubetest.Run(t, New(), d.Config, "run", "-o", "json")

	assert.Zero(t, result.Code, result.Stderr)
	outcomes := kubetest.Outcomes(result.Entries(t))
	assert.Equal(t, []cleanup.Outcome{cleanup.Protected, cleanup.Protected}, []cleanup.Outcome{outcomes[marked.Name], outcomes[logging.Name]})
	assert.Equal(t, marked.Finalizers, d.Live(t, marked).Finalizers)
	d.assertTornDown(t)
}

// fleetRBAC is an all-powerful role and its binding, as Fleet makes them: with no label.
func fleetRBAC(role, agentNamespace string) (*rbacv1.ClusterRole, *rbacv1.ClusterRoleBinding) {
	return &rbacv1.ClusterRole{ObjectMeta: kubetest.Meta("", role), Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: kubetest.Meta("", role+"-binding"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: agentNamespace, Name: "fleet-agent"}},
		}
}

const fleetNamespace, fleetRole, fleetChartRole = "cattle-fleet-system", "cattle-fleet-system-fleet-agent-role", "fleet-agent-system-fleet-agent-role"

func TestFleetsRightsGoOnlyWithItsAgent(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"namespace"}})
	namespace, account := &corev1.Namespace{ObjectMeta: kubetest.Meta("", fleetNamespace)}, &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(fleetNamespace, "fleet-agent")}
	role, binding := fleetRBAC(fleetRole, fleetNamespace)
	otherRole, otherAgent := fleetRBAC(fleetChartRole, "another-fleet")
	borrower := &rbacv1.RoleBinding{ObjectMeta: kubetest.Meta("default", "borrower"), RoleRef: binding.RoleRef}
	env.Create(t, namespace, account, role, binding, otherRole, otherAgent)
	run := func(args ...string) map[string]cleanup.Outcome {
		result := kubetest.Run(t, New(), env.Config, append([]string{"run", "-o", "json"}, args...)...)
		require.Zero(t, result.Code, result.Stderr)
		return kubetest.Outcomes(result.Entries(t))
	}

	assert.Equal(t, map[string]cleanup.Outcome{fleetNamespace: cleanup.Planned, role.Name: cleanup.Planned, binding.Name: cleanup.Planned}, run("--dry-run"))
	run("--exclude-namespace", fleetNamespace)
	for _, marked := range []client.Object{namespace, account} {
		env.Patch(t, marked, `{"metadata":{"labels":{"kubesweep.io/keep":"true"}}}`)
		assert.Equal(t, cleanup.Protected, run()[binding.Name])
		env.Patch(t, marked, `{"metadata":{"labels":{"kubesweep.io/keep":null}}}`)
	}
	env.AssertKept(t, namespace, role, binding)

	env.Create(t, borrower)
	run()
	env.AssertGone(t, namespace, binding)
	env.AssertKept(t, role, borrower)

	require.NoError(t, env.Client.Delete(t.Context(), borrower))
	run()
	env.AssertGone(t, role)
	env.AssertKept(t, otherRole, otherAgent)
}
