package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// applied installs a manifest in which $NS is the namespace, and returns the command that uninstalls it.
func applied(t *testing.T, env *kubetest.Env, namespace, manifest string) (objects map[string]client.Object, line string) {
	return env.Apply(t, namespace, manifest), "uninstall -n " + namespace + " -f " + kubetest.File(t, strings.ReplaceAll(manifest, "$NS", namespace))
}

// uninstallAsPlanned runs with the printed Role, and checks that the dry run has told the truth.
func uninstallAsPlanned(t *testing.T, env *kubetest.Env, line string) kubetest.Result {
	user := env.UserWith(t, kubetest.PrintedRBAC(t, program(), strings.Fields(line)...))
	plan, run := kubesweep(t, user, line, "-o json --dry-run"), kubesweep(t, user, line, "-o json --timeout 1m")
	require.Zero(t, plan.Code, plan.Stderr)
	require.Zero(t, run.Code, run.Stderr)
	outline := func(result kubetest.Result) (lines []string) {
		for _, entry := range result.Entries(t) {
			lines = append(lines, fmt.Sprint(entry.Step, entry.Ref, strings.Replace(string(entry.Outcome), "planned", "deleted", 1)))
		}
		return lines
	}
	assert.Equal(t, outline(plan), outline(run))
	return run
}

func listOfConfigMaps(labels string, names ...string) (manifest string) {
	for _, name := range names {
		manifest += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}}\n", name, labels)
	}
	return manifest
}

func giveTo(t *testing.T, env *kubetest.Env, release, namespace string, objects ...client.Object) {
	for _, object := range objects {
		env.Patch(t, object, fmt.Sprintf(`{"metadata":{"annotations":{"meta.helm.sh/release-name":%q,"meta.helm.sh/release-namespace":%q}}}`, release, namespace))
	}
}

func TestUninstallLeavesWhatWasTakenOver(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	record := func(t *testing.T, namespace, release string) {
		secret := &corev1.Secret{ObjectMeta: kubetest.Meta(namespace, "sh.helm.release.v1."+release+".v1")}
		secret.Labels = map[string]string{"owner": "helm", "name": release, "version": "1", "status": "deployed"}
		env.Create(t, secret)
	}
	for name, test := range map[string]struct {
		labels string
		// takeOver leaves "own" to the install, and gives "taken" away.
		takeOver func(t *testing.T, namespace string, own, taken, third client.Object)
	}{
		"the manifest names its release": {"app.kubernetes.io/instance: old", func(t *testing.T, namespace string, own, taken, third client.Object) {
			giveTo(t, env, "old", namespace, own)
			giveTo(t, env, "new", namespace, taken, third)
		}},
		"most objects carry its release": {"", func(t *testing.T, namespace string, own, taken, third client.Object) {
			giveTo(t, env, "old", namespace, own, third)
			giveTo(t, env, "new", namespace, taken)
		}},
		"the other release is younger than its objects": {"", func(t *testing.T, namespace string, own, taken, third client.Object) {
			kubetest.Eventually(t, "a later second", func() bool { return time.Since(third.GetCreationTimestamp().Time) > time.Second })
			record(t, namespace, "new")
			giveTo(t, env, "old", namespace, own)
			giveTo(t, env, "new", namespace, taken, third)
		}},
		"deployment tools": {"", func(t *testing.T, _ string, _, taken, third client.Object) {
			env.Patch(t, taken, `{"metadata":{"annotations":{"argocd.argoproj.io/tracking-id":"app:/ConfigMap:a/taken"}}}`)
			env.Patch(t, third, `{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"apps"}}}`)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := env.Namespace(t)
			record(t, namespace, "old")
			objects, line := applied(t, env, namespace, listOfConfigMaps(test.labels, "own", "taken", "third"))
			test.takeOver(t, namespace, objects["own"], objects["taken"], objects["third"])
			blind := env.UserWith(t, kubetest.PrintedRBAC(t, program(), strings.Fields(line)...)) // may not list Helm's records
			for _, user := range []*rest.Config{blind, env.Config} {
				assert.Equal(t, cleanup.Protected, kubetest.Outcomes(kubesweep(t, user, line, "-o json").Entries(t))["taken"])
			}
			env.AssertGone(t, objects["own"])

			again := kubesweep(t, env.Config, line)
			assert.Regexp(t, "^[^\n]*nothing is removed, since all that is left is protected", again.Stderr)
			env.AssertKept(t, objects["taken"])
		})
	}
	t.Run("a killed run of the only release finishes", func(t *testing.T) {
		t.Parallel()
		namespace := env.Namespace(t)
		record(t, namespace, "old")
		objects, line := applied(t, env, namespace, listOfConfigMaps("", "a", "b", "c"))
		giveTo(t, env, "old", namespace, objects["c"])
		remove(t, env, objects["a"])
		remove(t, env, objects["b"])
		assert.Zero(t, kubesweep(t, env.Config, line).Code)
		env.AssertGone(t, objects["c"])
	})
}

