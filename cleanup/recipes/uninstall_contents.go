package recipes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

var listsEverything = cleanup.Needs{Lists: []cleanup.Read{{Resource: cleanup.AnyResource, ClusterWide: true}}}

// contents judges what a manifest's CRDs and Namespaces hold.
type contents struct {
	*inventory
	includeForeign, includeClaims bool
}

// survey is every object of the cluster, as far as it tells whose that is.
type survey struct {
	objects map[types.UID]*surveyed
	// going has the manifest's CRDs and Namespaces by name, and held those that hold an object that stays.
	going map[holder]*surveyed
	held  map[holder]bool
	// vouched has the bonds of the install's objects.
	vouched map[bond]bool
}

// holder is a CRD or a Namespace.
type holder struct {
	resource cleanup.Resource
	name     string
}

type surveyed struct {
	ref      cleanup.Ref
	resource cleanup.Resource
	owners   []metav1.OwnerReference
	created  time.Time
	bond     bond
	maker    string
	// own is true if it is the manifest's whatever its owners are.
	own, byProduct, foreign bool
	// stays says why it does: for a keep mark, a manager outside the manifest, or an owner that stays.
	stays string
}

func (o *surveyed) namespace() holder { return holder{cleanup.Namespaces, o.ref.Namespace} }

func (o *surveyed) crd() holder { return holder{cleanup.CustomResourceDefinitions, string(o.resource)} }

func (c contents) survey(ctx context.Context, pass *cleanup.Pass) (*survey, error) {
	return cleanup.Evidence(ctx, pass, c, func(ctx context.Context) (*survey, error) {
		s := &survey{objects: map[types.UID]*surveyed{}, going: map[holder]*surveyed{}, held: map[holder]bool{}, vouched: map[bond]bool{}}
		s.vouched[bond{"release", c.release.Namespace, c.release.Name}] = true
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
	found := &surveyed{
		ref: ref, resource: item.Resource(), owners: object.GetOwnerReferences(), created: createdAt(item), bond: bondOf(item), maker: makerOf(object),
		own: c.has(ref) || c.isIncidental(item), byProduct: c.isProductsOwn(item),
	}
	s.objects[ref.UID] = found
	if set, made := c.claimMakers.get(ref.UID); made && c.includeClaims {
		found.own = true
	} else if made {
		found.stays = set.String() + " has made it, and claims are not included"
	}
	if verdict := c.isMember(ctx, pass, item); c.has(ref) && !verdict.IsMatch() {
		found.stays = verdict.Reason()
	} else if c.has(ref) || evidence.OpenShiftAccountOf(item.Resource(), ref.Name) != "" {
		for _, vouched := range vouchesFor(item) {
			s.vouched[vouched] = true
		}
	}
	if mark := cleanup.HasKeepMark().Judge(ctx, pass, item); mark.IsMatch() {
		found.stays = mark.Reason()
	}
	if c.has(ref) && (item.Resource() == cleanup.CustomResourceDefinitions || (item.Resource() == cleanup.Namespaces && !kubeapi.IsVitalNamespace(ref.Name))) {
		s.going[holder{item.Resource(), ref.Name}] = found
	}
}

const ownerStays = "has an owner that stays"

// classify finds what is foreign, which is all that does not stem from the manifest's objects alone, and what stays.
func (c contents) classify(pass *cleanup.Pass, s *survey) {
	dependants := map[types.UID][]*surveyed{}
	var explained, foreign, staying []*surveyed
	for _, object := range s.objects {
		namespace := s.going[object.namespace()]
		object.own = object.own || (object.bond.name != "" && s.vouched[object.bond]) ||
			(object.byProduct && namespace != nil && object.created.Sub(namespace.created) <= settingUp)
		for _, reference := range object.owners {
			dependants[reference.UID] = append(dependants[reference.UID], object)
			kind := kindOf(cleanup.Ref{APIVersion: reference.APIVersion, Kind: reference.Kind})
			if owner := s.objects[reference.UID]; owner != nil {
				if managed.Manages(reference) && c.has(object.ref) && !c.has(owner.ref) {
					object.stays = cmp.Or(object.stays, ownerStays)
				}
			} else if _, err := pass.ResolveKind(kind.WithVersion("")); err == nil || c.defined[kind].Kind != "" {
				explained = append(explained, object) // the garbage collector is about to take it
			}
		}
		if object.own {
			explained = append(explained, object)
		}
		if object.stays != "" {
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
		object.stays, s.held[object.crd()], s.held[object.namespace()] = cmp.Or(object.stays, ownerStays), true, true
	}
}

func (s *survey) deletes(h holder) bool {
	return s.going[h] != nil && s.going[h].stays == "" && !s.held[h]
}

func (c contents) check(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
	s, err := c.survey(ctx, pass)
	if err != nil {
		return cleanup.Unknown("cannot tell what the manifest's CRDs and Namespaces hold: %v", err)
	}
	byMaker, total := map[string][]string{}, 0
	for _, object := range s.objects {
		if object.foreign && (s.deletes(object.namespace()) || s.deletes(object.crd())) {
			byMaker[object.maker], total = append(byMaker[object.maker], object.ref.String()), total+1
		}
	}
	if total == 0 {
		return cleanup.Match("its CRDs and Namespaces hold nothing of others")
	}
	var groups []string
	for _, maker := range slices.Sorted(maps.Keys(byMaker)) {
		groups = append(groups, fmt.Sprintf("%d made by %s: %s", len(byMaker[maker]), maker, sample(byMaker[maker])))
	}
	return cleanup.Keep("the manifest's CRDs and Namespaces would take along %s that it has not installed. %s", phrase.Count(total, "object"), strings.Join(groups, "; "))
}

// sample names as many as a person could go through.
func sample(names []string) string {
	const named = 100
	return phrase.Sample(slices.Sorted(slices.Values(names))[:min(len(names), named)], len(names))
}

// mustStay is Unknown for a foreign object, which has come since the check, so that the run is not done.
func (c contents) mustStay(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	s, err := c.survey(ctx, pass)
	if err != nil {
		return cleanup.Unknown("cannot tell whose it is: %v", err)
	}
	found := cmp.Or(s.objects[item.Ref().UID], &surveyed{foreign: len(item.Object().GetOwnerReferences()) == 0 && !c.has(item.Ref()) && !c.isIncidental(item)})
	switch {
	case found.stays != "":
		return cleanup.Match("%s", found.stays)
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
	} else if !s.deletes(holder{cleanup.CustomResourceDefinitions, crd.Metadata.Name}) {
		return cleanup.Keep("its CRD stays")
	}
	if verdict := c.mustStay(ctx, pass, item); verdict.IsUnknown() { // which keeps its controller too
		return verdict
	}
	return cleanup.Match("would go with its CRD, and needs its controller for that")
}
