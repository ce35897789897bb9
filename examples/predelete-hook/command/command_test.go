package command

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{
	testcluster.CRD("helm.toolkit.fluxcd.io/v2", "HelmRelease", "hr"), testcluster.CRD("apps.example.com/v1", "HelmRelease"),
}}}

func TestMain(m *testing.M) { shared.Main(m) }

// tenant has an application that a finalizer holds, a module, and a release of neither wave.
func tenant(t *testing.T, env *kubetest.Env) (args []string, app, module, other client.Object) {
	ns := env.Namespace(t)
	release := func(name string, labels map[string]string) client.Object {
		object := kubetest.Custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", ns, name)
		object.SetLabels(labels)
		return object
	}
	app, module = release("app", map[string]string{"kind": "db"}), release("module", map[string]string{"kind": "etcd", "module": "true"})
	other = release("other", nil)
	app.SetFinalizers([]string{"finalizers.fluxcd.io"})
	env.Create(t, app, module, other)
	return []string{"--resource", "helmreleases.helm.toolkit.fluxcd.io", "-n", ns, "--wave", "kind,module!=true", "--wave", "kind,module=true"}, app, module, other
}

func TestItWaitsForASlowFinalizerWithOnlyListAndDelete(t *testing.T) {
	env := shared.Env(t)
	args, app, module, other := tenant(t, env)
	rights := kubetest.PrintedRBAC(t, New(), args...)
	require.Equal(t, []string{"delete", "list"}, rights.Namespaces[app.GetNamespace()][0].Verbs)

	// Polls are at most a second apart, so the first one after the release bounds the delay.
	const slowPolls = 5
	var polls atomic.Int32
	proxy := kubetest.NewProxy(t, env.UserWith(t, rights), func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Query.Get("fieldSelector") == "metadata.name=app" && polls.Add(1) == slowPolls {
			env.AssertKept(t, module)
			env.Patch(t, app, `{"metadata":{"finalizers":null}}`)
		}
		forward.ServeHTTP(w, r)
	})

	result := kubetest.Run(t, New(), proxy.Config, args...)

	assert.Equal(t, 0, result.Code, result.Stderr)
	assert.EqualValues(t, slowPolls, polls.Load())
	env.AssertGone(t, app, module)
	env.AssertKept(t, other)
}

func TestAStuckFinalizerEndsItAtTheDeadline(t *testing.T) {
	env := shared.Env(t)
	args, app, module, _ := tenant(t, env)

	for range 2 { // the second run must wait for the same object first
		result := env.RunWithPrintedRBAC(t, New(), append(args, "--timeout=4s")...)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, "HelmRelease "+app.GetNamespace()+"/app (held by finalizer finalizers.fluxcd.io)")
		assert.Contains(t, result.Stderr, `not started: "wave 2"`)
		env.AssertKept(t, module)
	}
}

func TestRefusals(t *testing.T) {
	env := shared.Env(t)
	args, app, module, other := tenant(t, env)
	ns := app.GetNamespace()
	for want, args := range map[string][]string{
		"helmreleases.apps.example.com or helmreleases.helm.toolkit.fluxcd.io": {"--resource", "helmreleases", "-n", ns, "--all"},
		"--wave SELECTOR, or --all": {"--resource", "hr", "-n", ns},
		"--wave is empty":           {"--resource", "hr", "-n", ns, "--wave", "kind", "--wave", ""},
		`label selector "a b"`:      {"--resource", "hr", "-n", ns, "--wave", "kind", "--wave", "a b"},
		"choose Background":         {"--resource", "hr", "-n", ns, "--all", "--cascade=true"},
		"3 objects would be":        {"--resource", "hr", "-n", ns, "--wave", "kind", "--all", "--max-deletions=2"},
	} {
		result := kubetest.Run(t, New(), env.Config, args...)
		assert.Equal(t, 2, result.Code, want)
		assert.Contains(t, result.Stderr, want)
	}

	readOnly := env.UserWith(t, kubetest.PrintedRBAC(t, New(), append(args, "--dry-run")...))
	result := kubetest.Run(t, New(), readOnly, args...)
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "not allowed to delete helmreleases.helm.toolkit.fluxcd.io")
	assert.Contains(t, result.Stderr, "\nkind: Role\n")
	env.AssertKept(t, app, module, other)
}

