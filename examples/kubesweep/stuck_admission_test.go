package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// deadWebhook is a configuration whose Service is gone. With a label's value it covers only what has that label.
func deadWebhook(name, operation, resource, label string) string {
	selector := "{}"
	if label != "" {
		selector = "{matchLabels: {test: " + label + "}}"
	}
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 1, clientConfig: {service: {namespace: default, name: gone}},
  objectSelector: %[4]s, rules: [{operations: [%[2]q], apiGroups: ["*"], apiVersions: ["*"], resources: [%[3]q]}]}]}`, name, operation, resource, selector)
}

// awaitRefusal waits until admission refuses a rehearsed patch with a message.
func awaitRefusal(t *testing.T, env *kubetest.Env, object client.Object, subresource, message string) {
	kubetest.Eventually(t, "the server says "+message, func() bool {
		copied, _ := object.DeepCopyObject().(client.Object)
		err := env.Client.SubResource(subresource).Patch(t.Context(), copied, client.RawPatch(types.MergePatchType, []byte(touch)), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), message)
	})
}

const touch = `{"metadata":{"annotations":{"touched":"yes"}}}`

func TestADeadWebhookOnEverythingCanBeRemoved(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"namespace"}})
	breakCluster := func(name string) client.Object {
		hook := env.Apply(t, "", deadWebhook(name, "*", "*", ""))[name]
		kubetest.Eventually(t, "the webhook refuses a review", func() bool {
			return env.Client.Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"},
			}}) != nil
		})
		return hook
	}

	hook := breakCluster("product")
	result := kubesweep(t, env.Config, "uninstall -n default -f", kubetest.File(t, deadWebhook("product", "*", "*", "")))
	assert.Zero(t, result.Code, result.Stderr)
	assert.Regexp(t, "warning: .*permissions were not checked.*product.example.com", result.Stderr)
	require.Nil(t, env.Live(t, hook))

	// The webhook holds the empty Namespace only by refusing the remedy for the APIService.
	kubetest.Eventually(t, "the cluster takes writes", func() bool {
		return env.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: kubetest.Meta("", "probe")}, client.DryRunAll) == nil
	})
	namespace := newNamespace(t, env)
	api := env.Apply(t, "", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com},
  spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}`)["v1.down.example.com"]
	kubetest.Eventually(t, "the group is down", func() bool { return strings.Contains(kubesweep(t, env.Config, "stuck").Stderr, "down.example.com") })
	remove(t, env, namespace)
	hook = breakCluster("everything")
	awaitCauses(t, env, map[string][]string{"apiservice v1.down.example.com": {namespace.Name}, "webhook everything.example.com": {namespace.Name}})

	result = kubesweep(t, env.Config, "stuck --min-age 0 --fix")
	assert.Zero(t, result.Code, result.Stderr)
	env.AssertGone(t, hook, api, namespace)
}

func TestADeniedReviewRefusesBesideAnUnansweredOne(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	first := make(chan struct{}, 1)
	first <- struct{}{}
	permissions := kubetest.PrintedRBAC(t, program(), "stuck", "--fix")
	for i := range permissions.Cluster {
		permissions.Cluster[i].Verbs = []string{"list"}
	}
	proxy := kubetest.NewProxy(t, env.UserWith(t, permissions), func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "selfsubjectaccessreviews" {
			select {
			case <-first:
				kubetest.WriteStatus(w, apierrors.NewBadRequest("no answer"))
				return
			default:
			}
		}
		forward.ServeHTTP(w, r)
	})
	result := kubesweep(t, proxy.Config, "stuck --fix -n", env.Namespace(t))
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "not allowed to")
}

func TestAWebhookOnASubresourceHolds(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	for name, resource := range map[string]string{"all-parts": "*/*", "finalize": "namespaces/finalize", "namespace-parts": "namespaces/*"} {
		namespace := &corev1.Namespace{ObjectMeta: kubetest.Meta("", name)}
		namespace.Labels = map[string]string{"test": name}
		env.Create(t, namespace)
		hooks := env.Apply(t, "", deadWebhook("harmless-"+name, "UPDATE", "*", name)+"\n---\n"+deadWebhook(name, "UPDATE", resource, name))
		kubetest.Eventually(t, "the webhook refuses", func() bool {
			err := env.Client.SubResource("finalize").Update(t.Context(), namespace.DeepCopy(), client.DryRunAll)
			return err != nil && strings.Contains(err.Error(), "failed calling webhook")
		})
		remove(t, env, namespace)
		_, held := causes(t, env, "-n", name)
		require.Equal(t, map[string][]string{"webhook " + name + ".example.com": {name}}, held)

		code, _ := causes(t, env, "--fix -n", name)
		assert.Zero(t, code)
		env.AssertGone(t, namespace, hooks[name])
		env.AssertKept(t, hooks["harmless-"+name])
	}
}

