package orphans_test

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

//go:embed testdata/users.yaml
var users string

var targets = cleanup.Kinds{Resources: []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, cleanup.PersistentVolumeClaims, cleanup.ServiceAccounts}}

func TestEveryKindOfReferenceKeeps(t *testing.T) {
	w := newWorld(t)
	w.apply(strings.ReplaceAll(users, "$OTHER", w.Namespace(t)))
	const used, mentioned, unused = "kept: is used by ", "kept: is mentioned by ", "(deleted|terminating): nothing refers to it in Pods, .* and 2 custom kinds"
	want := pairs{
		"default": "kept: is in every namespace", "token": "kept: is of type kubernetes.io/service-account-token", "helm-history": "kept: is of type helm.sh/release.v1",
		"helm-driver": "kept: is needed by Helm, as a release's history", "owned": "kept: is owned by Pod pod", "data-db-0": "kept: is a claim of StatefulSet",
		"owner": "kept: owns Pod", "by-finished-pod": used + "Pod",
	}
	for kind, objects := range map[string]pairs{
		"ConfigMap": {
			"by-env": used + "Pod", "by-backend": used + "Ingress", "by-ingressclass": used + "IngressClass", "by-clusterrole": used + "ClusterRole",
			"by-word": mentioned + "Widget", "kube-root-ca.crt": "kept: is in every namespace", "unused-config": unused,
		},
		"Secret": {
			"by-podtemplate": used + "PodTemplate", "by-rc": used + "ReplicationController", "by-old-replicaset": used + "ReplicaSet", "by-deployment": used + "Deployment",
			"by-daemonset": used + "DaemonSet", "by-statefulset": used + "StatefulSet", "by-revision": used + "ControllerRevision", "by-job": used + "Job",
			"by-cronjob": used + "CronJob", "by-account": used + "ServiceAccount", "by-account-pull": used + "ServiceAccount", "by-ingress": used + "Ingress",
			"by-pv": used + "PersistentVolume", "by-provisioner": used + "PersistentVolume", "by-attachment": used + "VolumeAttachment", "by-role": used + "Role",
			"by-storageclass": "kept: may be used by StorageClass", "some-claim-key": "kept: may be used by StorageClass",
			"by-annotation": mentioned + "Pod", "by-custom-revision": mentioned + "ControllerRevision", "by-widget": mentioned + "Widget",
			"by-foreign-widget": mentioned + "Widget", "by-foreign-path": mentioned + "Widget", "by-cluster-resource": mentioned + "Issuer", "by-attribute": used + "PersistentVolume", "by-inline-attribute": used + "Pod",
			"azure-storage-account-files-secret": used + "Pod", "by-foreign-ingress": mentioned + "Ingress", "unused-secret": unused,
		},
		"ServiceAccount": {
			"by-pod": used + "Pod", "by-token": used + "Secret", "by-token-rule": used + "Role", "by-foreign-binding": used + "RoleBinding",
			"by-user-name": used + "ClusterRoleBinding", "unused-account": unused,
		},
		"PersistentVolumeClaim": {
			"by-volume": used + "Pod", "pod-scratch": used + "Pod", "data-db-12": "kept: is a claim of StatefulSet", "by-template-clone": used + "StatefulSet",
			"by-clone": used + "PersistentVolumeClaim", "by-autoscaler": used + "HorizontalPodAutoscaler", "bound": "kept: is bound to PersistentVolume", "data-db-x1": unused,
		},
	} {
		for name, pattern := range objects {
			spec := ""
			if kind == "PersistentVolumeClaim" {
				spec = ", spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
			}
			w.apply(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}%s}", kind, name, spec))
			want[name] = pattern
		}
	}
	owner, finished := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "owner")}, testcluster.Pod(w.ns, "finished", corev1.PodSucceeded, time.Hour)
	w.Create(t, owner, &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "by-finished-pod")})
	w.Own(t, owner, finished)
	finished.Spec.ServiceAccountName = "by-finished-pod"
	w.Create(t, finished)

	proxy := w.through(nil)
	seen, err := w.sweep(targets, orphans.Unreferenced{MinGrade: cleanup.Unreferenced})
	require.NoError(t, err)
	assertSeen(t, want, seen)
	for _, request := range proxy.Requests() {
		if request.Resource == "secrets" {
			assert.Contains(t, request.Accept, "as=PartialObjectMetadata", "%s %s", request.Verb, request.Resource)
		}
	}

	seen, err = w.sweep(cleanup.Query{Resource: cleanup.PersistentVolumeClaims}, orphans.Unreferenced{MinGrade: cleanup.Unreferenced, IncludeBoundClaims: true})
	require.NoError(t, err)
	assert.Regexp(t, unused+".*holds the data of PersistentVolume", seen["bound"])
	assert.Regexp(t, used, seen["by-volume"])
}

