package cleanup

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/managed"
)

// Unmanaged matches an object unless something live manages it: its controller, any custom resource
// among its owners, for Endpoints their Service, or for a release's record Helm. A managed object is
// kept, with an entry.
//
// An owner does not count if it goes too. It does if all its own owners are gone or going, or if it
// is in the scope, has no keep mark, is unmanaged itself and one of the given predicates matches its metadata.
//
// It needs no permission: an owner that may not be listed is taken to be alive.
func Unmanaged(exceptBy ...Predicate) Predicate {
	if len(exceptBy) == 0 {
		return plainUnmanaged
	}
	return &unmanaged{slices.Clone(exceptBy)}
}

// plainUnmanaged is one value, so that all who ask it share its reads.
var plainUnmanaged = &unmanaged{}

type unmanaged struct{ exceptBy []Predicate }

// maxOwnerDepth ends the walk in a cycle of owners.
const maxOwnerDepth = 8

func (u *unmanaged) Needs() (Needs, error) {
	needs, err := NeedsOf(u.exceptBy...)
	needs.Whole = nil
	return needs.And(Needs{OptionalLists: []Read{{Resource: AnyResource, ClusterWide: true}}}), err
}

func (u *unmanaged) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	leftTo := func(kind, name string) Verdict {
		verdict := Keep("is left to %s %s, which manages it", kind, name)
		verdict.reported = true
		return verdict
	}
	if release := managed.LiveRelease(item.object); release != "" {
		return leftTo("Helm release", release)
	}
	switch selected, err := hasSelectingService(ctx, pass, item); {
	case err != nil:
		return Unknown("cannot tell whether Service %s manages it: %v", item.ref.Name, err)
	case selected:
		return leftTo("Service", item.ref.Name)
	}
	verdict := Verdict{decision: match} // nothing worth adding to an entry's reason
	for _, manager := range item.object.GetOwnerReferences() {
		if !managed.Manages(manager) {
			continue
		}
		switch stays, err := u.stays(ctx, pass, item.ref.Namespace, manager, 0); {
		case err != nil:
			return Unknown("cannot tell whether its owner %s %s exists: %v", manager.Kind, manager.Name, err)
		case stays:
			return leftTo(manager.Kind, manager.Name)
		}
		verdict = Match("no owner would put it back")
	}
	return verdict
}

// hasSelectingService reports whether the item is Endpoints that follow a Service's selector.
func hasSelectingService(ctx context.Context, pass *Pass, item Item) (bool, error) {
	if item.Resource() != "endpoints" || managed.ByEndpointsController(item.object) {
		return item.Resource() == "endpoints", nil
	}
	for found, err := range pass.List(ctx, Read{Resource: Services, Namespace: item.ref.Namespace, Names: Only(item.ref.Name), Whole: true}) {
		if err != nil && !apierrors.IsForbidden(err) {
			return false, err
		}
		service, _ := found.object.(*corev1.Service)
		return service != nil && len(service.Spec.Selector) > 0, nil
	}
	return false, nil
}

// stays reports whether an owner exists, and will after this run.
func (u *unmanaged) stays(ctx context.Context, pass *Pass, namespace string, reference metav1.OwnerReference, depth int) (bool, error) {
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
		if apierrors.IsForbidden(err) || errors.Is(err, ErrNotServed) || errors.Is(err, ErrHidden) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		found, exists := listed[reference.UID]
		if !exists {
			continue
		}
		for _, above := range found.owners {
			if found.excepted && !managed.Manages(above) {
				continue
			}
			if stays, err := u.stays(ctx, pass, namespace, above, depth+1); stays || err != nil {
				return stays, err
			}
		}
		return !found.excepted && len(found.owners) == 0, nil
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
		owners   []metav1.OwnerReference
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
		if len(k.predicate.exceptBy) > 0 && pass.keepMark(item).IsMatch() {
			listed[item.ref.UID] = owner{} // the guard keeps its owners too
			continue
		}
		excepted := pass.scope.covers(item) && anyOf(k.predicate.exceptBy).Judge(ctx, pass, item).IsMatch()
		listed[item.ref.UID] = owner{excepted, item.object.GetOwnerReferences()}
	}
	return listed, nil
}
