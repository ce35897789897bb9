// Package self recognises the objects that the running program needs in order to run.
package self

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Objects are a program's namespace, ServiceAccount, bindings and roles, and its Pod with that
// Pod's owners and all that it needs to start.
//
// Its reads are not declared, since they only ever keep objects and most Roles should not grow
// for them. Where they are forbidden, it goes by names.
type Objects struct {
	Identity
	api *kubeapi.Client
	// namespaces is where to look for RoleBindings. The empty name stands for all.
	namespaces []string

	ownersOnce sync.Once
	owners     map[types.UID]bool
	ownersErr  error

	rbacOnce sync.Once
	rbac     map[name]bool
	rbacErr  error

	referencesOnce sync.Once
	references     references
	referencesErr  error
}

type name struct{ kind, namespace, name string }

// Find returns nil, which includes nothing, unless the program acts as a ServiceAccount.
func Find(identity Identity, api *kubeapi.Client, namespaces []string) *Objects {
	if identity.ServiceAccount == "" {
		return nil
	}
	return &Objects{Identity: identity, api: api, namespaces: namespaces}
}

// Include reports whether the program needs the object. It is safe for concurrent use.
func (s *Objects) Include(ctx context.Context, catalog *kubeapi.Catalog, resource *kubeapi.Resource, object metav1.Object) (bool, error) {
	if s == nil {
		return false, nil
	}
	stored := resource.StoredAs().String()
	if !slices.Contains(podNeeds(), stored) || (resource.Namespaced && object.GetNamespace() != s.Namespace) {
		return s.runsOn(ctx, catalog, resource, object)
	}
	s.referencesOnce.Do(func() { s.references, s.referencesErr = s.readReferences(ctx, catalog) })
	if s.referencesErr != nil {
		return false, fmt.Errorf("find what this program's Pod needs: %w", s.referencesErr)
	}
	if s.references[reference{stored, object.GetName()}] {
		return true, nil
	}
	return s.runsOn(ctx, catalog, resource, object)
}

// runsOn recognises the program's namespace, account, RBAC objects and Pod, and that Pod's owners.
func (s *Objects) runsOn(ctx context.Context, catalog *kubeapi.Catalog, resource *kubeapi.Resource, object metav1.Object) (bool, error) {
	ref := name{resource.Kind, object.GetNamespace(), object.GetName()}
	switch stored := resource.StoredAs(); {
	case resource.IsNamespace():
		return ref.name == s.Namespace, nil
	case stored.String() == "serviceaccounts":
		return ref.namespace == s.Namespace && ref.name == s.ServiceAccount, nil
	case stored.String() == "pods":
		return ref.namespace == s.Namespace && ref.name == s.Pod, nil
	case stored.Group == rbacv1.GroupName:
		s.rbacOnce.Do(func() { s.readRBAC(ctx, catalog) })
		return orByName(s.rbac[ref], s.rbacErr, ref.name == s.ServiceAccount)
	}
	if s.Pod == "" || (ref.namespace != s.Namespace && ref.namespace != "") {
		return false, nil
	}
	s.ownersOnce.Do(func() {
		s.owners = map[types.UID]bool{}
		s.readOwners(ctx, catalog, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod})
	})
	return orByName(s.owners[object.GetUID()], s.ownersErr, namesPod(ref, s.Pod))
}

// orByName goes by the name only where the reads can never succeed. Any other failure proves nothing.
func orByName(found bool, err error, named bool) (bool, error) {
	switch {
	case found || err == nil:
		return found, nil
	case isLasting(err):
		return named, nil
	}
	return false, fmt.Errorf("find what this program runs on: %w", err)
}

func isLasting(err error) bool {
	return apierrors.IsForbidden(err) || errors.Is(err, kubeapi.ErrNotServed)
}

// noteFailure remembers a passing failure rather than a lasting one.
func noteFailure(worst *error, err error) {
	if err != nil && (*worst == nil || isLasting(*worst)) {
		*worst = err
	}
}