// These kinds differ between the supported servers, or reach into every namespace.
func TestReferencesOfClusterConfiguration(t *testing.T) {
	cluster := cleanuptest.Cluster{}
	for _, object := range kubetest.Parse(t, `
{apiVersion: v1, kind: Node, metadata: {name: node}, status: {config: {active: {configMap: {namespace: ci, name: by-node}}}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: a}, spec: {policyName: p, paramRef: {name: by-policy}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: p, paramRef: {selector: {matchLabels: {a: b}}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: f}, spec: {rules: [{subjects: [
  {kind: ServiceAccount, serviceAccount: {namespace: ci, name: by-flowschema}}, {kind: Group, group: {name: "system:serviceaccounts"}}]}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: g}, subjects: [{kind: Group, name: "system:serviceaccounts:team"}]}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: team, name: c}, spec: {dataSourceRef: {kind: PersistentVolumeClaim, namespace: ci, name: by-clone}}}
---
{apiVersion: certificates.k8s.io/v1beta1, kind: PodCertificateRequest, metadata: {namespace: ci, name: r}, spec: {serviceAccountName: by-request}}
`) {
		cluster.Objects = append(cluster.Objects, object)
	}
	for object, want := range map[string]string{
		"ConfigMap, metadata: {namespace: ci, name: by-node}":                   "keep: is used by Node",
		"ConfigMap, metadata: {namespace: ci, name: by-policy}":                 "keep: may be used by ValidatingAdmissionPolicyBinding a",
		"ConfigMap, metadata: {namespace: ci, name: x, labels: {a: b}}":         "keep: may be used by ValidatingAdmissionPolicyBinding b",
		"Secret, metadata: {namespace: ci, name: by-policy, labels: {a: b}}":    "match",
		"ServiceAccount, metadata: {namespace: ci, name: by-flowschema}":        "keep: is used by FlowSchema",
		"ServiceAccount, metadata: {namespace: ci, name: by-request}":           "keep: is used by PodCertificateRequest",
		"ServiceAccount, metadata: {namespace: team, name: x}":                  "keep: may be used by ClusterRoleBinding",
		"ServiceAccount, metadata: {namespace: ci, name: x}":                    "match",
		"PersistentVolumeClaim, metadata: {namespace: ci, name: by-clone}":      "keep: is used by PersistentVolumeClaim team/c",
		"ConfigMap, metadata: {namespace: kube-system, name: kubeadm-config}":   "keep: is read by the control plane",
		"Secret, metadata: {namespace: kube-system, name: a.node-password.k3s}": "keep: is read by the control plane",
		"Service, metadata: {namespace: ci, name: x}":                           "unknown: is a Service",
	} {
		verdict, err := cluster.Judge(t.Context(), orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, kubetest.Parse(t, "{apiVersion: v1, kind: "+object+"}")[0])
		require.NoError(t, err)
		assert.Regexp(t, "^"+want, verdict.String(), object)
	}
}

func TestEvidenceThatIsIncompleteDeletesNothing(t *testing.T) {
	w := newWorld(t)
	unused := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "unused")}
	w.Create(t, unused)
	w.CreateMany(t, 501, func(i int) client.Object { return testcluster.Pod(w.ns, fmt.Sprint("pod-", i), "", 0) })
	secondPage := func(r kubetest.Request) bool { return r.Resource == "pods" && r.Query.Has("continue") }
	expired := apierrors.NewResourceExpired("the token has expired")
	expired.ErrStatus.Continue = "resume-here"

	for cause, intercept := range map[string]kubetest.Intercept{
		"etcd is down":          refusing(secondPage, apierrors.NewInternalError(errors.New("etcd is down"))),
		"the token has expired": refusing(secondPage, expired),
		"no role allows it":     refusing(func(r kubetest.Request) bool { return r.Resource == "issuers" }, forbidden()),
	} {
		proxy := w.through(intercept)
		seen, err := w.sweep(targets, orphans.Unreferenced{MinGrade: cleanup.Unreferenced})
		assert.ErrorContains(t, err, cause)
		assertSeen(t, pairs{"unused": "unknown: cannot read everything that could refer to it"}, seen)
		assert.Empty(t, proxy.Writes())
	}
	w.config = w.Config
	w.expect(cleanup.ConfigMaps, orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, pairs{"unused": "deleted"})
}

func TestACallersOwnSource(t *testing.T) {
	w := newWorld(t)
	w.Create(t, kubetest.Custom("example.com/v1", "Widget", w.ns, "db"), kubetest.Custom("v1", "Secret", w.ns, "db-password"), kubetest.Custom("v1", "Secret", w.ns, "old-password"))
	deriving := func(resource cleanup.Resource, err error) cleanup.Predicate {
		return orphans.Unreferenced{MinGrade: cleanup.Unreferenced, Sources: []orphans.Source{{Resource: widgets, References: func(widget cleanup.Item) ([]orphans.Reference, error) {
			return []orphans.Reference{{Resource: resource, Name: widget.Ref().Name + "-password"}}, err
		}}}}
	}
	w.expect(cleanup.Secrets, deriving(cleanup.Secrets, errors.New("bad spec")), pairs{"db-password": "unknown: .*bad spec", "old-password": "unknown"})
	w.expect(cleanup.Secrets, deriving("Secret", nil), pairs{"db-password": `unknown: .*refers to "Secret"`, "old-password": "unknown"})
	w.expect(cleanup.Secrets, deriving(cleanup.Secrets, nil), pairs{"db-password": "kept: is used by Widget", "old-password": "deleted"})
}
