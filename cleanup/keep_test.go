package cleanup_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestMarksProtect(t *testing.T) {
	w := newWorld(t)
	const argo, flux = "argocd.argoproj.io/sync-options", "kustomize.toolkit.fluxcd.io/prune"
	want := outcomes{}
	for outcome, marks := range map[cleanup.Outcome][]edit{
		cleanup.Protected: {
			labelled(cleanup.KeepMark, ""), annotated(cleanup.KeepMark, "until Monday"), annotated(cleanup.KeepMark, "False"),
			func(o client.Object) { labelled(cleanup.KeepMark, "false")(o); annotated(cleanup.KeepMark, "true")(o) },
			annotated("helm.sh/resource-policy", "keep"), annotated(argo, "Validate=false, Prune=false"), annotated(argo, "Delete=confirm"),
			annotated("kustomize.toolkit.fluxcd.io/reconcile", "disabled"), labelled("kustomize.toolkit.fluxcd.io/ssa", "ignore"),
			labelled(flux, "Disabled"), annotated(flux, "disabled"), annotated("cli-utils.sigs.k8s.io/on-remove", "keep"),
			annotated("client.lifecycle.config.k8s.io/deletion", "detach"), annotated("kapp.k14s.io/delete-strategy", "orphan"), labelled("kor/used", "true"),
		},
		cleanup.Deleted: {labelled(cleanup.KeepMark, "false"), annotated(argo, "Validate=false"), labelled(flux, "enabled"), annotated("kustomize.toolkit.fluxcd.io/ssa", "Merge"), labelled("kor/used", "false")},
	} {
		for i, mark := range marks {
			want[w.configMap(fmt.Sprint(outcome, i), mark).GetName()] = outcome
		}
	}
	pipeline := w.deleteAll()
	pipeline.Predicate = cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		item.Object().SetLabels(nil) // not even a predicate that misbehaves takes a mark off
		return cleanup.Match("yes")
	})
	assert.Equal(t, want, kubetest.Outcomes(w.run(pipeline).Entries))
}

// fixedStore is an informer's store that never hears of a change.
type fixedStore []any

func (s fixedStore) List() []any { return s }

func TestTheScopeHoldsWhateverTheSelectorYields(t *testing.T) {
	w := newWorld(t)
	excluded, other := w.Namespace(t), w.Namespace(t)
	store := fixedStore{w.configMap("inside"), w.configMap("excluded", in(excluded)), w.configMap("other", in(other)), w.configMap(w.ns, in("kube-system"))}
	for _, test := range []struct {
		scope cleanup.Scope
		want  []string
	}{
		{cleanup.In(w.ns), []string{"inside"}},
		{cleanup.In(w.ns, excluded).Except(excluded), []string{"inside"}},
		{cleanup.AllNamespaces().Except(excluded[:9] + "?"), []string{"inside", "other"}},
		{cleanup.WholeCluster().Including("kube-system").Except("test-*"), []string{w.ns}},
		{cleanup.In("kube-system"), []string{w.ns}},
	} {
		pipeline := w.deleteAll()
		pipeline.Scope, pipeline.Selector = test.scope, cleanup.FromStore(cleanup.ConfigMaps, store)
		var planned []string
		for _, entry := range w.plan(pipeline).Entries {
			planned = append(planned, entry.Name)
		}
		assert.ElementsMatch(t, test.want, planned)
	}
}

func TestSystemNamespacesAreNeverDeleted(t *testing.T) {
	w := newWorld(t)
	excluded := w.Namespace(t)
	proxy := w.through(nil)
	pipeline := w.deleteAll()
	pipeline.Scope = cleanup.WholeCluster().Including("kube-node-lease").Except(excluded)
	pipeline.Selector = cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only("default", "kube-system", "kube-node-lease", excluded, w.ns)}

	assert.Equal(t, outcomes{"default": cleanup.Protected, "kube-node-lease": cleanup.Protected, w.ns: cleanup.Terminating},
		kubetest.Outcomes(w.run(pipeline).Entries))
	assert.Len(t, proxy.Writes(), 1)
}

// runningInAJob returns a world whose runs have the token of a Job's Pod, and what they run on.
func runningInAJob(t *testing.T, rights cleanup.Permissions, w world, changes ...func(*corev1.PodSpec)) (world, []client.Object) {
	account := &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "sweeper")}
	job := testcluster.Job(w.ns, "sweeper-1", "", time.Minute)
	w.Create(t, account, job)
	pod := testcluster.PodOf(job, "sweeper-1-x7k2p", corev1.PodRunning, time.Minute)
	pod.Spec.ServiceAccountName = account.Name
	for _, change := range changes {
		change(&pod.Spec)
	}
	role := &rbacv1.Role{ObjectMeta: kubetest.Meta(w.ns, "own-role")}
	binding := &rbacv1.RoleBinding{
		ObjectMeta: kubetest.Meta(w.ns, "own-binding"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.ns, Name: account.Name}},
	}
	w.Create(t, pod, role, binding)
	w.Grant(t, "system:serviceaccount:"+w.ns+":sweeper", rights)

	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name},
	}}
	require.NoError(t, w.Client.SubResource("token").Create(t.Context(), account, token))
	config := rest.AnonymousClientConfig(w.Config)
	config.BearerToken = token.Status.Token
	w.cluster = kubetest.Connect(t, config)
	return w, []client.Object{account, job, pod, role, binding}
}