func TestWhatAnOwnerOutsideTheWavesManagesIsLeft(t *testing.T) {
	env := shared.Env(t)
	ns := env.Namespace(t)
	create := func(object client.Object, owner client.Object) client.Object {
		if object.SetLabels(map[string]string{"release": "shop"}); owner != nil {
			env.Own(t, owner, object)
		}
		env.Create(t, object)
		return object
	}
	secret := func(name string, owner client.Object) client.Object {
		return create(kubetest.Custom("v1", "Secret", ns, name), owner)
	}
	operator, stranger := kubetest.Custom("apps.example.com/v1", "HelmRelease", ns, "operator"), kubetest.Custom("v1", "Secret", ns, "stranger")
	gone := kubetest.Custom("apps.example.com/v1", "HelmRelease", ns, "gone")
	gone.SetUID("gone")
	env.Create(t, operator, stranger)
	own := secret("own", nil)
	middle := kubetest.Custom("v1", "ConfigMap", ns, "middle")
	env.Own(t, own, middle)
	env.Create(t, middle)
	copied := []client.Object{secret("copied", operator), secret("copied-too", stranger)}
	going := []client.Object{own, secret("child", own), secret("grandchild", middle), secret("abandoned", gone)}
	args := []string{"--resource", "secrets", "-n", ns, "--wave", "release=shop", "--wave", "last", "--strict"}

	result := kubetest.Run(t, New(), env.Config, args...)

	assert.Zero(t, result.Code, result.Stderr)
	assert.Regexp(t, `kept +Secret +\S+ +copied +is left to HelmRelease operator`, result.Stdout)
	env.AssertGone(t, going...)
	assert.Zero(t, env.RunWithPrintedRBAC(t, New(), args...).Code)
	env.AssertKept(t, copied...)
	assert.Zero(t, env.RunWithPrintedRBAC(t, New(), append(args, "--include-controlled")...).Code)
	env.AssertGone(t, copied...)
}

func TestThePrintedHookKeepsWhatItsPodNeeds(t *testing.T) {
	env := shared.Env(t)
	for _, kind := range [][]string{{"helm-hook"}, {"cronjob", "--schedule=@daily"}} {
		ns, other := env.Namespace(t), env.Namespace(t)
		printed := kubetest.Run(t, New(), nil, append([]string{"-n", ns, "-n", other, "--resource", "secrets", "--wave", "release=shop",
			"--image", "acme/hook:v1", "--pull-secret", "login", "--print-manifest"}, kind...)...)
		require.Zero(t, printed.Code, printed.Stderr)
		var pod corev1.PodSpec
		for document := range strings.SplitSeq(printed.Stdout, "\n---\n") {
			object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
			require.NoError(t, err)
			switch object := object.(type) {
			case *corev1.ServiceAccount:
				object.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "accounts"}}
			case *batchv1.Job:
				pod = object.Spec.Template.Spec
			case *batchv1.CronJob:
				pod = object.Spec.JobTemplate.Spec.Template.Spec
			}
			env.Create(t, object.(client.Object))
		}
		secret := func(namespace, name string) client.Object {
			object := &corev1.Secret{ObjectMeta: kubetest.Meta(namespace, name)}
			object.Labels = map[string]string{"release": "shop"}
			env.Create(t, object)
			return object
		}
		needed, going := []client.Object{secret(ns, "login"), secret(ns, "accounts")}, []client.Object{secret(ns, "data"), secret(other, "login")}
		env.UserWith(t, kubetest.PrintedRBAC(t, New(), "-n", ns, "--resource", "secrets", "--all")) // waits for the authorizer
		account, err := env.User("system:serviceaccount:" + ns + ":" + pod.ServiceAccountName)
		require.NoError(t, err)

		result := kubetest.Run(t, New(), account, pod.Containers[0].Args...)

		assert.Zero(t, result.Code, result.Stderr)
		env.AssertKept(t, needed...)
		env.AssertGone(t, going...)
	}
}
