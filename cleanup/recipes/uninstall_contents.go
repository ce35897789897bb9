package recipes

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

var listsEverything = cleanup.Needs{Lists: []cleanup.Read{{Resource: cleanup.AnyResource, ClusterWide: true}}}

// judging is a predicate that needs a survey.
type judging struct{ cleanup.PredicateFunc }

func (judging) Needs() (cleanup.Needs, error) { return listsEverything, nil }

// contents judges what a manifest's CRDs and Namespaces hold.
type contents struct {
	*inventory
	includeForeign bool
}

// survey is every object of the cluster, as far as it tells whose that is.
type survey struct {
	objects map[types.UID]*surveyed
	// going has the manifest's CRDs and Namespaces by name, and held the CRDs with an instance that stays.
	going map[cleanup.Resource]map[string]*surveyed
	held  map[string]bool
	// releases are the Helm releases that the manifest's objects belong to.
	releases map[types.NamespacedName]bool
}

type surveyed struct {
	ref      cleanup.Ref
	resource cleanup.Resource
	owners   []metav1.OwnerReference
	// release is set for a Helm release's record.
	release string
	// own is true if it is the manifest's whatever its owners are.
	own, foreign bool
	// stays is true if it has a keep mark or a manager outside the manifest, or is owned by such an object.
	stays bool
}

func (c contents) survey(ctx context.Context, pass *cleanup.Pass) (*survey, error) {
	return cleanup.Evidence(ctx, pass, c, func(ctx context.Context) (*survey, error) {
		s := &survey{
			objects: map[types.UID]*surveyed{}, releases: map[types.NamespacedName]bool{},
			held:  map[string]bool{},
			going: map[cleanup.Resource]map[string]*surveyed{cleanup.Namespaces: {}, cleanup.CustomResourceDefinitions: {}},
		}
		for item, err := range pass.List(ctx, listsEverything.Lists[0]) {
			if err != nil {
				return nil, err
			}
			c.add(ctx, pass, s, item)
		}
		c.classify(pass, s)
		return s, nil
	})
}

func (c contents) add(ctx context.Context, pass *cleanup.Pass, s *survey, item cleanup.Item) {
	ref, object := item.Ref(), item.Object()
	found := &surveyed{ref: ref, resource: item.Resource(), owners: object.GetOwnerReferences(), own: c.owns(item) || c.isIncidental(item)}
	if s.objects[ref.UID] = found; object.GetLabels()["owner"] == "helm" {
		found.release = object.GetLabels()["name"]
	}
	if found.stays = cleanup.HasKeepMark().Judge(ctx, pass, item).IsMatch(); !c.owns(item) {
		return
	}
	annotations := object.GetAnnotations()
	s.releases[types.NamespacedName{Namespace: annotations["meta.helm.sh/release-namespace"], Name: annotations["meta.helm.sh/release-name"]}] = true
	vital := item.Resource() == cleanup.Namespaces && kubeapi.IsVitalNamespace(ref.Name)
	if names := s.going[item.Resource()]; names != nil && !vital {
		names[ref.Name] = found
	}
}

// isIncidental is true of what any running installation leaves without an owner reference, and of
// the Job that runs this very recipe.
func (c contents) isIncidental(item cleanup.Item) bool {
	object := item.Object()
	switch account := object.GetAnnotations()[corev1.ServiceAccountNameKey]; {
	case item.Resource() == cleanup.Secrets && account != "":
		return account == "default" || c.has(cleanup.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: object.GetNamespace(), Name: account})
	case item.Resource() == "endpoints", item.Resource() == "leases.coordination.k8s.io":
		return true
	}
	labels := object.GetLabels()
	return evidence.IsInEveryNamespace(item.Resource(), item.Ref().Name) ||
		(labels["app.kubernetes.io/part-of"] == "kubesweep" && (object.GetAnnotations()["helm.sh/hook"] != "" || labels["app.kubernetes.io/name"] == "kubesweep-uninstall"))
}

