package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// causes runs the command, and returns its exit code and what each cause holds.
func causes(t *testing.T, env *kubetest.Env, flags ...string) (code int, held map[string][]string) {
	result := kubesweep(t, env.Config, append([]string{"stuck --min-age 0 -o json"}, flags...)...)
	var report struct{ Causes []cleanup.StuckCause }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	held = map[string][]string{}
	for _, cause := range report.Causes {
		assert.NotEmpty(t, cause.Leak)
		for _, object := range cause.Holds {
			held[string(cause.Type)+" "+cause.Name] = append(held[string(cause.Type)+" "+cause.Name], object.Name)
		}
	}
	return result.Code, held
}

func awaitCauses(t *testing.T, env *kubetest.Env, want map[string][]string, flags ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		code, held := causes(t, env, flags...)
		assert.Equal(collect, 1, code)
		assert.Equal(collect, want, held)
	}, kubetest.Patience, 200*time.Millisecond)
}

func remove(t *testing.T, env *kubetest.Env, objects ...client.Object) {
	for _, object := range objects {
		require.NoError(t, env.Client.Delete(t.Context(), object))
	}
}

func newNamespace(t *testing.T, env *kubetest.Env) *corev1.Namespace {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	env.Create(t, namespace)
	return namespace
}

func TestOnlyANamedFinalizerIsRemoved(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	namespace := newNamespace(t, env)
	ns := namespace.Name
	objects := env.Apply(t, ns, `
{apiVersion: example.com/v1, kind: Widget, metadata: {name: twice, finalizers: [example.com/a, example.com/b]}}`)
	live := env.Apply(t, env.Namespace(t), `{apiVersion: example.com/v1, kind: Widget, metadata: {name: live, finalizers: [example.com/a]}}`)
	remove(t, env, namespace)
	awaitCauses(t, env, map[string][]string{"finalizer example.com/a": {ns, "twice"}, "finalizer example.com/b": {ns, "twice"}}, "-n", ns)

	assert.Equal(t, "Nothing is stuck.\n", kubesweep(t, env.Config, "stuck --fix --finalizer example.com/a -n", ns).Stdout, "not for long enough")
	text := kubesweep(t, env.Config, "stuck --min-age 0 -n", ns).Stdout
	assert.Contains(t, text, "through Widget "+ns+"/twice")
	assert.Contains(t, text, "--finalizer 'example.com/a' -n "+ns)
	assert.Contains(t, kubesweep(t, env.Config, "stuck --min-age 0 --exclude-namespace prod-* -n", ns).Stdout, "--exclude-namespace 'prod-*'")
	assert.Contains(t, kubesweep(t, env.Config, "stuck -n shpo").Stderr, `namespace "shpo" does not exist`)
	causes(t, env, "--fix -n", ns)
	causes(t, env, "--finalizer example.com/a -n", ns)
	assert.Len(t, env.Live(t, objects["twice"]).Finalizers, 2)

	code, held := causes(t, env, "--fix --finalizer example.com/a -n", ns)
	assert.Equal(t, 1, code)
	assert.Equal(t, map[string][]string{"finalizer example.com/b": {ns, "twice"}}, held)
	code, _ = causes(t, env, "--fix --finalizer example.com/b -n", ns)
	assert.Zero(t, code)
	env.AssertGone(t, namespace)
	assert.Len(t, env.Live(t, live["live"]).Finalizers, 1)
}

func TestCausesThatNeedAPersonAreNeverFixed(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	claim := "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"
	pod := "---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, terminationGracePeriodSeconds: 3600, containers: [{name: a, image: a}], volumes: [{name: a, persistentVolumeClaim: {claimName: %s}}]}}\n"
	node := "---\n{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: '%s'}]}}\n"
	objects := env.Apply(t, ns, fmt.Sprintf(node, "lost", "Unknown")+fmt.Sprintf(node, "well", "True")+fmt.Sprintf(claim, "used")+fmt.Sprintf(claim, "stranded")+
		fmt.Sprintf(pod, "user", "well", "used")+fmt.Sprintf(pod, "unreachable", "lost", "stranded")+fmt.Sprintf(pod, "stopping", "well", "none")+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}")
	child := kubetest.Custom("example.com/v1", "Widget", ns, "child")
	child.SetFinalizers([]string{"example.com/child"})
	env.Own(t, objects["owner"], child)
	env.Create(t, child)
	remove(t, env, objects["used"], objects["stranded"], objects["unreachable"], objects["stopping"])
	require.NoError(t, env.Client.Delete(t.Context(), objects["owner"], client.PropagationPolicy(metav1.DeletePropagationForeground)))

	want := map[string][]string{"in-use Pod " + ns + "/user": {"used"}, "node lost": {"stranded", "unreachable"}, "finalizer example.com/child": {"owner", "child"}}
	awaitCauses(t, env, want, "-n", ns)
	_, held := causes(t, env, "--fix --finalizer kubernetes.io/pvc-protection,foregroundDeletion -n", ns)
	assert.Equal(t, want, held)

	_, err := cleanup.Pipeline{
		Scope: cleanup.In(ns), Selector: cleanup.Query{Resource: cleanup.PersistentVolumeClaims}, Predicate: cleanup.Name("stranded"),
		Deleter: cleanup.Delete{Cascade: cleanup.Background}, Wait: 8 * time.Second,
	}.Run(t.Context(), kubetest.Connect(t, env.Config))
	assert.ErrorContains(t, err, "the cause: Node lost is not ready", "a wait gives the same diagnosis")
}

const service = "---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default}, spec: {ports: [{port: 443}]}}\n"

