package cleanup

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// self recognises what the running program stands on: its namespace, ServiceAccount, bindings and
// roles, and its Pod with that Pod's owners.
//
// Its reads are not declared, since they only ever keep objects and most Roles should not grow
// for them. Where they are forbidden, it goes by names.
type self struct {
	kubeapi.Identity

	ownersOnce  sync.Once
	owners      map[types.UID]bool
	ownersKnown bool

	rbacOnce sync.Once
	rbac     map[Ref]bool // by kind, namespace and name
}

// newSelf returns nil unless the program acts as a ServiceAccount.
func newSelf(cluster *Cluster) *self {
	if cluster.identity.ServiceAccount == "" {
		return nil
	}
	return &self{Identity: cluster.identity}
}

func (s *self) includes(ctx context.Context, pass *Pass, item Item) bool {
	if s == nil {
		return false
	}
	ref := item.ref
	switch Resource(item.resource.StoredAs().String()) {
	case Namespaces:
		return ref.Name == s.Namespace
	case ServiceAccounts:
		return ref.Namespace == s.Namespace && ref.Name == s.ServiceAccount
	case Pods:
		return ref.Namespace == s.Namespace && ref.Name == s.Pod
	case Roles, ClusterRoles, RoleBindings, ClusterRoleBindings:
		s.rbacOnce.Do(func() { s.readRBAC(ctx, pass) })
		return s.rbac[Ref{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}] || (s.rbac[Ref{}] && ref.Name == s.ServiceAccount)
	}
	if s.Pod == "" || (ref.Namespace != s.Namespace && ref.Namespace != "") {
		return false
	}
	s.ownersOnce.Do(func() {
		s.owners = map[types.UID]bool{}
		s.ownersKnown = s.readOwners(ctx, pass, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod})
	})
	return s.owners[ref.UID] || (!s.ownersKnown && namesPod(ref, s.Pod))
}

// readOwners adds an object's owners, and theirs. It reports whether it could read them all.
func (s *self) readOwners(ctx context.Context, pass *Pass, of metav1.OwnerReference) bool {
	resource, err := pass.catalog().ForKind(schema.FromAPIVersionAndKind(of.APIVersion, of.Kind))
	if err != nil {
		return false
	}
	complete := true
	for item, err := range listItems(ctx, pass.api, kubeapi.Listing{Resource: resource, Namespace: s.Namespace, Name: of.Name}) {
		if err != nil {
			return false
		}
		for _, owner := range item.object.GetOwnerReferences() {
			if !s.owners[owner.UID] {
				s.owners[owner.UID] = true
				complete = s.readOwners(ctx, pass, owner) && complete
			}
		}
	}
	return complete
}

var podSuffixes = sync.OnceValue(func() map[string]*regexp.Regexp {
	direct, twoSteps := regexp.MustCompile(`^-(\d+-)?[a-z0-9]{5}$`), regexp.MustCompile(`^-[a-z0-9]+-(\d+-)?[a-z0-9]{5}$`)
	return map[string]*regexp.Regexp{
		"Job": direct, "ReplicaSet": direct, "DaemonSet": direct, "ReplicationController": direct,
		"CronJob": twoSteps, "Deployment": twoSteps, "StatefulSet": regexp.MustCompile(`^-\d+$`),
	}
})

// namesPod reports whether a workload's controller could have given a Pod that name.
func namesPod(workload Ref, pod string) bool {
	// A generated name is cut to this length before its five random characters are added.
	const longestStem = 58
	pattern := podSuffixes()[workload.Kind]
	if pattern == nil {
		return false
	}
	suffix, prefixed := strings.CutPrefix(pod, workload.Name)
	if len(pod) == longestStem+5 {
		return (prefixed && strings.HasPrefix(suffix, "-")) || strings.HasPrefix(workload.Name, pod[:longestStem])
	}
	return prefixed && pattern.MatchString(suffix)
}

// readRBAC finds the bindings that name the ServiceAccount, and their roles. The zero Ref marks
// that some could not be read.
func (s *self) readRBAC(ctx context.Context, pass *Pass) {
	s.rbac = map[Ref]bool{}
	for _, name := range []Resource{RoleBindings, ClusterRoleBindings} {
		resource, err := pass.resolve(name)
		if err != nil {
			s.rbac[Ref{}] = true
			continue
		}
		for listing := range pass.listings(Read{Whole: true}, resource) {
			for item, err := range listItems(ctx, pass.api, listing) {
				switch binding := item.object.(type) {
				case *rbacv1.RoleBinding:
					s.addBinding(item.ref, binding.Subjects, binding.RoleRef)
				case *rbacv1.ClusterRoleBinding:
					s.addBinding(item.ref, binding.Subjects, binding.RoleRef)
				}
				s.rbac[Ref{}] = s.rbac[Ref{}] || err != nil
			}
		}
	}
}

func (s *self) addBinding(binding Ref, subjects []rbacv1.Subject, role rbacv1.RoleRef) {
	if !slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool { return s.isSubject(subject, binding.Namespace) }) {
		return
	}
	s.rbac[Ref{Kind: binding.Kind, Namespace: binding.Namespace, Name: binding.Name}] = true
	if role.Kind == "ClusterRole" {
		binding.Namespace = ""
	}
	s.rbac[Ref{Kind: role.Kind, Namespace: binding.Namespace, Name: role.Name}] = true
}

func (s *self) isSubject(subject rbacv1.Subject, bindingNamespace string) bool {
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		return subject.Name == s.ServiceAccount && (subject.Namespace == s.Namespace || (subject.Namespace == "" && bindingNamespace == s.Namespace))
	case rbacv1.GroupKind:
		return subject.Name == "system:serviceaccounts:"+s.Namespace
	}
	return subject.Name == s.User()
}