// readOwners adds an object's owners, and theirs.
func (s *Objects) readOwners(ctx context.Context, catalog *kubeapi.Catalog, of metav1.OwnerReference) {
	resource, err := catalog.ForKind(schema.FromAPIVersionAndKind(of.APIVersion, of.Kind))
	if noteFailure(&s.ownersErr, err); err != nil {
		return
	}
	for page, err := range s.api.Pages(ctx, kubeapi.Listing{Resource: resource, Namespace: s.Namespace, Name: of.Name}) {
		noteFailure(&s.ownersErr, err)
		for _, object := range page.Objects {
			for _, owner := range object.GetOwnerReferences() {
				if !s.owners[owner.UID] {
					s.owners[owner.UID] = true
					s.readOwners(ctx, catalog, owner)
				}
			}
		}
	}
}

var podSuffixes = sync.OnceValue(func() map[string]*regexp.Regexp {
	direct, twoSteps := regexp.MustCompile(`^-(\d+-)?[a-z0-9]{5}$`), regexp.MustCompile(`^-[a-z0-9]+-(\d+-)?[a-z0-9]{5}$`)
	return map[string]*regexp.Regexp{
		"Job": direct, "ReplicaSet": direct, "DaemonSet": direct, "ReplicationController": direct,
		"CronJob": twoSteps, "Deployment": twoSteps, "StatefulSet": regexp.MustCompile(`^-\d+$`),
	}
})

// namesPod reports whether a workload's controller could have given a Pod that name.
func namesPod(workload name, pod string) bool {
	// A generated name is cut to this length before its five random characters are added.
	const longestStem = 58
	pattern := podSuffixes()[workload.kind]
	if pattern == nil {
		return false
	}
	suffix, prefixed := strings.CutPrefix(pod, workload.name)
	if len(pod) == longestStem+5 {
		return (prefixed && strings.HasPrefix(suffix, "-")) || strings.HasPrefix(workload.name, pod[:longestStem])
	}
	return prefixed && pattern.MatchString(suffix)
}

// readRBAC finds the bindings that name the ServiceAccount, and their roles.
func (s *Objects) readRBAC(ctx context.Context, catalog *kubeapi.Catalog) {
	s.rbac = map[name]bool{}
	for kind, namespaces := range map[string][]string{"RoleBinding": s.namespaces, "ClusterRoleBinding": {""}} {
		resource, err := catalog.ForKind(rbacv1.SchemeGroupVersion.WithKind(kind))
		if noteFailure(&s.rbacErr, err); err != nil {
			continue
		}
		for _, namespace := range namespaces {
			for page, err := range s.api.Pages(ctx, kubeapi.Listing{Resource: resource, Namespace: namespace, Whole: true}) {
				noteFailure(&s.rbacErr, err)
				for _, object := range page.Objects {
					switch binding := object.(type) {
					case *rbacv1.RoleBinding:
						s.addBinding(name{kind, binding.Namespace, binding.Name}, binding.Subjects, binding.RoleRef)
					case *rbacv1.ClusterRoleBinding:
						s.addBinding(name{kind, "", binding.Name}, binding.Subjects, binding.RoleRef)
					}
				}
			}
		}
	}
}

func (s *Objects) addBinding(binding name, subjects []rbacv1.Subject, role rbacv1.RoleRef) {
	if !slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool { return s.isSubject(subject, binding.namespace) }) {
		return
	}
	s.rbac[binding] = true
	if role.Kind == "ClusterRole" {
		binding.namespace = ""
	}
	s.rbac[name{role.Kind, binding.namespace, role.Name}] = true
}

func (s *Objects) isSubject(subject rbacv1.Subject, bindingNamespace string) bool {
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		return subject.Name == s.ServiceAccount && (subject.Namespace == s.Namespace || (subject.Namespace == "" && bindingNamespace == s.Namespace))
	case rbacv1.GroupKind:
		return subject.Name == "system:serviceaccounts:"+s.Namespace
	}
	return subject.Name == s.User
}
