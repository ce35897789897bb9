package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/undo"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

func (q inquiry) volume(ctx context.Context) cleanup.Verdict {
	volume, err := cleanup.As[*corev1.PersistentVolume](q.item)
	if err != nil {
		return unreadable(err)
	}
	if verdict, retained := judgeRetained(q.pass, volume); retained {
		return verdict
	}
	var reason string
	claim := ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{})
	if volume.Status.Phase == corev1.VolumeReleased && claim.Name != "" {
		since := releasedAt(volume)
		if wait, recent := q.inGrace("Released", since); recent {
			return wait
		} else if since.IsZero() && q.Grace > 0 {
			return cleanup.Unknown("is Released, but there is no record of when")
		}
		reason = "is Released by the claim " + claim.Namespace + "/" + claim.Name
	} else if lost, err := isOnLostNode(ctx, q.pass, volume); err != nil {
		return unreadable(err)
	} else if lost {
		reason = "is local to a Node that is gone"
	} else {
		return cleanup.Keep("is not Released")
	}

	var claimed, data references.Doubt
	if claim.Name != "" {
		live, found, err := q.pass.Get(ctx, cleanup.Read{Resource: cleanup.PersistentVolumeClaims, ClusterWide: true}, claim.Namespace, claim.Name)
		if err != nil {
			return unreadable(err)
		}
		if found && (claim.UID == "" || claim.UID == live.Ref().UID) {
			claimed = references.Doubt{Reader: live.Ref().String(), Reason: live.Ref().String() + " still claims it"}
		}
	}
	if !q.IncludeVolumes {
		data = references.Doubt{Reader: ReaderOfData, Reason: "it may hold data"}
	}
	index, err := indexFor(ctx, q.pass, q.item)
	if err != nil {
		return unreadable(err)
	}
	if doubt := cmp.Or(claimed, index.Wanted(q.item, ""), index.Spelled("", volume.Name)); doubt != (references.Doubt{}) {
		return finding(cleanup.Proven, reason, doubt)
	}
	return finding(cleanup.Proven, reason, data).WithRank(cleanup.Likely)
}

// judgeRetained is for a volume that has lost its claim, and that a backup keeps from being deleted.
func judgeRetained(pass *cleanup.Pass, volume *corev1.PersistentVolume) (_ cleanup.Verdict, retained bool) {
	mark, retained := undo.RetainedOf(volume)
	if retained = retained && volume.Status.Phase == corev1.VolumeReleased; mark.IsOverdue(pass.Now()) {
		return finding(cleanup.Proven, "was "+mark.String()), retained
	}
	return cleanup.Protect("is %s", mark), retained
}

// orRetained shows the volumes of backups, whatever else a scan looks for.
type orRetained struct{ cleanup.Predicate }

func (o orRetained) Needs() (cleanup.Needs, error) {
	needs, err := o.Predicate.Needs()
	return needs.And(cleanup.Needs{Whole: []cleanup.Resource{cleanup.PersistentVolumes}}), err
}

func (o orRetained) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if volume, isVolume := item.Object().(*corev1.PersistentVolume); isVolume {
		if verdict, retained := judgeRetained(pass, volume); retained {
			return verdict
		}
	}
	return o.Predicate.Judge(ctx, pass, item)
}

// releasedAt falls back on the last write to the status, since Kubernetes before 1.29 records no transition.
func releasedAt(volume *corev1.PersistentVolume) (at time.Time) {
	if transition := volume.Status.LastPhaseTransitionTime; transition != nil {
		return transition.Time
	}
	for _, entry := range volume.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil {
			at = evidence.Latest(at, entry.Time.Time)
		}
	}
	return at
}

type nodeNamesKey struct{}

// isOnLostNode is only for a volume that is tied to Nodes by name: a pool or a zone may be empty for a while.
func isOnLostNode(ctx context.Context, pass *cleanup.Pass, volume *corev1.PersistentVolume) (bool, error) {
	affinity := ptr.Deref(volume.Spec.NodeAffinity, corev1.VolumeNodeAffinity{}).Required
	if affinity == nil || (volume.Spec.Local == nil && volume.Spec.HostPath == nil) {
		return false, nil
	}
	var names []string
	for _, term := range affinity.NodeSelectorTerms {
		requirements := slices.Concat(term.MatchExpressions, term.MatchFields)
		i := slices.IndexFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField) && r.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			return false, nil
		}
		names = append(names, requirements[i].Values...)
	}
	nodes, err := cleanup.Evidence(ctx, pass, nodeNamesKey{}, func(ctx context.Context) (map[string]bool, error) {
		nodes := map[string]bool{}
		return nodes, evidence.Each(ctx, pass, cleanup.Read{Resource: cleanup.Nodes, ClusterWide: true}, func(node cleanup.Object) {
			nodes[node.GetName()], nodes[node.GetLabels()[corev1.LabelHostname]] = true, true
		})
	})
	if err == nil && len(nodes) == 0 {
		err = errors.New("the cluster has no Nodes at all")
	}
	return !slices.ContainsFunc(names, func(name string) bool { return nodes[name] }), err
}

type helmKey struct{ namespace string }

func (q inquiry) helmRevision(ctx context.Context) cleanup.Verdict {
	own, isRevision := managed.AsHelmRecord(q.item.Object())
	if !isRevision {
		return cleanup.Keep("is no Helm revision")
	} else if own.Status != "superseded" && own.Status != "failed" {
		return cleanup.Keep("is a current Helm revision")
	}
	key := helmKey{q.item.Ref().Namespace}
	releases, err := cleanup.Evidence(ctx, q.pass, key, func(ctx context.Context) (map[string][]managed.HelmRecord, error) {
		releases := map[string][]managed.HelmRecord{}
		read := cleanup.Read{Resource: cleanup.Secrets, Namespace: key.namespace, Labels: "owner=helm"}
		return releases, evidence.Each(ctx, q.pass, read, func(secret cleanup.Object) {
			if found, isRevision := managed.AsHelmRecord(secret); isRevision {
				releases[found.Release] = append(releases[found.Release], found)
			}
		})
	})
	if err != nil {
		return unreadable(err)
	}

	newest, newer, replaced := own, 0, own.Status == "failed"
	for _, other := range releases[own.Release] {
		if other.Revision > own.Revision {
			newer, replaced = newer+1, replaced || other.Status == "deployed" || other.Status == "superseded"
		}
		if other.Revision > newest.Revision {
			newest = other
		}
	}
	const currentAndRollback = 2
	reason := fmt.Sprintf("is a %s revision of Helm release %s, which has %d newer", own.Status, own.Release, newer)
	switch {
	case !slices.Contains([]string{"deployed", "superseded", "failed"}, newest.Status):
		return cleanup.Keep("belongs to a Helm release that is %s", newest.Status)
	case newer < cmp.Or(q.HelmHistory, currentAndRollback) || !replaced:
		return cleanup.Keep("is a recent Helm revision")
	case q.HelmHistory == 0:
		return cleanup.Doubt(ReaderOfHistory, "%s, but a rollback could return to it", reason).WithRank(cleanup.Likely)
	}
	return finding(cleanup.Proven, reason)
}
