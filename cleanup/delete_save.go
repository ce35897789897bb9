package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

func backupFailed(err error) error {
	return fmt.Errorf("not touched, since its backup failed: %w", err)
}

// toSave lists all that a write can delete or orphan, or says why that is not known.
func (t *takings) toSave(how impact) ([]*owners.Node, error) {
	nodes := t.orphaned(t.root, how)
	for _, n := range t.Taken {
		nodes = append(nodes, n.Node)
	}
	var gaps []error
	for _, gap := range t.gaps() {
		failed, isList := errors.AsType[listError](gap)
		_, isGroup := errors.AsType[*kubeapi.GroupError](gap)
		forbidden := isList && apierrors.IsForbidden(gap) && !t.goes(holdsObjects)
		switch {
		case forbidden && nameOf(failed.listing.Resource) == PersistentVolumes:
			if t.pass.needs.Retention != nil {
				return nodes, retentionFailed(gap)
			}
		case forbidden && errors.Is(t.pass.hide(t.ctx, listGrant(failed.listing), gap), ErrHidden): // a tenant gets one warning
		case how.cascade == "" && (isGroup || (isList && !slices.Contains([]Resource{PersistentVolumeClaims, PersistentVolumes}, nameOf(failed.listing.Resource)))):
			// A controller replaces the Pods of a scale-down, and what they own.
		case isGroup && t.root.resource.Group == "apiregistration.k8s.io": // a group that is down must not prevent its own removal
		default:
			gaps = append(gaps, gap)
		}
	}
	if err := cmp.Or(t.explainGaps(gaps)...); err != nil {
		return nodes, backupFailed(err)
	}
	return nodes, nil
}

// foresee asks the Savers what they will make of a write.
func (t *takings) foresee(how impact) (Verdict, error) {
	nodes, err := t.toSave(how)
	var refs []Ref
	for _, n := range nodes {
		refs = append(refs, Ref(n.Ref))
	}
	all := Verdict{decision: match}
	for _, saver := range t.pass.needs.Savers {
		verdict, refusal := saver.Foresee(t.root, how.cascade != "", refs)
		if refusal == nil && !verdict.IsMatch() {
			return verdict, nil
		}
		if all.reason = joinNotes(all.reason, verdict.reason); refusal != nil {
			err = cmp.Or(err, backupFailed(refusal))
		}
	}
	return all, err
}

// save gives the Savers what they lack. So a write that waited for a long saving needs only a short one more.
func (t *Target) save(ctx context.Context, intent Write, taken *takings, how impact) (err error) {
	if len(t.pass.needs.Savers) == 0 {
		return nil
	}
	if t.judged.object == nil {
		if t.judged, err = t.Full(ctx); err != nil {
			return err
		}
	}
	nodes, err := taken.toSave(how)
	if err != nil {
		return err
	}
	if intent.Origin, err = t.cluster.Origin(ctx); err != nil {
		return backupFailed(err)
	}
	intent.Origin.User = t.cluster.user(ctx)
	saved := t.result.saved
	nodes = slices.DeleteFunc(nodes, func(n *owners.Node) bool { return saved[n.UID] == n.Version })
	if intent.Cascade != "" && len(nodes) == 0 && saved[t.judged.ref.UID] == t.judged.resourceVersion {
		return nil
	}
	for _, saver := range t.pass.needs.Savers {
		if err := saver.Save(ctx, intent, t.judged, t.pass.readNodes(ctx, t.item, nodes)); err != nil {
			return backupFailed(err)
		}
		t.takeBack = append(t.takeBack, func() {
			delete(t.result.saved, t.judged.ref.UID)
			saver.Cancel(intent, t.judged)
		})
	}
	if saved == nil {
		t.result.saved = map[types.UID]string{}
	}
	for _, n := range nodes {
		t.result.saved[n.UID] = n.Version
	}
	if intent.Cascade != "" {
		t.result.saved[t.judged.ref.UID] = t.judged.resourceVersion
	}
	return nil
}

// readNodes yields those that still exist, with spec and status. It ends at its first error.
func (p *Pass) readNodes(ctx context.Context, root Item, nodes []*owners.Node) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for _, nodes := range groupBy(nodes, func(n *owners.Node) Resource { return pinned(n.Resource) }) {
			listing := kubeapi.Listing{Resource: nodes[0].Resource, Whole: true, Unstructured: true}
			var refs []Ref
			for _, n := range nodes {
				refs = append(refs, Ref(n.Ref))
			}
			batch := lookUpsByName // or each of many owners would list the same collection
			if len(refs) > fewRefs || holdsObjects(root.resource) {
				batch = len(refs)
			}
			for refs := range slices.Chunk(refs, batch) {
				for found := range p.lookUp(ctx, listing, refs) {
					if !found.gone() && (!yield(found.item, found.err) || found.err != nil) {
						return
					}
				}
			}
		}
	}
}
