package orphans

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// NoVolume keeps a PersistentVolumeClaim that is bound to a volume or has one reserved, and matches
// any other object. Put it last in a [cleanup.All], so that no data is destroyed.
func NoVolume() cleanup.Predicate { return noVolume{} }

type noVolume struct{}

func volumes() cleanup.Read {
	return cleanup.Read{Resource: cleanup.PersistentVolumes, Whole: true, ClusterWide: true}
}

func (noVolume) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Lists: []cleanup.Read{volumes()}, Whole: []cleanup.Resource{cleanup.PersistentVolumeClaims}}, nil
}

func (noVolume) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	switch volume, err := volumeOf(ctx, pass, item); {
	case errors.Is(err, cleanup.ErrHidden):
		return cleanup.Doubt("a volume out of sight", "a PersistentVolume may be reserved for it").WithRank(cleanup.Possible)
	case err != nil:
		return cleanup.Unknown("cannot tell whether it has a volume: %v", err)
	case volume != "":
		return cleanup.Keep("is bound to %s", volume)
	}
	return cleanup.Match("has no volume")
}

type volumesKey struct{}

// volumeOf names a claim's volume, or returns "". Either side of the binding is enough.
func volumeOf(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) (string, error) {
	if item.Resource() != cleanup.PersistentVolumeClaims {
		return "", nil
	}
	claim, err := cleanup.As[*corev1.PersistentVolumeClaim](item)
	switch {
	case err != nil:
		return "", err
	case claim.Spec.VolumeName != "":
		return "PersistentVolume " + claim.Spec.VolumeName, nil
	case claim.Status.Phase == corev1.ClaimBound:
		return "a volume", nil
	}
	reserved, err := cleanup.Evidence(ctx, pass, volumesKey{}, func(ctx context.Context) (map[types.NamespacedName]string, error) {
		reserved := map[types.NamespacedName]string{}
		return reserved, evidence.Each(ctx, pass, volumes(), func(volume *corev1.PersistentVolume) {
			if ref := volume.Spec.ClaimRef; ref != nil {
				reserved[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] = "PersistentVolume " + volume.Name
			}
		})
	})
	return reserved[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}], err
}
