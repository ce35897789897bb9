package recipes

import (
	"context"
	"errors"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// notAnothers leaves out what has only inherited the set's labels, or is shared with another owner.
func (p Prune) notAnothers(surplus cleanup.Predicate) cleanup.Predicate {
	if p.Owner == nil {
		return cleanup.All(cleanup.Unmanaged(surplus), unshared{except: managed.Manages})
	}
	return unshared{except: func(owner metav1.OwnerReference) bool { return owner.UID == p.Owner.GetUID() }}
}

// unshared matches an object whose owners are gone, but for the excepted ones.
type unshared struct {
	except func(metav1.OwnerReference) bool
}

func (unshared) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{OptionalLists: []cleanup.Read{{Resource: cleanup.AnyResource, ClusterWide: true}}}, nil
}

func (u unshared) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	for _, owner := range item.Object().GetOwnerReferences() {
		if u.except(owner) {
			continue
		}
		switch exists, err := ownerMayExist(ctx, pass, item.Ref().Namespace, owner); {
		case err != nil:
			return cleanup.Unknown("cannot tell whether its owner %s %s exists: %v", owner.Kind, owner.Name, err)
		case exists || pass.Deleting(owner.UID): // the plan saw that owner alive
			return cleanup.Keep("is owned by %s %s", owner.Kind, owner.Name)
		}
	}
	return cleanup.Match("")
}

type ownerKey struct {
	namespace string
	uid       types.UID
}

// ownerMayExist is true of an owner that cannot be looked up, or may not be.
func ownerMayExist(ctx context.Context, pass *cleanup.Pass, namespace string, owner metav1.OwnerReference) (bool, error) {
	served, err := pass.ResolveKind(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().WithVersion(""))
	if err != nil || (served.Namespaced && namespace == "") {
		return true, nil //nolint:nilerr // the garbage collector cannot look it up either
	}
	return cleanup.Evidence(ctx, pass, ownerKey{namespace, owner.UID}, func(ctx context.Context) (bool, error) {
		for found, err := range pass.List(ctx, cleanup.Read{Resource: served.Resource, Namespace: namespace, Names: cleanup.Only(owner.Name)}) {
			if apierrors.IsForbidden(err) || errors.Is(err, cleanup.ErrNotServed) || errors.Is(err, cleanup.ErrHidden) {
				return true, nil
			}
			return found.Ref().UID == owner.UID, err
		}
		return false, nil
	})
}

// setsClaim is TEMPLATE-SET-ORDINAL. Only the name tells, since the claim outlives its StatefulSet.
var setsClaim = regexp.MustCompile(`^.+-.+-(0|[1-9][0-9]*)$`)

// isInherited matches a claim that may have its labels and owners from a StatefulSet. What an inventory lists was applied.
func (p Prune) isInherited(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if p.Inventory == nil && item.Resource() == cleanup.PersistentVolumeClaims && setsClaim.MatchString(item.Ref().Name) {
		return cleanup.Match("is named like a StatefulSet's claim, which inherits its labels and owners")
	}
	return cleanup.Keep("")
}

func (p Prune) notInherited(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if inherited := p.isInherited(ctx, pass, item); inherited.IsMatch() {
		return cleanup.Doubt("", "%s", inherited.Reason())
	}
	return cleanup.Match("")
}
