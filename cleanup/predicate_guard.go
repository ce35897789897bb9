package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// CascadeGuard is the strict form of the guard that every [Pipeline] has. It protects an object if
// deleting it could take along something that has a keep mark, is in an excluded namespace, or that
// one of the given predicates matches. Otherwise it matches, so put it last in an [All].
//
// It needs to list every kind, and is Unknown if one cannot be read.
func CascadeGuard(precious ...Predicate) Predicate {
	if len(precious) == 0 {
		return plainGuard
	}
	return &cascadeGuard{Any(slices.Concat([]Predicate{HasKeepMark()}, precious)...)}
}

// plainGuard is one value, so that all who ask it share its readings.
var plainGuard = &cascadeGuard{HasKeepMark()}

type cascadeGuard struct{ precious Predicate }

func (c *cascadeGuard) Needs() (Needs, error) {
	needs, err := c.precious.Needs()
	needs.Whole = nil // that is for the dependants, not for the candidates
	return needs.And(Needs{Lists: []Read{{Resource: AnyResource}}, strict: true}), err
}

func (c *cascadeGuard) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	how := pass.needs.impactOn(item, item.cascade)
	if how == (impact{}) {
		return Match("nothing is deleted")
	}
	taken := pass.takingsOf(ctx, c, item, how)
	expireBy(ctx, taken.expires)
	if verdict := taken.guarded(true); !verdict.IsMatch() {
		return verdict
	}
	return Match("its cascade takes nothing protected")
}

func (c *cascadeGuard) judgeDependant(ctx context.Context, pass *Pass, item Item) Verdict {
	switch {
	case pass.scope.excludes(item.ref.Namespace):
		return Match("is in an excluded namespace")
	case item.resource.IsNamespace() && (pass.scope.excludes(item.ref.Name) || isVitalNamespace(item)):
		return Match("is an excluded namespace")
	}
	return judge(ctx, pass, c.precious, item)
}

// guarded is the guard's verdict. Unless it is strict, or a Namespace or CRD goes, it makes do with
// what the identity may list and with the API groups that answer.
func (t *takings) guarded(strict bool) Verdict {
	verdict, deletesHolder := Verdict{decision: match}, holdsObjects(t.root.resource) && !t.root.terminating()
	for _, n := range slices.Concat(t.namespaceBehindView(), t.Taken) {
		switch precious := t.preciousness(n.Node); {
		case precious.IsMatch():
			protected := Protect("its cascade would take %s: %s", Ref(n.Ref), precious.Reason())
			if protected.until = precious.until; t.pass.previews {
				protected.causes = new(t.causes())
			}
			return protected
		case precious.IsUnknown():
			verdict = Unknown("its cascade would take %s: %s", Ref(n.Ref), precious.Reason())
		}
		deletesHolder = deletesHolder || holdsObjects(n.Resource)
	}
	gaps := t.gaps()
	if !strict && !deletesHolder {
		gaps = slices.DeleteFunc(gaps, t.doWithout)
	}
	for _, err := range slices.Backward(t.explainGaps(gaps)) {
		verdict = Unknown("its cascade cannot be checked: %v", t.pass.reportFailure(t.ctx, err))
	}
	return verdict
}

// namespaceBehindView finds the Namespace that an OpenShift Project shows, whose marks count for it.
func (t *takings) namespaceBehindView() (found []owners.Taken) {
	if view := t.root; view.resource.IsNamespace() && view.Resource() != Namespaces {
		for _, n := range t.linked(owners.NewNode(view.resource, view.object), owners.NamespaceOfView) {
			found = append(found, owners.Taken{Node: n})
		}
	}
	return found
}

// causes is the part of the tree that leads to what must stay.
func (t *takings) causes() []Dependant {
	var leading []owners.Taken
	leads := sets.New[types.UID]()
	for _, n := range slices.Backward(t.Taken) {
		if leads.Has(n.UID) || t.preciousness(n.Node).IsMatch() {
			leads.Insert(n.By)
			leading = append(leading, n)
		}
	}
	return forestOf(leading).tree(t.root.ref.UID, func(n *owners.Node) string {
		if precious := t.preciousness(n); precious.IsMatch() {
			return precious.Reason()
		}
		return ""
	}, 1)
}

