package cleanup

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// impact is how a write reaches beyond its own object. The zero impact does not.
type impact struct {
	// cascade is set if it deletes the object, or lets its deletion end.
	cascade Cascade
	// scale is set if it lowers the object's replicas.
	scale *owners.ScaleDown
}

// impactOn is the impact of the writes that the needs declare.
func (n Needs) impactOn(item Item, asked Cascade) impact {
	switch {
	case item.terminating() && n.RemovesFinalizers:
		return impact{cascade: Background}
	case item.terminating():
		return impact{}
	case n.cascade() == "":
		return impact{scale: scaleDown(item, n.scalesTo)}
	}
	return impact{n.cascade().narrowedBy(asked), scaleDown(item, n.scalesTo)}
}

// patchReach has the fields by which a patch can take other objects along.
type patchReach struct {
	Metadata struct{ Finalizers json.RawMessage }
	Spec     struct{ Replicas *int32 }
}

func reachOf(mergePatch []byte) (reach patchReach) {
	_ = json.Unmarshal(mergePatch, &reach) // a field of another type is none of these
	return reach
}

// impactOf is the impact of this very request.
func (p *Pass) impactOf(ctx context.Context, item Item, write Write) (_ impact, err error) {
	if write.Patch == nil {
		return impact{cascade: write.Cascade}, nil
	}
	patch := reachOf(write.Patch)
	var left []string
	keepsFinalizers := json.Unmarshal(patch.Metadata.Finalizers, &left) != nil
	switch _, partial := item.object.(*metav1.PartialObjectMetadata); {
	case item.terminating() && keepsFinalizers:
		return impact{}, nil //nolint:nilerr // the patch has no list of finalizers
	case item.terminating() && slices.Contains(left, metav1.FinalizerOrphanDependents):
		return impact{cascade: Orphan}, nil
	case item.terminating():
		return impact{cascade: Background}, nil
	case patch.Spec.Replicas != nil && partial:
		if item, err = p.readWhole(ctx, item); err != nil {
			return impact{}, err
		}
	}
	return impact{scale: scaleDown(item, patch.Spec.Replicas)}, nil
}

func scaleDown(item Item, replicas *int32) *owners.ScaleDown {
	if replicas == nil {
		return nil
	}
	if current, found := replicasOf(item); found && current <= int64(*replicas) {
		return nil
	}
	if set, err := As[*appsv1.StatefulSet](item); err == nil {
		return owners.ScaleSet(set, *replicas)
	}
	return &owners.ScaleDown{Certain: *replicas == 0 && kubeapi.IsBuiltIn(item.resource.Group)}
}

// takings answer the question what writes take along. The guard, the tree and the backup all ask it.
type takings struct {
	owners.Walk
	*dependantSource
	// expires is when a write must no longer rest on them.
	expires time.Time
}

func (p *Pass) newTakings(ctx context.Context, guard *cascadeGuard, root Item) *takings {
	source := &dependantSource{ctx: ctx, pass: p, guard: guard, root: root}
	return &takings{Walk: owners.Walk{Source: source}, dependantSource: source}
}

// takingsOf finds all that one write can take.
func (p *Pass) takingsOf(ctx context.Context, guard *cascadeGuard, item Item, how impact) *takings {
	reading, deadline := trackExpiry(ctx)
	found := p.newTakings(reading, guard, item)
	found.begin(owners.NewNode(item.resource, item.object), how)
	found.Finish()
	if found.expires = deadline.time(); !found.expires.IsZero() {
		// Each reading was fresh when it was asked, and the later ones must not use up the time to write.
		found.expires = later(found.expires, p.clock.Now().Add(dependantsLifetime/6))
	}
	return found
}

// begin notes one write.
func (t *takings) begin(root *owners.Node, how impact) {
	if how.scale != nil {
		t.scale(root, how.scale)
	}
	if how.cascade != "" {
		t.Delete(root, metav1.DeletionPropagation(how.cascade))
	}
}

func (t *takings) scale(root *owners.Node, down *owners.ScaleDown) {
	if graph := t.Owning(root); graph != nil && (down.Certain || t.Exact == nil) {
		for _, pod := range graph.PodsOf(root.Ref) {
			if down.LosesPod(pod.Name) {
				t.Take(pod, root.UID)
			}
		}
	}
	if down.DeletesClaims() {
		for _, claim := range t.linked(root, owners.ClaimsBeside) {
			if down.LosesClaim(claim.Name) {
				t.Take(claim, root.UID)
			}
		}
	}
}

// replicasOf reports false for a custom resource that keeps the number elsewhere.
func replicasOf(item Item) (replicas int64, found bool) {
	if object, err := As[*unstructured.Unstructured](item); err == nil {
		replicas, found, _ = unstructured.NestedInt64(object.Object, "spec", "replicas")
	}
	return replicas, found
}

// readWhole reads an item as the server has it. It fails if that has changed or gone.
func (p *Pass) readWhole(ctx context.Context, item Item) (Item, error) {
	if object := p.fullFromPage(ctx, item); object != nil {
		return newItem(item.resource, object), nil
	}
	p.readingWhole <- struct{}{}
	defer func() { <-p.readingWhole }()
	found := slices.Collect(p.lookUp(ctx, kubeapi.Listing{Resource: item.resource, Whole: true, Unstructured: true}, []Ref{item.ref}))[0]
	if found.err == nil && found.item.resourceVersion != item.resourceVersion {
		return Item{}, kubeapi.ErrChanged
	}
	return found.item, found.err
}

func (t *takings) gaps() (gaps []error) {
	for _, found := range t.readings {
		gaps = append(gaps, found.gaps...)
	}
	return gaps
}

// preciousness is a Match for a dependant that must stay, and Unknown for one that may have to.
func (t *takings) preciousness(n *owners.Node) Verdict {
	for _, found := range slices.Backward(t.readings) {
		if verdict, precious := found.precious[n.UID]; precious {
			return verdict
		}
	}
	return Verdict{decision: keep}
}

// orphaned lists what only loses its owner reference.
func (t *takings) orphaned(item Item, how impact) []*owners.Node {
	if how.cascade == Orphan {
		if graph := t.Owning(owners.NewNode(item.resource, item.object)); graph != nil {
			return slices.Collect(graph.Owned(owners.Ref(item.ref)))
		}
	}
	return nil
}

// maxTreeDepth is where a tree stops nesting, so that its indented form grows linearly.
const maxTreeDepth = 16

// forest has what each object takes directly.
type forest map[types.UID][]owners.Taken

func forestOf(taken []owners.Taken) forest {
	return groupBy(taken, func(t owners.Taken) types.UID { return t.By })
}

func (f forest) tree(uid types.UID, reason func(*owners.Node) string, depth int) (dependants []Dependant) {
	for queue := slices.Clone(f[uid]); len(queue) > 0; queue = queue[1:] {
		dependant := Dependant{Ref: Ref(queue[0].Ref), Reason: reason(queue[0].Node)}
		if depth < maxTreeDepth {
			dependant.Dependants = f.tree(dependant.UID, reason, depth+1)
		} else {
			queue = append(queue, f[dependant.UID]...)
		}
		dependants = append(dependants, dependant)
	}
	slices.SortFunc(dependants, func(a, b Dependant) int { return a.compare(b.Ref) })
	return dependants
}
