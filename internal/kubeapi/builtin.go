package kubeapi

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// builtInTable lets permissions be stated without a cluster. A test holds it to a real server.
// Columns: plural.group, kind, scope, short names.
const builtInTable = `
configmaps ConfigMap namespaced cm
endpoints Endpoints namespaced ep
events Event namespaced ev
limitranges LimitRange namespaced limits
namespaces Namespace cluster ns
nodes Node cluster no
persistentvolumeclaims PersistentVolumeClaim namespaced pvc
persistentvolumes PersistentVolume cluster pv
pods Pod namespaced po
podtemplates PodTemplate namespaced
replicationcontrollers ReplicationController namespaced rc
resourcequotas ResourceQuota namespaced quota
secrets Secret namespaced
serviceaccounts ServiceAccount namespaced sa
services Service namespaced svc
mutatingadmissionpolicies.admissionregistration.k8s.io MutatingAdmissionPolicy cluster
mutatingadmissionpolicybindings.admissionregistration.k8s.io MutatingAdmissionPolicyBinding cluster
mutatingwebhookconfigurations.admissionregistration.k8s.io MutatingWebhookConfiguration cluster
validatingadmissionpolicies.admissionregistration.k8s.io ValidatingAdmissionPolicy cluster
validatingadmissionpolicybindings.admissionregistration.k8s.io ValidatingAdmissionPolicyBinding cluster
validatingwebhookconfigurations.admissionregistration.k8s.io ValidatingWebhookConfiguration cluster
customresourcedefinitions.apiextensions.k8s.io CustomResourceDefinition cluster crd crds
apiservices.apiregistration.k8s.io APIService cluster
controllerrevisions.apps ControllerRevision namespaced
daemonsets.apps DaemonSet namespaced ds
deployments.apps Deployment namespaced deploy
replicasets.apps ReplicaSet namespaced rs
statefulsets.apps StatefulSet namespaced sts
horizontalpodautoscalers.autoscaling HorizontalPodAutoscaler namespaced hpa
cronjobs.batch CronJob namespaced cj
jobs.batch Job namespaced
certificatesigningrequests.certificates.k8s.io CertificateSigningRequest cluster csr
clustertrustbundles.certificates.k8s.io ClusterTrustBundle cluster
podcertificaterequests.certificates.k8s.io PodCertificateRequest namespaced
leases.coordination.k8s.io Lease namespaced
endpointslices.discovery.k8s.io EndpointSlice namespaced
events.events.k8s.io Event namespaced ev
flowschemas.flowcontrol.apiserver.k8s.io FlowSchema cluster
prioritylevelconfigurations.flowcontrol.apiserver.k8s.io PriorityLevelConfiguration cluster
ingressclasses.networking.k8s.io IngressClass cluster
ingresses.networking.k8s.io Ingress namespaced ing
ipaddresses.networking.k8s.io IPAddress cluster ip
networkpolicies.networking.k8s.io NetworkPolicy namespaced netpol
servicecidrs.networking.k8s.io ServiceCIDR cluster
runtimeclasses.node.k8s.io RuntimeClass cluster
poddisruptionbudgets.policy PodDisruptionBudget namespaced pdb
clusterrolebindings.rbac.authorization.k8s.io ClusterRoleBinding cluster
clusterroles.rbac.authorization.k8s.io ClusterRole cluster
rolebindings.rbac.authorization.k8s.io RoleBinding namespaced
roles.rbac.authorization.k8s.io Role namespaced
deviceclasses.resource.k8s.io DeviceClass cluster
resourceclaims.resource.k8s.io ResourceClaim namespaced
resourceclaimtemplates.resource.k8s.io ResourceClaimTemplate namespaced
resourceslices.resource.k8s.io ResourceSlice cluster
priorityclasses.scheduling.k8s.io PriorityClass cluster pc
csidrivers.storage.k8s.io CSIDriver cluster
csinodes.storage.k8s.io CSINode cluster
csistoragecapacities.storage.k8s.io CSIStorageCapacity namespaced
storageclasses.storage.k8s.io StorageClass cluster sc
volumeattachments.storage.k8s.io VolumeAttachment cluster
volumeattributesclasses.storage.k8s.io VolumeAttributesClass cluster vac
`

// BuiltIns lists the built-in resources, without versions and verbs.
func BuiltIns() []*Resource { return builtIns() }

var builtIns = sync.OnceValue(func() (resources []*Resource) {
	for row := range strings.Lines(strings.TrimSpace(builtInTable)) {
		columns := strings.Fields(row)
		name := schema.ParseGroupResource(columns[0])
		resources = append(resources, &Resource{
			Group: name.Group, Plural: name.Resource, Kind: columns[1],
			Namespaced: columns[2] == "namespaced", Aliases: columns[3:],
		})
	}
	return resources
})

// NewestVersion is the newest version of a built-in kind that this release knows.
func NewestVersion(kind schema.GroupKind) string {
	versions := scheme.Scheme.VersionsForGroupKind(kind)
	if len(versions) == 0 {
		return "v1" // CRDs and APIServices, whose types client-go lacks
	}
	return slices.MaxFunc(versions, func(a, b schema.GroupVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Version, b.Version)
	}).Version
}

// IsBuiltIn reports whether an API group is Kubernetes' own. client-go's scheme cannot tell, since
// programs add their custom resources to it.
func IsBuiltIn(group string) bool {
	return slices.ContainsFunc(builtIns(), func(r *Resource) bool { return r.Group == group }) ||
		slices.Contains([]string{"authentication.k8s.io", "authorization.k8s.io", "internal.apiserver.k8s.io", "storagemigration.k8s.io"}, group)
}

// Guess resolves a name without a cluster. Anything but a built-in resource must be written
// with its plural and group; it comes back without a kind and is taken to be namespaced.
func Guess(s Name) (*Resource, error) {
	where, qualified := s.GroupVersion()
	unversioned := Name{name: s.name, qualifier: where.Group, qualified: qualified}
	for _, resource := range builtIns() {
		if unversioned.Names(resource) {
			return resource, nil
		}
	}
	switch {
	case where.Group == "":
		return nil, fmt.Errorf("without a cluster the API group of %q is unknown: write it as PLURAL.GROUP", s)
	case where.Version == "" && !strings.HasSuffix(s.name, "s"):
		return nil, fmt.Errorf("without a cluster the plural of %q is unknown: write it as PLURAL.GROUP, or PLURAL.VERSION.GROUP if that is the plural", s)
	}
	return &Resource{Group: where.Group, Version: where.Version, Plural: s.name, Namespaced: true}, nil
}