func TestAWebhookIsTakenOutOnlyOnceItsServiceIsGone(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	namespace := newNamespace(t, env)
	ns := namespace.Name
	hook := func(name, resource string) string {
		return fmt.Sprintf(`{name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 1, clientConfig: {service: {namespace: default, name: %[1]s}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [%[2]s]}]}`, name, resource)
	}
	configuration := "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [%s]}\n"
	objects := env.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: guarded}}\n"+fmt.Sprintf(service, "guard")+fmt.Sprintf(service, "other")+
		fmt.Sprintf(configuration, "mixed", hook("guard", "configmaps")+", "+hook("other", "limitranges"))+fmt.Sprintf(configuration, "harmless", hook("gone", "limitranges")))
	kubetest.Eventually(t, "the webhook refuses", func() bool { return env.Client.Delete(t.Context(), objects["guarded"], client.DryRunAll) != nil })
	remove(t, env, namespace)

	code, held := causes(t, env, "--fix -n", ns)
	assert.Equal(t, 1, code)
	assert.Equal(t, map[string][]string{"webhook guard.example.com": {ns}}, held, "its Service only has no endpoints")

	remove(t, env, objects["guard"])
	var lookUps atomic.Int32
	upgrading := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "services" && request.Query.Get("fieldSelector") == "metadata.name=guard" && lookUps.Add(1) == 3 { // after both diagnoses
			objects["guard"] = env.Apply(t, ns, fmt.Sprintf(service, "guard"))["guard"]
		}
		forward.ServeHTTP(w, r)
	})
	kubesweep(t, upgrading.Config, "stuck --min-age 0 --timeout 8s --fix -n", ns)
	require.Equal(t, objects["mixed"].GetResourceVersion(), env.Live(t, objects["mixed"]).ResourceVersion, "its Service came back")

	remove(t, env, objects["guard"])
	code, _ = causes(t, env, "--fix -n", ns)
	assert.Zero(t, code)
	env.AssertGone(t, namespace)
	env.AssertKept(t, objects["harmless"])
	left := &admissionv1.ValidatingWebhookConfiguration{}
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "mixed"}, left))
	require.Len(t, left.Webhooks, 1)
	assert.Equal(t, "other.example.com", left.Webhooks[0].Name)
}

func TestDeadBackendsHoldEveryNamespace(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"namespace"}})
	namespace := newNamespace(t, env)
	objects := env.Apply(t, "", fmt.Sprintf(service, "api")+`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com},
  spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: api}}}`)
	kubetest.Eventually(t, "the group is down", func() bool { return strings.Contains(kubesweep(t, env.Config, "stuck").Stderr, "down.example.com") })
	remove(t, env, namespace)
	awaitCauses(t, env, map[string][]string{"apiservice v1.down.example.com": {namespace.Name}}, "--fix")
	env.AssertKept(t, objects["v1.down.example.com"])

	remove(t, env, objects["api"])
	code, _ := causes(t, env, "--fix --backup", t.TempDir())
	assert.Zero(t, code)
	env.AssertGone(t, objects["v1.down.example.com"], namespace)

	crd := testcluster.CRD("example.com/v1", "Gadget")
	env.Install(t, crd)
	namespace = newNamespace(t, env)
	env.Create(t, kubetest.Custom("example.com/v1", "Gadget", namespace.Name, "old"))
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(crd), crd))
	crd.Spec.Versions = append(crd.Spec.Versions, crd.Spec.Versions[0])
	crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Name = false, "v2"
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"}, ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "default", Name: "gone"}},
	}}
	require.NoError(t, env.Client.Update(t.Context(), crd))
	kubetest.Eventually(t, "conversion fails", func() bool {
		err := env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "old"}, kubetest.Custom("example.com/v2", "Gadget", "", ""))
		return err != nil && strings.Contains(err.Error(), "conversion webhook")
	})
	remove(t, env, namespace)
	awaitCauses(t, env, map[string][]string{"conversion-webhook gadgets.example.com": {namespace.Name}}, "--fix")
}

func TestRemovingALastFinalizerSavesAndGuardsTheDependants(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	owner := env.Apply(t, ns, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: owner, finalizers: [example.com/a]}}`)["owner"]
	dependant := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, "dependant")}
	dependant.Labels = map[string]string{cleanup.KeepMark: "true"}
	env.Own(t, owner, dependant)
	env.Create(t, dependant)
	remove(t, env, owner)

	code, _ := causes(t, env, "--fix --finalizer example.com/a --timeout 5s -n", ns)
	assert.Equal(t, 1, code)
	code, _ = causes(t, env, "--fix --finalizer example.com/a --guard-cascade=false --backup", folder, "-n", ns)
	assert.Zero(t, code)
	env.AwaitGone(t, dependant)
	assert.Equal(t, outcomes{"owner": "restored", "dependant": "restored"}, kubetest.Outcomes(kubesweep(t, env.Config, "restore -o json", folder).Entries(t)))
}

func TestANamespaceThatWaitsForAGracePeriodIsNotStuck(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	namespace := newNamespace(t, env)
	pod := env.Apply(t, namespace.Name, `{apiVersion: v1, kind: Node, metadata: {name: calm}, status: {conditions: [{type: Ready, status: 'True'}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: slow}, spec: {nodeName: calm, terminationGracePeriodSeconds: 3600, containers: [{name: a, image: a}]}}`)["slow"]
	remove(t, env, pod, namespace)
	code, held := causes(t, env, "-n", namespace.Name)
	assert.Zero(t, code, held)
}