func TestAWebhookOnAStatusIsBlamedOnlyWhereItHolds(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{Controllers: []string{"namespace"}})
	crd, empty, full := testcluster.CRD("example.com/v1", "Gadget"), newNamespace(t, env), newNamespace(t, env)
	env.Install(t, crd)
	env.Apply(t, full.Name, `{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/a]}}`)
	pod := env.Apply(t, "default", `{apiVersion: v1, kind: Node, metadata: {name: well}, status: {conditions: [{type: Ready, status: 'True'}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stopped}, spec: {nodeName: well, terminationGracePeriodSeconds: 1, containers: [{name: a, image: a}]}}`)["stopped"]
	for name, object := range map[string]client.Object{"namespaces": empty, "pods": pod, "customresourcedefinitions": crd} {
		env.Apply(t, "", deadWebhook(name, "UPDATE", name+"/status", ""))
		awaitRefusal(t, env, object, "status", name+".example.com")
	}
	remove(t, env, crd, pod, empty, full)

	env.AwaitGone(t, empty) // its controller goes on without its conditions
	awaitCauses(t, env, map[string][]string{
		"webhook customresourcedefinitions.example.com": {crd.Name}, "webhook pods.example.com": {"stopped"}, "finalizer example.com/a": {"held", full.Name},
	})
}

// policy covers the updates of one namespace's Widgets.
func policy(name, spec, binding string) string {
	return fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {%[2]s, matchConstraints: {
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  resourceRules: [{operations: [UPDATE], apiGroups: [example.com], apiVersions: ["*"], resources: [widgets]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s-binding}, spec: {policyName: %[1]s, validationActions: [Deny], %[3]s}}
`, name, spec, binding)
}

func skipBefore(t *testing.T, first, feature string) {
	if version.MustParseGeneric(testcluster.Version()).LessThan(version.MustParseGeneric(first)) {
		t.Skipf("Kubernetes has %s from %s on", feature, first)
	}
}

func policyEnv(t *testing.T) *kubetest.Env {
	skipBefore(t, "1.30", "admission policies")
	return shared.Env(t)
}

const (
	heldWidget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: held, finalizers: [example.com/a]}}\n"
	needsMap   = `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "true"}]`
)

func TestAPolicyWhoseParametersAreGoneIsNamed(t *testing.T) {
	t.Parallel()
	env := policyEnv(t)
	namespace := newNamespace(t, env)
	ns := namespace.Name
	const missing = "paramRef: {name: missing, parameterNotFoundAction: Deny}"
	objects := env.Apply(t, ns, heldWidget+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: limits}}\n"+
		policy("allows", needsMap, "paramRef: {name: missing, parameterNotFoundAction: Allow}")+
		policy("fails-open", needsMap+", failurePolicy: Ignore", missing)+
		policy("has-them", needsMap, "paramRef: {namespace: kube-system, selector: {}, parameterNotFoundAction: Deny}")+
		policy("other-labels", needsMap, missing+", matchResources: {objectSelector: {matchLabels: {a: b}}}")+
		policy("excludes", needsMap, missing+`, matchResources: {excludeResourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], resourceNames: [held]}]}`)+
		policy("limited", needsMap, "paramRef: {name: limits, parameterNotFoundAction: Deny}"))
	remove(t, env, objects["limits"])
	awaitRefusal(t, env, objects["held"], "", "'limited'")
	remove(t, env, namespace)
	awaitCauses(t, env, map[string][]string{"policy limited": {ns, "held"}}, "-n", ns)

	result := kubesweep(t, env.Config, "stuck --min-age 0 --fix --finalizer example.com/a -n", ns)
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout, "ConfigMap "+ns+"/limits")
	assert.NotContains(t, result.Stdout, "--finalizer")
	const remedy = `{"spec":{"paramRef":{"parameterNotFoundAction":"Allow"}}}`
	require.Contains(t, result.Stdout, "/limited-binding --type=merge -p '"+remedy+"'")

	env.Patch(t, objects["limited-binding"], remedy)
	kubetest.Eventually(t, "the policy allows", func() bool {
		return env.Client.Patch(t.Context(), objects["held"], client.RawPatch(types.MergePatchType, []byte(touch)), client.DryRunAll) == nil
	})
	code, _ := causes(t, env, "--fix --finalizer example.com/a -n", ns)
	assert.Zero(t, code)
	env.AssertGone(t, namespace)
}

func TestAPolicyWhoseKindOfParametersIsGoneIsNamed(t *testing.T) {
	t.Parallel()
	env := policyEnv(t)
	const needsGone = `paramKind: {apiVersion: gone.example.com/v1, kind: Limit}, validations: [{expression: "true"}]`
	for action, others := range map[string][]string{"Deny": nil, "Allow": {"finalizer example.com/a"}} {
		ns, name := env.Namespace(t), "no-kind-"+strings.ToLower(action)
		held := env.Apply(t, ns, heldWidget+policy(name, needsGone, "paramRef: {name: a, parameterNotFoundAction: "+action+"}"))["held"]
		awaitRefusal(t, env, held, "", name)
		remove(t, env, held)
		want := map[string][]string{}
		for _, cause := range slices.Concat(others, []string{"policy " + name}) {
			want[cause] = []string{"held"}
		}
		awaitCauses(t, env, want, "-n", ns)
	}
}

func TestAMutatingPolicyWhoseParametersAreGoneIsNamed(t *testing.T) {
	t.Parallel()
	skipBefore(t, "1.34", "mutating admission policies")
	env := kubetest.Start(t, testcluster.Options{CRDs: shared.Options.CRDs, APIServerFlags: map[string]string{
		"feature-gates": "MutatingAdmissionPolicy=true", "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
	}})
	mutating := strings.NewReplacer("k8s.io/v1,", "k8s.io/v1beta1,", "Validating", "Mutating", "validationActions: [Deny], ", "").Replace(policy("defaults",
		`paramKind: {apiVersion: v1, kind: ConfigMap}, reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/kind', value: 'Widget'}]"}}]`,
		"paramRef: {selector: {matchLabels: {a: b}}, parameterNotFoundAction: Deny}"))
	held := env.Apply(t, "default", heldWidget+mutating)["held"]
	awaitRefusal(t, env, held, "", "no params found")
	remove(t, env, held)
	awaitCauses(t, env, map[string][]string{"policy defaults": {"held"}})
}

