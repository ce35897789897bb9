package owners

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// PodsOf lists the Pods that a workload owns, directly or through others.
func (g *Graph) PodsOf(workload Ref) (found []*Node) {
	seen := map[types.UID]bool{workload.UID: true}
	for queue := []Ref{workload}; len(queue) > 0; queue = queue[1:] {
		for n := range g.Owned(queue[0]) {
			switch {
			case seen[n.UID]:
			case n.Resource.String() == pods:
				found = append(found, n)
			default:
				queue = append(queue, n.Ref)
			}
			seen[n.UID] = true
		}
	}
	return found
}

// ScaleDown is a workload that is set to fewer replicas.
type ScaleDown struct {
	// Certain is false where it is the controller's choice which Pods go.
	Certain bool

	// A StatefulSet loses the ordinals from first up to end, and the claims of these templates.
	set        string
	first, end int64
	templates  []string
}

// ScaleSet is the scale-down of a StatefulSet.
func ScaleSet(set *appsv1.StatefulSet, replicas int32) *ScaleDown {
	start := int64(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	down := &ScaleDown{Certain: true, set: set.Name, first: start + int64(replicas), end: start + int64(ptr.Deref(set.Spec.Replicas, 1))}
	if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		for _, template := range set.Spec.VolumeClaimTemplates {
			down.templates = append(down.templates, template.Name)
		}
	}
	return down
}

// DeletesClaims reports whether each Pod that goes takes its claims along.
func (s *ScaleDown) DeletesClaims() bool { return len(s.templates) > 0 }

// LosesPod reports whether the workload's Pod of that name can be one too many.
func (s *ScaleDown) LosesPod(name string) bool {
	text, named := strings.CutPrefix(name, s.set+"-")
	ordinal, err := strconv.ParseInt(text, 10, 32)
	return s.set == "" || (named && err == nil && ordinal >= s.first && ordinal < s.end)
}

// LosesClaim reports whether the claim of that name goes with one of those Pods.
func (s *ScaleDown) LosesClaim(name string) bool {
	return slices.ContainsFunc(s.templates, func(template string) bool {
		pod, named := strings.CutPrefix(name, template+"-")
		return named && s.LosesPod(pod)
	})
}
