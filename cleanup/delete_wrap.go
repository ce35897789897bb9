package cleanup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Write describes a request that a [Target] is about to send.
type Write struct {
	// Cascade is set for a deletion or an eviction, and Patch for a JSON merge patch.
	Cascade     Cascade
	Patch       []byte
	Subresource string
	// Cluster is the name that a [Fleet] knows the cluster by.
	Cluster string
}

type writeHook struct {
	call  func(context.Context, Write) error
	outer *writeHook
}

// Delegate is for a Deleter that wraps another. It runs that one, as far as a dry run may, and
// calls before ahead of each real write. If that fails, the write is not sent.
func (t *Target) Delegate(ctx context.Context, deleter Deleter, before func(context.Context, Write) error) error {
	t.before = &writeHook{before, t.before}
	defer func() { t.before = t.before.outer }()
	return t.call(ctx, deleter)
}

func (t *Target) announce(ctx context.Context, intent Write) error {
	if t.dryRun || (intent.Cascade != "" && t.item.terminating()) { // nothing will be changed
		return nil
	}
	intent.Cluster = t.cluster
	for hook := t.before; hook != nil; hook = hook.outer {
		if err := hook.call(ctx, intent); err != nil {
			return err
		}
	}
	return nil
}

// Full returns [Target.Item] with spec and status. It needs no further permission. An error may
// say that the object has changed or gone: return it, and the object is judged again.
func (t *Target) Full(ctx context.Context) (Item, error) {
	// Read even if the item looks full: a cache may have dropped fields, and a Go type drops unknown ones.
	if object := t.pass.fullFromPage(ctx, t.item); object != nil {
		return newItem(t.item.resource, object), nil
	}
	listing := kubeapi.Listing{Resource: t.item.resource, Whole: true, Unstructured: true}
	found := slices.Collect(t.pass.lookUp(ctx, listing, []Ref{t.item.ref}))[0]
	if found.err == nil && found.item.resourceVersion != t.item.resourceVersion {
		return Item{}, kubeapi.ErrChanged
	}
	return found.item, found.err
}

// dependantsKey tells APIServices apart, since a group that is down must not prevent its own removal.
type dependantsKey struct{ ofAPIService bool }

// Dependants yields, with spec and status, all that a deletion of the object can delete or orphan.
// It ends at its first error. The Deleter must declare that it lists [AnyResource].
//
// A Namespace's contents and a CRD's instances are listed now. What an object owns is [Evidence],
// and so may lack what was created in the last minute.
func (t *Target) Dependants(ctx context.Context) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		gathering, deadline := trackExpiry(ctx)
		key := dependantsKey{ofAPIService: t.item.resource.Group == "apiregistration.k8s.io"}
		graph, err := Evidence(gathering, t.pass, key, func(ctx context.Context) (*owners.Graph, error) {
			graph, gaps := readGraph(ctx, t.pass, nil, nil)
			gaps = slices.DeleteFunc(gaps, func(gap error) bool { return key.ofAPIService && errors.As(gap, new(*kubeapi.GroupError)) })
			return graph, cmp.Or(gaps...)
		})
		root := owners.Ref(t.item.ref)
		if t.expires = earliest(t.expires, deadline.time()); err == nil && graph.Find(root) == nil {
			err = kubeapi.ErrChanged // it is newer than the graph, or gone
		}
		if err != nil {
			yield(Item{}, err)
			return
		}
		seen := sets.New[types.UID]()
		for _, listing := range t.contents() {
			for item, err := range t.pass.list(ctx, listing) {
				if errors.Is(err, ErrNotServed) {
					continue
				}
				if seen.Insert(item.ref.UID); !yield(item, err) || err != nil {
					return
				}
			}
		}
		var owned []Ref
		for node := range graph.Beneath(root, false) {
			if !seen.Has(node.UID) {
				owned = append(owned, Ref(node.Ref))
			}
		}
		batch := lookUpsByName // or each of many owners would list the same collection
		if len(owned) > kubeapi.PageSize {
			batch = len(owned)
		}
		for refs := range slices.Chunk(owned, batch) {
			for found := range t.pass.lookUpByKind(ctx, refs, func(resource *kubeapi.Resource, refs []Ref) iter.Seq[lookup] {
				return t.pass.lookUp(ctx, kubeapi.Listing{Resource: resource, Whole: true, Unstructured: true}, refs)
			}) {
				if !found.gone() && (!yield(found.item, found.err) || found.err != nil) {
					return
				}
			}
		}
	}
}

func (t *Target) contents() (listings []kubeapi.Listing) {
	root := owners.Ref(t.item.ref)
	if !root.IsNamespace() && !root.IsCRD() {
		return nil
	}
	for _, resource := range collectable(t.pass, []string{""}) {
		listing := kubeapi.Listing{Resource: resource, Whole: true, Unstructured: true}
		if root.IsNamespace() && resource.Namespaced {
			listing.Namespace = root.Name
		} else if !root.IsCRD() || resource.String() != root.Name {
			continue
		}
		listings = append(listings, listing)
	}
	return listings
}