func TestAProgramDoesNotDeleteWhatItRunsOn(t *testing.T) {
	for name, resources := range map[string][]cleanup.Resource{
		"able to read its Pod": {cleanup.Jobs, cleanup.Pods, cleanup.ServiceAccounts, cleanup.Roles, cleanup.RoleBindings},
		"going by names":       {cleanup.Jobs},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pipeline := w.deleteAll()
			pipeline.Selector = cleanup.Kinds{Resources: resources}
			rights, err := pipeline.Permissions()
			require.NoError(t, err)
			w, own := runningInAJob(t, rights, w)
			lookalike := w.add(testcluster.Job(w.ns, "sweeper", batchv1.JobComplete, time.Hour))

			report := w.run(pipeline)

			w.AssertKept(t, own...)
			if len(resources) > 1 {
				w.AssertGone(t, lookalike)
			}
			assert.Equal(t, "selected; this program runs on it", kubetest.Reasons(report.Entries)["sweeper-1"])
		})
	}
}

func TestASequenceRemovesItsOwnNamespaceLast(t *testing.T) {
	w := newWorld(t)
	namespace, work := w.deleteAll(), w.deleteAll()
	namespace.Scope, namespace.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.Namespaces, Names: cleanup.Only(w.ns)}
	namespace.Override.Self = true
	sequence := cleanup.Sequence{Steps: []cleanup.Step{
		{Name: "namespace", Pipeline: namespace, Timeout: kubetest.Patience}, {Name: "work", Pipeline: work, Timeout: kubetest.Patience},
	}}
	rights, err := sequence.Permissions()
	require.NoError(t, err)
	w, _ = runningInAJob(t, rights, w)
	victim := w.configMap("work")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Planned: 2}, w.plan(sequence).Counts)
	limited := sequence
	limited.Limit = cleanup.AtMost(1)
	_, err = limited.Run(t.Context(), w.cluster)
	assert.ErrorIs(t, err, cleanup.ErrRefused)
	w.AssertKept(t, victim)

	var order []string
	sequence.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, o cleanup.Observation) {
		order = append(order, o.Kind+" "+string(o.Outcome))
	})}

	report := w.run(sequence)

	assert.Equal(t, []string{"Namespace protected", "ConfigMap deleted", "Namespace terminating"}, order)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 1, cleanup.Terminating: 1}, report.Counts)
}

func TestAProgramKeepsWhatItsPodNeedsToStart(t *testing.T) {
	w := newWorld(t)
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Selector = cleanup.WholeCluster(), cleanup.Kinds{Labels: "test=" + w.ns, Resources: []cleanup.Resource{
		cleanup.Pods, cleanup.Secrets, cleanup.ConfigMaps, cleanup.PersistentVolumeClaims, "priorityclasses.scheduling.k8s.io", "runtimeclasses.node.k8s.io",
	}}
	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"test": w.ns}}
	}
	needed := []client.Object{
		&schedulingv1.PriorityClass{ObjectMeta: meta("", w.ns)}, &nodev1.RuntimeClass{ObjectMeta: meta("", w.ns), Handler: "runc"},
		&corev1.Secret{ObjectMeta: meta(w.ns, "pull")}, &corev1.Secret{ObjectMeta: meta(w.ns, "variable")}, &corev1.Secret{ObjectMeta: meta(w.ns, "projected")},
		&corev1.ConfigMap{ObjectMeta: meta(w.ns, "mounted")}, &corev1.ConfigMap{ObjectMeta: meta(w.ns, "environment")},
		&corev1.PersistentVolumeClaim{ObjectMeta: meta(w.ns, "data"), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		}},
	}
	namesake := &corev1.ConfigMap{ObjectMeta: meta(w.ns, "pull")}
	w.Create(t, append(needed, namesake)...)
	kubetest.Eventually(t, "admission to know the classes", func() bool {
		pod := testcluster.Pod(w.ns, "trial", corev1.PodPending, 0)
		pod.Spec.PriorityClassName, pod.Spec.RuntimeClassName = w.ns, &w.ns
		return w.Client.Create(t.Context(), pod, client.DryRunAll) == nil
	})
	w, _ = runningInAJob(t, rights, w, func(pod *corev1.PodSpec) {
		require.NoError(t, yaml.Unmarshal([]byte(`
imagePullSecrets: [{name: pull}]
initContainers:
  - {name: a, image: a, envFrom: [configMapRef: {name: environment}], env: [{name: A, valueFrom: {secretKeyRef: {name: variable, key: a}}}]}
volumes:
  - {name: a, configMap: {name: mounted}}
  - {name: b, projected: {sources: [secret: {name: projected}]}}
  - {name: c, persistentVolumeClaim: {claimName: data}}
`), pod))
		pod.PriorityClassName, pod.RuntimeClassName = w.ns, &w.ns
	})

	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Protected: len(needed), cleanup.Deleted: 1}, w.run(pipeline).Counts)
	w.AssertKept(t, needed...)
	w.AssertGone(t, namesake)
}

