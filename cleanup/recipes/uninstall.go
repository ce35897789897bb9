package recipes

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Uninstall removes what a manifest installed, and waits for each of these to be gone: webhooks that
// are down; custom resources, while their controller lives; webhooks and APIServices, before their
// backends; Services and Ingresses with a finalizer; workloads; the rest; RBAC; CRDs; Namespaces; and
// PersistentVolumes, after their claims.
//
// It refuses if a CRD or a Namespace holds an object that is neither the manifest's nor made by one
// of its objects. One that holds an object with a keep mark is protected, as is an object that another
// release or deployment tool has taken over. Run it with a deadline.
type Uninstall struct {
	Manifest Manifest
	// Namespace is that of the objects that name none.
	Namespace string
	// IncludeForeign lets a CRD or a Namespace take the objects of others along.
	IncludeForeign bool
	// IncludeClaims takes the claims that the manifest's StatefulSets made. Otherwise they stay, and are named.
	IncludeClaims bool
	// Release names the Helm release in Namespace whose manifest this is. Only a live object that
	// carries that name and namespace is then deleted, whatever the manifest lists. The rest is protected.
	Release string
}

// ErrForeign is the refusal of an [Uninstall] that would take along the objects of others.
var ErrForeign = errors.New("objects of others would go too")

// The steps that the manifest's objects are sorted into.
const (
	customResourcesStep = "custom resources"
	webhooksStep        = "webhooks"
	workloadsStep       = "workloads"
	restStep            = "rest"
	rbacStep            = "rbac"
	crdsStep            = "crds"
	namespacesStep      = "namespaces"
	volumesStep         = "volumes"
)

func (in *inventory) stepFor(resource cleanup.Resource) string {
	switch _, group, _ := strings.Cut(string(resource), "."); {
	case !kubeapi.IsBuiltIn(group):
		return customResourcesStep
	case group == "admissionregistration.k8s.io" || group == "apiregistration.k8s.io":
		return webhooksStep
	case isWorkload(resource):
		return workloadsStep
	case group == "rbac.authorization.k8s.io" || resource == cleanup.ServiceAccounts:
		return rbacStep
	case resource == cleanup.CustomResourceDefinitions:
		return crdsStep
	case resource == cleanup.Namespaces, resource == cleanup.PersistentVolumeClaims && len(in.names[cleanup.Namespaces]) > 0: // a Pod of others may hold it until then
		return namespacesStep
	case resource == cleanup.PersistentVolumes:
		return volumesStep
	}
	return restStep
}

func isWorkload(resource cleanup.Resource) bool {
	_, group, _ := strings.Cut(string(resource), ".")
	return group == "apps" || group == "batch" || resource == cleanup.Pods || resource == "replicationcontrollers"
}

// Sequence returns the steps that the manifest has objects for. It fails for an empty manifest,
// which is what a failed rendering looks like.
func (u Uninstall) Sequence() (cleanup.Sequence, error) {
	if len(u.Manifest.members) == 0 {
		return cleanup.Sequence{}, errors.New("the manifest has no objects")
	}
	if u.Release != "" && u.Namespace == "" {
		return cleanup.Sequence{}, errors.New("a release needs its namespace")
	}
	in, scope := u.index(), u.scope()
	contents := contents{in, u.IncludeForeign, u.IncludeClaims}
	preconditions := []cleanup.Precondition{{Scope: scope, Check: in.checkNamespaces}, in.census(scope)}
	if len(in.names[cleanup.Services]) > 0 {
		preconditions = append(preconditions, backends{in}.check(scope, u.mayHaveRegistered()))
	}
	if len(in.names[statefulSets]) > 0 {
		preconditions = append(preconditions, claims{in}.find(scope))
	}
	if len(in.names[cleanup.CustomResourceDefinitions])+len(in.names[cleanup.Namespaces]) > 0 && !u.IncludeForeign {
		preconditions = append(preconditions, cleanup.Precondition{Scope: scope, Needs: listsEverything, Check: contents.check, Refusal: ErrForeign})
	}
	return cleanup.Sequence{Preconditions: preconditions, Steps: u.steps(contents, scope)}, nil
}

