package main

import (
	"context"
	"io"
	"net/http"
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
}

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
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "cattle-system", Finalizers: []string{"controller.cattle.io/namespace-auth"}}}
	pod := testcluster.Pod("cattle-system", "cattle-cluster-agent-1", corev1.PodRunning, 0)
	pod.Labels = map[string]string{"app": "cattle-cluster-agent"}
	agent := &appsv1.Deployment{ObjectMeta: kubetest.Meta("cattle-system", "cattle-cluster-agent"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: corev1.PodSpec{Containers: pod.Spec.Containers}},
	}}
	d.Create(t, d.project, home, agent)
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
	d.Create(t, d.others...)
	d.Create(t, d.ranchers...)
	d.ranchers = append(d.ranchers, agent, home)
	kubetest.Eventually(t, "the webhook refuses", func() bool { return d.Client.Delete(t.Context(), d.others[0], client.DryRunAll) != nil })
	return d
}

func (d downstream) assertTornDown(t *testing.T) {
	d.AssertGone(t, d.ranchers...)
	d.AssertKept(t, append(d.others, d.project)...)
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
	user := d.UserWith(t, kubetest.PrintedRBAC(t, program(), "run"))

	server := &corev1.Service{ObjectMeta: kubetest.Meta("cattle-system", "rancher"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}}}
	d.Create(t, server)
	refusal := kubetest.Run(t, program(), user, "run")
	assert.Equal(t, 2, refusal.Code)
	assert.Contains(t, refusal.Stderr, "a Rancher server lives in this cluster")
	require.NoError(t, d.Client.Delete(t.Context(), server))
	assert.Equal(t, 0, kubetest.Run(t, program(), user, "run", "--dry-run").Code)
	d.AssertKept(t, d.ranchers...)

	result := kubetest.Run(t, program(), user, "run")
	assert.Equal(t, 0, result.Code, result.Stderr)
	d.assertTornDown(t)

	again := kubetest.Run(t, program(), user, "run", "-o", "json")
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
		code = program().Run(ctx, args, cli.Streams{Out: io.Discard, Err: io.Discard})
		cancel()
	}
	assert.Greater(t, attempts, len(recipes.RancherTeardown().Steps))
	d.assertTornDown(t)
}