func TestAProgramThatCannotReadItsAccountKeepsItsSecrets(t *testing.T) {
	w := newWorld(t)
	secret := w.add(&corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "login")})
	config := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Del("Impersonate-User"); request.Resource == "serviceaccounts" {
			kubetest.WriteStatus(out, apierrors.NewBadRequest("broken"))
			return
		}
		forward.ServeHTTP(out, r)
	}).Config
	config.Impersonate.UserName = "system:serviceaccount:" + w.ns + ":sweeper"
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.Query{Resource: cleanup.Secrets}

	_, err := pipeline.Run(t.Context(), kubetest.Connect(t, config))

	assert.ErrorContains(t, err, "find what this program's Pod needs")
	w.AssertKept(t, secret)
}

func TestASequenceRemovesItsOwnRolesAndAccount(t *testing.T) {
	w := newWorld(t)
	for _, clusterWide := range []bool{true, false} {
		w.ns = w.Namespace(t)
		pipeline := w.deleteAll()
		resources := []cleanup.Resource{cleanup.ServiceAccounts, cleanup.Roles, cleanup.RoleBindings}
		if clusterWide {
			pipeline.Scope, resources = cleanup.WholeCluster(), append(resources, cleanup.ClusterRoles, cleanup.ClusterRoleBindings)
		}
		pipeline.Selector = cleanup.Kinds{Resources: resources, Labels: "test=" + w.ns}
		pipeline.Override.Self = true
		sequence := cleanup.Sequence{Steps: []cleanup.Step{{Name: "access", Pipeline: pipeline, Timeout: kubetest.Patience}}}
		rights, err := sequence.Permissions()
		require.NoError(t, err)

		role := rights.Roles(w.ns)[0]
		kind := role.GetObjectKind().GroupVersionKind().Kind
		binding := &rbacv1.RoleBinding{
			ObjectMeta: kubetest.Meta(role.GetNamespace(), w.ns), RoleRef: rbacv1.RoleRef{Kind: kind, Name: w.ns},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.ns, Name: "sweeper"}},
		}
		own := []client.Object{&corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "sweeper")}, role, binding}
		if clusterWide {
			own[2] = (*rbacv1.ClusterRoleBinding)(binding)
		}
		for _, object := range own {
			w.add(object, labelled("test", w.ns))
		}
		w.UserWith(t, rights) // waits for the authorizer
		config, err := w.User("system:serviceaccount:" + w.ns + ":sweeper")
		require.NoError(t, err)
		w.cluster = kubetest.Connect(t, config)

		report := w.run(sequence)

		assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 1, cleanup.Terminating: 2}, report.Counts, kind)
		assert.Empty(t, report.Warnings)
		w.AwaitGone(t, own...)
	}
}

func TestOnlyARefusalLetsAProgramGoByNames(t *testing.T) {
	w := newWorld(t)
	w.add(&rbacv1.Role{ObjectMeta: kubetest.Meta(w.ns, "other")})
	pipeline := unguarded(w.deleteAll())
	pipeline.Selector = cleanup.Query{Resource: cleanup.Roles}
	for want, failure := range map[cleanup.Outcome]*apierrors.StatusError{
		cleanup.Undecided: apierrors.NewInternalError(errors.New("broken")), cleanup.Planned: apierrors.NewForbidden(rbacv1.Resource("rolebindings"), "", errors.New("no")),
	} {
		config := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
			if r.Header.Del("Impersonate-User"); request.Resource == "rolebindings" {
				kubetest.WriteStatus(out, failure)
				return
			}
			forward.ServeHTTP(out, r)
		}).Config
		config.Impersonate.UserName = "system:serviceaccount:" + w.ns + ":sweeper"
		plan, err := pipeline.Plan(t.Context(), kubetest.Connect(t, config))
		assert.Equal(t, outcomes{"other": want}, kubetest.Outcomes(plan.Entries))
		assert.Equal(t, want == cleanup.Undecided, err != nil, err)
	}
}

func TestAKeepMarkThatACacheHasDroppedProtects(t *testing.T) {
	w := newWorld(t)
	trimmed := w.configMap("marked", annotated(cleanup.KeepMark, "true"))
	trimmed.SetAnnotations(nil)
	pipeline := w.deleteAll()
	pipeline.Selector = cleanup.FromStore(cleanup.ConfigMaps, fixedStore{trimmed})
	assert.Equal(t, outcomes{"marked": cleanup.Protected}, kubetest.Outcomes(w.run(pipeline).Entries))
}
