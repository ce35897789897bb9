package cleanup

import (
	"context"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// CascadeGuard protects an object if deleting it could take along something that has a keep mark,
// is in an excluded namespace, or that one of the given predicates matches. Otherwise it matches,
// so put it last in an [All].
//
// It needs to list every kind, and is Unknown if one cannot be read. A shared dependant guards each
// of its owners, since another worker or another run may be deleting the rest of them.
func CascadeGuard(precious ...Predicate) Predicate {
	if len(precious) == 0 {
		return plainGuard
	}
	return &cascadeGuard{Any(slices.Concat([]Predicate{HasKeepMark()}, precious)...)}
}

// plainGuard is one value, so that the rules of a Group share its evidence.
var plainGuard = &cascadeGuard{HasKeepMark()}

type cascadeGuard struct{ precious Predicate }

func (c *cascadeGuard) Needs() (Needs, error) {
	needs, err := c.precious.Needs()
	needs.Whole = nil // that is for the dependants, not for the candidates
	return needs.And(Needs{Lists: []Read{{Resource: AnyResource}}}), err
}

func (c *cascadeGuard) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	if pass.needs.cascade() == "" && (!pass.needs.RemovesFinalizers || !item.terminating()) {
		return Match("nothing is deleted")
	}
	known, err := Evidence(ctx, pass, c, func(ctx context.Context) (guarded, error) { return c.read(ctx, pass) })
	if err != nil {
		return Unknown("its cascade cannot be checked: %v", err)
	}
	root := known.graph.Find(owners.Ref(item.ref))
	if root == nil {
		return Unknown("its cascade cannot be checked: it is newer than the list of dependants")
	}
	if precious := known.precious[root.UID]; root.UID != item.ref.UID && precious.IsMatch() {
		return Protect("its cascade would take %s: %s", Ref(root.Ref), precious.Reason())
	}

	verdict := Match("its cascade takes nothing protected")
	for n := range known.graph.Beneath(root.Ref, pass.needs.cascade().narrowedBy(item.cascade) == Orphan) {
		if precious, found := known.precious[n.UID]; precious.IsMatch() {
			return Protect("its cascade would take %s: %s", Ref(n.Ref), precious.Reason())
		} else if found {
			verdict = Unknown("its cascade would take %s: %s", Ref(n.Ref), precious.Reason())
		}
	}
	return verdict
}

// guarded is a guard's evidence. It holds a verdict for the objects that are, or may be, precious.
type guarded struct {
	graph    *owners.Graph
	precious map[types.UID]Verdict
}

func (c *cascadeGuard) read(ctx context.Context, pass *Pass) (guarded, error) {
	needs, err := c.precious.Needs()
	if err != nil {
		return guarded{}, err
	}
	var mu sync.Mutex
	precious := map[types.UID]Verdict{}
	graph, gaps := readGraph(ctx, pass, needs.Whole, func(item Item) {
		verdict := judge(ctx, pass, c.precious, item)
		if pass.scope.excludes(item.ref.Namespace) {
			verdict = Match("is in an excluded namespace")
		}
		if !verdict.IsKeep() {
			mu.Lock()
			defer mu.Unlock()
			precious[item.ref.UID] = verdict
		}
	})
	for _, gap := range slices.Backward(gaps) {
		err = pass.reportFailure(ctx, gap)
	}
	return guarded{graph, precious}, err
}

// Unmanaged matches an object unless a live owner manages it, and so would put it back. That is
// its controller, or any custom resource among its owners. A managed object is kept, with an entry.
//
// An owner does not count if it is in the scope and one of the given predicates matches its
// metadata, as for owners that are deleted too. Nor does one whose own managers are all gone or matched.
//
// It needs no permission: an owner that may not be listed is taken to be alive.
func Unmanaged(exceptBy ...Predicate) Predicate { return &unmanaged{slices.Clone(exceptBy)} }

type unmanaged struct{ exceptBy []Predicate }

// maxOwnerDepth ends the walk in a cycle of owners.
const maxOwnerDepth = 8

func (u *unmanaged) Needs() (Needs, error) {
	needs, err := NeedsOf(u.exceptBy...)
	needs.Whole = nil
	return needs.And(Needs{OptionalLists: []Read{{Resource: AnyResource, ClusterWide: true}}}), err
}

func (u *unmanaged) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	managers := managersOf(item.object)
	for _, manager := range managers {
		switch live, err := u.isLive(ctx, pass, item.ref.Namespace, manager, 0); {
		case err != nil:
			return Unknown("cannot tell whether its owner %s %s exists: %v", manager.Kind, manager.Name, err)
		case live:
			verdict := Keep("is left to %s %s, which manages it and would put it back", manager.Kind, manager.Name)
			verdict.reported = true
			return verdict
		}
	}
	if len(managers) == 0 {
		return Verdict{decision: match} // nothing worth adding to an entry's reason
	}
	return Match("no owner would put it back")
}

func managersOf(object Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		return !ptr.Deref(owner.Controller, false) && kubeapi.IsBuiltIn(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group)
	})
}

func (u *unmanaged) isLive(ctx context.Context, pass *Pass, namespace string, reference metav1.OwnerReference, depth int) (bool, error) {
	resource, err := pass.catalog().ForKind(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind().WithVersion(""))
	if err != nil || (resource.Namespaced && namespace == "") || depth == maxOwnerDepth {
		return true, nil //nolint:nilerr // an owner that cannot be looked up is taken to be alive
	}
	if !resource.Namespaced {
		namespace = ""
	}
	// One list answers for all the owners that exist. One that it lacks may be newer, and is read by name.
	for _, key := range []ownersKey{{u, nameOf(resource), "", ""}, {u, nameOf(resource), namespace, reference.Name}} {
		listed, err := Evidence(ctx, pass, key, func(ctx context.Context) (map[types.UID]owner, error) { return key.read(ctx, pass) })
		if apierrors.IsForbidden(err) || errors.Is(err, ErrNotServed) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		found, exists := listed[reference.UID]
		if !exists {
			continue
		}
		for _, manager := range found.managers {
			if live, err := u.isLive(ctx, pass, namespace, manager, depth+1); live || err != nil {
				return live, err
			}
		}
		return !found.excepted && len(found.managers) == 0, nil
	}
	return false, nil
}

type (
	// ownersKey names one owner, or without a name all of a resource in the scope.
	ownersKey struct {
		predicate       *unmanaged
		resource        Resource
		namespace, name string
	}
	owner struct {
		excepted bool
		managers []metav1.OwnerReference
	}
)

func (k ownersKey) read(ctx context.Context, pass *Pass) (map[types.UID]owner, error) {
	read := Read{Resource: k.resource, Namespace: k.namespace}
	if k.name != "" {
		read.Names = Only(k.name)
	}
	listed := map[types.UID]owner{}
	for item, err := range pass.List(ctx, read) {
		if err != nil {
			return nil, err
		}
		if pass.scope.covers(item) && anyOf(k.predicate.exceptBy).Judge(ctx, pass, item).IsMatch() {
			listed[item.ref.UID] = owner{excepted: true}
		} else {
			listed[item.ref.UID] = owner{managers: managersOf(item.object)}
		}
	}
	return listed, nil
}
