package orphans

import (
	"context"
	"errors"
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// OwnersGone matches an object whose every owner a live read proves absent: missing, or replaced
// by another of its name. One owner that exists keeps it, as does having no owner. A match is
// graded [cleanup.Proven].
//
// It reads owners of the given resources, or of [cleanup.AnyResource], across the cluster. It is
// Unknown for an owner of another resource, of a kind or version that is not served, that cannot
// be read, or that lies across a namespace or scope boundary, where references are invalid.
//
// It keeps a claim that has a volume, and a PersistentVolume.
func OwnersGone(resources ...cleanup.Resource) cleanup.Predicate {
	return ownersGone{resources: slices.Clone(resources)}
}

// OwnersGoneDespiteData is [OwnersGone] that also matches claims with a volume, and volumes.
// Deleting those can destroy their data.
func OwnersGoneDespiteData(resources ...cleanup.Resource) cleanup.Predicate {
	return ownersGone{slices.Clone(resources), true}
}

type ownersGone struct {
	resources   []cleanup.Resource
	despiteData bool
}

func (o ownersGone) Needs() (cleanup.Needs, error) {
	if len(o.resources) == 0 {
		return cleanup.Needs{}, errors.New("the owners' resources are not named: use AnyResource for all of them")
	}
	var reads []cleanup.Read
	for _, resource := range o.resources {
		reads = append(reads, cleanup.Read{Resource: resource, ClusterWide: true})
	}
	// A pipeline that deletes claims may list volumes for its guard's sake.
	return cleanup.Needs{Lists: reads, Gets: reads, OptionalLists: []cleanup.Read{volumes()}, Whole: []cleanup.Resource{cleanup.PersistentVolumeClaims}}, nil
}

func (o ownersGone) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	var owners []cleanup.Predicate
	for _, owner := range item.Object().GetOwnerReferences() {
		owners = append(owners, cleanup.PredicateFunc(func(context.Context, *cleanup.Pass, cleanup.Item) cleanup.Verdict {
			return o.judgeOwner(ctx, pass, item.Ref().Namespace, owner)
		}))
	}
	switch resource := item.Resource(); {
	case len(owners) == 0:
		return cleanup.Keep("has no owner")
	case o.despiteData:
	case resource == cleanup.PersistentVolumes:
		return cleanup.Keep("may hold data, whatever has become of its owners")
	case resource == cleanup.PersistentVolumeClaims:
		return unlessBound(ctx, pass, item, cleanup.All(owners...).Judge(ctx, pass, item))
	}
	return cleanup.All(owners...).Judge(ctx, pass, item)
}

// unlessBound keeps a claim that has a volume. If its owners are gone, it still gets an entry.
func unlessBound(ctx context.Context, pass *cleanup.Pass, claim cleanup.Item, byOwners cleanup.Verdict) cleanup.Verdict {
	if byOwners.IsKeep() {
		return byOwners
	}
	switch volume := NoVolume().Judge(ctx, pass, claim); {
	case volume.IsMatch():
		return byOwners
	case byOwners.IsMatch() && volume.IsKeep() && volume.Grade() == "":
		return cleanup.Keep("%s, though %s", volume.Reason(), byOwners.Reason()).WithGrade(cleanup.Proven)
	default:
		return volume
	}
}

func (o ownersGone) judgeOwner(ctx context.Context, pass *cleanup.Pass, namespace string, owner metav1.OwnerReference) cleanup.Verdict {
	who := "its owner " + owner.Kind + " " + owner.Name
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	served, err := pass.ResolveKind(kind)
	switch {
	case errors.Is(err, cleanup.ErrNotServed):
		if other, err := pass.ResolveKind(kind.GroupKind().WithVersion("")); err == nil {
			return cleanup.Unknown("%s is of version %s, which is not served; %s is", who, owner.APIVersion, other.Kind.GroupVersion())
		}
		return cleanup.Unknown("%s is of a kind that is not served (%s)", who, owner.APIVersion)
	case err != nil:
		return cleanup.Unknown("%s cannot be read: %v", who, err)
	case served.Namespaced && namespace == "":
		return cleanup.Unknown("%s is namespaced, and cannot own a cluster-scoped object", who)
	case !evidence.IsAmong(pass, served.Resource, o.resources):
		return cleanup.Unknown("%s is not of a resource that may be read", who)
	case !served.Namespaced:
		namespace = ""
	}

	switch foundIn, exists, err := findOwner(ctx, pass, ownerKey{served.Resource, namespace, owner.Name, owner.UID}); {
	case errors.Is(err, cleanup.ErrHidden):
		return cleanup.Doubt("its owner, a "+owner.Kind, "%s may not be read", who)
	case err != nil:
		return cleanup.Unknown("%s cannot be read: %v", who, err)
	case !exists:
		return cleanup.Match("%s is gone", who).WithGrade(cleanup.Proven)
	case foundIn != namespace:
		return cleanup.Unknown("%s is in another namespace, %s", who, foundIn)
	}
	return cleanup.Keep("%s exists", who)
}

type (
	listedKey[K comparable] struct {
		resource  cleanup.Resource
		namespace string
	}
	// ownerKey holds the UID, so that a shared answer stays true: a UID that is gone never returns.
	ownerKey struct {
		resource        cleanup.Resource
		namespace, name string
		uid             types.UID
	}
)

// findOwner returns the namespace that holds an owner. One list answers for all that exist; an
// owner that it lacks may be newer than the list, and is read by name.
func findOwner(ctx context.Context, pass *cleanup.Pass, key ownerKey) (namespace string, exists bool, _ error) {
	namespaceOf, err := listed(ctx, pass, key.resource, key.namespace, func(object cleanup.Object) (types.UID, unique.Handle[string]) {
		return object.GetUID(), unique.Make(object.GetNamespace())
	})
	if err != nil {
		return "", false, err
	}
	if found, listed := namespaceOf[key.uid]; listed {
		return found.Value(), true, nil
	}
	exists, err = cleanup.Evidence(ctx, pass, key, func(ctx context.Context) (bool, error) {
		live, found, err := pass.Get(ctx, cleanup.Read{Resource: key.resource, ClusterWide: true}, key.namespace, key.name)
		return found && live.Ref().UID == key.uid, err
	})
	return key.namespace, exists, err
}

// listed indexes a resource across the cluster, or for a tenant in one namespace. There is one index for each K.
func listed[K comparable, V any](ctx context.Context, pass *cleanup.Pass, resource cleanup.Resource, namespace string, entry func(cleanup.Object) (K, V)) (map[K]V, error) {
	in := func(namespace string) (map[K]V, error) {
		return cleanup.Evidence(ctx, pass, listedKey[K]{resource, namespace}, func(ctx context.Context) (map[K]V, error) {
			index := map[K]V{}
			return index, evidence.Each(ctx, pass, cleanup.Read{Resource: resource, Namespace: namespace, ClusterWide: namespace == ""}, func(object cleanup.Object) {
				key, value := entry(object)
				index[key] = value
			})
		})
	}
	index, err := in("")
	if errors.Is(err, cleanup.ErrHidden) {
		return in(namespace)
	}
	return index, err
}