// classify finds what is foreign, which is all that does not stem from the manifest's objects alone, and what stays.
func (c contents) classify(pass *cleanup.Pass, s *survey) {
	dependants := map[types.UID][]*surveyed{}
	var explained, foreign, staying []*surveyed
	for _, object := range s.objects {
		object.own = object.own || (object.release != "" && s.releases[types.NamespacedName{Namespace: object.ref.Namespace, Name: object.release}])
		for _, reference := range object.owners {
			dependants[reference.UID] = append(dependants[reference.UID], object)
			kind := kindOf(cleanup.Ref{APIVersion: reference.APIVersion, Kind: reference.Kind})
			if owner := s.objects[reference.UID]; owner != nil {
				object.stays = object.stays || (managed.Manages(reference) && c.has(object.ref) && !c.has(owner.ref))
			} else if _, err := pass.ResolveKind(kind.WithVersion("")); err == nil || c.defined[kind].Kind != "" {
				explained = append(explained, object) // the garbage collector is about to take it
			}
		}
		if object.own {
			explained = append(explained, object)
		}
		if object.stays {
			staying = append(staying, object)
		}
	}
	// withDependants passes over the manifest's own objects, which go by their names.
	withDependants := func(queue []*surveyed) map[*surveyed]bool {
		found := map[*surveyed]bool{}
		for ; len(queue) > 0; queue = queue[1:] {
			if !found[queue[0]] {
				found[queue[0]] = true
				queue = append(queue, slices.DeleteFunc(slices.Clone(dependants[queue[0].ref.UID]), func(o *surveyed) bool { return o.own })...)
			}
		}
		return found
	}
	isExplained := withDependants(explained)
	for _, object := range s.objects {
		if !isExplained[object] {
			foreign = append(foreign, object)
		}
	}
	for object := range withDependants(foreign) {
		object.foreign = true
	}
	for object := range withDependants(staying) {
		object.stays, s.held[string(object.resource)] = true, true
	}
}

func (s *survey) deletes(resource cleanup.Resource, name string) bool {
	return s.going[resource][name] != nil && !s.going[resource][name].stays
}

func (c contents) check(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
	s, err := c.survey(ctx, pass)
	if err != nil {
		return cleanup.Unknown("cannot tell what the manifest's CRDs and Namespaces hold: %v", err)
	}
	var foreign []string
	for _, object := range s.objects {
		if object.foreign && (s.deletes(cleanup.Namespaces, object.ref.Namespace) || s.deletes(cleanup.CustomResourceDefinitions, string(object.resource))) {
			foreign = append(foreign, object.ref.String())
		}
	}
	if len(foreign) == 0 {
		return cleanup.Match("its CRDs and Namespaces hold nothing of others")
	}
	const named = 200
	slices.Sort(foreign)
	return cleanup.Keep("the manifest's CRDs and Namespaces would take along %s that it has not installed: %s",
		phrase.Count(len(foreign), "object"), phrase.Sample(foreign[:min(len(foreign), named)], len(foreign)))
}

// mustStay is Unknown for a foreign object, which has come since the check, so that the run is not done.
func (c contents) mustStay(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	s, err := c.survey(ctx, pass)
	if err != nil {
		return cleanup.Unknown("cannot tell whose it is: %v", err)
	}
	found := cmp.Or(s.objects[item.Ref().UID], &surveyed{foreign: len(item.Object().GetOwnerReferences()) == 0 && !c.has(item.Ref()) && !c.isIncidental(item)})
	switch {
	case found.stays:
		return cleanup.Match("has an owner that stays")
	case found.foreign && !c.includeForeign:
		return cleanup.Unknown("the manifest has not installed it")
	}
	return cleanup.Keep("may go")
}

// needsController matches what would go with its CRD, but could not once the workloads are gone.
// Any other instance is left to that CRD, since a live controller may only put it back.
func (c contents) needsController(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	crd, defined := c.defined[kindOf(item.Ref())]
	if !defined || c.has(item.Ref()) || (len(item.Object().GetFinalizers()) == 0 && crd.Spec.Conversion.Strategy != "Webhook") {
		return cleanup.Keep("needs no controller to be removed")
	}
	if s, err := c.survey(ctx, pass); err != nil {
		return cleanup.Unknown("cannot tell whose it is: %v", err)
	} else if !s.deletes(cleanup.CustomResourceDefinitions, crd.Metadata.Name) || s.held[crd.Metadata.Name] {
		return cleanup.Keep("its CRD stays")
	}
	if verdict := c.mustStay(ctx, pass, item); verdict.IsUnknown() { // which keeps its controller too
		return verdict
	}
	return cleanup.Match("would go with its CRD, and needs its controller for that")
}