func TestAFixThatIsRefusedDoesNotAdviseItself(t *testing.T) {
	t.Parallel()
	env := policyEnv(t)
	ns := env.Namespace(t)
	held := env.Apply(t, ns, heldWidget+policy("frozen", `validations: [{expression: "false"}]`, ""))["held"]
	awaitRefusal(t, env, held, "", "'frozen'")
	remove(t, env, held)

	result := kubesweep(t, env.Config, "stuck --min-age 0 --fix --finalizer example.com/a -n", ns)
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, "Remedy: .*ValidatingAdmissionPolicy 'frozen'", result.Stdout)
	assert.NotContains(t, result.Stdout, "--finalizer")
	assert.NotContains(t, result.Stdout, "as --fix does")
}

func TestAnObjectThatOutlivedItsNamespace(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{CRDs: shared.Options.CRDs})
	namespace := newNamespace(t, env)
	ns := namespace.Name
	held := env.Apply(t, ns, heldWidget)["held"]
	remove(t, env, held, namespace)
	require.NoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace))
	namespace.Spec.Finalizers = nil
	require.NoError(t, env.Client.SubResource("finalize").Update(t.Context(), namespace))
	env.AwaitGone(t, namespace)
	awaitRefusal(t, env, held, "", "not found")

	for _, scope := range []string{"", "-n " + ns} {
		result := kubesweep(t, env.Config, "stuck --min-age 0 --fix --finalizer example.com/a", scope)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stdout, "kubectl create namespace "+ns, result.Stderr)
		assert.NotContains(t, result.Stdout, "--finalizer")
		_, found := causes(t, env, scope)
		assert.Equal(t, map[string][]string{"namespace " + ns: {"held"}}, found)
	}

	env.Create(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", ns)})
	code, _ := causes(t, env, "--fix --finalizer example.com/a -n", ns)
	assert.Zero(t, code)
	env.AssertGone(t, held)
}