// doWithout reports whether the guard can go on despite a gap, and warns where that may matter.
func (t *takings) doWithout(gap error) bool {
	failed, isList := errors.AsType[listError](gap)
	broken, isGroup := errors.AsType[*kubeapi.GroupError](gap)
	switch {
	case isList && apierrors.IsForbidden(gap):
		if name := failed.listing.Resource.String(); t.goes(func(r *kubeapi.Resource) bool {
			return nameOf(r) != Pods && slices.Contains(owners.Usual(r.String()), name) // few Pods own anything
		}) {
			t.pass.problems.warn("keep marks on dependent " + name + " are not seen, for lack of permission to list them")
		}
		return true
	case (isList && isDown(gap) && t.isUnrelated(failed.listing.Resource.Group)) || (isGroup && t.isUnrelated(broken.Group)):
		t.pass.problems.warn("keep marks on dependants are not seen there: " + gap.Error())
		return true
	}
	return false
}

func (t *takings) isUnrelated(group string) bool {
	return !kubeapi.IsBuiltIn(group) && !t.goes(func(r *kubeapi.Resource) bool { return r.Group == group })
}

// goes reports whether the object, or one that it takes, is of such a resource.
func (t *takings) goes(such func(*kubeapi.Resource) bool) bool {
	return such(t.root.resource) || slices.ContainsFunc(t.Taken, func(n owners.Taken) bool { return such(n.Resource) })
}

// explainGaps names each gap once, and makes one error of all the missing rights.
func (t *takings) explainGaps(gaps []error) (errs []error) {
	forbidden, hidden, others := sets.New[string](), true, map[string]error{}
	var refusal error
	for _, gap := range gaps {
		if failed, isList := errors.AsType[listError](gap); isList && apierrors.IsForbidden(gap) {
			forbidden.Insert(failed.listing.Resource.String())
			refusal, hidden = gap, errors.Is(t.pass.hide(t.ctx, listGrant(failed.listing), gap), ErrHidden) && hidden
		} else {
			others[gap.Error()] = gap
		}
	}
	for _, text := range slices.Sorted(maps.Keys(others)) {
		errs = append(errs, others[text])
	}
	if refusal == nil {
		return errs
	}
	const named = 12
	names := builtInFirst(forbidden)
	err := fmt.Errorf("finding dependants takes the right to list every resource, and it is forbidden to list %s", phrase.Sample(names[:min(len(names), named)], len(names)))
	if hidden {
		err = tagged{err, ErrHidden}
	}
	return append(errs, tagged{err, refusal})
}

// dependantGrants are the lists that show what the writes take along. The run cannot do without the
// required ones, and the others cover the dependants that Kubernetes itself makes.
func (n Needs) dependantGrants(scope Scope, guarded bool) (required, useful grants) {
	thorough := n.strict || len(n.Savers) > 0
	useful = n.partsGrants(scope, guarded)
	if (n.cascade() == "" && !n.RemovesFinalizers && n.scalesTo == nil) || (!guarded && !thorough) {
		return nil, useful
	}
	for _, read := range n.Selects {
		resource, _ := read.Resource.guess()
		if resource != nil && holdsObjects(resource) && n.cascade() != "" {
			required = append(required, grant{verbList, everyResource(), "", ""})
		}
		var direct, reachable []string
		if resource != nil {
			direct, reachable = owners.Usual(resource.String()), owners.Reachable(resource.String())
		}
		if n.strict || n.Retention != nil { // anything can own a claim
			direct, reachable = append(direct, string(PersistentVolumes)), append(reachable, string(PersistentVolumes))
		}
		if n.Retention != nil || (resource != nil && nameOf(resource) == PersistentVolumes && n.cascade() != "") {
			useful = append(useful, patchVolumes())
		}
		for _, name := range reachable {
			namespaces := read.namespaces(scope, resource == nil || resource.Namespaced)
			if dependant, _ := Resource(name).guess(); !dependant.Namespaced || owners.HoldsData(dependant) {
				if namespaces[0] != "" && !slices.Contains(direct, name) {
					continue // a Role is not to become a ClusterRole for the volume of a Pod's rare claim
				}
				namespaces = []string{""}
			}
			for _, namespace := range namespaces {
				useful = append(useful, grant{verbList, schema.ParseGroupResource(name), namespace, ""})
			}
		}
	}
	return required, useful
}
