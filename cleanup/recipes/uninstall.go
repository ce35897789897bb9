package recipes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Uninstall removes what a manifest installed, and waits for each of these to be gone: custom
// resources, while their controller lives; webhooks and APIServices, before their backends;
// workloads; the rest; RBAC; CRDs; Namespaces; and PersistentVolumes, after their claims.
//
// It refuses if a CRD or a Namespace holds an object that is neither the manifest's nor made by one
// of its objects. One that holds an object with a keep mark is protected. Run it with a deadline.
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

var uninstallSteps = []string{"custom resources", "webhooks", "workloads", "rest", "rbac", "crds", "namespaces", "volumes"}

func (in *inventory) stepFor(resource cleanup.Resource) string {
	plural, group, _ := strings.Cut(string(resource), ".")
	switch {
	case !kubeapi.IsBuiltIn(group):
		return "custom resources"
	case group == "admissionregistration.k8s.io" || group == "apiregistration.k8s.io":
		return "webhooks"
	case group == "apps" || group == "batch" || resource == cleanup.Pods || plural == "replicationcontrollers":
		return "workloads"
	case group == "rbac.authorization.k8s.io" || resource == cleanup.ServiceAccounts:
		return "rbac"
	case resource == cleanup.CustomResourceDefinitions:
		return "crds"
	case resource == cleanup.Namespaces, resource == cleanup.PersistentVolumeClaims && len(in.names[cleanup.Namespaces]) > 0: // a Pod of others may hold it until then
		return "namespaces"
	case resource == cleanup.PersistentVolumes:
		return "volumes"
	}
	return "rest"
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
	in, scope := u.Manifest.index(u.Namespace), u.scope()
	if u.Release != "" {
		in.release = types.NamespacedName{Namespace: u.Namespace, Name: u.Release}
	}
	isMember := cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if in.owns(item) {
			return cleanup.Match("is in the manifest")
		} else if in.has(item.Ref()) {
			return cleanup.Protect("does not belong to Helm release %s", in.release)
		}
		return cleanup.Keep("is not in the manifest")
	})
	contents := contents{in, u.IncludeForeign}
	selectors := map[string][]cleanup.Selector{}
	var clusterScoped []cleanup.Read
	for _, resource := range slices.Sorted(maps.Keys(in.names)) {
		const fewEnoughToName = 100
		query := cleanup.Query{Resource: resource}
		if names := in.names[resource]; len(names) <= fewEnoughToName {
			query.Names = cleanup.Only(names...)
		}
		selectors[in.stepFor(resource)] = append(selectors[in.stepFor(resource)], query)
		if slices.ContainsFunc(kubeapi.BuiltIns(), func(r *kubeapi.Resource) bool { return r.String() == string(resource) && !r.Namespaced }) && u.Namespace != "" {
			clusterScoped = append(clusterScoped, cleanup.Read{Resource: resource, Names: query.Names})
		}
	}
	if crds := in.names[cleanup.CustomResourceDefinitions]; len(crds) > 0 {
		selectors["custom resources"] = append(selectors["custom resources"], instancesOf(crds))
	}

	sequence := cleanup.Sequence{RemoveSelf: true, Preconditions: []cleanup.Precondition{
		{Scope: scope, Check: in.checkNamespaces}, in.ofReleaseIn(u.Namespace, scope, clusterScoped),
	}}
	if len(selectors["crds"])+len(selectors["namespaces"]) > 0 && !u.IncludeForeign {
		sequence.Preconditions = append(sequence.Preconditions, cleanup.Precondition{Scope: scope, Needs: listsEverything, Check: contents.check, Refusal: ErrForeign})
	}
	for _, name := range uninstallSteps {
		pipeline := cleanup.Pipeline{
			Scope: scope, Selector: cleanup.Union(selectors[name]...), Predicate: cleanup.All(isMember, cleanup.Unmanaged(isMember)),
			Deleter: cleanup.Delete{Cascade: cleanup.Background}, IgnoreMissing: true, IgnoreAPIGroups: in.servedGroups(),
		}
		switch {
		case len(selectors[name]) == 0:
			continue
		case name == "custom resources" && len(in.defined) > 0:
			pipeline.Predicate = cleanup.Any(pipeline.Predicate, judging{contents.needsController})
		case name == "workloads": // their Pods must have stopped before what they use is taken away
			pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Foreground}
		case name == "crds" || name == "namespaces":
			pipeline.Predicate = cleanup.All(pipeline.Predicate, cleanup.CascadeGuard(judging{contents.mustStay}))
		}
		sequence.Steps = append(sequence.Steps, cleanup.Step{Name: name, Pipeline: pipeline, SkipProtected: true})
	}
	return sequence, nil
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

// servedGroups are the API groups of the manifest's APIServices, which are down once their backend is.
func (in *inventory) servedGroups() (groups []string) {
	for _, name := range in.names["apiservices.apiregistration.k8s.io"] {
		if _, group, _ := strings.Cut(name, "."); group != "" {
			groups = append(groups, group)
		}
	}
	return groups
}

func (in *inventory) checkNamespaces(_ context.Context, pass *cleanup.Pass) cleanup.Verdict {
	for _, object := range in.homeless {
		if served, err := pass.ResolveKind(object.groupKind().WithVersion("")); err == nil && served.Namespaced {
			return cleanup.Keep("%s %s names no namespace: give the one that it was installed in", object.Kind, object.Metadata.Name)
		}
	}
	return cleanup.Match("every object has its namespace")
}

// ofReleaseIn catches a wrong namespace, with which only the cluster-scoped half of a release would go.
func (in *inventory) ofReleaseIn(namespace string, scope cleanup.Scope, reads []cleanup.Read) cleanup.Precondition {
	return cleanup.Precondition{Scope: scope, Needs: cleanup.Needs{Lists: reads}, Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
		for _, read := range reads {
			for item, err := range pass.List(ctx, read) {
				if err != nil {
					continue // the pass reports it, unless the resource is not served
				}
				if other := item.Object().GetAnnotations()["meta.helm.sh/release-namespace"]; in.release.Name == "" && other != "" && other != namespace && in.has(item.Ref()) {
					return cleanup.Keep("%s belongs to a Helm release in namespace %s, not %s", item.Ref(), other, namespace)
				}
			}
		}
		return cleanup.Match("no object belongs to a release elsewhere")
	}}
}
