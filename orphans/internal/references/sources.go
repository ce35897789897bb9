package references

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// builtInSources has the built-in resources whose spec or status can hold a reference. Those whose
// version differs between the supported servers are read as unstructured.
func builtInSources(parameters *policyParameters) map[cleanup.Resource]source {
	return map[cleanup.Resource]source{
		cleanup.Pods:               typed(User.pod),
		"podtemplates":             typed(func(u User, o *corev1.PodTemplate) { u.template(&o.Template) }),
		"replicationcontrollers":   typed(func(u User, o *corev1.ReplicationController) { u.template(o.Spec.Template) }),
		"replicasets.apps":         typed(func(u User, o *appsv1.ReplicaSet) { u.template(&o.Spec.Template) }),
		cleanup.Deployments:        typed(func(u User, o *appsv1.Deployment) { u.template(&o.Spec.Template) }),
		"daemonsets.apps":          typed(func(u User, o *appsv1.DaemonSet) { u.template(&o.Spec.Template) }),
		"statefulsets.apps":        typed(User.statefulSet),
		"controllerrevisions.apps": User.revision,
		cleanup.Jobs:               typed(func(u User, o *batchv1.Job) { u.template(&o.Spec.Template) }),
		cleanup.CronJobs:           typed(func(u User, o *batchv1.CronJob) { u.template(&o.Spec.JobTemplate.Spec.Template) }),

		cleanup.PersistentVolumeClaims:     typed(func(u User, o *corev1.PersistentVolumeClaim) { u.claim(&o.Spec) }),
		cleanup.PersistentVolumes:          typed(User.persistentVolume),
		"volumeattachments.storage.k8s.io": typed(func(u User, o *storagev1.VolumeAttachment) { u.volumeSpec(o.Spec.Source.InlineVolumeSpec) }),
		"storageclasses.storage.k8s.io":    typed(User.storageClass),

		cleanup.Roles:               typed(func(u User, o *rbacv1.Role) { u.role(o.Rules, o.Labels, nil) }),
		cleanup.ClusterRoles:        typed(func(u User, o *rbacv1.ClusterRole) { u.role(o.Rules, o.Labels, o.AggregationRule) }),
		cleanup.RoleBindings:        typed(func(u User, o *rbacv1.RoleBinding) { u.binding(o.RoleRef, o.Subjects) }),
		cleanup.ClusterRoleBindings: typed(func(u User, o *rbacv1.ClusterRoleBinding) { u.binding(o.RoleRef, o.Subjects) }),
		cleanup.ServiceAccounts:     typed(User.serviceAccount),

		"flowschemas.flowcontrol.apiserver.k8s.io": typed(User.flowSchema),
		"podcertificaterequests.certificates.k8s.io": typed(func(u User, o *unstructured.Unstructured) {
			u.uses(cleanup.ServiceAccounts, evidence.Field(o, "spec.serviceAccountName"))
		}),

		"validatingadmissionpolicies.admissionregistration.k8s.io":       typed(parameters.policy),
		"mutatingadmissionpolicies.admissionregistration.k8s.io":         typed(parameters.policy),
		"validatingadmissionpolicybindings.admissionregistration.k8s.io": typed(parameters.binding),
		"mutatingadmissionpolicybindings.admissionregistration.k8s.io":   typed(parameters.binding),

		cleanup.Services:   User.selecting,
		DisruptionBudgets:  User.selecting,
		ValidatingWebhooks: typed(User.calling),
		MutatingWebhooks:   typed(User.calling),
		APIServices:        typed(User.calling),

		cleanup.Nodes:                      typed(User.node),
		Ingresses:                          typed(User.ingress),
		"ingressclasses.networking.k8s.io": typed(User.ingressClass),
		Autoscalers:                        typed(User.autoscaler),
	}
}

// revision reads a rollback target: a Pod template, or else whatever a custom controller stored.
func (u User) revision(item cleanup.Item) error {
	revision, err := cleanup.As[*appsv1.ControllerRevision](item)
	if err != nil || len(revision.Data.Raw) == 0 {
		return err
	}
	var workload appsv1.DaemonSet // a StatefulSet's template is at the same place
	if json.Unmarshal(revision.Data.Raw, &workload) == nil && len(workload.Spec.Template.Spec.Containers) > 0 {
		u.template(&workload.Spec.Template)
	} else {
		u.mentions(inSettings, string(revision.Data.Raw))
	}
	return nil
}

func (u User) serviceAccount(account *corev1.ServiceAccount) {
	for _, secret := range account.Secrets {
		u.uses(cleanup.Secrets, secret.Name)
	}
	for _, secret := range account.ImagePullSecrets {
		u.uses(cleanup.Secrets, secret.Name)
	}
}

func (u User) node(node *corev1.Node) {
	status := orZero(node.Status.Config)
	wanted := node.Spec.ConfigSource //nolint:staticcheck // old Nodes still have it
	for _, source := range []*corev1.NodeConfigSource{wanted, status.Assigned, status.Active, status.LastKnownGood} {
		configMap := orZero(orZero(source).ConfigMap)
		u.UsesIn(cleanup.ConfigMaps, configMap.Namespace, configMap.Name)
	}
}

func (u User) autoscaler(autoscaler *autoscalingv2.HorizontalPodAutoscaler) {
	u.index.seekWhole(autoscaler.Spec.ScaleTargetRef.Name)
	for _, metric := range autoscaler.Spec.Metrics {
		object := orZero(metric.Object).DescribedObject
		u.uses(target(schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).Group, object.Kind), object.Name)
	}
}

func (u User) typedReference(reference *corev1.TypedLocalObjectReference) {
	if reference != nil {
		u.uses(target(orZero(reference.APIGroup), reference.Kind), reference.Name)
	}
}

// orZero lets an optional field be read without a check: an empty name records nothing.
func orZero[T any](optional *T) T {
	var zero T
	return ptr.Deref(optional, zero)
}
