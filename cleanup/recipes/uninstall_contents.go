package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/evidence"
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
	// going has the names of the CRDs and the Namespaces that are to be deleted.
	going map[cleanup.Resource]map[string]bool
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
}

func (c contents) survey(ctx context.Context, pass *cleanup.Pass) (*survey, error) {
	return cleanup.Evidence(ctx, pass, c, func(ctx context.Context) (_ *survey, failure error) {
		resources, err := pass.Discover(ctx)
		if err != nil {
			return nil, err
		}
		s := &survey{
			objects: map[types.UID]*surveyed{}, releases: map[types.NamespacedName]bool{},
			going: map[cleanup.Resource]map[string]bool{cleanup.Namespaces: {}, cleanup.CustomResourceDefinitions: {}},
		}
		const parallelKinds = 16
		var mu sync.Mutex
		workers.ForEach(parallelKinds, slices.Values(resources), func(resource cleanup.APIResource) {
			if !evidence.IsStored(resource) {
				return
			}
			for item, err := range pass.List(ctx, cleanup.Read{Resource: resource.Resource, ClusterWide: true}) {
				mu.Lock()
				if err == nil {
					c.add(ctx, pass, s, item)
				} else if !errors.Is(err, cleanup.ErrNotServed) {
					failure = cmp.Or(failure, err)
				}
				mu.Unlock()
			}
		})
		c.markForeign(pass, s)
		return s, failure
	})
}

func (c contents) add(ctx context.Context, pass *cleanup.Pass, s *survey, item cleanup.Item) {
	ref, object := item.Ref(), item.Object()
	found := &surveyed{ref: ref, resource: item.Resource(), owners: object.GetOwnerReferences(), own: c.has(ref) || c.isIncidental(item)}
	if s.objects[ref.UID] = found; object.GetLabels()["owner"] == "helm" {
		found.release = object.GetLabels()["name"]
	}
	if !c.has(ref) {
		return
	}
	annotations := object.GetAnnotations()
	s.releases[types.NamespacedName{Namespace: annotations["meta.helm.sh/release-namespace"], Name: annotations["meta.helm.sh/release-name"]}] = true
	vital := item.Resource() == cleanup.Namespaces && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, ref.Name)
	if names := s.going[item.Resource()]; names != nil && !vital && cleanup.HasKeepMark().Judge(ctx, pass, item).IsKeep() {
		names[ref.Name] = true
	}
}

// isIncidental is true of what any running installation leaves without an owner reference, and of
// the Job that runs this very recipe.
func (c contents) isIncidental(item cleanup.Item) bool {
	object := item.Object()
	switch account := object.GetAnnotations()[corev1.ServiceAccountNameKey]; {
	case item.Resource() == cleanup.Secrets && account != "":
		return account == "default" || c.has(cleanup.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: object.GetNamespace(), Name: account})
	case item.Resource() == "events", item.Resource() == "endpoints", item.Resource() == "leases.coordination.k8s.io":
		return true
	}
	labels := object.GetLabels()
	return evidence.IsInEveryNamespace(item) ||
		(labels["app.kubernetes.io/part-of"] == "kubesweep" && (object.GetAnnotations()["helm.sh/hook"] != "" || labels["app.kubernetes.io/name"] == "kubesweep-uninstall"))
}

// markForeign starts at the objects that nothing ties to the manifest, and goes on to all that they own.
func (c contents) markForeign(pass *cleanup.Pass, s *survey) {
	dependants := map[types.UID][]*surveyed{}
	var queue []*surveyed
	for _, object := range s.objects {
		if object.own || (object.release != "" && s.releases[types.NamespacedName{Namespace: object.ref.Namespace, Name: object.release}]) {
			continue
		}
		unexplained := len(object.owners) == 0
		for _, owner := range object.owners {
			dependants[owner.UID] = append(dependants[owner.UID], object)
			// The garbage collector takes what has lost its owner, as long as it knows that owner's kind.
			if kind := kindOf(cleanup.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind}); s.objects[owner.UID] == nil && c.defined[kind].Kind == "" {
				_, err := pass.ResolveKind(kind.WithVersion(""))
				unexplained = unexplained || err != nil
			}
		}
		if unexplained {
			object.foreign, queue = true, append(queue, object)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, dependant := range dependants[queue[0].ref.UID] {
			if !dependant.foreign {
				dependant.foreign, queue = true, append(queue, dependant)
			}
		}
	}
}

func (s *survey) takesAlong(object *surveyed) bool {
	return s.going[cleanup.Namespaces][object.ref.Namespace] || s.going[cleanup.CustomResourceDefinitions][string(object.resource)]
}

func (c contents) check(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
	s, err := c.survey(ctx, pass)
	if err != nil {
		return cleanup.Unknown("cannot tell what the manifest's CRDs and Namespaces hold: %v", err)
	}
	var foreign []string
	for _, object := range s.objects {
		if object.foreign && s.takesAlong(object) {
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

func (c contents) isForeign(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if c.includeForeign || c.has(item.Ref()) || c.isIncidental(item) {
		return cleanup.Keep("may go")
	}
	switch s, err := c.survey(ctx, pass); {
	case err != nil:
		return cleanup.Unknown("cannot tell whose it is: %v", err)
	case s.objects[item.Ref().UID] == nil && len(item.Object().GetOwnerReferences()) == 0,
		s.objects[item.Ref().UID] != nil && s.objects[item.Ref().UID].foreign:
		return cleanup.Match("the manifest has not installed it")
	}
	return cleanup.Keep("was made by the manifest's objects")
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
	} else if !s.going[cleanup.CustomResourceDefinitions][crd.Metadata.Name] {
		return cleanup.Keep("its CRD stays")
	}
	if verdict := c.isForeign(ctx, pass, item); verdict.IsMatch() { // it is newer than the check: keep its controller
		return cleanup.Unknown("%s", verdict.Reason())
	}
	return cleanup.Match("would go with its CRD, and needs its controller for that")
}