func TestUninstallHonoursAKeepMarkInTheManifestAlone(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: marked}}\n"
	objects := env.Apply(t, "marked", namespace+listOfConfigMaps("", "owner", "plain", "data"))
	env.Own(t, objects["owner"], objects["data"])
	require.NoError(t, env.Client.Update(t.Context(), objects["data"]))
	manifest := namespace + listOfConfigMaps("", "owner", "plain") +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: data, annotations: {helm.sh/resource-policy: keep, token: hunter2}}}"
	line := "uninstall -n marked -f " + kubetest.File(t, manifest)

	assert.Equal(t, outcomes{"plain": cleanup.Deleted, "data": cleanup.Protected, "owner": cleanup.Protected, "marked": cleanup.Protected},
		kubetest.Outcomes(uninstallAsPlanned(t, env, line).Entries(t)))
	hook := kubesweep(t, nil, line, "--print-manifest helm-hook --image example.com/a:1")
	assert.Contains(t, hook.Stdout, "helm.sh/resource-policy")
	assert.NotContains(t, hook.Stdout, "hunter2")

	recipe := recipes.Uninstall{Namespace: "marked"}
	require.NoError(t, recipe.Manifest.Add(strings.NewReader(manifest)))
	sequence, err := recipe.Sequence()
	require.NoError(t, err)
	plan, err := sequence.Wrap(func(pipeline cleanup.Pipeline) cleanup.Pipeline {
		pipeline.Override.KeepMarks = []string{"helm.sh/resource-policy"}
		return pipeline
	}).Plan(t.Context(), kubetest.Connect(t, env.Config))
	require.NoError(t, err)
	assert.Equal(t, 3, plan.Counts[cleanup.Planned])
}

func TestUninstallRefusesTheWrongNamespace(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	right, wrong := env.Namespace(t), env.Namespace(t)
	objects, line := applied(t, env, right, listOfConfigMaps("", "located-a", "located-b", "located-c")+
		"---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: located}}")
	namesake := env.Apply(t, wrong, listOfConfigMaps("", "located-a"))["located-a"]

	result := kubesweep(t, env.Config, strings.Replace(line, "-n "+right, "-n "+wrong, 1))
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "seems to be installed in namespace "+right)
	env.AssertKept(t, objects["located"], namesake)

	for _, name := range []string{"located-a", "located-b", "located-c"} { // as a run that was killed
		remove(t, env, objects[name])
	}
	uninstallAsPlanned(t, env, line)
	env.AssertGone(t, objects["located"])
	env.AssertKept(t, namesake)
}

func TestUninstallPassesOverAKeptCRDWithAUsersInstance(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	objects, line := install(t, env, "lasting")
	crd := objects["gateways.lasting.example.com"]
	env.Patch(t, crd, `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	theirs := kubetest.Custom("lasting.example.com/v1", "Gateway", env.Namespace(t), "theirs")
	env.Create(t, theirs)

	assert.Equal(t, cleanup.Protected, kubetest.Outcomes(uninstallAsPlanned(t, env, line).Entries(t))[crd.GetName()])
	env.AssertKept(t, crd, theirs)
	env.AssertGone(t, objects["lasting"])
}

func TestUninstallTellsWhoMadeWhatItsNamespaceHolds(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	_, line := applied(t, env, "makers", `
{apiVersion: v1, kind: Namespace, metadata: {name: makers, labels: {applyset.kubernetes.io/part-of: applyset-a-v1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: a, image: "example.com/till:1", command: [/manager]}, {name: b, image: example.com/kubectl}]}
`)
	const binding = "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}"
	for writer, documents := range map[string][]string{
		"openshift": {
			binding + ", metadata: {name: 'system:image-builders'}", binding + ", metadata: {name: 'system:image-pullers'}",
			"apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}",
			"apiVersion: v1, kind: Secret, metadata: {name: builder-dockercfg, annotations: {kubernetes.io/service-account.name: builder}}",
		},
		"kube-controller-manager": {"apiVersion: v1, kind: Endpoints, metadata: {name: selected}"},
		"till-server":             {"apiVersion: v1, kind: Secret, metadata: {name: generated}", "apiVersion: v1, kind: Secret, metadata: {name: edited}", "apiVersion: example.com/v1, kind: Widget, metadata: {name: order}"},
		"manager":                 {"apiVersion: v1, kind: Secret, metadata: {name: labelled, labels: {app: shop}}", "apiVersion: v1, kind: Secret, metadata: {name: anyones}"},
		"kubectl-create": {
			"apiVersion: v1, kind: Secret, metadata: {name: parent, labels: {applyset.kubernetes.io/id: applyset-a-v1}}",
			"apiVersion: v1, kind: Secret, metadata: {name: other-parent, labels: {applyset.kubernetes.io/id: applyset-b-v1}}",
			"apiVersion: v1, kind: Secret, metadata: {name: copied, labels: {app: shop}}",
			"apiVersion: v1, kind: Endpoints, metadata: {name: database}", "apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}",
		},
	} {
		for _, document := range documents {
			object := kubetest.Parse(t, "{"+document+"}")[0]
			object.SetNamespace("makers")
			object.SetFinalizers([]string{"example.com/a"}) // a writer is recorded only with a field of its own
			require.NoError(t, env.Client.Create(t.Context(), object, client.FieldOwner(writer)))
		}
	}
	edit := client.RawPatch("application/merge-patch+json", []byte(`{"stringData":{"mine":"a"}}`))
	require.NoError(t, env.Client.Patch(t.Context(), &corev1.Secret{ObjectMeta: kubetest.Meta("makers", "edited")}, edit, client.FieldOwner("vi")))

	result := kubesweep(t, env.Config, line)
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "7 objects that it has not installed. "+
		"4 made by kubectl: Endpoints makers/database, Secret makers/copied, Secret makers/other-parent, ServiceAccount makers/deployer; "+
		"1 made by manager: Secret makers/anyones; 2 made by till-server: Secret makers/edited, Widget makers/order\n")
}