func (u Uninstall) steps(contents contents, scope cleanup.Scope) (steps []cleanup.Step) {
	in := contents.inventory
	add := func(name string, selectors []cleanup.Selector, predicates ...cleanup.Predicate) {
		pipeline := cleanup.Pipeline{
			Scope: scope, Selector: cleanup.Union(selectors...), Predicate: cleanup.All(predicates...),
			Deleter: cleanup.Delete{Cascade: cleanup.Background}, IgnoreMissing: true, IgnoreAPIGroups: groupsOf(in.names[apiServices]),
			Override: cleanup.Override{Self: true, Leave: true},
		}
		if name == workloadsStep { // their Pods must have stopped before what they use is taken away
			pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Foreground}
		}
		if len(selectors) > 0 {
			steps = append(steps, cleanup.Step{Name: name, Pipeline: pipeline})
		}
	}
	members := map[string][]cleanup.Selector{}
	for _, resource := range slices.Sorted(maps.Keys(in.names)) {
		members[in.stepFor(resource)] = append(members[in.stepFor(resource)], in.queries(resource)...)
	}

	custom := in.removable
	if crds := in.names[cleanup.CustomResourceDefinitions]; len(crds) > 0 {
		members[customResourcesStep] = append(members[customResourcesStep], instancesOf(crds))
		custom = cleanup.Any(custom, judging{contents.needsController, listsEverything})
	}
	webhooks, configurations := in.removable, in.queries(mutatingWebhooks, validatingWebhooks)
	var registered []cleanup.Selector
	if u.mayHaveRegistered() {
		configurations = []cleanup.Selector{cleanup.Query{Resource: mutatingWebhooks}, cleanup.Query{Resource: validatingWebhooks}}
		registered = append(slices.Clone(configurations), cleanup.Query{Resource: apiServices})
		webhooks = cleanup.Any(webhooks, backends{in}.registered(false))
	}
	workloads, made := cleanup.All(in.removable, cleanup.PredicateFunc(claims{in}.nameThem)), []cleanup.Selector(nil)
	if u.IncludeClaims && len(in.names[statefulSets]) > 0 {
		workloads, made = in.removable, []cleanup.Selector{cleanup.Query{Resource: cleanup.PersistentVolumeClaims}}
	}
	// What has a keep mark stays whatever it holds, so that need not be known.
	holdsNothingThatStays := unlessMarked{cleanup.CascadeGuard(judging{contents.mustStay, listsEverything})}
	// The usual step says why an object stays.
	dead, balancers := cleanup.All(webhooks, isUnmarked, isDead), cleanup.All(hasFinalizer, in.removable, isUnmarked)
	late := backends{in}.registered(true)

	add("dead webhooks", narrow(dead, configurations...), dead)
	add(customResourcesStep, members[customResourcesStep], custom)
	add(webhooksStep, narrow(isNotTakenYet, slices.Concat(members[webhooksStep], narrow(webhooks, registered...))...), webhooks)
	add("load balancers", narrow(balancers, in.queries(cleanup.Services, "ingresses.networking.k8s.io")...), balancers)
	add(workloadsStep, members[workloadsStep], workloads)
	add("late webhooks", narrow(late, registered...), late)
	add("claims", narrow(cleanup.PredicateFunc(claims{in}.areMade), made...), claims{in}.areFree(), in.unmanaged)
	add(restStep, narrow(isNotTakenYet, members[restStep]...), in.removable)
	add(rbacStep, members[rbacStep], in.removable)
	add(crdsStep, members[crdsStep], in.removable, holdsNothingThatStays)
	add(namespacesStep, members[namespacesStep], in.removable, holdsNothingThatStays)
	add(volumesStep, members[volumesStep], in.removable, isUnclaimed)
	return steps
}

// queries select the members of some resources.
func (in *inventory) queries(resources ...cleanup.Resource) (queries []cleanup.Selector) {
	for _, resource := range resources {
		if len(in.names[resource]) > 0 {
			queries = append(queries, cleanup.Query{Resource: resource, Names: in.only(resource)})
		}
	}
	return queries
}

// mayHaveRegistered is false for a tenant's manifest, whose uninstall must need no right to delete webhooks.
func (u Uninstall) mayHaveRegistered() bool {
	return slices.ContainsFunc(u.Manifest.members, func(m member) bool { return m.builtIn() == cleanup.Services }) &&
		slices.ContainsFunc(u.Manifest.members, func(m member) bool { return m.known() != nil && !m.known().Namespaced })
}

// scope has only the manifest's namespaces if they surely suffice, so that a tenant can uninstall too.
func (u Uninstall) scope() cleanup.Scope {
	var namespaces []string
	for _, object := range u.Manifest.members {
		namespace, known := cmp.Or(object.Metadata.Namespace, u.Namespace), object.known()
		if namespace == "" || known == nil || !known.Namespaced {
			return cleanup.WholeCluster().Including(kubeapi.SystemNamespaces()...)
		}
		namespaces = append(namespaces, namespace)
	}
	return cleanup.In(namespaces...)
}

func instancesOf(crds []string) (kinds cleanup.Kinds) {
	for _, name := range crds {
		kinds.Resources = append(kinds.Resources, cleanup.Resource(name))
	}
	return kinds
}
